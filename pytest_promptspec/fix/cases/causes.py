"""The search for the cure of one cause: where ideas come from, and the trials that each must pass."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from pytest_promptspec.coverage.search import FEW_LINES, find_cure
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.errors import InputError
from pytest_promptspec.evidence.comparison import tally
from pytest_promptspec.fix import screening
from pytest_promptspec.fix.cases.neighbours import Drafted, counter_example, draft_neighbours
from pytest_promptspec.fix.cases.red_cases import Red
from pytest_promptspec.fix.cases.shrinking import shrink
from pytest_promptspec.fix.fixer import small
from pytest_promptspec.fix.fixer.asking import Fixer
from pytest_promptspec.fix.fixer.brief import Brief, Example, Lesson, Proposal, with_reply
from pytest_promptspec.fix.fixer.small.reading import Reading
from pytest_promptspec.fix.history import Candidate, Round, Source
from pytest_promptspec.fix.patch import Edits, Patch, idea_of, spelled, words_changed
from pytest_promptspec.fix.reach import lines_of, reached
from pytest_promptspec.fix.records import FixRecord
from pytest_promptspec.fix.relevance import input_of, likeness, nearest_cases
from pytest_promptspec.fix.runner import CHOOSING, OutOfCalls, PatchRunner, is_green
from pytest_promptspec.fix.sentences import Sentence, sentences_of, without
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.prose import Edit
from pytest_promptspec.suites.case import Case
from pytest_promptspec.suites.project import Project

T = TypeVar("T")
_PATIENCE = 2  # turns in a row with no new idea
_SAMPLES = 3  # of the shown cases together
_FEWEST_SAMPLES = 2  # of each
_LUCK = 0.2
_NEAREST = 3
_MOST_SHRINKS = 12


@dataclass
class Knowledge:
    """What one search knows, across its causes."""

    project: Project
    runner: PatchRunner
    fixer: Fixer
    locked: set[str]
    committed: Library | None
    records: Sequence[FixRecord]
    greens: dict[Case, Sample]
    reds: list[Red] = field(default_factory=list)
    broken: list[Case] = field(default_factory=list)
    """The green cases that a patch broke, each as often as that happened."""
    drafts: dict[Red, list[Drafted]] = field(default_factory=dict)
    stage: str = ""
    """What the search is doing, for whoever waits."""


@dataclass(eq=False)
class Cure:
    cause: "Cause"
    lead: Red
    edits: Edits
    patch: Patch
    """With the cures before it."""
    record: Candidate
    fixed: list[Red] = field(default_factory=list)
    veto: str = ""
    """What a drafted input holds against it."""
    fell_short: bool = False
    """Whether it left a case red in verification that it had seemed to cure."""


class Cause:
    """A few red cases on one prompt, which may share a cause, and all that was tried on them."""

    def __init__(self, known: Knowledge, before: Sequence[Cure], failing: dict[Red, Sample]) -> None:
        self._known, self._runner, self._before, self._failing = known, known.runner, list(before), failing
        self._base = before[-1].patch if before else self._runner.unpatched
        self.reds = list(failing)
        self._lines = lines_of([(red.case, each) for red, each in failing.items()], self._base.library)
        self.prompt = "\n".join(line.text for line in self._lines)
        self._editable = [line for line in self._lines if line.name not in known.locked]
        self._undone: set[Red] = set()
        self._sentences = sentences_of(self._editable)
        self._guilty: dict[object, list[Sentence]] = {}
        self._searched: set[tuple[object, int]] = set()
        self._tried: set[object] = set()
        self._lessons: list[Lesson] = []
        self._passing: list[Example] = []
        self._held: list[tuple[int, Cure]] = []
        self.rounds = self._asked = self._idle = 0

    @property
    def is_exhausted(self) -> bool:
        return self._idle >= _PATIENCE * self._known.fixer.rounds_a_turn and not self._held

    @property
    def turns(self) -> int:
        return self.rounds // self._known.fixer.rounds_a_turn

    def revive(self) -> None:
        self._idle = 0

    async def round(self, log: Round) -> Cure | None:
        """One batch of ideas. A cure that falls short is held for some rounds, in the hope of a better."""
        a_turn = self._known.fixer.rounds_a_turn
        if self._held and self.rounds - self._held[0][0] >= a_turn:
            return self.settle()
        if self.rounds and self.rounds % a_turn == 0 and not self._held:
            self.reds = [*self.reds[1:], self.reds[0]]
        self.rounds += 1
        self._idle += 1
        for source, proposal in await self._ideas(log.hint):
            if proposal.edits and idea_of(proposal.edits) in self._tried:
                continue
            self._tried.add(idea_of(proposal.edits))
            self._idle = 0 if proposal.edits else self._idle
            cure = self._screened(source, proposal, log)
            if cure and await self._passes_trials(cure):
                # A small fixer writes one line, which has nothing to spare.
                return (
                    cure if source == "undo" or self._known.fixer.is_small else await self._shrunk(cure, log)
                )
        return None

    def settle(self) -> Cure | None:
        """The best of the cures that fall short."""
        held, self._held = [cure for _, cure in self._held], []
        return min(
            held, key=lambda cure: (-len(cure.fixed), bool(cure.veto), cure.record.words), default=None
        )

    def hold(self, cure: Cure) -> None:
        self._held.append((self.rounds, cure))

    def learn(self, cure: Cure, why: str, example: Example | None = None) -> None:
        cured_at = self._asked if example and example[0] is not cure.lead.case else None
        self._lessons.append(Lesson(cure.edits, why, example, cure.record.reason, cured_at))
        if example and (right := self._right_reply(example[0])):
            self._passing = [
                (example[0], right),
                *(each for each in self._passing if each[0] is not example[0]),
            ]

    def _right_reply(self, case: Case) -> Sample | None:
        """Of a green case or a near miss."""
        before = self._runner.drawn(case, self._runner.unpatched, CHOOSING) if case.guard else []
        return self._known.greens.get(case) or next((each for each in before if each.passed), None)

    async def _ideas(self, hint: str) -> list[tuple[Source, Proposal]]:
        """From the cheapest source that has any."""
        lead = self.reds[0]
        if not hint and lead not in self._undone:
            self._undone.add(lead)
            if found := [*await self._undos(), *self._repeats()]:
                return found
        if not hint and not self._guilty.get(lead.family):
            self._guilty[lead.family] = await self._guilty_sentences()
        guilty = self._guilty.get(lead.family, [])
        self._known.stage, self._asked = "asking the fixer", self._asked + 1
        self._runner.require(1)
        found = [("fixer", each) for each in await self._known.fixer.propose(self._brief(guilty, hint))]
        if guilty:
            reason = f"{lead.case.name} fails with this text in the prompt, and passes without it."
            found.append(("drop", Proposal(without(guilty), reason)))
        return found

    async def _undos(self) -> list[tuple[Source, Proposal]]:
        if self._known.committed is None:
            return []
        self._known.stage = "undoing recent edits"
        try:
            edits = self._base.library.edits_to(
                self._known.committed, {line.name: 0 for line in self._editable}
            )
        except InputError:
            return []
        needed = tuple(await self._needed(edits, tuple, all_at_once=True))
        reason = "This undoes the recent edits that turned the cases red, and keeps all others."
        return [("undo", Proposal(needed, reason))] if needed else []

    def _repeats(self) -> list[tuple[Source, Proposal]]:
        """Each line that an earlier cure added to another prompt, in a file with the same role."""
        names = {line.name for line in self._editable}
        added = [edit for edit in self._base.edits if edit.old is None and edit.name not in names]
        found: list[tuple[Source, Proposal]] = []
        for edit in added[:_NEAREST]:
            home = max(reversed(self._editable), key=lambda line: line.role == edit.line.role)
            repeated = (Edit.insert_after(home, edit.new or ""),)
            found.append(("repeat", Proposal(repeated, "Several prompts lack the same rule.")))
        return found

    async def _guilty_sentences(self) -> list[Sentence]:
        """In a long prompt the experiment takes dozens of calls, so the fixer goes first."""
        fixer, sentences = self._known.fixer, self._sentences
        is_first_look = fixer.is_small and self._asked < fixer.rounds_a_turn
        count = min(len(sentences), small.LIKELIEST) if is_first_look else len(sentences)
        search = (self.reds[0].family, count)
        if search in self._searched or (count > FEW_LINES and not self._asked):
            return []
        self._searched.add(search)
        if count <= FEW_LINES:  # They are tried one by one, so the likeliest goes first.
            sentences = self._brief([], "").likeliest_first(sentences)[:count]
        self._known.stage = "looking for a line that does harm"
        return await self._needed(sentences, without)

    async def _needed(
        self, changes: Sequence[T], edits_of: Callable[[Iterable[T]], Edits], all_at_once: bool = False
    ) -> list[T]:
        """The fewest of these changes with which the leading case passes."""
        case = self.reds[0].case

        async def draw(made: int, numbers: Sequence[int]) -> Sequence[Sample]:
            try:
                patch = self._base.then(edits_of(each for at, each in enumerate(changes) if made >> at & 1))
            except InputError as error:
                return [Sample(number, errors=(str(error),)) for number in numbers]
            return (await self._runner.one(case, numbers[-1], patch, CHOOSING))[numbers[0] - 1 :]

        return [changes[at] for at in await find_cure(len(changes), draw, case.pass_rate, all_at_once)]

    def _brief(self, guilty: Sequence[Sentence], hint: str) -> Brief:
        known, lead = self._known, self.reds[0].case
        passing = dict(self._passing[:_NEAREST]) | {case: known.greens[case] for case in self._nearest(lead)}
        subject = f"{input_of(lead)} {' '.join(each.check.requirement for each in lead.assertions)}"
        earlier = sorted(
            known.records,
            key=lambda each: (
                lead.node_id not in each.cases,
                -likeness(f"{each.reason} {each.diff}", subject),
            ),
        )
        failing = [(red.case, self._failing[red]) for red in self.reds]
        return Brief(
            self._base.library,
            self._lines,
            known.locked,
            failing,
            list(passing.items()),
            guilty,
            self._lessons,
            earlier[:_NEAREST],
            hint,
            self._asked,
        )

    def _nearest(self, lead: Case) -> list[Case]:
        alike = (case for case in self._known.greens if case.facets == lead.facets)
        return nearest_cases(alike, input_of(lead))[:_NEAREST]

    def _screened(self, source: Source, proposal: Proposal, log: Round) -> Cure | None:
        edits = proposal.edits
        patch, flaw = (self._base, proposal.flaw) if proposal.flaw else self._applied(edits, source)
        record = Candidate.of(patch, source, proposal.reason)
        record.summary = spelled(edits)
        log.candidates.append(record)
        if flaw:
            record.outcome, record.why = "screened", flaw
            self._lessons.append(Lesson(edits, flaw))
            return None
        values = (
            screening.pasted(edits, self.prompt, (red.case for red in self.reds)) if source != "undo" else []
        )
        record.warnings = [f'It takes "{value}" from a check. Make sure that it is true.' for value in values]
        return Cure(self, self.reds[0], edits, patch, record)

    def _applied(self, edits: Edits, source: Source) -> tuple[Patch, str]:
        """The patch, and why it must not be tried, if so."""
        try:
            patch = self._base.then(edits)
        except InputError as error:
            return self._base, f"it cannot be applied: {error}"
        shown = [
            *(red.case for red in self.reds),
            *(each.example[0] for each in self._lessons if each.example),
        ]
        reds = [red.case for red in self._known.reds]
        flaw = "" if source == "undo" else screening.objection(edits, self.prompt, shown, reds)
        return patch, flaw or screening.breakage(reached(self._known.project, patch.names), patch.library)

    async def _passes_trials(self, cure: Cure) -> bool:
        """Cheapest first: its own case, the others shown, the nearest green cases, and drafted inputs."""
        known, record, lead = self._known, cure.record, cure.lead
        known.stage, record.outcome = "trying a patch", "lost"
        # An experiment has seen the leading case pass with its own edits.
        failure = None if record.source in ("undo", "drop") else await self._failure(lead, cure.patch)
        record.race = tally(self._runner.drawn(lead.case, cure.patch, CHOOSING))
        if failure:
            record.why = f"{lead.case.name} stayed red, {with_reply(failure)}"
            self.learn(cure, record.why, (lead.case, failure))
            return False
        if broken := await self._broken(cure.patch):
            record.why = f"it breaks {broken[0].name}, {with_reply(broken[1])}"
            known.broken.append(broken[0])
            self.learn(cure, record.why, broken)
            return False
        record.outcome, record.won_at_call = "won", self._runner.spent.calls
        failures = {red: await self._failure(red, cure.patch) for red in self.reds[1:]}
        cure.fixed = [lead, *(red for red, failure in failures.items() if not failure)]
        left = [
            (red.case, failure) for red, failure in failures.items() if failure and red.family == lead.family
        ]
        self.hold(cure)  # Now, so that it is not lost if the calls run out.
        if left and record.source != "undo":
            record.why = f"{left[0][0].name} stayed red, {with_reply(left[0][1])}"
            self.learn(cure, record.why, left[0])
        elif against := await counter_example(self._runner, await self.drafts(cure), cure.patch, cure.edits):
            record.why = cure.veto = against[0]
            self.learn(cure, *against)
        if not record.why:
            self._held.pop()
        return not record.why

    async def drafts(self, cure: Cure) -> list[Drafted]:
        known, red = self._known, cure.lead
        known.stage = "testing the patch's neighbours"
        if red not in known.drafts:
            spared = Reading(self._brief([], "")).spared_by(cure.edits) if known.fixer.is_small else []
            known.drafts[red] = await draft_neighbours(
                self._runner, (red.case, red.failure), known.greens, spared
            )
        return known.drafts[red]

    async def _failure(self, red: Red, patch: Patch) -> Sample | None:
        count = max(math.ceil(_SAMPLES / len(self.reds)), _FEWEST_SAMPLES, red.samples_against_luck(_LUCK))
        count = count if red.case.pass_rate.rate == 1 else max(count, _SAMPLES)
        samples = await self._runner.until_red(red.case, count, patch, CHOOSING)
        return None if is_green(red.case, samples) else next(each for each in samples if not each.passed)

    async def _broken(self, patch: Patch) -> Example | None:
        """Among the cases that an earlier patch broke or cured, and the nearest green ones."""
        fragile = [*self._known.broken[::-1], *(cure.lead.case for cure in self._before[::-1])]
        for case in dict.fromkeys(
            [*list(dict.fromkeys(fragile))[:_NEAREST], *self._nearest(self.reds[0].case)]
        ):
            failure = await self._runner.steady_failure(case, patch)
            if failure and tally(await self._runner.one(case, 2, self._base, CHOOSING)).passes == 2:
                return case, failure
        return None

    async def _shrunk(self, cure: Cure, log: Round) -> Cure:
        """The cure, or a smaller one that passes the same trials."""
        tries, smallest = 0, cure.edits

        async def works(edits: Edits) -> bool:
            nonlocal tries, smallest
            tries += 1
            patch, flaw = self._applied(edits, "shrink")
            if tries > _MOST_SHRINKS or flaw:
                return False
            for red in cure.fixed:
                if await self._failure(red, patch):
                    return False
            drafts = self._known.drafts[cure.lead]
            if await self._broken(patch) or await counter_example(self._runner, drafts, patch, edits):
                return False
            smallest = min(smallest, edits, key=words_changed)
            return True

        self._known.stage = "shrinking the patch"
        with suppress(OutOfCalls):  # What is left of the calls is for verifying the smallest so far.
            await shrink(cure.edits, works)
        smaller = smallest != cure.edits and self._screened(
            "shrink", Proposal(smallest, cure.record.reason), log
        )
        if not smaller:
            return cure
        self._tried.add(idea_of(smallest))
        smaller.fixed, smaller.record.outcome = cure.fixed, "won"
        return smaller
