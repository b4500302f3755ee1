"""A case on trial: its input, and the checks that it still has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_promptspec.checks.check import Assertion
from pytest_promptspec.commands.draft.checks import Data, DraftedCheck
from pytest_promptspec.drafting.cases import SuiteFile
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.suites.case import Case

_ANY_REPLY = {"type": "word-count", "value": {"max": 10**9}}


@dataclass(frozen=True, eq=False)
class Candidate:
    suite: SuiteFile
    said: Data
    """Its input and variables, as in a suite."""
    checks: Sequence[DraftedCheck] = ()

    @property
    def data(self) -> Data:
        """As in a suite, less its id, origin and tags. With no check yet, it only draws replies."""
        return self.said | {"assert": [each.data for each in self.checks] or [_ANY_REPLY]}

    @cached_property
    def cases(self) -> Sequence[Case]:
        """One for each of the suite's models. The first has to turn red, and all have to be green."""
        return self.suite.alone({"id": "drafted", **self.data})

    @property
    def case(self) -> Case:
        return self.cases[0]

    @property
    def assertions(self) -> dict[DraftedCheck, Assertion]:
        """Its own, which follow the suite's defaults."""
        own = self.case.assertions[len(self.case.assertions) - len(self.checks) :]
        return dict(zip(self.checks, own, strict=True))

    @property
    def pins(self) -> set[str]:
        return {pin for each in self.checks for pin in each.pins}

    def of_kind(self, kind: str) -> list[DraftedCheck]:
        return [each for each in self.checks if each.kind == kind]

    def having(self, checks: Iterable[DraftedCheck]) -> "Candidate":
        return replace(self, checks=[*checks])

    def failed_by(self, samples: Iterable[Sample]) -> list[DraftedCheck]:
        failed = {each.identity for sample in samples for each in sample.verdicts if not each.passed}
        return [each for each, loaded in self.assertions.items() if loaded.check.identity in failed]

    @cached_property
    def core(self) -> "Candidate":
        """With only the checks that have to turn red. If these fail, so does the whole case."""
        return self.having(each for each in self.checks if each.tells)
