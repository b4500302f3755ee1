"""`promptspec add`: a production mistake becomes a case, which is run at once to see it red."""

import argparse
from dataclasses import replace

from pytest_promptspec.commands.add.cases import MistakeDrafter
from pytest_promptspec.commands.add.fitting import LogFitter, add_log_options, masked_words
from pytest_promptspec.commands.add.mistake import Mistake
from pytest_promptspec.commands.add.running import added, reproduce
from pytest_promptspec.commands.calling import (
    add_engine_options,
    engine_from,
    positive,
    project_from,
    with_progress,
)
from pytest_promptspec.commands.selection import typed_file, typed_suite
from pytest_promptspec.drafting.cases import SuiteFile, rubric
from pytest_promptspec.errors import InputError, Location, printable, quoted
from pytest_promptspec.files.record_stream import Unread
from pytest_promptspec.logs.exchange import Exchange
from pytest_promptspec.logs.messages import SHAPES
from pytest_promptspec.logs.reading import read_logs
from pytest_promptspec.prompts.messages import message_text
from pytest_promptspec.report.words import spending
from pytest_promptspec.runtime.terminal import say
from pytest_promptspec.suites.writing import items


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", help="The suite to add the case to.")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input", type=_text, metavar="TEXT", help="What the user said.")
    source.add_argument(
        "--input-file", dest="input", type=_content, metavar="FILE", help="The same, from a file."
    )
    source.add_argument(
        "--log", metavar="FILE", help="A log or an export of traces, or - for standard input."
    )
    parser.add_argument("--record", type=positive, metavar="N", help="Which conversation of the log.")
    parser.add_argument("--trace", type=_text, metavar="ID", help="The same, by the start of its trace's id.")
    add_log_options(parser)
    bad = parser.add_mutually_exclusive_group()
    bad.add_argument(
        "--bad-output", type=_text, metavar="TEXT", help="The bad reply; by default the log's last."
    )
    bad.add_argument(
        "--bad-output-file", dest="bad_output", type=_content, metavar="FILE", help="The same, from a file."
    )
    parser.add_argument(
        "--why", required=True, type=_text, metavar="TEXT", help="One sentence on what went wrong."
    )
    parser.add_argument(
        "--good-output", type=_text, metavar="TEXT", help="A reply that the rubric must pass."
    )
    parser.add_argument("--origin", type=_text, metavar="TEXT", help="Where it was seen, such as a ticket.")
    parser.add_argument("--id", type=_text, help="The case's id; by default the draft names it.")
    parser.add_argument(
        "--var", action="append", default=[], type=variable, metavar="NAME=VALUE", help="Set a variable."
    )
    parser.add_argument(
        "--fail-if", action="append", type=_text, metavar="TEXT", help="Use this condition, and no draft."
    )
    parser.add_argument(
        "--paraphrases", type=positive, default=0, metavar="N", help="Also draft N rewordings."
    )
    parser.add_argument("--guard", action="store_true", help="Also draft a case against over-correction.")
    parser.add_argument(
        "--repeat", type=positive, metavar="N", help="Samples to draw; by default 3, or the case's."
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="Print the cases, and neither add nor run them."
    )
    parser.add_argument("--fixer", metavar="MODEL", help="Draft with this model.")
    add_engine_options(parser)


def run(arguments: argparse.Namespace) -> int:
    project = project_from(arguments)
    suite = SuiteFile(project, typed_suite(project, arguments.suite))
    mistake = _logged(arguments, LogFitter(project, suite)) if arguments.log else _typed(arguments)
    last = mistake.turns[-1]
    if arguments.paraphrases and not (last["role"] == "user" and isinstance(last["content"], str)):
        raise InputError("--paraphrases rewords the last message, which must be the user's and only text.")
    with engine_from(arguments, project) as engine:
        drafter = MistakeDrafter(engine, suite, mistake, arguments.id)
        typed = arguments.fail_if and rubric(None, arguments.fail_if)
        draft = with_progress(engine, drafter.with_rubric(typed) if typed else drafter.with_drafted_check())
        with_progress(engine, drafter.extend(draft, arguments.paraphrases, arguments.guard))
        # Before it is written, so that the draft outlives whatever goes wrong next.
        say(items(draft.cases, "\n"), "The assertion fails the bad output.", *draft.notes)
        status = 0 if arguments.dry_run else reproduce(engine, added(suite, draft.cases), arguments.repeat)
    say(*engine.caller.warnings, spending(engine.caller.ledger))
    return status


