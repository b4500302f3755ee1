"""A saved report, as lines for a terminal."""

from collections.abc import Iterator, Sequence

from pytest_promptspec.datasets.weighing import cells_of
from pytest_promptspec.errors import printable
from pytest_promptspec.report.model import overview
from pytest_promptspec.report.model.datasets import by_suite, is_weighing, variants_of
from pytest_promptspec.report.model.document import Report
from pytest_promptspec.report.model.overview import errors_of, fraction, percent_of, verdict_of
from pytest_promptspec.report.terminal.datasets import dataset_lines, variant_lines
from pytest_promptspec.report.words import aligned, one_line

_MOST_LISTED = 30


def terminal_text(report: Report) -> str:
    return printable("\n".join(_lines(report)))


def _lines(report: Report) -> Iterator[str]:
    yield one_line(overview.headline(report).text)
    if report.cases:
        yield overview.tally_text(report)
    rows = []
    for case in overview.worst_first(report.cases):
        if (verdict := verdict_of(case)) not in ("green", "unchanged", "skipped"):
            counts = f"{case.passes}/{len(case.samples)}" if case.samples else ""
            if case.gate and case.gate["old"]:
                counts = f"{fraction(case.gate['old'])} -> {fraction(case.gate['new'])}"
            held = case.gate["held"] if case.gate and case.status == "failed" else None
            rows.append([verdict, case.node_id, counts, f"must be green: {held}" if held else ""])
    rows += [
        [each["what"], each["node_id"], "", each["how"]] for each in overview.distinct(report, "weakened")
    ]
    yield from _columns(rows)
    yield from (case.message for case in report.cases if is_weighing(case))
    yield from filter(None, map(overview.pooled_text, overview.gates(report)))
    if lines := overview.hunk_lines(overview.distinct(report, "hunks")):
        yield "Prompt changes:"
        yield from _columns([[line] for line in lines])
    for results in by_suite(report.datasets):
        yield from dataset_lines(results)
    for results in variants_of(report.cases):
        yield from variant_lines(cells_of(results), "case")
    if report.over_time:
        first, last = report.over_time[0], report.over_time[-1]
        yield one_line(f"Over {len(report.over_time)} runs, {first.started[:10]} to {last.started[:10]}:")
        yield from _columns(
            [
                [metric, percent_of(series[0]), overview.sparkline(series[-60:]), percent_of(series[-1])]
                for metric, series in overview.rates_over_time(report).items()
            ]
        )
    elif rates := overview.rates(report):
        yield "Pass rates:"
        yield from _columns(
            [
                [
                    each.metric,
                    each.model,
                    percent_of(each),
                    f"{each.passes:,} of {each.samples:,}",
                    errors_of(each),
                ]
                for each in rates
            ]
        )
    yield from (f"warning: {one_line(each)}" for each in overview.warnings(report))


def _columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    shown = [[one_line(cell, 200) for cell in row] for row in rows[:_MOST_LISTED]]
    yield from (f"  {line}" for line in aligned(shown))
    if len(rows) > len(shown):
        yield f"  and {len(rows) - len(shown):,} more"
