"""The evidence on one cause, and how a capable fixer is shown it: whole, as far as its context allows."""

from collections.abc import Awaitable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from pytest_promptspec.checks.check import Check
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.errors import SampleError, quoted
from pytest_promptspec.files.data import as_text
from pytest_promptspec.fix.patch import Edits, spelled
from pytest_promptspec.fix.records import FixRecord
from pytest_promptspec.fix.relevance import bearings, expected_values, input_of
from pytest_promptspec.fix.sentences import Sentence
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.messages import message_text
from pytest_promptspec.prompts.prose import ProseLine
from pytest_promptspec.suites.case import Case
from pytest_promptspec.targets.calling.ask import paragraphs, tagged
from pytest_promptspec.targets.calling.budget import guessed_tokens

Example = tuple[Case, Sample]
_ROLES = {
    "persona": "persona: who the assistant is; no place for a rule or a fact",
    "knowledge": "knowledge: facts",
    "instruction": "instruction: how to do the task",
    "output_contract": "output contract: the form of the reply",
    "policy": "policy: rules of conduct",
    "partial": "partial: shared by the files that include it",
}
_LONGEST_SECTION = 20  # lines
_MOST_LESSONS = 6


@dataclass(frozen=True)
class Proposal:
    edits: Edits = ()
    reason: str = ""
    flaw: str = ""
    """Why it is no patch at all."""


async def or_flaw(asking: Awaitable[list[Proposal]]) -> list[Proposal]:
    """A failed call to the fixer ends no search."""
    try:
        return await asking
    except SampleError as error:
        return [Proposal(flaw=f"the call to the fixer failed: {error}")]


@dataclass(frozen=True)
class Lesson:
    edits: Edits
    why: str
    example: Example | None = None
    """A case that went wrong with these edits."""
    reason: str = ""
    cured_at: int | None = None
    """The attempt, if the edits turned the leading case green."""


