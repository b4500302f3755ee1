"""What every format says of a report: each case's verdict, the headline, and the rates."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pytest_promptspec.engine.results import metric_counts
from pytest_promptspec.evidence.statistics import interval
from pytest_promptspec.fix.history import FixHistory
from pytest_promptspec.gate.findings import Counted, Hunk, RunFinding
from pytest_promptspec.report.model.document import CaseReport, Rate, Report, SampleReport
from pytest_promptspec.report.words import counted, percent, spending
from pytest_promptspec.targets.calling.ledger import Ledger

Tone = Literal["bad", "broken", "unsure", "quiet", "good"]
"""An error is "broken": it blocks as a wrong answer does, but must never look like one."""
ALL_SAMPLES = "all samples"

TONES: dict[str, Tone] = {
    "regressed": "bad",
    "red": "bad",
    "failed": "bad",
    "errored": "broken",
    "not run": "unsure",
    "not confirmed": "unsure",
    "inconclusive": "unsure",
    "flaky": "unsure",
    "already red": "unsure",
    "expected failure": "quiet",
    "fixed": "good",
    "red as expected": "good",
    "green": "good",
    "skipped": "quiet",
    "unchanged": "quiet",
}
"""Each verdict, in the order in which a reader wants them."""
_ORDER = {name: index for index, name in enumerate(TONES)}
_OF_STATUS = {"error": "errored", "unrun": "not run", "xfailed": "expected failure"}
_OF_GATE = {
    "failed": ("regressed", "red"),
    "passed": ("fixed",),
    "skipped": ("unchanged", "flaky", "already red", "inconclusive", "not confirmed"),
}


@dataclass(frozen=True)
class Headline:
    text: str
    tone: Tone


def percent_of(rate: Rate) -> str:
    if rate.samples:
        return percent(rate.passes, rate.samples)
    return "unmeasured" if rate.errors else "did not apply"


def range_of(rate: Rate) -> str:
    return "{:.0%} to {:.0%}".format(*interval(rate.passes, rate.samples)) if rate.samples else ""


def errors_of(rate: Rate) -> str:
    return f"and {counted(rate.errors, 'error')}" if rate.errors else ""


def verdict_of(case: CaseReport) -> str:
    if case.status in _OF_STATUS:
        return _OF_STATUS[case.status]
    if case.gate and case.gate["verdict"] in _OF_GATE[case.status]:
        return case.gate["verdict"]
    enough = case.passes >= case.needed
    if case.status == "passed":
        return "green" if enough else "red as expected"
    if case.status == "skipped":
        return "skipped"
    # A case may fail though its samples passed, as when it had to be red. A requirement has no samples.
    return "failed" if enough and (case.id or case.samples) else "red"


def worst_first(cases: Iterable[CaseReport]) -> list[CaseReport]:
    return sorted(cases, key=lambda case: (_ORDER[verdict_of(case)], not is_mixed(case)))


def is_mixed(case: CaseReport) -> bool:
    return {"passed", "failed"} <= {sample.status for sample in case.samples}


def tally(report: Report) -> dict[str, int]:
    counts = Counter(map(verdict_of, report.cases))
    return {name: counts[name] for name in TONES if counts[name]}


def tally_text(report: Report) -> str:
    verdicts = ", ".join(f"{count:,} {name}" for name, count in tally(report).items())
    return f"{counted(len(report.cases), unit_of(report))}: {verdicts}"


def unit_of(report: Report) -> str:
    """A data set's requirements and a rubric's examples are tests, but no cases."""
    return "case" if all(each.id for each in report.cases) else "test"


def headline(report: Report) -> Headline:
    """Its tone is good only for a finished run in which something passed and nothing failed."""
    counts, gated = tally(report), bool(gates(report))
    bad = " and ".join(
        f"{count:,} {name}" for name, count in counts.items() if TONES[name] in ("bad", "broken")
    )
    tone: Tone = "bad" if any(TONES[name] == "bad" for name in counts) else "broken"
    if partial := next((run.partial for run in report.runs if run.partial), None):
        return Headline(f"Partial: {partial}", tone if bad else "unsure")
    if bad:
        return Headline(f"{'Blocked' if gated else 'Failed'}: {bad}", tone)
    if report.coverage and not report.cases:
        return _coverage_headline(report)
    if status := next((run.exit_status for run in report.runs if run.exit_status not in (None, 0, 5)), None):
        return Headline(f"No case failed, but pytest ended with status {status}", "bad")
    if "inconclusive" in counts:
        return Headline(f"No regression proven, but {counts['inconclusive']:,} inconclusive", "unsure")
    if counts.keys() <= {"skipped", "unchanged"}:
        return Headline("No case is affected" if "unchanged" in counts else "No case ran", "quiet")
    if gated:
        return Headline("No regression", "good")
    good = " and ".join(f"{count:,} {name}" for name, count in counts.items() if TONES[name] == "good")
    return Headline(f"Passed: {good}", "good") if good else Headline("No case passed or failed", "quiet")


def _coverage_headline(report: Report) -> Headline:
    counts = Counter(line.status for line in report.coverage)
    text = f"Coverage: {counts['guarded']:,} of {counted(len(report.coverage), 'line')} guarded"
    more = "".join(f", {counts[each]:,} {each}" for each in ("backed-up", "unmeasured") if counts[each])
    return Headline(text + more, "unsure" if counts["unmeasured"] else "quiet")


def facts(report: Report) -> list[str]:
    samples = [sample for case in report.cases for sample in case.samples]
    replayed = sum(sample.replayed for sample in samples)
    commits = dict.fromkeys(run.commit[:10] for run in report.runs if run.commit)
    started = min((run.started for run in report.runs), default="")
    found = [f"{started[:16].replace('T', ' ')} UTC"]
    if commits:
        found.append(f"commit {', '.join(commits)}")
    if len(report.runs) > 1:
        found.append(f"{len(report.runs)} shards")
    if samples:
        found.append(f"{counted(len(samples), 'sample')}, {replayed:,} of them replayed")
    if rows := [row for each in report.datasets for row in each.rows]:
        found.append(f"{counted(len(rows), 'row')}, {sum(row.replayed for row in rows):,} of them replayed")
    return [*found, spending(sum((run.spent for run in report.runs), Ledger()))]


def warnings(report: Report) -> list[str]:
    return list(dict.fromkeys(each for run in report.runs for each in run.warnings))


def by_model(report: Report) -> dict[str, list[SampleReport]]:
    found: dict[str, list[SampleReport]] = {}
    for case in (part for each in report.cases for part in each.parts or [each]):
        # A Python test may end before it has checked all that it drew.
        if samples := [each for each in case.samples if each.errors or each.status != "error"]:
            found.setdefault(f"{case.variant} on {case.model}" if case.variant else case.model, []).extend(
                samples
            )
    return found


def rate_of(metric: str, model: str, statuses: Iterable[str]) -> Rate:
    counts = Counter(statuses)
    return Rate(metric, model, counts["passed"], counts["passed"] + counts["failed"], counts["error"])


def rates(report: Report) -> list[Rate]:
    found = []
    for model, samples in by_model(report).items():
        found.append(rate_of(ALL_SAMPLES, model, (each.status for each in samples)))
        found += [Rate(metric, model, *counts) for metric, counts in metric_counts(samples).items()]
    return sorted(found, key=lambda rate: (rate.metric != ALL_SAMPLES, rate.metric))


def rates_over_time(report: Report) -> dict[str, list[Rate]]:
    """For each metric on each model, a rate for each moment. It has no samples if it was not measured."""
    moments = [
        {(rate.metric, rate.model): rate for rate in each.by_model}
        or {(metric, ""): Rate(metric, "", *counts) for metric, counts in each.rates.items()}
        for each in report.over_time
    ]
    keys = dict.fromkeys(key for each in moments for key in each)
    several_models = len({model for _, model in keys}) > 1
    return {
        f"{metric}, {model}" if several_models else metric: [
            each.get((metric, model), Rate(metric, model)) for each in moments
        ]
        for metric, model in keys
    }


def sparkline(series: Sequence[Rate]) -> str:
    def mark(rate: Rate) -> str:
        if rate.samples:
            return "▁▂▃▄▅▆▇█"[rate.passes * 7 // rate.samples]
        return "!" if rate.errors else "·"

    return "".join(map(mark, series))


def gates(report: Report) -> list[RunFinding]:
    return [run.gate for run in report.runs if run.gate]


def distinct(report: Report, part: Literal["hunks", "weakened"]) -> list[Any]:
    """Of the gate's findings, which each shard repeats."""
    return list({repr(each): each for gate in gates(report) for each in gate[part]}.values())


