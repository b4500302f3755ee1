"""The old side outside a comparison: whether it can be run, and the labels "fixed" and "proven red"."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from pytest_promptspec.engine.checkout_proof import (
    ReadProof,
    reply_due_to_checkout,
    stock_reply,
    wording,
    wordings,
)
from pytest_promptspec.engine.engine import Engine, draw_sample
from pytest_promptspec.engine.lines_read import inner_calls
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.errors import InputError, quoted
from pytest_promptspec.evidence.comparison import Allow, Decision, tally
from pytest_promptspec.evidence.decision import FIRST_SAMPLES, Broken
from pytest_promptspec.gate.changes.differences import Changes, stimulus_changes
from pytest_promptspec.gate.findings import Proof
from pytest_promptspec.gate.must_be_green import BY_REASON, why_it_has_no_old_version
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.suites.case import Case, PythonTest
from pytest_promptspec.targets.calling.caller import Caller
from pytest_promptspec.targets.series import REPLAYED, Series


def first_numbers(case: Case) -> range:
    return range(1, max(case.repeat, FIRST_SAMPLES) + 1)


def answers_otherwise(said: str) -> str:
    return f"even today's code answers otherwise there: {quoted(said, 80)}"


class OldVersion:
    def __init__(self, engine: Engine, changes: Changes) -> None:
        self._engine = engine
        self._changes = changes
        # A caller that only plans replays what is stored, and calls nothing.
        self._stored = Caller(engine.caller.context, fresh=engine.caller.fresh, planning=True)

    @cached_property
    def _reads(self) -> ReadProof:
        return ReadProof(self._engine, self._changes.old.library, self._changes.new.library)

    @cached_property
    def _new_in_checkout(self) -> Library:
        return self._changes.new.library.in_own_checkout()

    async def samples(self, old: Case, may_call: bool) -> list[Sample]:
        """The old version's stored samples. If it may call: at least one, and all three once one fails."""
        library, numbers = self._changes.old.library, range(1, FIRST_SAMPLES + 1)
        if old.model.settings.is_recorded:  # It has to run for its calls to be replayed.
            samples = list((await self._engine.run(old, library, numbers, REPLAYED)).samples)
        else:
            samples = await asyncio.gather(
                *(draw_sample(old, library, each, self._stored) for each in numbers)
            )
        if may_call and samples[0].status == "error":
            samples[:1] = (await self._engine.run(old, library, [1])).samples
        if may_call and any(each.status == "failed" for each in samples):
            samples = list((await self._engine.run(old, library, numbers)).samples)
        return [each for each in samples if each.status != "error"]

    async def prove_red(self, case: Case) -> tuple[Proof, str, list[Sample]]:
        """What a new case makes of the old facets, a remark on that, and the samples."""
        old, new = self._changes.old, self._changes.new
        if doubt := why_it_has_no_old_version(case.model):
            return "not run", doubt, []
        is_program = case.runs_in_checkout
        if is_program and self._changes.fixtures_changed(case):
            return "not run", BY_REASON["fixtures"], []
        try:
            # Its suite may have asked for other facets then.
            sibling = self._changes.pairing.old.first_case(case.suite)
            then = replace(case, facets=sibling.facets) if sibling else case
            differences = stimulus_changes(then, old.library, case, new.library)
        except InputError as error:
            return "not run", f"the old facets do not make its prompt ({error})", []
        if not (differences or is_program):
            return "guard" if case.guard else "never caught anything", "its prompt has not changed", []
        result = await self._engine.run(then, old.library, first_numbers(case))
        if result.status == "errored":
            return "not run", next(error for each in result.samples for error in each.errors), []
        if result.status == "green" and (doubt := await self.why_unproven(then, case)):
            return "not run", doubt, []
        green: Proof = "guard" if case.guard else "never caught anything"
        return "proven red" if result.status == "red" else green, "", list(result.samples)

    async def why_it_cannot_run(self, old: Case) -> str | None:
        result = await self._engine.run(old, self._changes.old.library, [1], Series.fresh())
        return next(iter(result.samples[0].errors), None)

    async def why_unproven(self, old: Case, new: Case) -> str | None:
        """Why a program that has just run in the old version may not have had the old prompt there."""
        before, after = self._changes.old.library, self._changes.new.library
        if not isinstance(old, PythonTest):
            handed = {"messages", "agent files", "repository"}.intersection(
                stimulus_changes(old, before, new, after)
            )
            if handed or not old.runs_in_checkout:
                return None
        return await self._reads.why_unproven(old)

    async def why_it_may_hide_a_failure(
        self, case: Case, first: Sample, decision: Decision, is_app: bool, allow: Allow
    ) -> str | None:
        """An app that catches its own exception in a checkout would look as if it had been red before."""
        old, new = decision.old, [first, *decision.new]
        if tally(old).passes:
            return None
        if inner_calls(new) and not inner_calls(old):
            return "it called no model"
        if is_app and (stock := stock_reply(old, new)) is not None:
            return f"it always said {quoted(stock, 80)}; if a model wrote that, record = true shows it"
        if isinstance(case, PythonTest):
            return None
        if is_app and not inner_calls(new) and (doubt := await self._why_it_degrades(case, old, new, allow)):
            return doubt
        if not (case.model.settings.is_recorded or case.prompt_is_code):
            return None
        # Today's code must ask the same in a checkout as here, unless it never asks the same twice.
        for library in (self._new_in_checkout, self._changes.new.library):
            (again,) = (await self._engine.run(case, library, [first.number], REPLAYED)).samples
            if _asked(again) == _asked(first):
                return None if library.own_checkout else "even today's code sends other messages there"
        return None

    async def _why_it_degrades(
        self, case: Case, old: Sequence[Sample], new: Sequence[Sample], allow: Allow
    ) -> str | None:
        there, here = ([each.reply.text for each in side if each.reply] for side in (old, new))
        if not (there and here) or wordings(old) == wordings(new):
            return None
        try:
            said = await reply_due_to_checkout(self._engine, case, there, here, allow)
        except Broken as error:
            return str(error)
        return None if said is None else answers_otherwise(said)

    async def close(self) -> None:
        await self._stored.close()


def _asked(sample: Sample) -> object:
    return sorted(each.digest for each in inner_calls([sample])), wording(str(sample.built_prompt))