@dataclass(frozen=True)
class Brief:
    library: Library
    lines: Sequence[ProseLine]
    """The prompt, in the order in which it is read."""
    locked: Collection[str]
    failing: Sequence[Example]
    passing: Sequence[Example] = ()
    guilty: Sequence[Sentence] = ()
    """Those without which the first failing case was seen to pass."""
    lessons: Sequence[Lesson] = ()
    earlier: Sequence[FixRecord] = ()
    hint: str = ""
    attempt: int = 1
    task: str = ""
    """What is wanted, if that is a new rule for a data set and not a repair."""

    @property
    def editable(self) -> list[ProseLine]:
        return [line for line in self.lines if line.name not in self.locked]

    def bearings(self, texts: Sequence[str]) -> list[float]:
        """How much each text has to do with the failures."""
        subjects = ((input_of(case), reply_of(one), *expected_values(case)) for case, one in self.failing)
        return bearings(texts, [text for each in subjects for text in each])

    def likeliest_first(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        scores = dict(zip(sentences, self.bearings([each.text for each in sentences]), strict=True))
        return sorted(sentences, key=lambda each: (each not in self.guilty, -scores[each]))

    def text(self, tokens: int) -> str:
        """What changes least comes first, so that a provider can reuse what it has read."""
        if guessed_tokens(evidence := self._evidence(tokens * 4)) > tokens // 2:
            texts = 3 * (len(self.failing) + len(self.passing) + len(self.lessons[-_MOST_LESSONS:]))
            evidence = self._evidence(tokens // texts)
        return paragraphs(tagged("prompt", self._prompt(tokens - guessed_tokens(evidence))), evidence)

    def _evidence(self, longest: int) -> str:
        guilty = ", ".join(
            str(each.line.location)
            if each.is_whole_line
            else f"{quoted(each.text.strip())} in {each.line.location}"
            for each in self.guilty
        )
        return paragraphs(
            *(tagged("earlier-fix", _cut(f"{each.reason}\n{each.diff}", longest)) for each in self.earlier),
            *(tagged("passing-test", self._example(each, longest)) for each in self.passing),
            *(tagged("failing-test", self._example(each, longest)) for each in self.failing),
            guilty and f"Found by experiment: the first failing test passes without {guilty}.",
            *(tagged("tried", self._lesson(each, longest)) for each in self.lessons[-_MOST_LESSONS:]),
            self.task,
            self.hint and f"The prompt's author says: {self.hint}",
        )

    def _lesson(self, lesson: Lesson, longest: int) -> str:
        told = _cut(f"Edit: {spelled(lesson.edits)}\nIt was refused: {lesson.why}", longest)
        return f"{told}\n{self._example(lesson.example, longest)}" if lesson.example else told

    def _example(self, example: Example, longest: int) -> str:
        case, sample = example
        parts = {
            "description": case.description or "",
            "origin": case.origin or "",
            "variables": "\n".join(f"{name}: {as_text(value)}" for name, value in case.vars.items()),
            "tools": as_text([tool.declaration for tool in case.tools]) if case.tools else "",
            "context": paragraphs(*case.context),
            "input": input_of(case) if case.conversation or case.turns else "",
            "reply": reply_of(sample) or "(empty)",
            "changes-to-files": sample.diff,
            "checks": "\n".join(self._checks(case, sample)),
            "ideal-reply": case.ideal or "",
        }
        return "\n".join(tagged(name, _cut(text, longest)) for name, text in parts.items() if text)

    def _checks(self, case: Case, sample: Sample) -> Iterator[str]:
        failed = {verdict.identity: verdict for verdict in sample.verdicts if not verdict.passed}
        for check in (each.check for each in case.assertions):
            verdict = failed.pop(check.identity, None)
            metric = f" (metric: {check.metric})" if check.metric else ""
            yield f"{'FAILED' if verdict else 'Also'}{metric}: {check.requirement}"
            if verdict and verdict.reason:
                yield f"  Finding: {verdict.reason}"
            for code in check.code if verdict else ():
                if code.file and self.library.tree:
                    yield tagged("code", self.library.tree.text(code.file))
        yield from (f"FAILED: {verdict.check}. {verdict.reason}" for verdict in failed.values())

    def _prompt(self, tokens: int) -> str:
        """Past `tokens`: the sections that matter most, and the first line of as many others as fit."""
        sections = list(_sections(self.lines))
        scores = self.bearings(["\n".join(line.text for line in each) for each in sections])
        guilty = {each.line for each in self.guilty}
        order = sorted(range(len(sections)), key=lambda at: (guilty.isdisjoint(sections[at]), -scores[at]))
        sizes = {line: guessed_tokens(line.text) + 2 for line in self.lines}
        shown: set[ProseLine] = set()
        left = tokens - 30 * len({line.name for line in self.lines})
        outline = 0 if sum(sizes.values()) <= left else left // 4
        for wanted, spare in (
            ([sections[at] for at in order], outline),
            ([each[:1] for each in sections], 0),
        ):
            for lines in wanted:
                if (size := sum(sizes[line] for line in lines if line not in shown)) <= left - spare:
                    shown.update(lines)
                    left -= size
        rows = []
        for name, run in groupby(self.lines, lambda line: line.name):
            lines = list(run)
            role = _ROLES.get(lines[0].role, "source")
            rows.append(
                f"=== {self.library.file_of(name)} ({role}{'; locked' if name in self.locked else ''})"
            )
            for is_shown, some in groupby(lines, shown.__contains__):
                rows += [f"{label_of(line)}| {line.text}" for line in some] if is_shown else ["[...]"]
        return "\n".join(rows)


def label_of(line: ProseLine) -> str:
    """How the fixer names a line. In a source, one line of the file may hold several of the prompt."""
    return f"{line.number}.{line.position}" if line.position else str(line.number)


def reply_of(sample: Sample) -> str:
    if sample.transcript:  # Turns and tool calls.
        return "\n".join(f"{turn['role']}: {message_text(turn)}" for turn in sample.transcript)
    return sample.reply.text_with_calls if sample.reply else ""


def failed_checks(example: Example) -> list[Check]:
    case, sample = example
    failed = {verdict.identity for verdict in sample.verdicts if not verdict.passed}
    return [each.check for each in case.assertions if each.check.identity in failed]


def with_reply(sample: Sample) -> str:
    if sample.errors:
        return f"with the error {quoted(sample.errors[0])}"
    return f"with the reply {quoted(reply_of(sample), 100)}"


def _sections(lines: Sequence[ProseLine]) -> Iterator[list[ProseLine]]:
    section: list[ProseLine] = []
    for line in lines:
        starts = line.text.startswith("#") or len(section) == _LONGEST_SECTION
        if section and (starts or line.name != section[0].name):
            yield section
            section = []
        section.append(line)
    if section:
        yield section


def _cut(text: str, longest: int) -> str:
    """A long text keeps both ends: a question or a verdict often comes last."""
    return text if len(text) <= longest else f"{text[: longest // 2]} [...] {text[-longest // 2 :]}"
