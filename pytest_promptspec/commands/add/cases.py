"""From a mistake to cases: a check that is seen to fail the bad output, paraphrases and a guard."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from pytest_promptspec.checks.check import SelfTest
from pytest_promptspec.commands.add.mistake import Mistake, on_call
from pytest_promptspec.drafting.cases import SuiteFile, rubric
from pytest_promptspec.drafting.inputs import (
    TEXT,
    NoDraft,
    Sentence,
    Sentences,
    draft,
    draft_guard,
    draft_rewordings,
)
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.engine.self_tests import SelfTestCase, run_self_test
from pytest_promptspec.errors import InputError, PromptspecError, SampleError, quoted
from pytest_promptspec.files.data import as_text
from pytest_promptspec.prompts.messages import message_text, spoken
from pytest_promptspec.suites.writing import free_name, slug
from pytest_promptspec.targets.calling.ask import (
    PromptFiles,
    json_format,
    paragraphs,
    tagged,
)

MOST_DRAFTS = 3
_ON_TRIAL = "(new case)"


@dataclass
class Draft:
    """The cases to add, the mistake's own first."""

    check: dict[str, Any]
    cases: list[dict[str, Any]]
    notes: list[str] = field(default_factory=list)


class MistakeDrafter:
    def __init__(self, engine: Engine, suite: SuiteFile, mistake: Mistake, id: str | None) -> None:
        """Raises InputError, before any call, for whatever would keep the case from loading."""
        self._engine, self._suite, self._mistake, self._id = engine, suite, mistake, id
        cases = suite.loaded_with([mistake.case(id or _ON_TRIAL, rubric(None, [mistake.problem]))])
        self._taken = {case.id for case in cases}
        new = next(case for case in cases if case.id == (id or _ON_TRIAL).strip())
        for case in cases:
            same = case.id != new.id and (case.conversation, case.vars) == (new.conversation, new.vars)
            if same and case.origin == new.origin:
                raise InputError(f"this mistake is the case {quoted(case.id)} already.", case.location)

    async def with_rubric(self, typed: dict[str, Any]) -> Draft:
        if fault := await self._fault(typed):
            advice = "Reword the conditions to say what the bad output does, or use a stronger --judge."
            raise InputError(f"nothing was added: with this rubric the judge {fault}. {advice}")
        return self._draft(typed, "")

    async def with_drafted_check(self) -> Draft:
        """A wrong tool call gets a rule, since a judge sees only the words of a reply that has both."""
        if calls := self._mistake.calls:
            draft = await draft_wrong_call(self._engine, self._mistake)
            named = [each for each in calls if each.name == draft.tool.strip()]
            if named or not self._mistake.has_words:
                call = (named or calls)[0]
                wrong = {
                    name: value for name, value in call.arguments.items() if name in draft.wrong_arguments
                }
                return self._draft(on_call("not-tool-called", call.name, wrong), draft.id)
        return await self._with_drafted_rubric()

    async def _with_drafted_rubric(self) -> Draft:
        refused: list[tuple[str, str]] = []
        too_strict: list[RubricDraft] = []
        last = ""
        for _ in range(MOST_DRAFTS):
            try:
                draft = await draft_rubric(self._engine, self._mistake, refused)
            except NoDraft as error:
                last = str(error)
                continue
            drafted = rubric(draft.requirement, draft.fail_if)
            if not (fault := await self._fault(drafted)):
                # A rubric that fails every reply fails the bad one too, and no fix could ever meet it.
                good = None if self._mistake.good_output else draft.good_reply.strip()
                if not good or await self._passes(drafted, good):
                    return self._draft(drafted, draft.id)
                too_strict.append(draft)
                fault = "failed a good reply too"
            shown = json.dumps(
                {"fail_if": draft.fail_if, "requirement": draft.requirement}, ensure_ascii=False
            )
            refused.append((shown, fault))
            last = f"with {shown} the judge {fault}."
        for draft in too_strict:  # It is often the requirement that asks too much.
            conditions = rubric(None, draft.fail_if)
            if not await self._fault(conditions) and await self._passes(conditions, draft.good_reply.strip()):
                return self._draft(conditions, draft.id)
        if too_strict:
            fallback = self._draft(rubric(too_strict[0].requirement, too_strict[0].fail_if), too_strict[0].id)
            advice = "Check that a good reply can meet it, and list one under must_pass."
            fallback.notes.append(f"The rubric also failed the fixer's own idea of a good reply. {advice}")
            return fallback
        advice = "Write the condition with promptspec add --fail-if, or use a stronger --fixer or --judge."
        raise InputError(f"nothing was added: none of {MOST_DRAFTS} drafts held. The last: {last} {advice}")

    async def extend(self, draft: Draft, paraphrases: int, guard: bool) -> None:
        """What cannot be drafted is noted, and costs the mistake's own case nothing."""
        mistake, of = self._mistake, draft.cases[0]["id"]
        said = next((message_text(each) for each in reversed(mistake.turns) if each["role"] == "user"), "")
        try:
            texts = await draft_rewordings(self._engine, said, paraphrases) if paraphrases else []
            for number, text in enumerate(texts, 1):
                id = self._free(f"{of}-paraphrase-{number}")
                draft.cases.append(mistake.paraphrase(id, of, text, draft.check))
            if len(texts) < paraphrases:
                draft.notes.append(f"Only {len(texts)} of the {paraphrases} paraphrases were distinct.")
        except PromptspecError as error:
            draft.notes.append(f"No paraphrase was added: {error}")
        try:
            if guard:
                found = await draft_guard(self._engine, said, mistake.problem)
                checked = rubric(found.requirement, found.fail_if)
                draft.cases.append(mistake.guard(self._free(f"{of}-guard"), of, found.input, checked))
        except PromptspecError as error:
            draft.notes.append(f"No guard was added: {error}")

    def _draft(self, chosen: dict[str, Any], name: str) -> Draft:
        id = (
            self._id.strip()
            if self._id
            else free_name(slug(name, 30) or slug(self._mistake.problem, 30) or "mistake", self._taken)
        )
        return Draft(chosen, [self._mistake.case(id, chosen)])

    def _free(self, name: str) -> str:
        return free_name(name, self._taken)

    async def _fault(self, candidate: dict[str, Any]) -> str:
        if await self._passes(candidate, self._mistake.bad_output):
            return "passed the bad output"
        good = self._mistake.good_output
        return "failed the good output" if good and not await self._passes(candidate, good) else ""

    async def _passes(self, candidate: dict[str, Any], output: str) -> bool:
        return await passes(self._engine, self._suite, self._mistake.case(_ON_TRIAL, candidate), output)


