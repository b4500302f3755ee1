"""Asks the fixer for cases on a rule, for a reply that follows it, and for the rule in other words."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from pytest_promptspec.commands.draft.checks import TEXT_KINDS, TOOL_KINDS, Data, figures
from pytest_promptspec.commands.draft.lines import Rule
from pytest_promptspec.drafting.inputs import TEXT, Sentence, draft
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.files.data import as_text
from pytest_promptspec.files.fields import listed
from pytest_promptspec.prompts.messages import spoken
from pytest_promptspec.prompts.prompt import Message
from pytest_promptspec.prompts.prose import ProseLine
from pytest_promptspec.suites.case import Case
from pytest_promptspec.targets.calling.ask import PromptFiles, json_format, object_schema, paragraphs, tagged
from pytest_promptspec.text import bare_words

PROMPTS = PromptFiles(__file__)
_MOST_EXAMPLES = 3
_MOST_CHARACTERS = 2000
_MOST_IDEAS = 3
_LINES_SHOWN = 2000
_REPLY_SHOWN = 4000
"""In characters."""


class Idea(BaseModel):
    """An input and its check, as the model wrote them."""

    input: str = ""
    vars: dict[str, str] = {}
    check: str = ""
    values: Annotated[
        list[str], BeforeValidator(lambda value: [as_text(each) for each in listed(value)])
    ] = []
    aim: str = ""
    """With no check: the label that the input was written for. A reply without it may be wrong."""


class Ideas(BaseModel):
    cases: list[Idea]
    conditional: bool = False


class _GoodReply(BaseModel):
    reply: str


class _Rewording(BaseModel):
    line: Sentence


@dataclass(frozen=True)
class Attempt:
    """An idea that did not hold."""

    idea: Idea
    fault: str
    with_line: str = ""
    without_line: str = ""
    changed_nothing: bool = False
    """Whether it passed on both sides."""
    reached: bool | None = None
    """If so, whether the model was seen to lose the line."""


class Writer:
    def __init__(
        self,
        engine: Engine,
        lines: Sequence[ProseLine],
        variables: Mapping[str, str],
        examples: Sequence[Case],
        tools: Sequence[Any],
    ) -> None:
        """`lines` is the whole prompt, and `variables` are those that a case may set, with a value each."""
        self._engine, self._lines, self._variables = engine, lines, variables
        self._examples = examples
        self._places = {line: place for place, line in enumerate(lines)}
        self._kinds = [*TEXT_KINDS, *(TOOL_KINDS if tools else ())]
        inputs = [spoken(each.conversation)[:_MOST_CHARACTERS] for each in examples[:_MOST_EXAMPLES]]
        values = {name: value[:_MOST_CHARACTERS] for name, value in variables.items()}
        self._surroundings = paragraphs(
            tagged("tools", json.dumps(tools, ensure_ascii=False)) if tools else "",
            *(tagged("example-input", each) for each in inputs),
            PROMPTS.text("variables") if values else "",
            tagged("vars", json.dumps(values, ensure_ascii=False)) if values else "",
        )

    def messages(self, rule: Rule, attempts: Sequence[Attempt] = ()) -> list[Message]:
        """They start alike for every line of all but a huge prompt, so that a server reads that once."""
        start = self._places[rule.line] - self._places[rule.line] % _LINES_SHOWN
        shown = "\n".join(each.text for each in self._lines[start : start + _LINES_SHOWN])
        system = paragraphs(
            PROMPTS.text("cases", most=_MOST_IDEAS), tagged("prompt", shown), self._surroundings
        )
        sentence = "" if rule.is_whole_line else tagged("sentence", rule.text)
        question = paragraphs(*map(_told, attempts), tagged("line", rule.line.text), sentence)
        return [{"role": "system", "content": system}, {"role": "user", "content": question}]

    async def ideas(self, rule: Rule, attempts: Sequence[Attempt]) -> Ideas:
        variables = {"vars": object_schema(**dict.fromkeys(self._variables, TEXT))} if self._variables else {}
        one = object_schema(
            **variables,
            input=TEXT,
            check={"type": "string", "enum": self._kinds},
            values={"type": "array", "items": TEXT, "maxItems": 6},
        )
        shape = json_format(
            cases={"type": "array", "items": one, "maxItems": _MOST_IDEAS}, conditional={"type": "boolean"}
        )
        found = await draft(self._engine, self.messages(rule, attempts), shape, Ideas)
        return Ideas(cases=found.cases[:_MOST_IDEAS], conditional=found.conditional)

    def demand(self, rule: Rule) -> Data | None:
        """The check that the rule spells out for every reply, if this writer cannot write checks itself."""
        return None

    async def good_reply(self, line: ProseLine, case: Case) -> str:
        """Written with no sight of the case's check."""
        message = spoken(case.conversation) or json.dumps(case.vars, ensure_ascii=False, default=str)
        shown = paragraphs(tagged("line", line.text), tagged("message", message[:_MOST_CHARACTERS]))
        messages = PROMPTS.messages("good-reply", shown)
        return (await draft(self._engine, messages, json_format(reply=TEXT), _GoodReply)).reply

    async def rewording(self, rule: Rule) -> str | None:
        """None if the model gave, twice, the same words or a text with other figures or placeholders."""
        question = tagged("line", rule.text)
        kept = [*(each for each in rule.line.placeholders if each in rule.text), *figures(rule.text)]
        for nudge in ("", PROMPTS.text("reword-again")):
            messages = PROMPTS.messages("reword", paragraphs(question, nudge))
            text = (await draft(self._engine, messages, json_format(line=TEXT), _Rewording)).line
            adds_none = text.count("{{") == rule.text.count("{{")
            if all(each in text for each in kept) and adds_none and bare_words(text) != bare_words(rule.text):
                return text
        return None


def _told(attempt: Attempt) -> str:
    return paragraphs(
        tagged("earlier-test", attempt.idea.model_dump_json(exclude_defaults=True)),
        tagged("reply-with-the-line", attempt.with_line[:_REPLY_SHOWN]),
        tagged("reply-without-it", attempt.without_line[:_REPLY_SHOWN]),
        tagged("why-it-did-not-hold", attempt.fault),
    )
