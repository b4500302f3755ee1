"""For each line: cases that are proven to need it, a guard if it has a condition, or why there is none."""

import contextlib
from dataclasses import dataclass, field
from typing import Literal

from pytest_promptspec.commands.draft import checks
from pytest_promptspec.commands.draft.candidates import Candidate
from pytest_promptspec.commands.draft.checks import DraftedCheck
from pytest_promptspec.commands.draft.lines import Rule, prompt_lines, rules_of
from pytest_promptspec.commands.draft.observed import observed_checks
from pytest_promptspec.commands.draft.proof import NotGreen, NotRed, Proven, Prover, Unproven, pins_of
from pytest_promptspec.commands.draft.small_writer import SmallWriter
from pytest_promptspec.commands.draft.trials import REWORDED, STEP, WITH_LINE, Trials, is_red
from pytest_promptspec.commands.draft.writer import Attempt, Idea, Writer
from pytest_promptspec.drafting.cases import MODEL_WRITTEN, SuiteFile, asked, no_file, rubric
from pytest_promptspec.drafting.inputs import NoDraft, calls_for_the_same, draft_near_misses
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.errors import InputError, SampleError
from pytest_promptspec.evidence.statistics import Count
from pytest_promptspec.prompts.prose import Hole, ProseLine
from pytest_promptspec.targets.calling.ask import all_of
from pytest_promptspec.targets.reply import Reply
from pytest_promptspec.text import bare_words

ROUNDS = 2
USUAL_SAMPLES = 4 + STEP + REWORDED + WITH_LINE + (REWORDED + WITH_LINE) // 2 + 3
"""For a rule: two inputs tried, one proof, a guard for every other rule, and looks at the other lines."""
USUAL_DRAFTS = 3

_NO_EFFECT = {
    True: "it passed without the line too",
    False: "on this input, the line did not reach the model or its removal did not",
    None: "the app may not read the line. To see what it sends, set record = true",
}


@dataclass(frozen=True)
class Bug:
    candidate: Candidate
    count: Count
    reply: str


@dataclass(eq=False)
class Finding:
    rule: Rule
    proven: list[Proven] = field(default_factory=list)
    guard: Candidate | None = None
    conditional: bool = False
    bug: Bug | None = None
    attempts: list[Attempt] = field(default_factory=list)
    unmoved: list[Candidate] = field(default_factory=list)
    """Those that passed without the line too."""
    spent: list[checks.Data] = field(default_factory=list)
    """The inputs whose proof has been seen, and so cannot prove another check."""
    stopped: Literal["error", "budget"] | None = None
    error: str = ""

    @property
    def line(self) -> ProseLine:
        return self.rule.line


