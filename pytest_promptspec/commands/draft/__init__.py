"""`promptspec draft`: cases for the unguarded lines, each proven green with its line and red without."""

import argparse
import os
import shlex
from collections.abc import Sequence

from pytest_promptspec.commands.calling import (
    add_engine_options,
    engine_from,
    project_from,
    say_cost,
    with_progress,
)
from pytest_promptspec.commands.draft.drafter import USUAL_DRAFTS, USUAL_SAMPLES, Drafter, Finding
from pytest_promptspec.commands.draft.fewest import fewest, replaceable, widen
from pytest_promptspec.commands.draft.lines import chosen_lines, mention, mentions, rules_of
from pytest_promptspec.commands.draft.outcome import NewCase, Outcome
from pytest_promptspec.commands.draft.proof import Proven
from pytest_promptspec.commands.draft.unneeded_lines import prove_unneeded
from pytest_promptspec.commands.selection import typed_suite
from pytest_promptspec.coverage.measuring import measure, within_budget
from pytest_promptspec.coverage.narrowing import narrowed
from pytest_promptspec.coverage.results import line_coverage
from pytest_promptspec.coverage.scope import Scope
from pytest_promptspec.drafting.cases import SuiteFile
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.prompts.prose import ProseLine
from pytest_promptspec.report.words import counted, spending
from pytest_promptspec.runtime.terminal import agrees, at_terminal, say
from pytest_promptspec.suites.project import Project
from pytest_promptspec.targets.calling.budget import USUAL_REPLY_TOKENS, Plan, guessed_input
from pytest_promptspec.targets.reply import Request

_USUAL_CAP = "2000calls"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", help="The suite to add the cases to. It may have none yet.")
    parser.add_argument(
        "names", nargs="*", default=[], metavar="FACET or SOURCE", help="By default, all that it uses."
    )
    parser.add_argument("--yes", action="store_true", help="Ask nothing, and add the cases.")
    parser.add_argument("--plan", action="store_true", help="Say what it would cost, and make no call.")
    parser.add_argument(
        "--no-coverage", action="store_true", help="Do not first find the lines that other cases guard."
    )
    parser.add_argument("--all", action="store_true", help="List every line that got no case.")
    parser.add_argument("--fixer", metavar="MODEL", help="Draft with this model.")
    add_engine_options(parser)
    parser.set_defaults(budget=_USUAL_CAP)


def run(arguments: argparse.Namespace) -> int:
    project = project_from(arguments)
    suite = SuiteFile(project, typed_suite(project, arguments.suite))
    with engine_from(arguments, project) as engine:
        drafter = Drafter(engine, suite)
        chosen = chosen_lines(drafter.lines, project.library, arguments.names, suite.file)
        lines, scope = _not_yet_drafted(project, drafter.lines, chosen, not arguments.no_coverage)
        if not lines:
            say(f"Each of the {counted(len(chosen), 'line')} has a drafted case already.")
            return 0
        plan = _plan(engine, drafter, lines, scope)
        say_cost(f"{counted(len(lines), 'line')} to draft for", plan, engine)
        if arguments.plan or (at_terminal() and not arguments.yes and not agrees("Go on?")):
            return 0
        findings, kept = with_progress(engine, _work(engine, drafter, lines, scope), plan.calls)
    file = os.path.relpath(project.root / suite.file)
    outcome = Outcome(findings, kept, (case.id for case in suite.cases()), file)
    say(*outcome.lines(arguments.all), "")
    say(*_tally(outcome, findings, len(chosen)), *engine.caller.warnings, spending(engine.caller.ledger))
    _add(suite, outcome, file, arguments.yes)
    return int(any(each.stopped == "error" for each in findings))


def _not_yet_drafted(
    project: Project, every: Sequence[ProseLine], chosen: Sequence[ProseLine], measured: bool
) -> tuple[list[ProseLine], Scope]:
    """And the cases to measure on them. One that names its lines was proven on them, and is not run again."""
    named = {
        case: mentions(case) for file in project.suite_files() for case in SuiteFile(project, file).cases()
    }
    current = set(map(mention, every))
    done = {each for case, found in named.items() if not case.guard for each in found}
    lines = [line for line in chosen if mention(line) not in done]
    # A guard passes without the rule that it watches, so a search for its lines would seldom pay.
    others = [case for case, found in named.items() if not (case.guard or (found and found <= current))]
    return lines, Scope.of(project.library, others if measured else [], {line.name for line in lines})