async def passes(engine: Engine, suite: SuiteFile, data: dict[str, Any], output: str) -> bool:
    """Whether the last assertion of a case that is not yet in the suite passes this output."""
    case = suite.alone(data)[0]
    test = SelfTestCase(case.id, case, case.assertions[-1], SelfTest("", output, False))
    sample = await run_self_test(test, engine.caller)
    if sample.status == "error":
        raise SampleError(f"nothing was added: the assertion could not be checked. {' '.join(sample.errors)}")
    return sample.passed


_PROMPTS = PromptFiles(__file__)


class RubricDraft(BaseModel):
    fail_if: Sentences
    requirement: Sentence
    good_reply: str = ""
    id: str = ""


async def draft_rubric(engine: Engine, mistake: Mistake, refused: Sequence[tuple[str, str]]) -> RubricDraft:
    """`refused` holds the earlier attempts, each with what the judge did."""
    shown = paragraphs(
        tagged("input", spoken(mistake.turns)),
        tagged("bad-reply", mistake.bad_output),
        tagged("what-went-wrong", mistake.problem),
        *(f"{_PROMPTS.text('again', fault=fault)}\n{tagged('test', test)}" for test, fault in refused),
    )
    conditions = {"type": "array", "items": TEXT, "minItems": 1, "maxItems": 2}
    shape = json_format(fail_if=conditions, requirement=TEXT, good_reply=TEXT, id=TEXT)
    return await draft(engine, _PROMPTS.messages("rubric", shown), shape, RubricDraft)


class CallDraft(BaseModel):
    tool: str
    wrong_arguments: list[str] = []
    id: str = ""


async def draft_wrong_call(engine: Engine, mistake: Mistake) -> CallDraft:
    calls = "\n".join(f"{each.name}({as_text(each.arguments)})" for each in mistake.calls)
    shown = paragraphs(
        tagged("input", spoken(mistake.turns)),
        tagged("words", mistake.bad_output if mistake.has_words else ""),
        tagged("calls", calls),
        tagged("what-went-wrong", mistake.problem),
    )
    shape = json_format(tool=TEXT, wrong_arguments={"type": "array", "items": TEXT}, id=TEXT)
    return await draft(engine, _PROMPTS.messages("call", shown), shape, CallDraft)
