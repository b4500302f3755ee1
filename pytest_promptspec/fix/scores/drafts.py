"""Has the fixer write rules for a data set's errors. It is given the learning rows, and no others."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

from pytest_promptspec.datasets.results import RowResult
from pytest_promptspec.errors import InputError, quoted
from pytest_promptspec.fix.fixer.asking import Fixer
from pytest_promptspec.fix.fixer.brief import Brief, Example, Lesson, Proposal, or_flaw
from pytest_promptspec.fix.fixer.small.asking import Asker
from pytest_promptspec.fix.fixer.small.scores import RowJobs
from pytest_promptspec.fix.other_scores import scored
from pytest_promptspec.fix.patch import Edits, Patch, idea_of, words_changed
from pytest_promptspec.fix.reach import lines_of
from pytest_promptspec.fix.relevance import input_of, likeness
from pytest_promptspec.fix.runner import CHOOSING, PatchRunner
from pytest_promptspec.fix.scores.kinds import FORM, Errors, Kind
from pytest_promptspec.fix.screening import breakage, objection
from pytest_promptspec.suites.case import Case
from pytest_promptspec.suites.dataset import Dataset
from pytest_promptspec.targets.calling.ask import PromptFiles, all_of, paragraphs
from pytest_promptspec.targets.model import Model

_MOST_WORDS = 40  # of one rule
_SHOWN_WRONG, _SHOWN_RIGHT = 6, 4
_DRAWN_AT_ONCE, _MOST_DRAWN = 4, 12  # of a kind, to find rows that are still wrong
_PROMPTS = PromptFiles(__file__)


class Drafter:
    def __init__(
        self,
        runner: PatchRunner,
        dataset: Dataset,
        results: dict[Case, RowResult],
        errors: Errors,
        model: Model,
        locked: Collection[str],
    ) -> None:
        self._runner, self._dataset, self._errors = runner, dataset, errors
        self._model, self._locked, self._fixer = model, locked, Fixer(runner.engine.caller, model)
        self._latest = results
        """A result may be older than the last rules, so a row is run again before its reply is shown."""
        self._attempts = Counter[Kind]()
        self._lessons: dict[Kind, list[Lesson]] = {}
        self._tried: set[object] = set()

    def learn(self, kind: Kind, lesson: Lesson) -> None:
        self._lessons.setdefault(kind, []).append(lesson)

    async def drafts(self, kinds: Sequence[Kind], patch: Patch, hint: str) -> list[tuple[Kind, Proposal]]:
        """One for each class, or rivals for another kind. One that must not be tried has its flaw."""
        failing = await self._still_wrong(kinds, patch)
        passing = {kind: self._near_misses(kind, rows) for kind, rows in failing.items()}
        await self._run([row for rows in passing.values() for row in rows], patch)
        briefs = {}
        for kind, rows in failing.items():
            await self._runner.build_prompt(rows[0], patch)
            examples = self._examples(rows, patch)
            brief = Brief(
                patch.library,
                lines_of(examples, patch.library),
                self._locked,
                examples,
                self._examples((row for row in passing[kind] if self._latest[row].passed), patch),
                lessons=tuple(self._lessons.get(kind, ())),
                hint=hint,
                attempt=self._attempts[kind],
            )
            if brief.editable:
                briefs[kind] = brief
        self._runner.require(sum(len(self._tasks(kind)) for kind in briefs))
        written = await all_of(self._write(kind, brief) for kind, brief in briefs.items())
        return [
            (kind, replace(each, flaw=each.flaw or self._objection(each.edits, brief, patch)))
            for (kind, brief), proposals in zip(briefs.items(), written, strict=True)
            for each in proposals[: 1 if kind.about == "class" else None]
        ]

    async def _write(self, kind: Kind, brief: Brief) -> list[Proposal]:
        if self._is_for_small(kind):
            return await or_flaw(self._write_with_small(kind, brief))
        answers = await all_of(self._fixer.propose(replace(brief, task=task)) for task in self._tasks(kind))
        return [proposal for each in answers for proposal in each]

    async def _write_with_small(self, kind: Kind, brief: Brief) -> list[Proposal]:
        ask = Asker(self._runner.engine.caller, self._model, sample=brief.attempt, hint=brief.hint)
        if brief.attempt > 1:
            ask = ask.bolder
        wrong = [self._latest[row] for row, _ in brief.failing]
        jobs = RowJobs(ask, brief, wrong, list(self._latest.values()))
        if kind.about == "class":
            return await jobs.for_class(kind.name)
        return await (jobs.form() if kind == FORM else jobs.method())

    def _is_for_small(self, kind: Kind) -> bool:
        return self._fixer.is_small and not self._model.settings.todo and kind.about != "check"

    def _tasks(self, kind: Kind) -> list[str]:
        """Where the errors do not say what the rule should be about, each task takes another line."""
        if kind == FORM:
            aims = [_PROMPTS.text("form")]
        elif kind.about == "class":
            aims = [_PROMPTS.text("class", name=quoted(kind.name), confusions=self._confusions(kind.name))]
        else:
            aims = _PROMPTS.text("rivals").split("\n\n")[: 1 if self._fixer.is_small else None]
        return [paragraphs(_PROMPTS.text("rule", words=_MOST_WORDS), aim) for aim in aims]

    def _confusions(self, name: str) -> str:
        pairs = Counter(
            f"{quoted(row.expected or '')} was taken for {quoted(row.answer or '')}"
            for row in self._latest.values()
            if (kind := self._errors.kind_of(row)) and kind.about == "class"
            if name in (row.expected, row.answer)
        )
        return "; ".join(f"{pair} in {count}" for pair, count in pairs.most_common(_SHOWN_WRONG))

    async def _still_wrong(self, kinds: Sequence[Kind], patch: Patch) -> dict[Kind, list[Case]]:
        """Each attempt at a kind shows the fixer the next few."""
        waiting = {kind: self._suspects(kind) for kind in kinds}
        self._attempts.update(kinds)
        found: dict[Kind, list[Case]] = {kind: [] for kind in kinds}
        for at in range(0, _MOST_DRAWN, _DRAWN_AT_ONCE):
            some = {
                kind: rows[at : at + _DRAWN_AT_ONCE]
                for kind, rows in waiting.items()
                if len(found[kind]) < (1 if self._is_for_small(kind) else _SHOWN_WRONG)
            }
            await self._run([row for rows in some.values() for row in rows], patch)
            for kind, rows in some.items():
                found[kind] += [row for row in rows if self._errors.kind_of(self._latest[row]) == kind]
        return {kind: rows[:_SHOWN_WRONG] for kind, rows in found.items() if rows}

    def _suspects(self, kind: Kind) -> list[Case]:
        """The rows that had such an error, then those whose wrong form may have hidden one."""
        kinds = {row: self._errors.kind_of(result) for row, result in self._latest.items()}
        rows = [row for row in kinds if kinds[row] == kind]
        start = self._attempts[kind] * _SHOWN_WRONG % max(len(rows), 1)
        hidden = (
            row
            for row, result in self._latest.items()
            if kinds[row] == FORM != kind and (kind.about != "class" or result.expected == kind.name)
        )
        return [*rows[start:], *rows[:start], *hidden]

    def _near_misses(self, kind: Kind, failing: Sequence[Case]) -> list[Case]:
        """Rows that are right, and that the rule must leave so: on both sides of the confusion, if any."""
        if self._is_for_small(kind):
            return []
        errors, wrong = " ".join(map(input_of, failing)), [self._latest[row] for row in failing]
        right = [row for row, result in self._latest.items() if result.passed]
        right.sort(key=lambda row: -likeness(input_of(row), errors))
        sides = (
            [row for row in right if self._latest[row].expected in side]
            for side in ({each.answer for each in wrong}, {each.expected for each in wrong})
        )
        in_turn = (row for pair in zip_longest(*sides) for row in pair if row)
        return list(dict.fromkeys([*in_turn, *right]))[:_SHOWN_RIGHT]

    def _objection(self, edits: Edits, brief: Brief, patch: Patch) -> str:
        if (idea := (patch, idea_of(edits), edits[0].line.number)) in self._tried:
            return "it was tried before"
        self._tried.add(idea)
        if (words := words_changed(edits)) > _MOST_WORDS:
            return f"it changes {words} words, and a rule may take {_MOST_WORDS}"
        prompt, failing = "\n".join(line.text for line in brief.lines), [row for row, _ in brief.failing]
        shown = [row for row, _ in (*brief.failing, *brief.passing)]
        if self._fixer.is_small:
            shown = list(self._latest)
        # Where every row has its own answer, the answers to a few are a table and no rule.
        if why := objection(edits, prompt, shown, () if self._errors.has_classes else failing):
            return why
        try:
            return breakage(failing[:1], patch.then(edits).library)
        except InputError as error:
            return str(error)

    async def _run(self, rows: Sequence[Case], patch: Patch) -> None:
        score = await scored(self._runner, self._dataset, rows, patch, CHOOSING)
        self._latest |= zip(rows, score.rows, strict=True)

    def _examples(self, rows: Iterable[Case], patch: Patch) -> list[Example]:
        return [(row, self._runner.drawn(row, patch, CHOOSING)[0]) for row in rows]
