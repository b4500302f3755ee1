"""How a small model drafts. It writes only inputs, each in answer to one plain question.

Shown the whole prompt, it plays the assistant or drifts to another line, and its checks and rubrics
are mostly wrong.
"""

import itertools
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, RootModel

from pytest_promptspec.commands.draft.checks import Data, assertion, escaped, inert
from pytest_promptspec.commands.draft.lines import Rule
from pytest_promptspec.commands.draft.observed import label_lists, terms
from pytest_promptspec.commands.draft.writer import PROMPTS, Attempt, Idea, Ideas, Writer
from pytest_promptspec.drafting.inputs import TEXT, draft
from pytest_promptspec.prompts.prompt import Message
from pytest_promptspec.prompts.prose import ProseLine
from pytest_promptspec.targets.calling.ask import all_of, json_format, tagged

_LINES_SHOWN = 20
_MOST_INPUTS = 5
_NO_RULE = re.compile(
    r"\W*(?:(?:user|assistant|input|output|response)\W*:|\w+(?: \w+)?:\W*\Z)", re.IGNORECASE
)
"""A turn of an example, or a caption."""
_SIZE_OF_REPLY = re.compile(r"\d+ (?:word|sentence|paragraph|line|character|bullet)s?")
_AMOUNT = re.compile(r"[$€£]?\d[\d.,:]*(?:(?: to |-)\d+)?%?(?: [^\W\d]+)?")
_EXAMPLES = re.compile(r"\b(?:example|sample)s?\b[^.]{0,60}:\W*\Z", re.IGNORECASE)
_CONDITION = re.compile(r"\b(?:if|unless|when)\b", re.IGNORECASE)
_MOST_WORDS = re.compile(
    r"(?i)(?:answer|reply|respond|keep (?:\w+ )?(?:answer|repl|response))\D{0,40}"
    r"\b(?:at most|no more than|under|fewer than|up to) (\d{1,4}) words"
)
_FORBIDDEN = re.compile(
    r'(?i)(?:never|do not|don.t) (?:say|write|use)(?: the \w+)? ["“]([^"”]+?)[.,!]?["”]\W*\Z'
)
_ONLY_JSON = re.compile(r"(?i)(?:answer|reply|respond) (?:only (?:in|with) JSON|(?:in|with) JSON only)\b")


class _Job(BaseModel):
    job: Literal["process", "chat"]
    given: str
    topic: str


class SmallWriter(Writer):
    @cached_property
    def _sample_lines(self) -> set[ProseLine]:
        """The items right under a caption such as "Examples:". It would write a quiz on them, and no test."""
        found: set[ProseLine] = set()
        for above, line in itertools.pairwise(each for each in self._lines if each.text.strip()):
            follows = (line.name, line.number - 1) == (above.name, above.number)
            is_item = line.text.lstrip().startswith(("-", "*", ">", '"'))
            if follows and is_item and (above in found or _EXAMPLES.search(above.text)):
                found.add(line)
        return found

    def messages(self, rule: Rule, attempts: Sequence[Attempt] = ()) -> list[Message]:
        """They ask what the whole prompt is for, so one answer serves every rule."""
        start = "\n".join(each.text for each in self._lines[:_LINES_SHOWN])
        return PROMPTS.messages("small/job", tagged("prompt", start))

    async def ideas(self, rule: Rule, attempts: Sequence[Attempt]) -> Ideas:
        """An input for each label or amount of the rule. A second round is drawn more freely."""
        if _NO_RULE.match(rule.line.text) or rule.line in self._sample_lines:
            return Ideas(cases=[])
        shape = json_format(job={"type": "string", "enum": ["process", "chat"]}, given=TEXT, topic=TEXT)
        job = await draft(self._engine, self.messages(rule), shape, _Job)
        if job.job == "process" and attempts and all(each.changed_nothing for each in attempts):
            return Ideas(cases=[])  # One text is much like another.
        conditional = bool(_CONDITION.search(rule.text))
        labels = _labels(rule.text, conditional)
        amounts = _AMOUNT.findall(_SIZE_OF_REPLY.sub("", rule.text)) if job.job == "chat" else []
        answers = (labels or amounts)[:_MOST_INPUTS] or [""]
        texts = await all_of(self._input(job, rule, each, again=bool(attempts)) for each in answers)
        cases = [self._idea(text, aim if labels else "") for text, aim in zip(texts, answers, strict=True)]
        return Ideas(cases=cases, conditional=conditional)

    def demand(self, rule: Rule) -> Data | None:
        text = rule.text
        if _CONDITION.search(text):
            return None
        if found := _MOST_WORDS.match(text):
            return assertion("max-words", [found[1]])
        if found := _FORBIDDEN.match(text):
            return {"type": "not-regex", "value": inert(rf"(?i)(?<!\w){escaped(found[1])}(?!\w)")}
        return assertion("json", []) if _ONLY_JSON.match(text) else None

    async def _input(self, job: _Job, rule: Rule, answer: str, again: bool) -> str:
        if job.job == "chat":
            key, told = "message", {"Topic": job.topic, "Rule": rule.text, "Answer": answer}
        else:
            wanted = f"{job.given}, with names or numbers"
            key, told = "text", {"Invent": wanted, "Rule": rule.text, "Output": answer}
        question = "\n".join(f"{name}: {text}" for name, text in told.items() if text)
        asked = PROMPTS.messages(f"small/{key}", question)
        shape = json_format(**{key: TEXT}) | ({"temperature": 1.0} if again else {})
        return (await draft(self._engine, asked, shape, RootModel[dict[str, str]])).root.get(key, "")

    def _idea(self, text: str, aim: str) -> Idea:
        """Where the suite's own cases send no message, the text goes in their longest variable."""
        if self._examples and not self._examples[0].conversation and self._variables:
            longest = max(self._variables, key=lambda name: len(self._variables[name]))
            return Idea(vars={longest: text}, aim=aim)
        return Idea(input=text, aim=aim)


def _labels(rule: str, conditional: bool) -> list[str]:
    """Those of a list, or the fixed answer that the rule gives for its condition."""
    fixed = [each for each in terms(rule) if each.isupper() or f'"{each}' in rule] if conditional else []
    return next(label_lists(rule), None) or fixed[-1:]
