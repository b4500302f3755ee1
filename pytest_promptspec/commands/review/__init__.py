"""`promptspec review`: a person approves or rejects replies, and each becomes a case and a label."""

import argparse
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from pytest_promptspec.commands.add import variable
from pytest_promptspec.commands.add.fitting import LogFitter, add_log_options, blank_case
from pytest_promptspec.commands.add.running import FEWEST_SAMPLES
from pytest_promptspec.commands.calling import (
    add_engine_options,
    engine_from,
    positive,
    project_from,
    say_cost,
    with_progress,
)
from pytest_promptspec.commands.review import candidates
from pytest_promptspec.commands.review.candidates import Candidate
from pytest_promptspec.commands.review.decisions import Decisions
from pytest_promptspec.commands.review.session import ReviewSession
from pytest_promptspec.commands.selection import typed_suite
from pytest_promptspec.drafting.cases import SuiteFile
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.errors import InputError
from pytest_promptspec.logs.exchange import final_replies
from pytest_promptspec.logs.reading import read_logs
from pytest_promptspec.report.words import counted, one_line, spending
from pytest_promptspec.runtime.terminal import agrees, at_terminal, say
from pytest_promptspec.suites.case import Case
from pytest_promptspec.targets.calling.budget import (
    JUDGE_PROMPT_TOKENS,
    USUAL_REPLY_TOKENS,
    USUAL_VERDICT_TOKENS,
    Plan,
    guessed_input,
    guessed_tokens,
)

_USUAL_LIMIT = 20
_MOST_JUDGED = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", help="The suite that gets the cases.")
    add("--log", nargs="+", action="extend", metavar="FILE", help="Logs or folders; by default the last run.")
    add_log_options(parser)
    add("--rating", metavar="NAME", help="The score that holds users' ratings, where higher is better.")
    add("--no-fold", action="store_true", help="Show near-duplicates too.")
    add(
        "--limit", type=positive, metavar="N", help=f"Take the first N; {_USUAL_LIMIT} where nobody is asked."
    )
    add("--list-unread", action="store_true", help="Name every record that could not be read.")
    add("--labels", type=Path, metavar="FILE", help="Keep the decisions here, and not beside the suite.")
    add("--var", action="append", default=[], type=variable, metavar="NAME=VALUE", help="Set a variable.")
    add(
        "--repeat",
        type=positive,
        metavar="N",
        help=f"Samples to draw of each new case; {FEWEST_SAMPLES} by default.",
    )
    add("--yes", action="store_true", help="Ask nothing, and take users' ratings as the decisions.")
    add("--fixer", metavar="MODEL", help="Draft with this model.")
    add_engine_options(parser)


def run(arguments: argparse.Namespace) -> int:
    project = project_from(arguments)
    suite = SuiteFile(project, typed_suite(project, arguments.suite))
    beside = Path(os.path.relpath(project.root / suite.file)).with_suffix(".labels.jsonl")
    decisions = Decisions(arguments.labels or beside)
    with engine_from(arguments, project) as engine:
        found = (
            _logged(arguments, suite, engine)
            if arguments.log
            else list(candidates.from_last_run(project, suite))
        )
        if not (arguments.log or suite.cases()) and project.suite(suite.file).datasets:
            advice = "For the rows of its data set, run: promptspec report -o report.html"
            raise InputError(f"review shows the replies of a --log, or of cases in the last run. {advice}")
        if not found:
            raise InputError(
                "the log holds no reply to review."
                if arguments.log
                else f"the last run has no reply of it. Pass --log, or run: pytest {arguments.suite}"
            )
        waiting, unfinished = _waiting(found, decisions, folds=not arguments.no_fold)
        session = ReviewSession(
            engine, suite, LogFitter(project, suite), decisions, not arguments.no_mask, arguments.repeat
        )
        try:
            _review(arguments, session, waiting, unfinished)
        finally:
            _sum_up(session)
    return 2 if session.has_errors else 0


def _logged(arguments: argparse.Namespace, suite: SuiteFile, engine: Engine) -> list[Candidate]:
    blank = blank_case(suite, dict(arguments.var))
    log = read_logs(arguments.log, arguments.rating, arguments.span)
    exchanges = final_replies(log.exchanges)
    notes = log.notes(None) if arguments.list_unread else log.notes()
    if silent := [str(each.place) for each in exchanges if not each.output.strip()]:
        notes.append(
            f"Left out {counted(len(silent), 'conversation')} with no reply: {one_line(', '.join(silent))}"
        )
    if notes:
        say(*notes)
    found = candidates.from_log(
        [each for each in exchanges if each.output.strip()], suite, dict(arguments.var)
    )
    _check(found, blank, engine, judged=False)
    return found


def _check(found: Sequence[Candidate], blank: Case, engine: Engine, judged: bool) -> None:
    if errors := with_progress(engine, candidates.check(found, blank, engine, judged)):
        say(f"{counted(len(errors), 'check')} gave no verdict on a logged reply. The first: {errors[0]}")


def _waiting(
    found: list[Candidate], decisions: Decisions, folds: bool
) -> tuple[list[Candidate], list[Candidate]]:
    """Those with no decision, and those whose decision has no case yet. It may be of an earlier turn."""
    groups = candidates.grouped(found) if folds else found
    waiting: list[Candidate] = []
    unfinished: dict[str, Candidate] = {}
    for group in groups:
        decided = [
            Candidate(step, each.origin)
            for each in (group, *group.alike)
            if decisions.by_reply
            for step in each.exchange.replies()
            if step.digest in decisions.by_reply
            and (step is each.exchange or decisions.by_reply[step.digest].get("origin") == each.origin)
        ]
        waiting += [] if decided else [group]
        unfinished |= {
            each.exchange.digest: each
            for each in decided
            if "added" not in decisions.by_reply[each.exchange.digest]
        }
    replies = "1 reply" if len(found) == 1 else f"{len(found):,} replies"
    if folded := len(found) - len(groups):
        replies += f", {counted(folded, 'near-duplicate')} among them"
    say(
        f"{replies}. {len(groups) - len(waiting):,} decided, "
        f"{len(waiting):,} to review: {sum(each.rated_good is False for each in waiting):,} rated badly, "
        f"{sum(bool(each.failures) for each in waiting):,} failing the suite's checks."
    )
    return sorted(waiting, key=lambda each: each.urgency), list(unfinished.values())


