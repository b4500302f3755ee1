"""How a small model drafts. It writes only inputs, each in answer to one plain question.

Shown the whole prompt, it plays the assistant or drifts to another line, and its checks are mostly wrong.
"""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, RootModel

from pytest_promptspec.commands.draft.lines import Rule
from pytest_promptspec.commands.draft.observed import label_lists, terms
from pytest_promptspec.commands.draft.writer import PROMPTS, Attempt, Idea, Ideas, Writer
from pytest_promptspec.drafting.inputs import TEXT, draft
from pytest_promptspec.prompts.prompt import Message
from pytest_promptspec.targets.calling.ask import all_of, json_format, tagged
from pytest_promptspec.text import words

_LINES_SHOWN = 20
_MOST_INPUTS = 5
_FEWEST_WORDS = 6
_EXAMPLE = re.compile(r"\S+: ")
_SIZE_OF_REPLY = re.compile(r"\d+ (?:word|sentence|paragraph|line|character|bullet)s?")
_AMOUNT = re.compile(r"[$€£]?\d[\d.,:]*(?:(?: to |-)\d+)?%?(?: [^\W\d]+)?")
_CONDITION = re.compile(r"\b(?:if|unless|when)\b", re.IGNORECASE)


class _Job(BaseModel):
    job: Literal["process", "chat"]
    subject: str


class SmallWriter(Writer):
    finds_bugs = False

    def messages(self, rule: Rule, attempts: Sequence[Attempt] = ()) -> list[Message]:
        """They ask what the whole prompt is for, so one answer serves every rule."""
        start = "\n".join(each.text for each in self._lines[:_LINES_SHOWN])
        return PROMPTS.messages("small/job", tagged("prompt", start))

    async def ideas(self, rule: Rule, attempts: Sequence[Attempt]) -> Ideas:
        """First an input for each label or amount of the rule. Then one more, and a try with the judge."""
        shape = json_format(job={"type": "string", "enum": ["process", "chat"]}, subject=TEXT)
        job = await draft(self._engine, self.messages(rule), shape, _Job)
        conditional = bool(_CONDITION.search(rule.text))
        labels = _labels(rule.text, conditional)
        amounts = _AMOUNT.findall(_SIZE_OF_REPLY.sub("", rule.text)) if job.job == "chat" else []
        answers = (labels or amounts)[:_MOST_INPUTS] or [""]

        async def idea(answer: str, unlike: str = "") -> Idea:
            return self._idea(await self._input(job, rule, answer, unlike), aim=answer if labels else "")

        if not attempts:
            return Ideas(cases=await all_of(map(idea, answers)), conditional=conditional)
        if len(words(rule.text)) < _FEWEST_WORDS or _EXAMPLE.match(rule.text):
            return Ideas(cases=[], conditional=conditional)
        judged = {"check": "rubric", "values": [f"Follows this rule: {rule.text}"]}
        again = [each.idea.model_copy(update=judged) for each in attempts if each.changed_nothing]
        other = await idea(answers[0], unlike=attempts[0].idea.input)
        return Ideas(cases=[other, *again[:1]], conditional=conditional)

    async def _input(self, job: _Job, rule: Rule, answer: str, unlike: str) -> str:
        if job.job == "chat":
            prompt, key, told = (
                "question",
                "message",
                {"Topic": job.subject, "Rule": rule.text, "Answer": answer},
            )
        else:
            prompt, key, told = "text", "text", {"Invent": job.subject, "Rule": rule.text, "Output": answer}
        told["Make it unlike"] = unlike
        question = "\n".join(f"{name}: {text}" for name, text in told.items() if text)
        asked, shape = PROMPTS.messages(f"small/{prompt}", question), json_format(**{key: TEXT})
        return (await draft(self._engine, asked, shape, RootModel[dict[str, str]])).root.get(key, "")

    def _idea(self, text: str, aim: str) -> Idea:
        """Where the suite's own cases send no message, the text goes in their longest variable."""
        if self._examples and not self._examples[0].conversation and self._variables:
            return Idea(
                vars={max(self._variables, key=lambda name: len(self._variables[name])): text}, aim=aim
            )
        return Idea(input=text, aim=aim)


def _labels(rule: str, conditional: bool) -> list[str]:
    """Those of a list, or the fixed answer that the rule gives for its condition."""
    fixed = [each for each in terms(rule) if each.isupper() or f'"{each}' in rule] if conditional else []
    return next(label_lists(rule), None) or fixed[-1:]
