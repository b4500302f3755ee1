"""The items of data sets, under `--prompt-against`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pytest_promptspec.datasets.weighing import weigh
from pytest_promptspec.errors import InputError, printable
from pytest_promptspec.evidence.paired import alarms_for_each
from pytest_promptspec.gate.changes.differences import Changes
from pytest_promptspec.gate.changes.hunks import case_hunks
from pytest_promptspec.gate.datasets import DatasetGate
from pytest_promptspec.plugin.features.datasets import scoring_of
from pytest_promptspec.plugin.items import DatasetItem
from pytest_promptspec.plugin.run import Run
from pytest_promptspec.report.model.datasets import gated_requirement, standing_of, weighed_outcome
from pytest_promptspec.report.outcome import Outcome
from pytest_promptspec.report.terminal.gate import with_changes
from pytest_promptspec.suites.dataset import Dataset


class DatasetGating:
    def __init__(self, run: Run, changes: Changes | InputError, items: Sequence[DatasetItem]) -> None:
        self._run, self._changes, self._items = run, changes, items
        datasets = dict.fromkeys(item.dataset for item in items)
        self._gates = {each: DatasetGate(run.engine, changes, each) for each in datasets}
        self.unchanged = [item for item in items if not self._gates[item.dataset].change.reasons]
        self.compared = sum(
            bool(each.change.reasons and each.change.old_side) for each in self._gates.values()
        )
        """How many data sets chance could block."""

    def is_regraded(self, dataset: Dataset) -> bool:
        return dataset not in self._gates or bool(self._gates[dataset].change.held)

    def take_over(self, beside_cases: bool) -> None:
        alarms = alarms_for_each(self.compared, beside_cases)
        for item in self._items:
            item.decide = (
                partial(self._decide_requirement, item)
                if item.requirement
                else partial(self._weigh, item, alarms)
            )

    async def _decide_requirement(self, item: DatasetItem) -> Outcome:
        assert item.requirement
        gate, (result, score) = self._gates[item.dataset], await scoring_of(self._run).scored(item.dataset)
        required = result.requirements[item.dataset.requirements.index(item.requirement)]
        fails = standing_of(result, score, required).status == "fails"
        base = (
            await gate.base_score(score)
            if fails and not gate.change.why_must_hold(item.requirement)
            else None
        )
        return gated_requirement(
            result, score, required, item.place, base, gate.change.why_must_hold(item.requirement)
        )

    async def _weigh(self, item: DatasetItem, alarms: float) -> Outcome:
        gate, (_, score) = self._gates[item.dataset], await scoring_of(self._run).scored(item.dataset)
        node_id = f"{item.dataset.suite}::{item.name}"
        if stale := await gate.why_new_is_stale():
            return Outcome(node_id, "error", message=printable(stale))
        old = await gate.old_score(score)
        if old is None or gate.change.old_side is None:
            if gate.change.former:
                self._run.warnings.append(
                    f"{item.dataset.suite}: only its requirements were checked, since {gate.change.held}."
                )
            return Outcome(node_id, "skipped", message=f"not compared, since {gate.change.held}")
        outcome = weighed_outcome(
            node_id, item.place, weigh(old, score, alarms), self._run.config.option.prompt_against
        )
        assert outcome.gate and isinstance(self._changes, Changes)
        outcome.gate["changes"] = list(gate.change.reasons)
        if outcome.status != "failed":
            return outcome
        old_library, new_library = self._changes.old.library, self._changes.new.library
        outcome.gate["hunks"] = case_hunks(
            gate.change.old_side.rows[0], old_library, item.dataset.rows[0], new_library
        )
        return replace(outcome, message=with_changes(outcome.message, outcome.gate))
