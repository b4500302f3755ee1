"""A small fixer's rules for a data set. Each kind of error has a job of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytest_promptspec.datasets.results import RowResult
from pytest_promptspec.drafting.inputs import TEXT, list_of_texts
from pytest_promptspec.errors import quoted
from pytest_promptspec.fix.fixer.brief import Brief, Proposal
from pytest_promptspec.fix.fixer.small.asking import Asker, cut, listed
from pytest_promptspec.fix.fixer.small.placing import additions
from pytest_promptspec.targets.calling.ask import all_of, paragraphs

_PROMPT_CHARACTERS = 500
_REPLY_CHARACTERS = 80
_SHOWN_FORMS, _SHOWN_OF_A_CLASS, _SHOWN_SOLVED = 3, 6, 5
_METHODS = 2


@dataclass(frozen=True)
class RowJobs:
    ask: Asker
    brief: Brief
    wrong: Sequence[RowResult]
    rows: Sequence[RowResult]
    """All that it may learn from."""

    async def form(self) -> list[Proposal]:
        """Two wordings, since a small model heeds one and not the next."""
        pairs = (
            f"Wrong: {quoted(row.output or '', _REPLY_CHARACTERS)}\nRight: {quoted(row.expected or '')}"
            for row in self.wrong[:_SHOWN_FORMS]
        )
        shown = paragraphs(listed("Prompt", self._excerpt), *pairs)
        answer = await self.ask("rows-form", shown, shape=TEXT, ban=TEXT)
        return [
            Proposal(additions("rule", text, self.brief)[-1], "The replies had the wrong form.")
            for text in (answer.text("shape"), answer.text("ban"))
            if text
        ]

    async def for_class(self, name: str) -> list[Proposal]:
        """It only names the situations. Left to write the rule, it misspells the class or gives advice.

        It is shown no other class, whose subjects it would mix in.
        """
        own = dict.fromkeys(cut(row.input) for row in (*self.wrong, *self.rows) if row.expected == name)
        shown = listed(f"Label {name}", [*own][:_SHOWN_OF_A_CLASS])
        answer = await self.ask("rows-class", shown, situations=list_of_texts(1, 3))
        *firsts, last = answer.texts("situations")
        situations = f"{', '.join(firsts)} or {last}" if firsts else last
        return [self._rule(f"For {situations}, reply {name}.", f"The prompt lacked a rule on {name}.")]

    async def method(self) -> list[Proposal]:
        """Each draft, and each attempt, is shown other rows."""
        count, rest = _METHODS * _SHOWN_SOLVED, [row for row in self.rows if row not in self.wrong]
        rows = [*self.wrong, *rest[(self.brief.attempt - 1) * count :]][:count]
        answers = await all_of(
            self.ask("rows-method", _solved(rows[at::_METHODS]), task=TEXT, line=TEXT)
            for at in range(min(_METHODS, len(rows)))
        )
        reason = "The prompt did not say how to find the answer."
        return [self._rule(each.text("line"), reason) for each in answers]

    @property
    def _excerpt(self) -> list[str]:
        lines = [line.text for line in self.brief.lines if line.has_words]
        scores = dict(zip(lines, self.brief.bearings(lines), strict=True))
        kept, room = set(), _PROMPT_CHARACTERS
        for line in sorted(lines, key=lambda line: -scores[line]):
            if len(line) <= room:
                kept.add(line)
                room -= len(line)
        return [line for line in lines if line in kept]

    def _rule(self, line: str, reason: str) -> Proposal:
        return Proposal(additions("rule", line, self.brief)[0], reason)


def _solved(rows: Iterable[RowResult]) -> str:
    return "\n".join(f"{cut(row.input)} -> {row.expected}" for row in rows)
