"""Tries rules on the choosing rows, and stops spending rows on each as soon as it has lost."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from pytest_promptspec.datasets.results import RowResult
from pytest_promptspec.evidence.paired import Flips
from pytest_promptspec.evidence.statistics import Count
from pytest_promptspec.fix.history import Candidate
from pytest_promptspec.fix.other_scores import scored
from pytest_promptspec.fix.patch import Edits, Patch
from pytest_promptspec.fix.runner import CHOOSING, PatchRunner
from pytest_promptspec.fix.scores.kinds import FORM, Errors, Kind
from pytest_promptspec.suites.case import Case
from pytest_promptspec.suites.dataset import Dataset
from pytest_promptspec.targets.calling.ask import all_of

_LUCK = 1 / 4
"""The most that chance may explain of a rule's gain: 2 rows fixed, or 4 for 1 broken. It proves nothing."""
_HEATS = (8, 16, 24)  # rows so far
_LEAD = 2  # rows
_BATCH = 16

Results = dict[Case, RowResult]


@dataclass(eq=False)
class Rule:
    edits: Edits
    """To the prompt as it was when the rule's round began."""
    kind: Kind
    record: Candidate
    flips: Flips = field(default_factory=Flips)
    """On the rows that chose it."""


def earns(flips: Flips) -> bool:
    return flips.chance_of_rise <= _LUCK


def with_rules(patch: Patch, rules: Iterable[Rule]) -> Patch:
    return patch.then(edit for rule in rules for edit in rule.edits)


class Trials:
    def __init__(self, runner: PatchRunner, dataset: Dataset, results: Results, errors: Errors) -> None:
        self._runner, self._dataset, self._errors = runner, dataset, errors
        self._results, self._patch = results, runner.unpatched
        """What there is to beat."""

    @property
    def calls(self) -> int:
        """Of one pass over the rows."""
        return sum(len(row.models) for row in self._results)

    @property
    def kinds(self) -> list[Kind]:
        """One for each error."""
        return [kind for row in self._results.values() if (kind := self._errors.kind_of(row))]

    async def start_from(self, patch: Patch) -> None:
        if patch != self._patch:
            self._results, self._patch = await self._run(list(self._results), patch), patch

    async def race(self, rules: Sequence[Rule]) -> list[Rule]:
        """Of rules for the same errors, the one that does best on a few rows, if it does any good."""
        wrong = [row for row, old in self._results.items() if self._errors.kind_of(old) == rules[0].kind]
        right = [row for row, old in self._results.items() if old.passed]
        rows = [row for pair in zip_longest(wrong, right) for row in pair if row]
        for size in _HEATS:
            self._runner.require(len(rules) * _HEATS[0])
            heats = await all_of(self._run(rows[:size], with_rules(self._patch, [each])) for each in rules)
            merits = {}
            for rule, results in zip(rules, heats, strict=True):
                self._credit([rule], results)
                merits[rule] = rule.flips.fixed - rule.flips.broken + self._better_form(rule, results)
            best = max(rules, key=lambda rule: (merits[rule], -rule.record.words))
            lead = 0 if size == _HEATS[-1] else _LEAD
            for rule in (behind := [r for r in rules if r is not best and merits[best] - merits[r] >= lead]):
                rule.record.why = f"{_outcome(rule.flips)}, and a rival did as well or better"
            rules = [rule for rule in rules if rule not in behind]
            if merits[best] <= -lead:
                return _lost(rules)
        return list(rules)

    async def winners(self, rules: Sequence[Rule]) -> list[Rule]:
        """Those that earn their place on all the rows. Rules for different classes share one pass.

        The wrong rows run first. They show the most that a rule can gain, and the others only its harm.
        """
        results: Results = {}
        while rules:
            patch = with_rules(self._patch, rules)
            for rows in self._batches(rules):
                results |= await self._run([row for row in rows if row not in results], patch)
                self._credit(rules, results)
                if losers := [rule for rule in rules if not earns(rule.flips)]:
                    break
            else:
                if not earns(whole := self._flips(results)):
                    return _lost(rules, whole)
                self._results, self._patch = self._results | results, patch
                return list(rules)
            _lost(losers)
            rules = [rule for rule in rules if rule not in losers]
            # A row that all the rules together left as it was is not run again for fewer of them.
            results = {row: new for row, new in results.items() if not any(self._flips({row: new})[:2])}
        return []

    def _batches(self, rules: Sequence[Rule]) -> list[list[Case]]:
        classes = {rule.kind.name for rule in rules if rule.kind.about == "class"}
        wrong = [row for row, old in self._results.items() if not old.passed]
        own = [row for row in wrong if not classes or self._results[row].expected in classes]
        # A rule for a class is likeliest to take rows from those that its own were mistaken for.
        rivals = {self._results[row].answer for row in own}
        right = [row for row, old in self._results.items() if old.passed]
        right.sort(key=lambda row: self._results[row].expected not in rivals)
        return [own, *(right[at : at + _BATCH] for at in range(0, len(right), _BATCH)), wrong]

    def _credit(self, rules: Sequence[Rule], results: Results) -> None:
        """A row goes to the rule for the class that it now answers, or else to that for its own."""
        owners: Mapping[str | None, Rule] = {rule.kind.name: rule for rule in rules}
        for rule in rules:
            own = {
                row: new
                for row, new in results.items()
                if rule.kind.about != "class" or owners.get(new.answer, owners.get(new.expected)) is rule
            }
            rule.flips = self._flips(own)
            rule.record.race = Count.of([new.passed for new in own.values()])

    def _flips(self, results: Results) -> Flips:
        """A net loss outside the goal counts too, or sending all rows to one class would serve its recall."""
        goal, pairs = self._errors.goal, [(self._results[row], new) for row, new in results.items()]
        fixed, broken, rows = goal.flips(pairs)
        outside = Flips.of(
            (old.passed, new.passed) for old, new in pairs if not any(map(goal.misses, (old, new)))
        )
        return Flips(fixed, broken + max(outside.broken - outside.fixed, 0), rows)

    def _better_form(self, rule: Rule, results: Results) -> int:
        """On a few rows, luck has more say in whether an answer is right than in whether it is an answer."""
        kind_of = self._errors.kind_of
        changes = (
            (kind_of(self._results[row]) == FORM) - (kind_of(new) == FORM) for row, new in results.items()
        )
        return sum(changes) if rule.kind == FORM else 0

    async def _run(self, rows: Sequence[Case], patch: Patch) -> Results:
        score = await scored(self._runner, self._dataset, rows, patch, CHOOSING)
        return dict(zip(rows, score.rows, strict=True))


def _lost(rules: Iterable[Rule], together: Flips | None = None) -> list[Rule]:
    for rule in rules:
        rule.record.why = _outcome(together or rule.flips)
    return []


def _outcome(flips: Flips) -> str:
    return f"of the choosing rows that were run, it fixes {flips.fixed} and breaks {flips.broken}"