class Drafter:
    def __init__(self, engine: Engine, suite: SuiteFile) -> None:
        """Raises InputError, before any call, if the suite could take no drafted case."""
        self._engine, self._suite, self.trials = engine, suite, Trials(engine)
        existing = suite.cases()
        borrowed = existing[0].vars if existing else {}
        self._lacking = {name: value for name, value in borrowed.items() if name not in suite.default_vars}
        """The variables that the suite leaves to each case."""
        blank = Candidate(suite, {"input": "?", "vars": self._lacking})
        suite.loaded_with([{"id": "(drafted)", **blank.data}])
        self.blank = blank.case
        self.lines = prompt_lines(self.blank, engine.project.library)
        self._wordings = {tuple(bare_words(line.text)) for line in self.lines if line.has_words}
        self._variables = {name: value for name, value in self.blank.vars.items() if isinstance(value, str)}
        written = [each for each in existing if MODEL_WRITTEN not in each.tags and not each.guard]
        tools = [each.declaration for each in self.blank.tools]
        writer = SmallWriter if engine.project.fixer.settings.is_small else Writer
        self.writer = writer(engine, self.lines, self._variables, written, tools)
        self.prover = Prover(self.trials, self.writer)

    async def draft(self, line: ProseLine) -> list[Finding]:
        """One for each of its rules."""
        findings = await all_of(self._finding(rule) for rule in rules_of(line))
        if any(each.stopped == "budget" for each in findings):
            # A line that has a case is not drafted for again, so a half-done line would stay so.
            return [Finding(each.rule, stopped="budget") for each in findings]
        return findings

    async def _finding(self, rule: Rule) -> Finding:
        finding = Finding(rule)
        try:
            await self._search(finding)
        except NoDraft as error:
            finding.error = str(error)
        except SampleError as error:
            budget = self._engine.caller.budget
            finding.stopped, finding.error = "budget" if budget and budget.refused else "error", str(error)
        return finding

    async def _search(self, finding: Finding) -> None:
        for _ in range(ROUNDS):
            ideas = await self.writer.ideas(finding.rule, finding.attempts)
            for idea in ideas.cases:
                repeated = any(idea == each.idea for each in finding.attempts)
                if not repeated and (attempt := await self._try(finding, idea)):
                    finding.attempts.append(attempt)
            finding.conditional = ideas.conditional
            if finding.proven and ideas.conditional:
                finding.guard = await self._guard(finding.rule, finding.proven[0].candidate)
            if finding.proven or not ideas.cases:
                return

    async def _try(self, finding: Finding, idea: Idea) -> Attempt | None:
        """Adds to the finding, or says why not. None also if the idea adds nothing to what is proven."""
        rule = finding.rule
        try:
            drafted = self._candidate(rule, idea)
            case = drafted.case
        except InputError as error:
            return Attempt(idea, f"it is not a valid case: {error.problem}")
        if drafted.said in finding.spent:
            return None
        present = await self.trials.glance(case)
        if not (present.passed or is_red(case, present)):
            return Attempt(idea, "the reply was empty or cut off")
        finding.bug = finding.bug or await self._broken_demand(rule, drafted, present)
        if not (present.passed or drafted.checks):
            return Attempt(idea, "the reply failed a check of the suite's defaults", _text(present))
        if not present.passed:
            if await self._obeys(rule, drafted, present):
                return Attempt(idea, "its check failed a reply that follows the line", _text(present))
            finding.spent.append(drafted.said)
            finding.bug = finding.bug or await self._bug(rule, drafted)
            return Attempt(idea, "the reply broke the rule with the line there", _text(present))
        if idea.aim not in _text(present):
            return Attempt(idea, f'the reply lacked "{idea.aim}" with the line there', _text(present))
        candidate = self._with_observed(rule, idea, drafted, present)
        if finding.proven and candidate.pins <= pins_of(finding.proven):
            return None
        broken = self.trials.without([rule.line])
        absent, told = await self.prover.contrast(candidate, broken)
        replies = _text(present), _text(absent)
        if absent.passed:
            finding.unmoved.append(candidate)
            reached = self.trials.removal_reached(case, rule.line, present, absent)
            fault = _NO_EFFECT[reached]
            if kept := self._placeholders_kept(rule.line):
                reached, fault = False, f"it passed without the line's words, but {kept} stays in a source"
            return Attempt(idea, fault, *replies, changed_nothing=True, reached=reached)
        if not told:
            return Attempt(idea, "the reply without the line was empty or cut off", *replies)
        finding.spent.append(drafted.said)
        try:
            steady, count = await self.prover.prove(told, rule, broken)
        except Unproven as fault:
            if isinstance(fault, NotGreen) and drafted.checks:
                finding.bug = finding.bug or await self._bug(rule, drafted)
            if isinstance(fault, NotRed):
                finding.unmoved.append(candidate)
            return Attempt(idea, str(fault), *replies)
        finding.proven.append(Proven(steady, rule, {rule.line: count}))
        return None

    def _placeholders_kept(self, line: ProseLine) -> str:
        """An edit to a source changes no code, so what these fill in still reaches the model."""
        values = [each.text for each in line.parts if isinstance(each, Hole) and each.kind != "tag"]
        return ", ".join(values) if self._engine.project.library.is_source(line.name) else ""

    async def _obeys(self, rule: Rule, candidate: Candidate, sample: Sample) -> bool:
        """A red case may only have a bad check, so the judge reads the reply against the rule itself."""
        case = _judged_by(rule, candidate).case
        return await self.trials.passes(case, sample, case.assertions[-1:])

    async def _bug(self, rule: Rule, candidate: Candidate) -> Bug | None:
        red = await self._red_samples(candidate)
        if 2 * len(red) < STEP or await self._obeys(rule, candidate, red[0]):
            return None
        if not await self._can_pass(rule, candidate):
            candidate = _judged_by(rule, candidate)
            if 2 * len(red := await self._red_samples(candidate)) < STEP:
                return None
        return Bug(candidate, Count(STEP - len(red), STEP), _text(red[0]))

    async def _broken_demand(self, rule: Rule, drafted: Candidate, present: Sample) -> Bug | None:
        """The check is the rule's own words, so no judge has to agree."""
        if not (demand := self.writer.demand(rule)):
            return None
        candidate = drafted.having([DraftedCheck(demand)])
        if await self.trials.passes(candidate.case, present, candidate.case.assertions[-1:]):
            return None
        red = await self._red_samples(candidate)
        return Bug(candidate, Count(STEP - len(red), STEP), _text(red[0])) if 2 * len(red) >= STEP else None

    async def _red_samples(self, candidate: Candidate) -> list[Sample]:
        return [each for each in await self.trials.with_line(candidate.case) if is_red(candidate.case, each)]

    async def _can_pass(self, rule: Rule, candidate: Candidate) -> bool:
        """A check that has only been seen red may ask for what no fix could give."""
        case = candidate.case
        if not case.assertions[-1].check.reads_reply:
            return True
        try:
            good = await self.writer.good_reply(rule.line, case)
        except NoDraft:
            return False
        return await self.trials.passes(case, Sample(1, Reply(good)), case.assertions[-1:])

    async def _guard(self, rule: Rule, main: Candidate) -> Candidate | None:
        """A near miss, with the opposite check: it fails the very replies that the rule calls for."""
        telling = [each for each in main.core.checks if each.kind in ("written", "figure", "term")]
        if not ((message := main.case.input) and telling):
            return None
        behaviour = f"The reply applies this rule, whose condition the message meets: {rule.text}"
        try:
            misses = await draft_near_misses(self._engine, message, behaviour, 2)
        except NoDraft:
            return None
        check = DraftedCheck(checks.opposite(telling[0].data), tells=True)
        for miss in misses:
            if await calls_for_the_same(self._engine, main.case.judge, message, behaviour, miss) is False:
                said = asked([{"role": "user", "content": miss}], main.said.get("vars", {}))
                guard = Candidate(self._suite, {"guard": True, **said}, [check])
                with contextlib.suppress(Unproven):
                    if (await self.trials.glance(guard.case)).passed:
                        return (await self.prover.green(guard, rule))[0]
        return None

    def _candidate(self, rule: Rule, idea: Idea) -> Candidate:
        """Raises InputError."""
        check = checks.assertion(idea.check, idea.values)
        if idea.check and check is None:
            raise InputError(f'"{idea.check}" is no kind of check, or it lacks its value.')
        own = {name: no_file(value) for name, value in idea.vars.items() if name in self._variables}
        changed = {name: value for name, value in own.items() if value not in ("", self._variables[name])}
        if not (idea.input.strip() or changed):
            raise InputError("it has no input.")
        if tuple(bare_words(idea.input)) in self._wordings:
            raise InputError("its input only repeats a line of the prompt. Write out what a user would send.")
        variables = self._lacking | changed
        turns = [{"role": "user", "content": idea.input.strip()}]
        said = asked(turns, variables) if idea.input.strip() else {"vars": variables}
        if check is None:
            return Candidate(self._suite, said)
        pins = frozenset() if idea.check == "rubric" else checks.figure_pins(rule.line, " ".join(idea.values))
        return Candidate(self._suite, said, [DraftedCheck(check, "written", pins)])

    def _with_observed(self, rule: Rule, idea: Idea, drafted: Candidate, present: Sample) -> Candidate:
        assert present.reply
        message = "\n".join([idea.input, *idea.vars.values()]).strip()
        seen = observed_checks(rule, self.lines, message, present.reply)
        written = [each.data for each in drafted.checks]
        new = [each for each in seen if each.data not in written and _loads(drafted.having([each]))]
        return drafted.having([*drafted.checks, *new])


def _loads(candidate: Candidate) -> bool:
    """A reply can hold text that no check may look for, and not every model takes every check."""
    try:
        return bool(candidate.cases)
    except InputError:
        return False


def _judged_by(rule: Rule, candidate: Candidate) -> Candidate:
    return candidate.having(
        [DraftedCheck(rubric(f'Agrees with this line of its instructions: "{rule.text}"', ()))]
    )


def _text(sample: Sample) -> str:
    assert sample.reply
    return sample.reply.text_with_calls