def _plan(engine: Engine, drafter: Drafter, lines: Sequence[ProseLine], scope: Scope) -> Plan:
    """If no line is guarded yet, nothing is replayed, and every check is a rule."""
    caller, case = engine.caller, drafter.blank
    plan = scope.plan(caller)
    read = guessed_input(case.request(engine.project.library))
    rules = [rule for line in lines for rule in rules_of(line)]
    briefing = guessed_input(Request(drafter.writer.messages(rules[0])))
    fixer = caller.target(engine.project.fixer)
    plan.add(fixer, "fixer", briefing, USUAL_REPLY_TOKENS, calls=USUAL_DRAFTS * len(rules))
    plan.add(caller.target(case.model), "target", read, USUAL_REPLY_TOKENS, calls=USUAL_SAMPLES * len(rules))
    return plan


async def _work(
    engine: Engine, drafter: Drafter, lines: Sequence[ProseLine], scope: Scope
) -> tuple[list[Finding], list[Proven]]:
    scope = await narrowed(engine, scope)
    rows = line_coverage(scope, await measure(engine, scope))
    covered = {row.line for row in rows if row.status in ("guarded", "backed-up")}
    lines = [line for line in lines if line not in covered]
    calls = {line: len(rules_of(line)) * (USUAL_SAMPLES + USUAL_DRAFTS) for line in lines}
    by_line = await within_budget(engine, lines, drafter.draft, lambda line: calls[line])
    findings = [each for found in by_line for each in found]
    await prove_unneeded(drafter, findings)
    proven = [each for finding in findings for each in finding.proven]
    rules = replaceable(proven)
    await engine.gather(widen(drafter, each, rules) for each in proven if each.needs)
    return findings, fewest(proven)


def _tally(outcome: Outcome, findings: Sequence[Finding], chosen: int) -> list[str]:
    tried = len({each.line for each in findings})
    guarded, before = len(outcome.guarded), chosen - tried
    line = f"{counted(len(outcome.cases), 'case')} for {guarded:,} of {counted(tried, 'line')}"
    if outcome.watched:
        line += f", and for {len(outcome.watched):,} whose deletion alone would pass"
    lines = [f"{line}; {before:,} more had a case already." if before else f"{line}."]
    if left := len({each.line for each in findings if each.stopped == "budget"}):
        advice = "Run it again to go on: finished calls are replayed."
        lines.append(f"The budget is spent, with {counted(left, 'line')} unfinished. {advice}")
    return lines


def _add(suite: SuiteFile, outcome: Outcome, file: str, yes: bool) -> None:
    if not (outcome.cases or outcome.bugs):
        return
    if not (yes or at_terminal()):
        say("Nothing was written. To add the cases, run it again with --yes: finished calls are replayed.")
        return
    green = outcome.cases if yes else _picked(outcome.cases, "case", file)
    red = outcome.bugs if yes else _picked(outcome.bugs, "red case", f"{file}, marked xfail")
    if not (green or red):
        say("Nothing was written.")
        return
    suite.append([each.data for each in (*green, *red)])
    marked = f" {len(red):,} of them marked xfail: remove the mark once a case is fixed." if red else ""
    say(
        f"Added {counted(len(green) + len(red), 'case')} to {file}{',' if red else '.'}{marked}",
        "A model wrote them, so read them before you commit.",
        f"next: pytest {shlex.quote(file)} --repeat 3",
    )


def _picked(cases: Sequence[NewCase], noun: str, where: str) -> Sequence[NewCase]:
    if not cases or agrees(f"Add {counted(len(cases), noun)} to {where}?"):
        return cases
    if len(cases) == 1 or not agrees("Choose among them?", default=False):
        return []
    return [each for each in cases if agrees(f"Add {each.data['id']}?")]
