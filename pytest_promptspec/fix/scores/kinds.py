"""Sorts a data set's errors by what one rule might cure."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pytest_promptspec.datasets.results import RowResult
from pytest_promptspec.datasets.score import Score, is_right
from pytest_promptspec.fix.relevance import holds
from pytest_promptspec.fix.scores.rows import Goal
from pytest_promptspec.suites.case import Case

_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_OPTION = re.compile(r"\W*\w\W*")  # Such as "(B)".


@dataclass(frozen=True)
class Kind:
    about: Literal["form", "class", "answer", "check"]
    """The reply is no answer at all; it misses this class; it is another wrong answer; this check failed."""
    name: str = ""


FORM = Kind("form")


class Errors:
    def __init__(self, score: Score, goal: Goal) -> None:
        self.goal, self.has_classes = goal, score.has_classes
        self._in_run = {row.id: row for row in score.rows}
        self._classes = set(score.classes) if score.has_classes else set()
        # Two classes are one distinction, and the rows that share a number or a letter share no subject.
        names = [name for name in self._classes if not (_NUMBER.fullmatch(name) or _OPTION.fullmatch(name))]
        self._subjects = set(names) if len(names) > 2 else set()

    def among(self, rows: Iterable[Case]) -> dict[Case, RowResult]:
        """The results of the test run. A row that had no reply can neither teach nor choose."""
        return {row: result for row in rows if (result := self._in_run[row.id]).status != "error"}

    def kind_of(self, row: RowResult) -> Kind | None:
        """None unless the row failed, and that counts against the goal."""
        if row.status != "failed" or not self.goal.misses(row):
            return None
        if is_right(row) or row.expected is None:
            return Kind("check", row.reason.partition(" ")[0])
        if row.answer is None or self._has_wrong_form(row.answer, row.expected):
            return FORM
        return Kind("class", row.expected) if row.expected in self._subjects else Kind("answer")

    def _has_wrong_form(self, answer: str, expected: str) -> bool:
        if answer in self._classes:
            return False
        if _NUMBER.fullmatch(expected):
            return not _NUMBER.fullmatch(answer)
        return self.has_classes or holds(answer, expected)
