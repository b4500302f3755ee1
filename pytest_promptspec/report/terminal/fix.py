"""What the fix agent found, as lines for a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_promptspec.errors import printable, quoted
from pytest_promptspec.evidence.statistics import Count
from pytest_promptspec.fix.history import Candidate, Evidence, FixHistory, Gain, Neighbour, Spent
from pytest_promptspec.report.terminal.datasets import share
from pytest_promptspec.report.words import counted, dollars, one_line

_MOST_NAMED = 8
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@dataclass(frozen=True)
class Styled:
    text: str = ""
    style: str = ""


def offer_lines(record: Candidate, history: FixHistory) -> Iterator[Styled]:
    size = f"{counted(record.words, 'word')} in {counted(len(record.facets), 'file')}"
    if record.gain:
        yield from _gain_lines(record, record.gain, size)
        yield from _unfixed(history)
        return
    if record.outcome == "verified":
        yield Styled(f"Verified fix: {size}", "green")
    else:
        yield Styled(f"Partial fix: {size}; {one_line(record.why)}", "yellow")
    yield from _diff(record.diff)
    if record.reason:
        yield Styled(f"Why: {one_line(record.reason)}")
    yield Styled()
    yield from _table(record.evidence)
    yield Styled()
    yield from _neighbours(record.neighbours)
    for note in cautions(record):
        yield Styled(one_line(note), "yellow")
    yield from _unfixed(history)


def _gain_lines(record: Candidate, gain: Gain, size: str) -> Iterator[Styled]:
    if record.outcome == "verified":
        yield Styled(f"Verified gain: {size}", "green")
    else:
        yield Styled(f"Not verified: {size}; {one_line(record.why)}", "yellow")
    yield from _diff(record.diff)
    if gain.rules:
        yield Styled(f"Learned from {counted(gain.learning, 'row')}, and chosen on {gain.choosing:,} others:")
    for rule in gain.rules:
        yield Styled(f"  {rule.fixed} fixed, {rule.broken} broken  {one_line(rule.edit, 54)}")
    yield Styled(f"On unseen rows, {gain.in_words}")
    measures = sorted(gain.measures, key=lambda each: each.after - each.least)
    for each in measures[:_MOST_NAMED]:
        needs = f"{'still short of' if each.after < each.least else 'needs'} {each.least * 100:g}%"
        yield Styled(f"  {one_line(each.name)} {share(each.before)} -> {share(each.after)}, {needs}")
    if others := [each for each in record.evidence if each.role == "other"]:
        yield Styled()
        yield from _table(others)
    yield Styled()
    yield from (Styled(one_line(note), "yellow") for note in record.warnings)


def no_offer_lines(nearest: Candidate | None, history: FixHistory) -> Iterator[Styled]:
    yield Styled("No verified fix. No file was changed.", "red")
    if nearest:
        yield Styled(f"Nearest attempt, which lost because {one_line(nearest.why)}:")
        yield from _diff(nearest.diff)
    yield from _unfixed(history)


def rejection_lines(record: Candidate) -> Iterator[Styled]:
    yield Styled(f"Your edit is not verified: {one_line(record.why)}", "red")
    yield from _diff(record.diff)


def spent_line(spent: Spent) -> str:
    cost = "cost unknown" if spent.cost is None else f"cost {dollars(spent.cost)}"
    replayed = f", {spent.replayed:,} replayed" if spent.replayed else ""
    made = f"The search made {counted(spent.calls, 'call')}{replayed}"
    return f"{made}; {cost}." if spent.calls else f"{made}."


def _unfixed(history: FixHistory) -> Iterator[Styled]:
    for case, why in list(history.set_aside.items())[:_MOST_NAMED]:
        yield Styled(one_line(f"Set aside {case}: {why}"))
    if history.cause:
        yield Styled(f"Not fixed: {one_line(history.cause, 700)}")


def _diff(diff: str) -> Iterator[Styled]:
    yield Styled()
    lines = diff.split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if line.startswith("--- ") and following == f"+++ {line[4:]}":
            continue
        if line.startswith("+++ ") and following.startswith("@@"):
            yield Styled(f"  {printable(line[4:])}", "bold")
        else:
            yield Styled(f"  {printable(line)}", _DIFF_STYLES.get(line[:1], ""))
    yield Styled()


def _table(evidence: Sequence[Evidence]) -> Iterator[Styled]:
    rows = [("samples passed", "before", "after", "")]
    for role in ("red", "held-out", "other"):
        cases = [each for each in evidence if each.role == role]
        named = [each for each in cases if role != "other" or not each.green]
        named = sorted(named, key=lambda each: each.green)[:_MOST_NAMED]
        for each in named:
            remark = "" if each.green else "no worse than before" if role == "other" else "still red"
            rows.append((f"{role:8} {one_line(each.case, 90)}", str(each.before), str(each.after), remark))
        if rest := [each for each in cases if each not in named]:
            name = f"{role:8} {counted(len(rest), 'more case' if named else 'case')}"
            before = Count.total([each.before for each in rest])
            rows.append((name, str(before), str(Count.total([each.after for each in rest])), ""))
    width = max(len(row[0]) for row in rows)
    for name, old, new, remark in rows:
        yield Styled(f"  {name:{width}}  {old:>7}  {new:>7}  {remark}".rstrip())


def _neighbours(neighbours: Sequence[Neighbour]) -> Iterator[Styled]:
    if not neighbours:
        return
    yield Styled("  model-written inputs")
    # What went wrong comes first, since only so many are named.
    sure = sorted((each for each in neighbours if not each.doubtful), key=lambda each: each.after)
    for each in sure[:_MOST_NAMED]:
        words = {True: "green", False: "red"} if each.kind == "rewording" else {True: "spared", False: "hit"}
        change = (
            f"{words[each.before]} -> {words[each.after]}" if each.before != each.after else words[each.after]
        )
        yield Styled(
            f"  {each.kind:9}  {change:13}  {printable(quoted(each.input, 80))}", "" if each.after else "red"
        )
        if not each.after:
            yield Styled(f"  {'':9}  {'reply':13}  {printable(quoted(each.reply, 80))}")
    if sure[_MOST_NAMED:]:
        yield Styled(f"  {len(sure) - _MOST_NAMED} more are in the history")
    if doubtful := len(neighbours) - len(sure):
        yield Styled(f"  {counted(doubtful, 'doubtful draft')} left out")
    yield Styled()


def cautions(record: Candidate) -> Iterator[str]:
    """What a reader must know before taking the patch, in any format."""
    yield from record.warnings
    roles = {each.role for each in record.evidence}
    kinds = {each.kind for each in record.neighbours if not each.doubtful}
    if "held-out" not in roles and "rewording" not in kinds:
        yield "How well it carries over to other inputs was not measured: no rewording could be tested."
    if "near miss" not in kinds:
        guards = "only your cases check" if "other" in roles else "no other case was run, so nothing checks"
        yield f"No near miss could be tested, and {guards} that it goes no further than it should."