def _review(
    arguments: argparse.Namespace,
    session: ReviewSession,
    waiting: list[Candidate],
    unfinished: list[Candidate],
) -> None:
    if not (arguments.yes or at_terminal()):
        _list(session, waiting[: arguments.limit or _USUAL_LIMIT])
        return
    if arguments.yes:
        # A bad rating with no comment does not say what was wrong.
        waiting = [
            each
            for each in waiting
            if (rating := each.exchange.rating)
            and (not each.failures if rating.good else rating.good is False and rating.comment.strip())
        ][: arguments.limit or _USUAL_LIMIT]
        if not (waiting or unfinished):
            say("Nothing is added: none of them is rated well, or badly with a comment.")
            return
        say_cost(
            counted(len(waiting) + len(unfinished), "case"),
            _plan(session, unfinished + waiting),
            session.engine,
        )
    elif waiting or unfinished:
        say_cost("Each decision", _plan(session, (unfinished + waiting)[:1]), session.engine)
        if arguments.log:
            _offer_the_judge(session, waiting, blank_case(session.suite, dict(arguments.var)))
    for each in unfinished:
        say("", f"Making the case for an earlier decision on {each.origin}.")
        session.make_case(each, session.decisions.by_reply[each.exchange.digest])
    for number, each in enumerate(waiting := waiting[: arguments.limit], 1):
        if each.exchange.digest in session.decisions.by_reply:
            continue
        if arguments.yes and each.exchange.rating:
            session.decide(each, None if each.rated_good else each.exchange.rating.comment, "rating")
        elif not session.ask(f"[{number} of {len(waiting):,}]", each):
            break


def _offer_the_judge(session: ReviewSession, waiting: list[Candidate], blank: Case) -> None:
    """The rules were free. The judge costs money, so it sees only the first that nothing else put first."""
    engine, plan = session.engine, Plan()
    plain = (each for each in waiting if each.rated_good is not False and not each.failures)
    chosen = [each for each in plain if candidates.checks_on(each, blank, judged=True)][:_MOST_JUDGED]
    for each in chosen:
        for assertion in candidates.checks_on(each, blank, judged=True):
            for model in assertion.check.models(blank.judge):
                plan.add(
                    engine.caller.target(model),
                    "judge",
                    JUDGE_PROMPT_TOKENS + _tokens(each),
                    USUAL_VERDICT_TOKENS,
                )
    if chosen:
        say_cost(f"Judging {len(chosen)} of them by the suite's assertions", plan, engine)
        if agrees("Do that first, to put the failures in front?"):
            _check(chosen, blank, engine, judged=True)
            waiting.sort(key=lambda each: each.urgency)


def _tokens(candidate: Candidate) -> int:
    return guessed_tokens(f"{candidate.exchange.turns} {candidate.exchange.output}")


def _plan(session: ReviewSession, chosen: Sequence[Candidate]) -> Plan:
    """A draft, two verdicts to try it, and then each sample with its verdicts."""
    plan, target, project = Plan(), session.engine.caller.target, session.engine.project
    for each in chosen:
        case, size = blank_case(session.suite, each.exchange.vars), _tokens(each)
        samples = max(case.repeat, session.repeat or FEWEST_SAMPLES)
        plan.add(target(project.fixer), "fixer", JUDGE_PROMPT_TOKENS + size, USUAL_REPLY_TOKENS)
        prompt = guessed_input(case.request(project.library))
        plan.add(target(case.model), "target", prompt + size, USUAL_REPLY_TOKENS, calls=samples)
        for judge in [case.judge] * (2 + samples) + case.judges * samples:
            plan.add(target(judge), "judge", JUDGE_PROMPT_TOKENS + size, USUAL_VERDICT_TOKENS)
    return plan


def _list(session: ReviewSession, waiting: Sequence[Candidate]) -> None:
    for number, each in enumerate(waiting, 1):
        stored, _ = session.stored(each)
        signs = {False: ["rated badly"], True: ["rated well"], None: []}[each.rated_good]
        signs += [f"fails {label}" for label in each.failures]
        signs += [f"{len(each.alike):,} more like it"] if each.alike else []
        say("", f"{number}. " + "; ".join([each.origin, *signs]))
        say(f"   user:  {one_line(stored.question, 200)}", f"   reply: {one_line(stored.output, 200)}")
    if waiting:
        say(
            "",
            "Nothing was written. Run this at a terminal, or pass --yes to take users' ratings as decisions.",
        )


def _sum_up(session: ReviewSession) -> None:
    tally, caller = session.tally, session.engine.caller
    if tally:
        say(
            "",
            f"{tally['approved']} approved, {tally['rejected']} rejected; "
            f"{counted(tally['added'], 'case')} added to {session.suite.file}.",
            "Every decision is saved, and the same command goes on from here. To measure a judge by them:",
            f"  promptspec calibrate {shlex.quote(str(session.decisions.path))} --rubric TEXT",
        )
    if caller.ledger.calls or caller.ledger.replayed:
        say(*caller.warnings, spending(caller.ledger))
