"""A data set's rows as the fix agent uses them: in three parts, and against a goal."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pytest_promptspec.datasets.results import RowResult
from pytest_promptspec.datasets.score import Score, is_right
from pytest_promptspec.datasets.scoring import class_of, stratified
from pytest_promptspec.evidence.paired import Flips
from pytest_promptspec.fix.relevance import input_of
from pytest_promptspec.suites.case import Case
from pytest_promptspec.suites.dataset import Dataset
from pytest_promptspec.text import bare_words

FEWEST_UNSEEN = 6
"""With fewer, even a patch that fixed them all could be chance."""
_LEARNING_ENDS, _CHOOSING_ENDS = 0.25, 0.6
_MOST_LEARNING, _MOST_CHOOSING, _MOST_UNSEEN = 300, 200, 400


@dataclass(frozen=True)
class Goal:
    """The measures that fall short, and the least that each must reach."""

    least: Mapping[str, float]
    requirements: Sequence[str]

    @classmethod
    def of(cls, dataset: Dataset, score: Score, names: Collection[str]) -> "Goal":
        """For the requirements with these names. One that only errors keep from holding needs no edit."""
        least: dict[str, float] = {}
        failed = []
        for each in dataset.requirements:
            standing = score.standing(each.measures, float(each.least), len(score.rows) < len(dataset.rows))
            if each.name in names and standing.status == "fails":
                failed.append(each.name)
                least |= {name: max(least.get(name, 0), float(each.least)) for name in standing.short}
        return cls(least, failed)

    @property
    def classes(self) -> set[str]:
        return {measure.partition("/")[2] for measure in self.least}

    def misses(self, row: RowResult) -> bool:
        """Whether the row counts against one of the measures. An error always does."""
        return row.status == "error" or any(_counts_against(row, measure) for measure in self.least)

    def flips(self, pairs: Iterable[tuple[RowResult, RowResult]]) -> Flips:
        """From old and new results. A row that had an error before cannot be fixed, only broken."""
        return Flips.of(
            (old.status == "error" or not self.misses(old), not self.misses(new)) for old, new in pairs
        )


def _counts_against(row: RowResult, measure: str) -> bool:
    if measure == "accuracy":
        return not row.passed
    if measure in row.metrics:
        return row.metrics[measure] is False
    kind, _, name = measure.partition("/")
    bears = {
        "recall": row.expected == name,
        "precision": row.answer == name,
        "f1": name in (row.expected, row.answer),
        "macro-f1": True,
    }
    return bears.get(kind, False) and not is_right(row)


@dataclass(frozen=True)
class Parts:
    learning: Sequence[Case]
    """The only rows that the fixer is shown."""
    choosing: Sequence[Case]
    """They decide which rules stay."""
    unseen: Sequence[Case]
    """They only measure the finished patch."""

    @classmethod
    def of(cls, dataset: Dataset, scored: Collection[str], goal: Goal) -> "Parts":
        """Of the rows with these ids. No result has a say in it, so a row keeps its part from run to run."""
        parts: list[list[Case]] = [[], [], []]
        homes: dict[tuple[str, ...], list[Case]] = {}
        for place, row in enumerate(stratified(dataset, "fix")):
            share = place / len(dataset.rows)
            part = parts[(share >= _LEARNING_ENDS) + (share >= _CHOOSING_ENDS)]
            # A copy of a row that was learned from is not unseen.
            home = homes.setdefault(_wording(row), part)
            if row.id in scored:
                home.append(row)
        limits = (_MOST_LEARNING, _MOST_CHOOSING, _MOST_UNSEEN)
        return cls(*(_at_most(most, rows, dataset, goal) for most, rows in zip(limits, parts, strict=True)))


def _wording(row: Case) -> tuple[str, ...]:
    return (*bare_words(input_of(row)), *row.context) or (row.id,)


def _at_most(most: int, rows: Sequence[Case], dataset: Dataset, goal: Goal) -> list[Case]:
    """A rare class that falls short gets up to half of the places."""
    wanted = goal.classes
    first = [row for row in rows if class_of(dataset, row) in wanted][: most // 2]
    return list(dict.fromkeys([*first, *rows]))[:most]
