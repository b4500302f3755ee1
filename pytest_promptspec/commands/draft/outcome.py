"""What a run of `draft` came to: the cases to add, and the account of every line."""

import itertools
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pytest_promptspec.checks.check import Check
from pytest_promptspec.commands.draft.candidates import Candidate
from pytest_promptspec.commands.draft.checks import Data
from pytest_promptspec.commands.draft.drafter import Bug, Finding
from pytest_promptspec.commands.draft.lines import Rule, origin
from pytest_promptspec.commands.draft.proof import Proven
from pytest_promptspec.commands.draft.trials import REWORDED, WITH_LINE
from pytest_promptspec.drafting.cases import model_written
from pytest_promptspec.errors import quoted
from pytest_promptspec.prompts.prose import ProseLine
from pytest_promptspec.report.words import counted, one_line
from pytest_promptspec.suites.writing import free_name, slug

_XFAIL = "the model does not obey this line yet"
_NOT_GUARDED = "Deleting its line alone may leave the case green."
_MOST_LISTED = 15


@dataclass(frozen=True)
class NewCase:
    data: Data
    account: Sequence[str]
    """What was seen of it, for the terminal."""


class Outcome:
    def __init__(
        self, findings: Sequence[Finding], kept: Sequence[Proven], taken: Iterable[str], file: str
    ) -> None:
        """`taken` are the suite's ids, and `file` is its path from the current folder."""
        self._findings, self._taken, self._file = findings, set(taken), file
        self.guarded = {line for each in kept for line in each.needs}
        self.watched = {each.rule.line for each in kept if each.weaker_proof} - self.guarded
        """The lines whose case would notice an edit, but not their deletion."""
        self.bugs = [self._bug(each.rule, each.bug) for each in findings if each.bug]
        self.cases: list[NewCase] = []
        for finding in findings:
            self.cases += [self._case(each) for each in finding.proven if each in kept]
            if finding.guard:
                self.cases.append(self._guard(finding.rule, finding.guard))

    def _new(self, name: str, lines: Iterable[ProseLine], candidate: Candidate, **keys: str) -> Data:
        id = free_name(name, self._taken)
        self._taken.add(id)
        return model_written(id, origin(lines)) | keys | candidate.data

    def _case(self, proven: Proven) -> NewCase:
        if proven.weaker_proof:
            line, (count, version) = proven.rule.line, proven.weaker_proof
            data = self._new(_name(proven.rule), [line], proven.candidate, description=_NOT_GUARDED)
            return NewCase(
                data, [data["id"], *_asks(proven.candidate), f"  {count} {version}: {_shown(line)}"]
            )
        data = self._new(_name(proven.rule), proven.needs, proven.candidate)
        proofs = (f"  {count} without {_shown(each)}" for each, count in proven.needs.items())
        return NewCase(data, [data["id"], *_asks(proven.candidate), *proofs])

    def _guard(self, rule: Rule, guard: Candidate) -> NewCase:
        data = self._new(f"{_name(rule)}-guard", [rule.line], guard)
        return NewCase(
            data, [data["id"], *_asks(guard), f"  keeps {rule.line.location} from applying too widely"]
        )

    def _bug(self, rule: Rule, bug: Bug) -> NewCase:
        data = self._new(f"{_name(rule)}-broken", [rule.line], bug.candidate) | {"xfail": _XFAIL}
        command = shlex.join(["pytest", f"{self._file}::{data['id']}"])
        account = [
            _shown(rule.line, rule.text),
            *_asks(bug.candidate),
            f"  reply: {quoted(bug.reply, 300)}",
            f"  passed {bug.count}; once added: {command} --runxfail --repeat 3 --propose-fix",
        ]
        return NewCase(data, account)

    def lines(self, everything: bool) -> list[str]:
        idle, failed, stopped = list[list[str]](), list[list[str]](), list[list[str]]()
        for line, group in itertools.groupby(self._findings, lambda each: each.line):
            findings = list(group)
            if any(each.stopped == "budget" for each in findings):
                continue
            if error := next((each.error for each in findings if each.stopped), ""):
                stopped.append([_shown(line), f"  {one_line(error)}"])
            elif line in self.watched:
                continue
            elif line not in self.guarded and (inputs := _idle_on(findings)):
                idle.append([f"{_shown(line)} ({counted(inputs, 'input')})"])
            else:
                faults = ((each.rule, self._shortfall(each)) for each in findings)
                failed += [[_shown(line, rule.text), f"  {one_line(why)}"] for rule, why in faults if why]
        most = None if everything else _MOST_LISTED
        proof = (
            f"{WITH_LINE}/{WITH_LINE} on the whole prompt, and {REWORDED}/{REWORDED} with the line reworded"
        )
        return [
            *_section("Rules that the model does not obey:", [each.account for each in self.bugs]),
            *_section(f"Cases, each of which passed {proof}:", [each.account for each in self.cases]),
            *_section("Idle on the inputs tried, which does not make a line safe to delete:", idle, most),
            *_section("No draft held:", failed, most),
            *_section("Not measured:", stopped, most),
        ]

    def _shortfall(self, finding: Finding) -> str:
        if any(finding.line in each.needs for each in finding.proven):
            lacks_guard = finding.conditional and not finding.guard
            return "it has a case, but no guard for its condition" if lacks_guard else ""
        if finding.proven or finding.bug or (finding.line in self.guarded and finding.rule.is_whole_line):
            return ""
        if finding.attempts:
            return f"{counted(len(finding.attempts), 'draft')}; the last: {finding.attempts[-1].fault}"
        return finding.error or "the fixer found nothing in it to test"


def _idle_on(findings: Sequence[Finding]) -> int:
    """On how many inputs the line's removal changed nothing. 0 if it changed something on any."""
    seen = [each for finding in findings for each in finding.attempts if each.without_line]
    if any(each.bug for each in findings) or not all(each.changed_nothing for each in seen):
        return 0
    return len({(each.idea.input, *each.idea.vars.values()) for each in seen if each.reached})


def _section(title: str, entries: Sequence[Sequence[str]], most: int | None = None) -> Iterator[str]:
    if entries:
        yield from ("", title, *(f"  {line}" for entry in entries[:most] for line in entry))
    if more := len(entries) - len(entries[:most]):
        yield f"  and {more:,} more; --all prints them"


def _name(rule: Rule) -> str:
    return slug(rule.text, 36) or "line"


def _shown(line: ProseLine, part: str = "") -> str:
    return f"{line.location} {quoted(part or line.text.strip(), 70)}"


def _asks(candidate: Candidate) -> list[str]:
    checks = [each.check for each in candidate.assertions.values()]
    said = candidate.said.get("input") or candidate.said.get("messages", [{}])[0].get("content", "")
    return [
        *(f"  {name}: {quoted(str(value))}" for name, value in candidate.said.get("vars", {}).items()),
        *([f"  input: {quoted(str(said))}"] if said else []),
        *(f"  check: {one_line(_in_words(each))}" for each in checks),
    ]


def _in_words(check: Check) -> str:
    if check.name == "regex":  # Quoting would double each backslash.
        return f"{check.type} {check.definition()['value']}"
    return check.requirement if check.demand else check.label
