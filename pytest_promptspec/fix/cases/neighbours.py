"""Tests a patch on drafted inputs: rewordings of a red case must pass, and near misses must be spared."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pytest_promptspec.checks.check import Assertion, Check
from pytest_promptspec.drafting.cases import SuiteFile, asked, model_written
from pytest_promptspec.drafting.inputs import calls_for_the_same, draft_near_misses, draft_rewordings
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.errors import InputError, SampleError, quoted
from pytest_promptspec.evidence.comparison import first_error, tally
from pytest_promptspec.files.writing import FileChange
from pytest_promptspec.files.yaml import parse_yaml
from pytest_promptspec.fix.fixer.brief import Example, failed_checks, reply_of, with_reply
from pytest_promptspec.fix.fixer.small import drafts as small
from pytest_promptspec.fix.fixer.small.asking import Asker
from pytest_promptspec.fix.history import Neighbour, NeighbourKind
from pytest_promptspec.fix.patch import Edits, Patch
from pytest_promptspec.fix.relevance import expected_values, topics
from pytest_promptspec.fix.runner import CHOOSING, PatchRunner
from pytest_promptspec.fix.sentences import Sentence
from pytest_promptspec.prompts.messages import message_text
from pytest_promptspec.suites.case import Case
from pytest_promptspec.suites.project import Project
from pytest_promptspec.suites.writing import free_name
from pytest_promptspec.targets.calling.ask import all_of
from pytest_promptspec.targets.model import Model
from pytest_promptspec.text import bare_words, words

_OF_EACH_KIND = 3
_SAMPLES_TO_VETO = 3

_Texts = tuple[list[str], Mapping[str, Sentence | None]]  # Rewordings, and near misses with their lines.


@dataclass(frozen=True, eq=False)
class Drafted:
    kind: NeighbourKind
    case: Case
    of: Case
    doubtful: bool


async def draft_neighbours(
    runner: PatchRunner, red: Example, greens: Collection[Case], spared: Sequence[Sentence]
) -> list[Drafted]:
    """None unless the case ends in a user's text. What cannot be drafted is left out.

    A small fixer writes its near misses on the sentences that the patch must leave `spared`.
    """
    case, project = red[0], runner.engine.project
    if project.fixer.settings.todo or case.judge.settings.todo:
        return []
    last, checks = case.conversation[-1:], failed_checks(red)
    if case.turns or not (
        last and checks and last[0]["role"] == "user" and isinstance(last[0]["content"], str)
    ):
        return []
    message, behaviour = message_text(last[0]), " ".join(check.requirement for check in checks)
    signs = [check for check in checks if not _holds_for_all(check, case, project, greens)]
    misses: Mapping[str, Sentence | None]
    if project.fixer.settings.is_small:
        # What another line answers shows a new behaviour that spreads, but not an old one that is lost.
        signs = [check for check in signs if not check.negated]
        runner.require(small.MOST_CALLS)
        ask = Asker(runner.engine.caller, project.fixer)
        rewordings, misses = await small.neighbours(ask, message, spared if signs else ())
    else:
        rewordings, misses = await _by_a_capable_fixer(runner, message, behaviour, bool(signs))
    texts: dict[str, NeighbourKind] = dict.fromkeys(rewordings, "rewording")
    texts |= {text: "near miss" for text in misses if not _gives_away(text, case)}
    same = await all_of(_is_same(runner.engine, case.judge, message, behaviour, text) for text in texts)
    # A judge that gives drafts of both kinds one answer has not told them apart.
    undiscerning = len(set(texts.values())) > 1 and len(set(same)) == 1
    found = []
    for (text, kind), answer in zip(texts.items(), same, strict=True):
        name, doubtful = f"the {kind} {quoted(text, 80)}", undiscerning or answer != (kind == "rewording")
        drafted = replace(case, id=name, name=name, input=text, messages=case.conversation[:-1], ideal=None)
        if kind == "near miss":
            drafted = replace(
                drafted, assertions=(Assertion(_opposite(signs[0]), case.location),), guard=True
            )
        if project.fixer.settings.is_small and not doubtful:
            line = misses.get(text)
            doubtful = not await _draws_on(line.text if line else reply_of(red[1]), drafted, runner)
        found.append(Drafted(kind, drafted, case, doubtful))
    return found


async def _by_a_capable_fixer(runner: PatchRunner, message: str, behaviour: str, with_misses: bool) -> _Texts:
    runner.require(2 + 2 * _OF_EACH_KIND)
    rewordings, misses = list[str](), list[str]()
    with suppress(SampleError):
        rewordings = await draft_rewordings(runner.engine, message, _OF_EACH_KIND)
    with suppress(SampleError):
        if with_misses:
            misses = await draft_near_misses(runner.engine, message, behaviour, _OF_EACH_KIND)
    return rewordings, dict.fromkeys(misses)


async def _is_same(engine: Engine, judge: Model, message: str, behaviour: str, drafted: str) -> bool | None:
    """A small judge cannot tell whether another need calls for the same behaviour. A capable fixer can."""
    if capable := [each for each in (judge, engine.project.fixer) if not each.settings.is_small]:
        return await calls_for_the_same(engine, capable[0], message, behaviour, drafted)
    return await small.is_same_need(Asker(engine.caller, judge, temperature=0), message, drafted)


async def _draws_on(source: str, drafted: Case, runner: PatchRunner) -> bool:
    """The old prompt answers a true near miss by its line, and makes the same mistake on a rewording."""
    (sample,) = await runner.one(drafted, 1, runner.unpatched, CHOOSING)
    if sample.passed and not drafted.guard:
        return True
    said = set(bare_words(reply_of(sample)))
    return said == set(bare_words(source)) or bool(
        topics(reply_of(sample)) & topics(source) - topics(drafted.input or "")
    )


def _gives_away(text: str, case: Case) -> bool:
    """A reply may echo an input that has the expected words, whatever the prompt says."""
    return any(words and words <= topics(text) for words in map(topics, expected_values(case)))


def _holds_for_all(check: Check, case: Case, project: Project, greens: Collection[Case]) -> bool:
    """Whether the suite asks it of every reply, as it may a format. Then nothing is a near miss."""
    cases = project.suite(case.suite).cases
    places = [
        {each.location for each in one.assertions if each.check.identity == check.identity} for one in cases
    ]
    is_default = len(cases) > 1 and all(each == places[0] for each in places)
    return all(places) and (is_default or any(one in greens for one in cases))


def _opposite(check: Check) -> Check:
    return check.model_copy(
        update={"type": check.name if check.negated else f"not-{check.name}", "metric": None}
    )


async def counter_example(
    runner: PatchRunner, drafts: Sequence[Drafted], patch: Patch, edits: Edits
) -> tuple[str, Example] | None:
    """Why a sure draft tells against the patch, if one does. One sample is a suspicion, and no veto."""
    # A line that has one value in place of another holds wherever it held before.
    same_reach = all(
        edit.words <= 2 and len(words(edit.old or "")) == len(words(edit.new or "")) for edit in edits
    )
    for draft in drafts:
        if draft.doubtful or (draft.kind == "near miss" and same_reach):
            continue
        if not (failure := await runner.steady_failure(draft.case, patch)):
            continue
        if draft.kind == "rewording":
            return f"{draft.case.name} stays red, {with_reply(failure)}", (draft.case, failure)
        before = await runner.until_red(draft.case, _SAMPLES_TO_VETO, runner.unpatched, CHOOSING)
        if tally(before).passes == _SAMPLES_TO_VETO:
            return f"it overreaches on {draft.case.name}, {with_reply(failure)}", (draft.case, failure)
    return None


async def outcomes(runner: PatchRunner, drafts: Sequence[Drafted], patch: Patch) -> list[Neighbour]:
    """What the patch changed on each draft that is not in doubt."""
    cases = dict.fromkeys((draft.case for draft in drafts if not draft.doubtful), 1)
    await runner.draw(cases, runner.unpatched, CHOOSING)
    await runner.draw(cases, patch, CHOOSING)
    found = []
    for draft in drafts:
        old, new = (runner.drawn(draft.case, side, CHOOSING) for side in (runner.unpatched, patch))
        before, after = (bool(each) and not tally(each).mostly_fails for each in (old, new))
        # A near miss that the old prompt fails too may call for the behaviour after all.
        doubtful = (
            draft.doubtful
            or bool(first_error([*old, *new]))
            or (draft.kind == "near miss" and not (before or after))
        )
        reply = next((reply_of(each) for each in new if each.passed == after), "")
        found.append(
            Neighbour(
                kind=draft.kind,
                of=draft.of.node_id,
                input=draft.case.input or "",
                before=before,
                after=after,
                reply=reply,
                doubtful=doubtful,
            )
        )
    return found


def kept_as_cases(project: Project, drafts: Sequence[Drafted]) -> list[FileChange]:
    """Each joins its red case's suite, with that case's keys. Raises InputError if it would not load."""
    changes = []
    for file in dict.fromkeys(draft.of.suite for draft in drafts):
        suite, taken = SuiteFile(project, file), {case.id for case in project.suite(file).cases}
        cases = []
        for draft in (draft for draft in drafts if draft.of.suite == file):
            taken.add(id := free_name(f"{draft.of.id}-{draft.kind.replace(' ', '-')}", taken))
            cases.append(model_written(id, f"{draft.kind} of {draft.of.id}") | _keys_of(draft, project))
        try:
            suite.loaded_with(cases)
        except InputError as error:
            raise InputError(f"the drafted inputs cannot be kept as cases: {error}") from None
        changes.append(suite.change(cases))
    return changes


def _keys_of(draft: Drafted, project: Project) -> dict[str, Any]:
    case, entries = draft.case, parse_yaml(project.tree.text(draft.of.suite), draft.of.suite).get("cases")
    written = (
        each for each in (entries if isinstance(entries, list) else [entries]) if isinstance(each, dict)
    )
    own = next((each for each in written if str(each.get("id")) == draft.of.id), None)
    # A near miss has the opposite check, which would give these outputs the opposite verdict.
    examples = {"must_pass", "must_fail"} if draft.kind == "near miss" else None
    checks = [
        each.check.model_dump(mode="json", exclude=examples, exclude_defaults=True, by_alias=True)
        for each in case.assertions
    ]
    keys = {"assert": checks} | ({"vars": dict(case.vars)} if case.vars else {}) if own is None else own
    left_out = ("id", "origin", "description", "tags", "input", "messages", "ideal", "critical")
    kept = asked(case.conversation, {}) | {key: value for key, value in keys.items() if key not in left_out}
    return {"guard": True} | kept | {"assert": checks} if draft.kind == "near miss" else kept
