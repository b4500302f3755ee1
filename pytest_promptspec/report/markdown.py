"""A report as Markdown for a pull request comment. What matters most comes first, and the rest is cut."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pytest_promptspec.coverage.results import STATUSES
from pytest_promptspec.datasets.weighing import cells_of
from pytest_promptspec.errors import printable
from pytest_promptspec.report.model import overview
from pytest_promptspec.report.model.datasets import by_suite, is_weighing, variants_of
from pytest_promptspec.report.model.document import CaseReport, Report
from pytest_promptspec.report.model.overview import TONES, fraction, percent_of, verdict_of
from pytest_promptspec.report.terminal.datasets import dataset_lines, variant_lines
from pytest_promptspec.report.terminal.fix import cautions
from pytest_promptspec.report.words import UNGUARDED, counted, one_line

MOST_BYTES = 60_000  # GitHub refuses a comment of over 65,536 characters.
_MOST_EXPLAINED = 10
_MOST_ROWS = 30
_MARKS = {"bad": "❌", "broken": "💥", "unsure": "⚠️", "quiet": "➖", "good": "✅"}
_CUT = "Some parts were left out, to fit a comment. The HTML and JSON reports hold everything."


def markdown(report: Report) -> str:
    headline = overview.headline(report)
    blocks = [f"<!-- promptspec-report -->\n## {_MARKS[headline.tone]} {_plain(headline.text)}"]
    if report.cases:
        blocks.append(f"{overview.tally_text(report)}.")
    footer = f"<sub>promptspec · {' · '.join(map(_plain, overview.facts(report)))}</sub>"
    room = MOST_BYTES - _size(*blocks, footer, _CUT)
    cut = False
    for part in (_notices, _cases, _scores, _changes, _over_time, _rates, _fixes, _coverage, _failures):
        for block in part(report):
            if _size(block) <= room:
                blocks.append(block)
                room -= _size(block)
            else:
                cut = True
    ending = [_CUT, footer] if cut else [footer]
    return "\n\n".join([*blocks, *ending]) + "\n"


def _size(*blocks: str) -> int:
    return sum(len(block.encode()) + 2 for block in blocks)


def _plain(text: str) -> str:
    """Our own wording, unless the saved report was edited."""
    return text if re.fullmatch(r"(?:[\w ,;$()'-]|[.:](?![/a-zA-Z])){,300}", text) else code(text)


def _notices(report: Report) -> Iterator[str]:
    for warning in overview.warnings(report)[:10]:
        yield f"> {code(warning, 400)}"


def _cases(report: Report) -> Iterator[str]:
    def is_notable(case: CaseReport) -> bool:
        quiet = verdict_of(case) in ("green", "unchanged", "skipped")
        return not quiet or overview.is_mixed(case) or bool(case.gate and case.gate["proof"])

    cases = overview.worst_first(report.cases)
    notable, rest = ([case for case in cases if is_notable(case) is wanted] for wanted in (True, False))
    if notable:
        yield _case_table(report, notable)
    if rest:
        unit = overview.unit_of(report)
        yield folded(counted(len(rest), f"other {unit}" if notable else unit), [_case_table(report, rest)])


def _case_table(report: Report, cases: Sequence[CaseReport]) -> str:
    gated, several_models = any(case.gate for case in cases), len(overview.by_model(report)) > 1
    rows = []
    for case in cases:
        verdict, gate = verdict_of(case), case.gate
        now = f"{case.passes}/{len(case.samples)}" if case.samples else "-"
        counts = [fraction(gate and gate["old"]), fraction(gate["new"]) if gate and gate["new"] else now]
        proof = f", new: {gate['proof']}" if gate and gate["proof"] else ""
        names = [code(case.node_id), code(case.model, 60)] if several_models else [code(case.node_id)]
        rows.append([f"{_MARKS[TONES[verdict]]} {verdict}{proof}", *names, *(counts if gated else [now])])
    head = ["Verdict", overview.unit_of(report).capitalize(), *(["Model"] if several_models else [])]
    if not (gated or any(case.samples for case in cases)):
        return table(head, [row[:-1] for row in rows])
    return table([*head, *(["Before", "After"] if gated else ["Samples passed"])], rows)


def _failures(report: Report) -> Iterator[str]:
    failed = [case for case in overview.worst_first(report.cases) if case.status in ("failed", "error")]
    if failed:
        more = len(failed) > _MOST_EXPLAINED
        yield f"### The first {_MOST_EXPLAINED} of {len(failed):,} failures" if more else "### Failures"
    for case in failed[:_MOST_EXPLAINED]:
        blocks = [code(case.node_id), fenced(case.message)]
        if (gate := case.gate) and gate["old_outputs"] and gate["new_outputs"]:
            before = max(gate["old_outputs"], key=lambda each: each["passed"])
            after = min(gate["new_outputs"], key=lambda each: each["passed"])
            blocks.append(table(["Before", "After"], [[code(before["text"], 400), code(after["text"], 400)]]))
        yield "\n\n".join(blocks)


def _scores(report: Report) -> Iterator[str]:
    yield from (
        fenced(case.gate["note"])
        for case in report.cases
        if is_weighing(case) and case.gate and case.gate["note"]
    )
    for results in by_suite(report.datasets):
        yield fenced("\n".join(dataset_lines(results)), most=4000)
    for results in variants_of(report.cases):
        yield fenced("\n".join(variant_lines(cells_of(results), "case")), most=4000)


def _changes(report: Report) -> Iterator[str]:
    yield from filter(None, map(overview.pooled_text, overview.gates(report)))
    if weakened := overview.distinct(report, "weakened"):
        rows = [[each["what"], code(each["node_id"]), code(each["how"])] for each in weakened]
        yield "### Weakened cases\n\n" + table(["What", "Case", "How"], rows)
    if lines := overview.hunk_lines(overview.distinct(report, "hunks")):
        against = code(overview.gates(report)[0]["against"])
        yield f"### Prompt changes since {against}\n\n" + fenced("\n".join(lines), "diff", 4000)


def _rates(report: Report) -> Iterator[str]:
    rows = [
        [
            code(each.metric),
            code(each.model, 60),
            percent_of(each),
            f"{each.passes:,}/{each.samples:,} {overview.errors_of(each)}".rstrip(),
            overview.range_of(each),
        ]
        for each in overview.rates(report)
    ]
    if rows:
        yield folded("Pass rates", [table(["Metric", "Model", "Rate", "Samples", "95% interval"], rows)])


def _over_time(report: Report) -> Iterator[str]:
    rows = [
        [code(metric), percent_of(series[0]), overview.sparkline(series[-60:]), percent_of(series[-1])]
        for metric, series in overview.rates_over_time(report).items()
    ]
    if rows:
        yield f"### Over {len(report.over_time)} runs\n\n" + table(
            ["Metric", "First", "Course", "Last"], rows
        )


def _fixes(report: Report) -> Iterator[str]:
    for history in filter(None, (run.fix for run in report.runs)):
        blocks = [f"### {overview.fix_title(history)}"]
        if (best := history.best) and history.outcome in ("verified", "partial"):
            rows = [[each.role, code(each.case), str(each.before), str(each.after)] for each in best.evidence]
            blocks += [fenced(best.diff, "diff"), table(["Role", "Case", "Before", "After"], rows)]
            blocks += [f"> {code(warning, 400)}" for warning in list(cautions(best))[:7]]
        if history.cause:
            blocks.append(f"Not fixed: {code(history.cause, 700)}")
        yield "\n\n".join(blocks)


def _coverage(report: Report) -> Iterator[str]:
    if not report.coverage:
        return
    counts: Counter[tuple[str, str]] = Counter((line.file, line.status) for line in report.coverage)
    files = dict.fromkeys(line.file for line in report.coverage)
    rows = [[code(file), *(str(counts[file, status]) for status in STATUSES)] for file in files]
    yield f"{table(['Facet', *map(str.capitalize, STATUSES)], rows)}\n\n{UNGUARDED}"
    idle = [line for line in report.coverage if line.status == "unguarded"]
    if idle:
        rows = [[code(f"{line.file}:{line.line}"), code(line.text)] for line in idle]
        yield folded("Unguarded lines", [table(["Place", "Line"], rows)])


# Markdown's own forms. Users' and models' text is always in code, where it can be no link, image or mention.


def code(text: str, most: int = 160) -> str:
    line = one_line(text, most)
    ticks, space = _ticks(line, 1), " " if "`" in line else ""
    return f"{ticks}{space}{line}{space}{ticks}" if line else ""


def fenced(text: str, language: str = "text", most: int = 2000) -> str:
    body = printable(text[:most].rstrip()) + ("\n..." if len(text) > most else "")
    return f"{_ticks(body, 3)}{language}\n{body}\n{_ticks(body, 3)}"


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows[:_MOST_ROWS]]
    text = "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)
    return f"{text}\n\nAnd {len(rows) - _MOST_ROWS:,} more." if len(rows) > _MOST_ROWS else text


def folded(summary: str, blocks: Iterable[str]) -> str:
    """`summary` is our own wording."""
    return "\n\n".join([f"<details><summary>{summary}</summary>", *blocks, "</details>"])


def _cell(text: str) -> str:
    # Renderers disagree on a bar that follows two backslashes.
    return text.replace("\\|", "\\ |").replace("|", "\\|")


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
