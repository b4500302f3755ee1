"""`--prompt-against REV`."""

import functools
import os
from collections import Counter
from collections.abc import Collection, Generator, Hashable, Mapping, Sequence
from dataclasses import replace
from types import ModuleType

import pytest

from pytest_promptspec.errors import InputError, Location, printable
from pytest_promptspec.files.git import GitTree
from pytest_promptspec.gate.base import merge_base
from pytest_promptspec.gate.changes.differences import Changes
from pytest_promptspec.gate.critical import BaseCritical
from pytest_promptspec.gate.datasets import weakened_datasets
from pytest_promptspec.gate.findings import POOLED_ID, STATUS_OF, case_finding, critical_id
from pytest_promptspec.gate.gate import Decided, Gate
from pytest_promptspec.plugin.features.dataset_gate import DatasetGating
from pytest_promptspec.plugin.features.python_tests import (
    as_case,
    files_with_python_tests,
    models_sampled,
    samples_a_prompt,
)
from pytest_promptspec.plugin.internals import fixtures_of, report_skipped, same_fixtures_as, skip_at_item
from pytest_promptspec.plugin.items import SCORED, CaseItem, DatasetItem, Decide, OutcomeItem, Red, will_run
from pytest_promptspec.plugin.run import Run, xfailed_in
from pytest_promptspec.report.outcome import Outcome
from pytest_promptspec.report.terminal.gate import case_text, ceiling_line, gate_lines, pooled_drop_text
from pytest_promptspec.suites.case import Case, PythonTest
from pytest_promptspec.suites.project import Project
from pytest_promptspec.suites.settings import Overrides
from pytest_promptspec.text import first_few

_LETTERS = {"unchanged": "u", "flaky": "~", "already red": "r", "inconclusive": "?", "not confirmed": "f"}
_REGRADED = {"checks", "judge", "enabled"}


def configure(run: Run) -> None:
    if run.config.option.prompt_rows:
        raise InputError("the gate needs all the rows of a data set. Leave out --prompt-rows.")
    gating = Gating(run)
    run.config.pluginmanager.register(gating, "promptspec-gating")
    run.decide = gating.decide
    run.in_one_process = run.fixtures_per_case = True