def unread_places(report: Report) -> list[str]:
    """The changed lines that no case sent to a model, in any shard."""
    shards = [[f"{each['file']}:{each['line']}" for each in gate.get("unread", ())] for gate in gates(report)]
    in_all = set.intersection(*map(set, shards)) if shards else set()
    return [each for shard in shards[:1] for each in shard if each in in_all]


def pooled_text(gate: RunFinding) -> str:
    if gate["chance"] is None or gate["verdict"] not in ("dropped", "steady"):
        return ""
    found = "a drop" if gate["verdict"] == "dropped" else "no drop"
    counts = f"{fraction(gate['old'])} before, {fraction(gate['new'])} after (p = {gate['chance']:.2g})"
    return f"The pooled test of {counted(gate['cases'], 'case')} found {found}: {counts}."


def fraction(count: Counted | None) -> str:
    return f"{count['passes']:,}/{count['samples']:,}" if count else "-"


def hunk_lines(hunks: Iterable[Hunk]) -> list[str]:
    return [
        line
        for hunk in hunks
        for line in (
            f"@@ {hunk['file']}:{hunk['new_line'] if hunk['added'] else hunk['old_line']} @@",
            *(f"-{text}" for text in hunk["removed"]),
            *(f"+{text}" for text in hunk["added"]),
        )
    ]


def fix_title(history: FixHistory) -> str:
    found = {
        "verified": "Verified fix",
        "partial": "Partial fix",
        "none": "No verified fix",
        "interrupted": "The search for a fix was interrupted",
    }[history.outcome]
    offered = history.best if history.outcome in ("verified", "partial") else None
    state = "applied" if history.applied else "not applied"
    return f"{found}: {counted(offered.words, 'word')}, {state}" if offered else found
