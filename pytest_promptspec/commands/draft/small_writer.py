"""How a small model drafts. It writes only inputs, each in answer to one plain question.

Shown the whole prompt, it plays the assistant or drifts to another line, and its checks are mostly wrong.
"""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, RootModel

from pytest_promptspec.commands.draft.lines import Rule, rules_of
from pytest_promptspec.commands.draft.writer import PROMPTS, Attempt, Idea, Ideas, Writer
from pytest_promptspec.drafting.inputs import TEXT, draft
from pytest_promptspec.prompts.prompt import Message
from pytest_promptspec.targets.calling.ask import json_format, tagged

_LINES_SHOWN = 20
_CONDITION = re.compile(r"\b(?:if|unless|when)\b", re.IGNORECASE)


class _Job(BaseModel):
    job: Literal["process", "chat"]
    given: str


class SmallWriter(Writer):
    def messages(self, rule: Rule, attempts: Sequence[Attempt] = ()) -> list[Message]:
        """They ask what the whole prompt is for, so one answer serves every rule."""
        start = "\n".join(each.text for each in self._lines[:_LINES_SHOWN])
        return PROMPTS.messages("small/job", tagged("prompt", start))

    async def ideas(self, rule: Rule, attempts: Sequence[Attempt]) -> Ideas:
        """At first with no check. If no exact one told the replies apart, the judge is tried on one input."""
        conditional = bool(_CONDITION.search(rule.text))
        if attempts:
            judged = {"check": "rubric", "values": [f"Follows this rule: {rule.text}"]}
            again = [each.idea.model_copy(update=judged) for each in attempts if each.changed_nothing]
            return Ideas(cases=again[:1], conditional=conditional)
        return Ideas(cases=[self._idea(each) for each in await self._inputs(rule)], conditional=conditional)

    async def _inputs(self, rule: Rule) -> list[str]:
        shape = json_format(job={"type": "string", "enum": ["process", "chat"]}, given=TEXT)
        job = await draft(self._engine, self.messages(rule), shape, _Job)
        if job.job == "chat":
            asked = PROMPTS.messages("small/questions", f"The assistant gets: {job.given}\nRule: {rule.text}")
            shape = json_format(question=TEXT, request=TEXT)
        else:
            task = rules_of(next(each for each in self._lines if each.has_words))[0].text
            asked = PROMPTS.messages("small/texts", f"Task: {task}\nRule: {rule.text}\nInvent: {job.given}")
            shape = json_format(simple=TEXT, rich=TEXT)
        return [*(await draft(self._engine, asked, shape, RootModel[dict[str, str]])).root.values()]

    def _idea(self, text: str) -> Idea:
        """Where the suite's own cases send no message, the text goes in their longest variable."""
        if self._examples and not self._examples[0].conversation and self._variables:
            return Idea(vars={max(self._variables, key=lambda name: len(self._variables[name])): text})
        return Idea(input=text)