def _typed(arguments: argparse.Namespace) -> Mistake:
    if arguments.record or arguments.trace or arguments.span:
        raise InputError("--record, --trace and --span pick from a log. Pass --log, or leave them out.")
    if not arguments.bad_output:
        raise InputError(
            "give the reply that was wrong with --bad-output, so that the rubric can be checked on it."
        )
    turns = [{"role": "user", "content": arguments.input}]
    return Mistake(
        turns,
        arguments.bad_output,
        arguments.why,
        arguments.origin,
        arguments.good_output,
        dict(arguments.var),
    )


def _logged(arguments: argparse.Namespace, fitter: LogFitter) -> Mistake:
    exchange = replace(_chosen(arguments), vars=dict(arguments.var))
    if arguments.bad_output:
        exchange = _ending_in(arguments.bad_output, exchange)
    if not exchange.output.strip():
        advice = "Give the wrong one with --bad-output. If the log holds it, the case ends there."
        raise InputError(f"the log does not end in a reply. {advice}", Location(arguments.log))
    if exchange.had_prompt:
        say("The log's system message is left out: the suite's prompt is the one under test.")
    exchange, why, good = fitter.fitted(exchange), arguments.why, arguments.good_output
    if not arguments.no_mask:
        masker = fitter.masker()
        exchange, why, good = masker.exchange(exchange), masker.text(why), good and masker.text(good)
        if masker.found:
            say(f"{masked_words(masker)} To keep them, pass --no-mask.")
    return Mistake.of(exchange, why, arguments.origin, good)


def _chosen(arguments: argparse.Namespace) -> Exchange:
    log, place = read_logs([arguments.log], span=arguments.span), Location(arguments.log)
    entries, number = log.entries, arguments.record
    if arguments.trace:
        entries = [each for each in log.exchanges if each.trace.startswith(arguments.trace.strip())]
        if not entries:
            problem = f"no trace that could be read has the id {quoted(arguments.trace)}."
            raise InputError("\n".join([problem, *log.notes()]), place)
    if len(entries) == len(log.unread) > 1 and not log.exchanges:
        raise InputError("\n".join(["none of its records could be read.", *log.notes()]), place)
    if not entries or (number or 1) > len(entries) or (number is None and len(entries) > 1):
        advice = "Choose one with --record N, from 1, or --trace ID." if entries else SHAPES
        problem = f"the log holds {len(entries)} conversations. {advice}"
        raise InputError("\n".join([problem, *log.notes()]), place)
    if isinstance(chosen := entries[(number or 1) - 1], Unread):
        raise InputError(chosen.problem, chosen.place)
    if log.unread:
        say(*log.notes())
    return chosen


def _ending_in(reply: str, exchange: Exchange) -> Exchange:
    """What followed the mistake, such as a complaint, would tell the model the answer."""
    for each in exchange.replies():
        if reply.split() == each.output.split():
            return each
        if reply.split() == message_text({"content": (each.reply or {})["content"]}).split():
            exchange = each
            break
    return replace(exchange, reply={"role": "assistant", "content": reply})


def _text(typed: str) -> str:
    if not typed.strip():
        raise argparse.ArgumentTypeError("is empty")
    return typed.encode(errors="replace").decode()


def _content(typed: str) -> str:
    try:
        return _text(typed_file(typed).removesuffix("\n"))
    except InputError as error:
        raise argparse.ArgumentTypeError(printable(str(error))) from None


def variable(typed: str) -> tuple[str, str]:
    name, equals, value = _text(typed).partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, not {typed!r}")
    return name, value
