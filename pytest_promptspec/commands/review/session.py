"""One review: each reply is shown as it would be stored, and each decision becomes a case."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pytest_promptspec.commands.add.cases import MistakeDrafter
from pytest_promptspec.commands.add.fitting import LogFitter, masked_words
from pytest_promptspec.commands.add.mistake import Mistake
from pytest_promptspec.commands.add.running import added, reproduce, tried
from pytest_promptspec.commands.calling import with_progress
from pytest_promptspec.commands.review.approved_cases import approved_case
from pytest_promptspec.commands.review.candidates import Candidate
from pytest_promptspec.commands.review.decisions import Decision, Decisions
from pytest_promptspec.drafting.cases import SuiteFile
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.errors import InputError
from pytest_promptspec.logs.exchange import Exchange
from pytest_promptspec.logs.masking import Masker
from pytest_promptspec.prompts.messages import message_text
from pytest_promptspec.report.terminal.failure import failure_text
from pytest_promptspec.report.words import counted
from pytest_promptspec.runtime.terminal import choose, say, sentence, show
from pytest_promptspec.suites.case import Case
from pytest_promptspec.suites.writing import items

_MOST_TURNS, _MOST_CHARACTERS = 6, 600


@dataclass
class ReviewSession:
    engine: Engine
    suite: SuiteFile
    fitter: LogFitter
    decisions: Decisions
    masks: bool
    repeat: int | None
    tally: Counter[str] = field(default_factory=Counter)
    has_errors: bool = False

    def stored(self, candidate: Candidate) -> tuple[Exchange, Masker]:
        """The exchange as a case would hold it."""
        masker, fitted = self.fitter.masker(), self.fitter.fitted(candidate.exchange)
        return masker.exchange(fitted) if self.masks else fitted, masker

    def ask(self, title: str, candidate: Candidate) -> bool:
        """False if the person has had enough."""
        steps = [replace(candidate, exchange=each) for each in candidate.exchange.replies()]
        at, whole = len(steps) - 1, False
        while True:
            shown = steps[at] if at == len(steps) - 1 else _earlier(steps[at])
            stored, masker = self.stored(shown)
            rows = list(_rows(shown, stored, masker, whole=True))
            brief = list(_rows(shown, stored, masker, whole=False))
            show(f"{title} {candidate.origin}", rows if whole else brief)
            answers = {"a": "approve", "r": "reject", "s": "skip"}
            answers |= {"e": "earlier turn"} if len(steps) > 1 else {}
            answers |= {"w": "whole"} if rows != brief and not whole else {}
            answer = choose(answers | {"q": "quit"})
            if answer in ("skip", "quit"):
                return answer == "skip"
            if answer == "earlier turn":
                at = (at - 1) % len(steps)
            whole |= answer == "whole"
            why = sentence("What is wrong with it, in a sentence?") if answer == "reject" else None
            if answer == "approve" or why:
                self.decide(shown, why, "review")
                return True
            if answer == "reject":
                say("Nothing was decided, since a rejection needs a reason.")

    def decide(self, candidate: Candidate, why: str | None, by: str) -> None:
        stored, masker = self.stored(candidate)
        why = masker.text(why) if why and self.masks else why
        decision = self.decisions.record(candidate, stored, why, by)
        self.tally["rejected" if why else "approved"] += 1
        self.make_case(candidate, decision)

    def make_case(self, candidate: Candidate, decision: Decision) -> None:
        """An outage or a spent budget is raised, and leaves the decision for the next review to finish."""
        engine, (stored, _) = self.engine, self.stored(candidate)
        is_approved, notes = decision["label"] == "pass", []
        try:
            if is_approved:
                new = with_progress(engine, approved_case(engine, self.suite, stored, candidate.origin))
            else:
                mistake = Mistake.of(stored, decision.get("why") or "It was rejected.", candidate.origin)
                draft = with_progress(
                    engine, MistakeDrafter(engine, self.suite, mistake, None).with_drafted_check()
                )
                new, notes = draft.cases[0], draft.notes
            say("", items([new]), *notes)
            cases = added(self.suite, [new])
        except InputError as error:
            again = f"To try again, delete its row in {self.decisions.path}."
            say(str(error), f"The decision is kept as a label. {again}")
            self.decisions.finish(decision, None)
            return
        self.decisions.finish(decision, new["id"])
        self.tally["added"] += 1
        if is_approved:
            self._see_green(cases)
        else:
            self.has_errors |= reproduce(engine, cases, self.repeat) == 2

    def _see_green(self, cases: list[Case]) -> None:
        results = [result for _, result in tried(self.engine, cases, self.repeat)]
        self.has_errors |= any(each.status == "errored" for each in results)
        if others := [each for each in results if each.status != "green"]:
            node_id = f"{os.path.relpath(self.engine.project.root / self.suite.file)}::{cases[0].id}"
            command = shlex.join(["pytest", node_id, "--repeat", str(len(others[0].samples))])
            say(*map(failure_text, others), "The case is added, but is not green today.", f"next: {command}")
        else:
            say(f"Green: {counted(results[0].passes, 'sample')} gave the approved answer.")


def _earlier(candidate: Candidate) -> Candidate:
    """The rating and the failures are of the last reply."""
    return Candidate(replace(candidate.exchange, rating=None), candidate.origin)


def _rows(candidate: Candidate, stored: Exchange, masker: Masker, whole: bool) -> Iterator[tuple[str, str]]:
    def cut(text: str) -> str:
        rest = len(text) - _MOST_CHARACTERS
        return text if whole or rest < 50 else f"{text[:_MOST_CHARACTERS]}... ({rest:,} more characters)"

    turns = stored.turns if whole else stored.turns[-_MOST_TURNS:]
    if len(turns) < len(stored.turns):
        yield "note", f"{counted(len(stored.turns) - len(turns), 'earlier message')} will be stored too."
    yield from (("var", cut(f"{name} = {value}")) for name, value in stored.vars.items())
    yield from (("context", cut(each)) for each in stored.context)
    yield from ((each["role"], cut(message_text(each))) for each in turns)
    yield "reply", stored.output
    if rating := stored.rating:
        verdict = {True: "well", False: "badly", None: "neither well nor badly"}[rating.good]
        yield "rated", f"{verdict} ({rating.name}: {rating.value}) {rating.comment}".strip()
    yield from (("fails", each) for each in candidate.failures)
    tools = ", ".join(each["name"] for each in stored.tools)
    notes = [
        f"{counted(len(candidate.alike), 'near-duplicate')} folded into it." if candidate.alike else "",
        f"The case will declare: {tools}." if tools else "",
        masked_words(masker),
    ]
    if any(notes):
        yield "note", " ".join(filter(None, notes))
