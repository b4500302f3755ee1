"""What a search tried, scored and cost. Saved under .promptspec/fixes/; every version must keep opening."""

import json
import secrets
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PlainSerializer, PlainValidator

from pytest_promptspec.evidence.statistics import Count
from pytest_promptspec.files.writing import save
from pytest_promptspec.fix.patch import Patch, spelled

# Only stored histories have "swap" and "move".
Source = Literal["undo", "repeat", "swap", "drop", "fixer", "move", "shrink", "user"]
Outcome = Literal["untried", "screened", "lost", "won", "rejected", "partial", "verified"]
Role = Literal["red", "held-out", "other"]
NeighbourKind = Literal["rewording", "near miss"]


class Tally(BaseModel):  # How version 1 spells a Count.
    passed: int = 0
    samples: int = 0


def _read(value: object) -> Count:
    if isinstance(value, Count):
        return value
    stored = Tally.model_validate(value)
    return Count(stored.passed, stored.samples)


StoredCount = Annotated[
    Count,
    PlainValidator(_read, json_schema_input_type=Tally),
    PlainSerializer(lambda count: Tally(passed=count.passes, samples=count.samples), return_type=Tally),
]


class Evidence(BaseModel):
    """One case without the patch, in the test run and since, and with it, on fresh samples."""

    case: str
    role: Role
    before: StoredCount
    after: StoredCount
    green: bool


class Neighbour(BaseModel):
    """A drafted input, and whether it passed without the patch and with it."""

    kind: NeighbourKind
    of: str
    input: str
    before: bool
    after: bool
    reply: str = Field("", description="With the patch.")
    doubtful: bool = Field(
        False, description="It may not be what it was drafted as, so it counts for nothing."
    )


class Measure(BaseModel):
    name: str
    least: float
    before: float
    after: float


class KeptRule(BaseModel):
    """With the choosing rows that it fixed and broke."""

    edit: str
    fixed: int
    broken: int


class Gain(BaseModel):
    """Of a data set, on the rows that neither wrote nor chose the patch."""

    learning: int
    choosing: int
    unseen: int
    fixed: int
    broken: int
    low: float = Field(description="With `high`, the interval of the gain, as a share of the unseen rows.")
    high: float
    level: float = Field(description="The chance that the interval misses.")
    measures: list[Measure] = Field([], description="Those that fell short in the test run.")
    rules: list[KeptRule] = []

    @property
    def in_words(self) -> str:
        points = 100 * (self.fixed - self.broken) / self.unseen
        interval = f"{100 - 100 * self.level:g}% interval {100 * self.low:+.1f} to {100 * self.high:+.1f}"
        return (
            f"{self.fixed} fixed and {self.broken} broken of {self.unseen}: {points:+.1f} points ({interval})"
        )


class Candidate(BaseModel):
    source: Source
    summary: str
    reason: str = ""
    diff: str = ""
    facets: list[str] = []
    words: int = 0
    outcome: Outcome = "untried"
    why: str = Field("", description="Why it was screened out, lost, was rejected or is only partial.")
    warnings: list[str] = []
    race: StoredCount = Field(
        default_factory=Count, description="Its samples of the red cases during the search."
    )
    won_at_call: int | None = Field(None, description="The search's calls so far when it won its race.")
    evidence: list[Evidence] = []
    neighbours: list[Neighbour] = []
    gain: Gain | None = None

    @classmethod
    def of(cls, patch: Patch, source: Source, reason: str) -> "Candidate":
        summary, names = spelled(patch.edits), patch.names
        return cls(
            source=source, summary=summary, reason=reason, diff=patch.diff, facets=names, words=patch.words
        )


class Spent(BaseModel):
    calls: int = 0
    replayed: int = 0
    tokens: int = 0
    cost: float | None = Field(None, description="In US dollars. None when a price is unknown.")

    def __sub__(self, earlier: "Spent") -> "Spent":
        cost = None if self.cost is None or earlier.cost is None else self.cost - earlier.cost
        counts = {
            name: getattr(self, name) - getattr(earlier, name) for name in ("calls", "replayed", "tokens")
        }
        return Spent(**counts, cost=cost)


class Round(BaseModel):
    number: int
    hint: str = ""
    candidates: list[Candidate] = []
    spent: Spent = Spent()


class FixHistory(BaseModel):
    version: Literal[1] = 1
    started: str
    fixer: str = ""
    call_cap: int = 0
    red: list[str] = []
    dataset: str = Field("", description="The one whose score was to be raised, in place of red cases.")
    held_out: list[str] = []
    set_aside: dict[str, str] = Field({}, description="Red cases that were not worked on, and why.")
    rounds: list[Round] = []
    outcome: Literal["verified", "partial", "none", "interrupted"] = "interrupted"
    best: Candidate | None = Field(None, description="The patch offered or, with none, the nearest attempt.")
    cause: str = Field("", description="The likely cause of the cases that stay red.")
    applied: bool = False
    spent: Spent = Spent()

    def new_round(self, hint: str = "") -> Round:
        self.rounds.append(Round(number=len(self.rounds) + 1, hint=hint))
        return self.rounds[-1]

    def new_edit(self, patch: Patch) -> Candidate:
        """A patch that the user wrote has a round of its own."""
        self.cause = ""
        record = Candidate.of(patch, "user", "Edited by you.")
        self.new_round().candidates.append(record)
        return record

    def save(self, folder: Path) -> Path:
        folder.mkdir(exist_ok=True)
        file = folder / f"{self.started[:19].replace(':', '')}-{secrets.token_hex(2)}.json"
        save(file, [json.dumps(self.model_dump(), indent=1)])
        return file

    @classmethod
    def load(cls, file: Path) -> "FixHistory":
        return cls.model_validate(json.loads(file.read_bytes()))