class Gating:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._against: str = run.config.option.prompt_against
        self._base = merge_base(run.project.root, self._against)
        self._unchanged: set[pytest.Item] = set()
        self._tests: dict[pytest.Item, PythonTest] = {}
        self._decided_tests: dict[pytest.Item, Outcome] = {}
        self._gate: Gate
        self._known_changes: Changes | InputError
        self._has_gate = False

    def _changes(self) -> Changes | InputError:
        project = self._run.project
        try:
            # The model's flag is for the new side alone, which is what makes an upgrade a change.
            old = Project(GitTree(project.root, self._base), Overrides(repeat=project.overrides.repeat))
        except InputError as error:
            return error
        return Changes(old, project)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """After every plugin has chosen and ordered the items, so that the pooled test stays, and last."""
        ours = [item for item in session.items if isinstance(item, OutcomeItem)]
        self._tests = {item: as_case(item, self._run) for item in session.items if samples_a_prompt(item)}
        if not (ours or self._tests) or session.config.option.collectonly:
            return
        cases: dict[pytest.Item, Case] = {
            item: item.case for item in ours if isinstance(item, CaseItem) and not item.case.skip
        }
        cases |= self._tests
        expected_to_fail = {case for item, case in cases.items() if item.get_closest_marker("xfail")}
        changes, scored = self._changes(), [item for item in ours if isinstance(item, DatasetItem)]
        self._known_changes = changes
        datasets = DatasetGating(self._run, changes, scored)
        gate = self._gate = Gate(
            self._run.engine, changes, cases.values(), expected_to_fail, bool(datasets.compared)
        )
        datasets.take_over(beside_cases=gate.compares_cases)
        self._has_gate = True
        session.config.add_cleanup(gate.close)
        self_tests = [item for item in ours if not isinstance(item, CaseItem | DatasetItem)]
        unchanged = needless_self_tests(self_tests, gate, datasets, self._run.project)
        unchanged += [item for item in ours if item in cases and not gate.change(cases[item]).affected]
        unchanged += datasets.unchanged
        for item in unchanged:
            item.decide = functools.partial(self._decide_unchanged, item)
        if not self._run.is_worker:  # There, xdist decides what comes before them.
            self._unchanged = set(filter(will_run, unchanged))
            # First, while no fixture is set up that one of them would have to tear down.
            session.items.sort(key=lambda item: item not in self._unchanged)
        own = self._own_items(ours, cases, (ours or session.items)[-1])
        session.items += own
        for item in (*ours, *own):
            item.decide = _decided_once(item.decide)

    def _own_items(
        self, ours: Sequence[OutcomeItem], cases: Mapping[pytest.Item, Case], last: pytest.Item
    ) -> list[OutcomeItem]:
        """Each has the fixtures of the cases that it draws samples of."""
        items = []
        for critical in self._gate.base_criticals:
            suite = [each for each in ours if self._run.project.path_of(each.path) == critical.case.suite]
            suite = suite or [each for each in ours if each.parent is ours[-1].parent]
            likes: dict[str, pytest.Item] = {_parameters(each): each for each in suite}
            for parameters, like in (likes or {"": last}).items():
                node_id = critical_id(critical.old.node_id)
                decide = functools.partial(self._decide_base_critical, node_id + parameters, critical)
                items.append(_item_like(like, node_id, parameters, decide, critical.old.location))
        affected = [each for each in ours if isinstance(each, CaseItem) and each in cases]
        groups = _by_fixtures([each for each in affected if self._gate.change(each.case).affected])
        rest, taken = set(cases.values()), Counter[str]()
        for number, (like, group) in enumerate((groups or {last: []}).items(), 1):
            among = rest if number >= len(groups) else {each.case for each in group}
            rest = rest - among
            taken[suffix := _parameters(like)] += 1
            suffix += f"[{taken[suffix]}]" if taken[suffix] > 1 else ""
            decide = functools.partial(self._decide_pooled, among, max(len(groups), 1))
            items.append(
                _item_like(like, POOLED_ID, suffix, decide, Location(self._run.project.suites_folder))
            )
            # It needs every case's verdict, and nothing with this mark is started ahead of its turn.
            items[-1].add_marker(pytest.mark.skipif(False, reason=""))
        return items

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        if item in self._unchanged and isinstance(item, OutcomeItem):
            outcome = self._unchanged_outcome(item)
            self._run.record(item, outcome)
            report_skipped(item, outcome.message)
            return True
        return None

    async def decide(self, case: Case) -> Outcome:
        decided = await self._gate.decide(case)
        command = self._command(case) if decided.finding["verdict"] in ("regressed", "red") else ()
        return _case_outcome(case.node_id, decided, self._against, command)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """A Python test that fails is compared while pytest waits, and then gets the gate's verdict."""
        __tracebackhide__ = True
        if item not in self._tests:
            return (yield)
        try:
            yield
        except (AssertionError, pytest.fail.Exception) as error:
            outcome = self._decide_test(item, "red")
            if outcome is None or item.get_closest_marker("xfail"):
                raise
            if outcome.status == "skipped":
                raise skip_at_item(outcome.message) from None
            if not isinstance(error, Red):  # pytest explains an assert better.
                error.add_note(outcome.message)
                raise
            raise Red(outcome.message) from None
        self._decide_test(item, "green")
        return None

    def _decide_test(self, item: pytest.Item, status: str) -> Outcome | None:
        """None if it ended in another way than its samples did, or drew none."""
        plain = self._run.outcomes.get(item.nodeid)
        if not (plain and plain.result and plain.result.status == status):
            return None
        if item not in self._decided_tests:  # A rerun is no second throw of the dice.
            deciding = self._gate.decide_test(self._tests[item], plain.result, models_sampled(item))
            decided = self._run.engine.wait(deciding, None if self._run.is_worker else self._run.progress)
            self._run.progress.clear()
            self._decided_tests[item] = replace(
                _case_outcome(plain.node_id, decided, self._against), asked=plain.asked
            )
        self._run.record(item, outcome := self._decided_tests[item])
        if status == "green" and outcome.status == "failed":
            raise Red(outcome.message)
        return outcome

    def _command(self, case: Case) -> list[str]:
        config = self._run.config
        file = os.path.relpath(self._run.project.root / case.suite, config.invocation_params.dir)
        flags = ("--prompt-against", "--prompt-model", "--prompt-judge", "--prompt-repeat")
        typed = [str(word) for flag in flags if (value := config.getoption(flag)) for word in (flag, value)]
        return [f"{file}::{case.name}", *typed]

    def _unchanged_outcome(self, item: OutcomeItem) -> Outcome:
        if isinstance(item, CaseItem):
            node_id = item.case.node_id
        else:
            node_id = f"{self._run.project.path_of(item.path)}::{item.name}"
        return _case_outcome(node_id, Decided(case_finding("unchanged", item.place)), self._against)

    async def _decide_unchanged(self, item: OutcomeItem) -> Outcome:
        return self._unchanged_outcome(item)

    async def _decide_base_critical(self, node_id: str, critical: BaseCritical) -> Outcome:
        decided = await self._gate.decide_base_critical(critical, self._against)
        if decided.result:  # The suite's own case may have run as well, under that id.
            decided = replace(decided, result=replace(decided.result, node_id=node_id))
        return _case_outcome(node_id, decided, self._against)

    async def _decide_pooled(self, among: Collection[Case], tests: int) -> Outcome:
        finding = await self._gate.conclude(self._against, self._base, among, tests)
        if isinstance(self._known_changes, Changes):
            finding["weakened"] += weakened_datasets(self._known_changes)
        message = pooled_drop_text(finding, self._gate.suspects)
        return Outcome(POOLED_ID, STATUS_OF.get(finding["verdict"], "skipped"), None, message, pooled=finding)

    @property
    def _gated_nothing(self) -> bool:
        flags = self._run.config.option
        only_looks = flags.collectonly or flags.prompt_plan or flags.setuponly
        return not (self._run.outcomes or only_looks or self._run.is_worker)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """With `testpaths`, a bare pytest may pass on ordinary tests and never come to the suites."""
        self._run.fixtures_per_case = False  # The fix agent, which comes next, samples many cases at once.
        if session.exitstatus == pytest.ExitCode.OK and self._gated_nothing:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        outcome = self._run.outcomes.get(report.nodeid)
        if not (report.skipped and outcome and outcome.status == "skipped"):
            return None
        if not (finding := outcome.gate or outcome.pooled):
            return None
        verdict = finding["verdict"]
        return verdict if verdict in _LETTERS else "", _LETTERS.get(verdict, "-"), verdict.upper()

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter, exitstatus: int) -> None:
        flags = self._run.config.option
        if flags.prompt_plan:
            if self._has_gate and (ceiling := self._gate.ceiling()).calls:
                terminalreporter.line(ceiling_line(ceiling))
        elif self._gated_nothing and exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            command = f"pytest {self._run.project.suites_folder}/ --prompt-against {self._against}"
            terminalreporter.line(
                printable(f"The gate was given no case. Name the suites: {command}"), red=True
            )
        elif lines := gate_lines(self._run.outcomes, xfailed_in(terminalreporter), flags.verbose > 0):
            terminalreporter.section(printable(f"promptspec gate against {self._against} ({self._base[:8]})"))
            for line in lines:
                terminalreporter.line(line)
            if left_out := self._python_tests_left_out():
                terminalreporter.line(printable(left_out), yellow=True)
            if not (self._run.results or SCORED in self._run.config.stash) and self._is_own_base():
                advice = "To gate the last commit: --prompt-against HEAD~1"
                terminalreporter.line(f"HEAD is the base, so only uncommitted edits count. {advice}")

    def _python_tests_left_out(self) -> str:
        config, root = self._run.config, self._run.project.root
        here = config.invocation_params.dir
        given = [os.path.abspath(here / each.partition("::")[0]) for each in config.args]
        files = (root / each for each in files_with_python_tests(self._run))
        names = [os.path.relpath(file, here) for file in files if not any(map(file.is_relative_to, given))]
        if not names:
            return ""
        return f"Not gated: the Python tests in {first_few(names)}. Give pytest these too."

    def _is_own_base(self) -> bool:
        return merge_base(self._run.project.root, "HEAD") == self._base


