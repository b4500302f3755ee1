"""The gate's verdict on one item, in words."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from pytest_promptspec.engine.results import CaseResult
from pytest_promptspec.errors import printable, quoted
from pytest_promptspec.evidence.statistics import Count
from pytest_promptspec.gate.findings import (
    STATUS_OF,
    CaseFinding,
    CaseVerdict,
    Counted,
    Hunk,
    RunFinding,
)
from pytest_promptspec.gate.gate import Decided
from pytest_promptspec.gate.spending import Spend
from pytest_promptspec.report.outcome import Outcome
from pytest_promptspec.report.terminal.failure import failure_text
from pytest_promptspec.report.words import counted, dollars, one_line

_MOST_LINES = 12
_MOST_CASES = 8


def case_text(node_id: str, decided: Decided, against: str, command: Sequence[str] = ()) -> str:
    """`command` is what follows `pytest` to gate this case alone."""
    finding, result = decided.finding, decided.result
    verdict, status = finding["verdict"], STATUS_OF.get(finding["verdict"], "skipped")
    message = ""
    name = node_id.partition("::")[2]
    if verdict == "unchanged":
        message = f"unchanged since {against}"
    elif result is None:
        message = (
            f"{name}: it is critical on {against}, and cannot be run as it stood there"
            f"\n  {one_line(finding['note'])}"
            "\n  next: remove `critical` in a change of its own, and make this one after it"
        )
    elif status == "skipped":
        message = f"{verdict}: {resampled(result, finding)}"
    elif status != "passed":
        head, *lines = failure_text(result).split("\n  ")
        if verdict == "regressed":
            head = f"{name}: regressed since {against}: {_evidence(finding)}"
            lines += [f"before: {quoted(each['text'], 300)}" for each in finding["old_outputs"][:1]]
        elif finding["note"] and not finding["held"]:
            head = f"{name}: failed a sample, and could not be compared with {against}"
        if finding["note"] and not finding["held"]:
            lines.insert(0, one_line(finding["note"], 1500))
        if status == "failed":
            if finding["held"]:
                lines.append(f"it must be green, since {one_line(finding['held'])}")
            lines += _changes(finding["changes"], finding["hunks"])
            if command:
                lines.append(f"next: pytest {shlex.join(command)} --propose-fix")
        message = "\n  ".join([head, *lines])
    return printable(message)


def pooled_drop_text(finding: RunFinding, fallen: Mapping[str, tuple[Count, Count]]) -> str:
    """`fallen` has the counts of each case that was pooled."""
    verdict = finding["verdict"]
    lines = [one_line(finding.get("note", ""), 1500)]
    if verdict == "dropped":
        cases = counted(finding["cases"], "case")
        lines = [f"pooled-drop: {cases} fell together since {finding['against']}: {_evidence(finding)}"]
        worst = sorted(fallen.items(), key=lambda each: each[1][1].rate - each[1][0].rate)[:_MOST_CASES]
        lines += [
            f"{one_line(name)}   {old.passes} of {old.samples} before, {new.passes} of {new.samples} now"
            for name, (old, new) in worst
            if new.rate < old.rate
        ]
        lines += _changes((), finding["hunks"])
    return printable("\n  ".join(lines))


def with_changes(message: str, finding: CaseFinding) -> str:
    """It goes on to say what the change was."""
    return printable("\n  ".join([message, *_changes(finding["changes"], finding["hunks"])]))


def before_and_after(old: Counted | None, new: Counted | None) -> str:
    sides = ((old, "before"), (new, "now"))
    return ", ".join(f"{each['passes']:,} of {each['samples']:,} {when}" for each, when in sides if each)


def resampled(first: CaseResult, finding: CaseFinding) -> str:
    at_first = f"{first.passes:,} of {len(first.samples):,} at first"
    if finding["verdict"] == "not confirmed":
        return f"{at_first}; not drawn anew, since the run was blocked already"
    return f"{at_first}; drawn anew, {before_and_after(finding['old'], finding['new'])}"


def ceiling_line(ceiling: Spend) -> str:
    cost = f", about {dollars(ceiling.dollars)}" if ceiling.dollars else ""
    return (
        "A case that fails a sample is resampled on both sides. "
        f"With that, the gate's cases take at most {counted(ceiling.calls, 'call')}{cost}."
    )


def _evidence(finding: CaseFinding | RunFinding) -> str:
    return f"passed {before_and_after(finding['old'], finding['new'])} (p = {finding['chance']:.1g})"


def _changes(reasons: Sequence[str], hunks: Sequence[Hunk]) -> list[str]:
    told = {
        "new",
        "unknown",
        "enabled",
        "critical",
        "unlisted code",
        *(("messages", "facets", "code", "repository", "agent files") if hunks else ()),
    }
    others = [each for each in reasons if each not in told]
    lines = [
        f"{hunk['file']}:{number}   {sign} {one_line(text, 200)}"
        for hunk in hunks
        for sign, start, texts in (
            ("-", hunk["old_line"], hunk["removed"]),
            ("+", hunk["new_line"], hunk["added"]),
        )
        for number, text in enumerate(texts, start)
        if text.strip() or not any(map(str.strip, hunk["removed"] + hunk["added"]))
    ]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"and {len(lines) - _MOST_LINES + 1:,} more lines"]
    if lines:
        others.append("these lines")
    return [f"changed: {', '.join(others)}", *(f"  {line}" for line in lines)] if others else []


_ORDER: tuple[CaseVerdict, ...] = (
    "regressed",
    "red",
    "error",
    "not confirmed",
    "inconclusive",
    "already red",
    "flaky",
    "fixed",
    "green",
    "unchanged",
)
_XFAILED = "expected failure"
_MOST_OF_A_KIND = 10


def gate_lines(outcomes: Mapping[str, Outcome], xfailed: Collection[str], everything: bool) -> list[str]:
    """Long lists are cut unless `everything` is wanted."""
    cases = {name: each.gate for name, each in outcomes.items() if each.gate}
    run = next((each.pooled for each in outcomes.values() if each.pooled), None)
    verdicts = Counter(_XFAILED if name in xfailed else each["verdict"] for name, each in cases.items())
    tally = ", ".join(f"{verdicts[each]:,} {each}" for each in (*_ORDER, _XFAILED) if each in verdicts)
    # Not "cases": a data set's requirements and a rubric's examples are among them.
    lines = [f"{counted(len(cases), 'test')}: {tally}"] if cases else []
    rows: dict[str, list[str]] = {kind: [] for kind in _ORDER}
    for kind, row in (*_case_rows(cases, outcomes, xfailed), *_run_rows(run, everything)):
        rows.setdefault(kind, []).append(row)
    width = max((len(kind) for kind in rows if rows[kind]), default=0)
    for kind, found in rows.items():
        if not everything and len(found) > _MOST_OF_A_KIND and kind in (*_ORDER, _XFAILED, "new", "held"):
            found[_MOST_OF_A_KIND:] = [f"and {len(found) - _MOST_OF_A_KIND:,} more (-v lists them)"]
        lines += [f"  {kind:{width}}  {row}" for row in found]
    return lines


def _case_rows(
    cases: Mapping[str, CaseFinding], outcomes: Mapping[str, Outcome], xfailed: Collection[str]
) -> Iterator[tuple[str, str]]:
    problems: Counter[str] = Counter()
    for node_id, finding in cases.items():
        if finding["verdict"] == "unchanged":
            continue
        name, counts = one_line(node_id), before_and_after(finding["old"], finding["new"])
        if outcomes[node_id].status == "skipped" and (first := outcomes[node_id].result):
            counts = resampled(first, finding)
        if finding["note"] and outcomes[node_id].status == "passed" and not outcomes[node_id].result:
            yield finding["verdict"], f"{name}   {finding['note']}"  # How a data set's rows moved.
        elif finding["verdict"] != "green":
            yield _XFAILED if node_id in xfailed else finding["verdict"], f"{name}   {counts}"
        if finding["proof"]:
            detail = one_line(finding["note"]) or counts
            proof = "not run on the old version" if finding["proof"] == "not run" else finding["proof"]
            yield "new", f"{name}   {proof}: {detail}"
        elif finding["held"] and "new" not in finding["changes"]:
            problems[finding["held"]] += 1
    for reason, count in problems.items():
        yield "held", f"{counted(count, 'case')} to the ordinary verdict: {one_line(reason)}"


def _run_rows(run: RunFinding | None, everything: bool) -> Iterator[tuple[str, str]]:
    if run is None:
        return
    if run["old"] and run["verdict"] != "error":
        said = "a drop" if run["verdict"] == "dropped" else "no drop shown"
        counts = before_and_after(run["old"], run["new"])
        yield "pooled", f"{said} over {counted(run['cases'], 'suspect')}   {counts}"
    if run["verdict"] == "unmeasured":
        yield "unmeasured", one_line(run.get("note", ""), 1500)
    if unread := [f"{each['file']}:{each['line']}" for each in run.get("unread", ())]:
        places = ", ".join(unread if everything else unread[:_MOST_OF_A_KIND])
        yield (
            "unmeasured",
            f"{counted(len(unread), 'changed line')} that no case read: {one_line(places, 9999)}",
        )
    alike: dict[tuple[str, str], list[str]] = {}
    for each in run["weakened"]:
        alike.setdefault((each["what"], one_line(each["how"])), []).append(one_line(each["node_id"]))
    for (what, how), names in alike.items():
        # One edit to the settings, such as another judge, loosens every case in the same way.
        if what == "loosened" and len(names) > _MOST_OF_A_KIND and not everything:
            names = [f"{counted(len(names), 'case')} (-v lists them)"]
        yield from ((what, f"{name}   {how}".rstrip()) for name in names)
