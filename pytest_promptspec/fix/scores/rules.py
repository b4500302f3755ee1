"""Finds rules that raise a score: drafted from the errors of some rows, and kept for their gain on others."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from pytest_promptspec.errors import InputError
from pytest_promptspec.evidence.paired import Flips
from pytest_promptspec.fix.fixer.brief import Example, Lesson, Proposal
from pytest_promptspec.fix.history import Candidate, Round
from pytest_promptspec.fix.patch import Patch, spelled, words_changed
from pytest_promptspec.fix.runner import PatchRunner
from pytest_promptspec.fix.scores.drafts import Drafter
from pytest_promptspec.fix.scores.kinds import FORM, Kind
from pytest_promptspec.fix.scores.trials import Rule, Trials, earns, with_rules
from pytest_promptspec.prompts.prose import Edit

_MOST_RULES = 10
_MOST_CLASSES_A_ROUND = 6
_LOSSES_A_KIND = 2
_LOSSES_IN_A_ROW = 4
_WEIGHT_OF_FORM = 2  # Such errors are the easiest to cure, and they hide the others.


class Rules:
    """The patch so far. It is never given the unseen rows."""

    def __init__(self, runner: PatchRunner, drafter: Drafter, trials: Trials) -> None:
        self._runner, self._drafter, self._trials = runner, drafter, trials
        self.patch = runner.unpatched
        self.kept: list[Rule] = []

    async def add(self, hint: str, new_round: Callable[[], Round]) -> None:
        """Until the ideas run out. Raises OutOfCalls."""
        await self._trials.start_from(self.patch)
        losses, in_a_row = Counter[Kind](), 0
        while in_a_row < _LOSSES_IN_A_ROW and (kinds := self._next_kinds(losses)):
            self._runner.require(self._trials.calls)  # With fewer, no rule could win.
            start, won = self._runner.spent, []
            if drafts := await self._drafter.drafts(kinds, self.patch, hint):
                log = new_round()
                try:
                    won = await self._round(drafts, log)
                finally:
                    log.spent = self._runner.spent - start
                in_a_row = 0 if won else in_a_row + 1
            losses.update(set(kinds) - {rule.kind for rule in won})

    def without(self, rule: Rule) -> Patch:
        own = set(map(_text, rule.edits))
        with suppress(InputError):
            return self._runner.unpatched.then(edit for edit in self.patch.edits if _text(edit) not in own)
        return self.patch

    def drop(self, rule: Rule, why: str, example: Example | None = None) -> None:
        self.patch = self.without(rule)
        self.kept.remove(rule)
        if not self.kept:
            self.patch = self._runner.unpatched
        rule.record.outcome, rule.record.why = "rejected", why
        self._drafter.learn(rule.kind, Lesson(rule.edits, why, example))

    def _next_kinds(self, losses: Counter[Kind]) -> list[Kind]:
        """The kind with the most to gain, or several classes, whose rules can be tried together."""
        weights = {
            kind: count * (_WEIGHT_OF_FORM if kind == FORM else 1) / (1 + losses[kind])
            for kind, count in Counter(self._trials.kinds).most_common()
            if earns(Flips(count)) and losses[kind] < _LOSSES_A_KIND
        }
        if not weights or (room := _MOST_RULES - len(self.kept)) <= 0:
            return []
        classes = sorted((kind for kind in weights if kind.about == "class"), key=lambda kind: -weights[kind])
        others = ([kind] for kind in weights if kind not in classes)
        choices = [*others, classes[: min(room, _MOST_CLASSES_A_ROUND)]]
        return max(choices, key=lambda kinds: sum(weights[kind] for kind in kinds))

    async def _round(self, drafts: Sequence[tuple[Kind, Proposal]], log: Round) -> list[Rule]:
        rules, are_rivals = list[Rule](), drafts[0][0].about != "class"
        every = [Rule(each.edits, kind, _record(each)) for kind, each in drafts]
        for rule in every:
            record = rule.record
            log.candidates.append(record)
            record.why = record.why or ("" if are_rivals else self._clash([*rules, rule]))
            if not record.why:
                alone = with_rules(self.patch, [rule])
                record.diff, record.facets, record.words = alone.diff, alone.names, words_changed(rule.edits)
                record.outcome, record.why = "lost", "the calls ran out before it was tried"
                rules.append(rule)
        won = await self._trials.winners(await self._trials.race(rules) if rules and are_rivals else rules)
        for rule in every:
            if rule in won:
                record = rule.record
                record.outcome, record.why, record.won_at_call = "won", "", self._runner.spent.calls
            elif rule.edits:
                self._drafter.learn(rule.kind, Lesson(rule.edits, rule.record.why))
        self.patch = with_rules(self.patch, won)
        self.kept += won
        return won

    def _clash(self, rules: Sequence[Rule]) -> str:
        try:
            with_rules(self.patch, rules)
        except InputError:
            return "another rule of this round changes the same line"
        return ""


def _record(proposal: Proposal) -> Candidate:
    summary, reason = spelled(proposal.edits), proposal.reason
    return Candidate(source="fixer", summary=summary, reason=reason, outcome="screened", why=proposal.flaw)


def _text(edit: Edit) -> tuple[str, str]:
    return edit.name, (edit.new or edit.old or "").strip()