class GateItems(pytest.Module):
    """The parent of the items that the gate adds. A fixture of module scope needs a module to belong to."""

    def collect(self) -> list[pytest.Item]:
        return []


def _case_outcome(node_id: str, decided: Decided, against: str, command: Sequence[str] = ()) -> Outcome:
    status = STATUS_OF.get(decided.finding["verdict"], "skipped")
    message = case_text(node_id, decided, against, command)
    return Outcome(node_id, status, decided.result, message, gate=decided.finding)


def _parameters(item: pytest.Item) -> str:
    return item.name.removeprefix(item.originalname) if isinstance(item, OutcomeItem) else ""


def _by_fixtures(items: Sequence[CaseItem]) -> dict[pytest.Item, list[CaseItem]]:
    """Groups that may be drawn together, each under the item whose fixtures suit them all."""
    groups: dict[Hashable, list[CaseItem]] = {}
    first_with: dict[str, Hashable] = {}
    for item in sorted(items, key=lambda each: not each.case.runs_code):
        key: Hashable = _parameters(item), *fixtures_of(item).values()
        first = first_with.setdefault(_parameters(item), key)
        groups.setdefault(key if item.case.runs_code else first, []).append(item)
    return {group[0]: group for group in groups.values()}


def _item_like(like: pytest.Item, node_id: str, suffix: str, decide: Decide, place: Location) -> OutcomeItem:
    folder = next(each for each in like.iter_parents() if isinstance(each, pytest.Directory))
    group, _, name = node_id.partition("::")
    parent = GateItems.from_parent(folder, path=folder.path, name=group, nodeid=group)
    parent.obj = ModuleType(group)
    fixtures = same_fixtures_as(like) if isinstance(like, OutcomeItem) else {}
    return OutcomeItem.from_parent(
        parent, name=name + suffix, originalname=name, decide=decide, place=place, **fixtures
    )


def _decided_once(decide: Decide) -> Decide:
    """A plugin that reruns failures would otherwise give a blocked change one more throw of the dice."""
    outcome: Outcome | None = None

    async def remembered() -> Outcome:
        nonlocal outcome
        outcome = outcome or await decide()
        return outcome

    return remembered


def needless_self_tests(
    items: Sequence[OutcomeItem], gate: Gate, datasets: DatasetGating, project: Project
) -> list[OutcomeItem]:
    """A rubric's own examples need the judge only if what it reads of them has changed."""

    def is_regraded(case: Case) -> bool:
        change = gate.change(case)
        old = change.old
        return (
            not old or bool(_REGRADED.intersection(change.reasons)) or old.conversation != case.conversation
        )

    files = {project.path_of(item.path) for item in items}
    cases = (case for file in files for case in project.suite(file).cases)
    regraded = {each.location for case in cases if is_regraded(case) for each in case.assertions}
    regraded |= {
        each.location
        for file in files
        for dataset in project.suite(file).datasets
        if datasets.is_regraded(dataset)
        for each in dataset.rows[0].assertions
    }
    return [item for item in items if item.place not in regraded]
