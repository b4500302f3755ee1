"""The narrow jobs that a small fixer is given. Each ends in the patches to try, best first."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import RootModel

from pytest_promptspec.checks.check import Check
from pytest_promptspec.drafting.inputs import TEXT, list_of_texts
from pytest_promptspec.errors import SampleError, quoted
from pytest_promptspec.fix.fixer.brief import Example, Lesson, Proposal, failed_checks, reply_of
from pytest_promptspec.fix.fixer.small import placing
from pytest_promptspec.fix.fixer.small.reading import FIGURE, Item, Reading
from pytest_promptspec.fix.relevance import input_of, likeness, topics
from pytest_promptspec.fix.sentences import Sentence, bullet, rewritten, without
from pytest_promptspec.targets.calling.ask import FIXER, PromptFiles, ask, json_format, object_in, paragraphs
from pytest_promptspec.targets.calling.caller import Caller
from pytest_promptspec.targets.model import Model

_QUOTED_CHARACTERS = 400
_SAME_SUBJECT = 0.25
_LINES_AROUND = 3
_PROMPTS = PromptFiles(__file__)


class _Answer(RootModel[dict[str, str | list[str]]]):
    def text(self, field: str) -> str:
        return " ".join(self.texts(field))

    def texts(self, field: str) -> list[str]:
        value = self.root.get(field, [])
        return [
            " ".join(each.split()) for each in ([value] if isinstance(value, str) else value) if each.strip()
        ]


@dataclass
class Moves:
    caller: Caller
    model: Model
    reading: Reading
    temperature: float

    async def exchange(self, wrong: Sequence[tuple[Sentence, str]]) -> list[Proposal]:
        """It needs no call: the reply shows the wrong figure, and the check has the right one."""
        old, new = wrong[0][1], self.reading.figure
        texts = {
            each: FIGURE.sub(lambda one: new if one[0] == old else one[0], each.text) for each, _ in wrong
        }
        return [Proposal(rewritten(texts), f"The prompt said {old} where the cases expect {new}.")]

    async def delete(self, sentences: Sequence[Sentence]) -> list[Proposal]:
        return [Proposal(without(sentences), "This text misled the model.")]

    async def correct(self, choices: Sequence[Sentence]) -> list[Proposal]:
        by_text = {each.text.strip(): each for each in choices}
        shown = paragraphs(
            _listed("Lines", by_text), _failures(self.reading.brief.failing, with_replies=True)
        )
        line = {"type": "string", "enum": list(by_text)}
        answer = await self._ask("correct", shown, difference=TEXT, line=line, corrected=TEXT)
        sentence = by_text.get(answer.text("line"), choices[0])
        return self._rewording(sentence, answer.text("corrected"), "This line misled the model.")

    async def narrow(self, sentence: Sentence) -> list[Proposal]:
        right = self.reading.relying_on(sentence)
        text, wrong_for = await self._narrowed(sentence.text, right, self.reading.brief.failing)
        reason = f"This line was too broad: it also caught {wrong_for}."
        return [Proposal(rewritten({sentence: _bare(text)}), reason)]

    async def widen(self, sentence: Sentence) -> list[Proposal]:
        read = self.reading
        if item := Item.of(sentence):
            terms = await self._terms(read.alike)
            text, topic = item.like(item.head, ", ".join([item.tail, *terms])), terms[0]
        else:
            text, topic = await self._widened(sentence.text, read.alike)
        return self._rewording(sentence, text, f"This line did not cover {topic}.")

    async def item(self, sibling: Item) -> list[Proposal]:
        read = self.reading
        terms = await self._terms(read.alike)
        if read.figure:
            text = placing.valued_like(sibling, read.figure, terms)
        else:
            text = placing.labelled_like(sibling, read.label, terms)
        edit = placing.under(sibling.sentence.line, text, read.brief)
        lists = () if read.figure else placing.with_label(read.label_lists, read.labels, read.label)
        return [Proposal((edit, *lists), f"The list lacked an entry for {terms[0]}.")]

    async def fact(self) -> list[Proposal]:
        read, brief = self.reading, self.reading.brief
        if not read.sentences:
            return await self.rule()
        at = read.sentences.index(read.nearest)
        around = read.sentences[max(at + 1 - _LINES_AROUND, 0) : at + 1]
        lines = (bullet(each.line.text).lstrip() + each.text.strip() for each in around)
        shown = paragraphs(_listed("Lines", lines), _failures(read.alike))
        answer = await self._ask("line", shown, language=TEXT, topic=TEXT, line=TEXT)
        text = answer.text("line")
        places = [(placing.under(read.nearest.line, text, brief),), *placing.additions("fact", text, brief)]
        return [Proposal(each, f"The prompt lacked a fact on {answer.text('topic')}.") for each in places]

    async def rule(self) -> list[Proposal]:
        read = self.reading
        opening = [each.text.strip() for each in read.sentences[:1]]
        forbids = not read.wanted  # Otherwise it would copy the wrong reply.
        shown = paragraphs(_listed("Prompt", opening), _failures(read.alike, with_replies=forbids))
        language = (await self._ask("language", _cut(" ".join(opening)), language=TEXT)).text("language")
        # Asked for a rule in one piece, it writes the reply that it wants.
        answer = await self._ask(
            "rule", paragraphs(shown, f"Write in {language}."), topic=TEXT, condition=TEXT, order=TEXT
        )
        text = f"{answer.text('condition').rstrip(', ')}, {answer.text('order').rstrip('.')}."
        reason = f"The prompt lacked a rule on {answer.text('topic')}."
        return [Proposal(each, reason) for each in placing.additions("rule", text, read.brief)]

    async def both(self, *moves: Callable[[], Awaitable[list[Proposal]]]) -> list[Proposal]:
        """A wrong line may have to go before a right one is heeded."""
        firsts = [(await move())[0] for move in moves]
        edits = tuple(edit for each in firsts for edit in each.edits)
        return [Proposal(edits, " ".join(each.reason for each in firsts))]

    async def mend(self, lesson: Lesson) -> list[Proposal]:
        """Its last new line went too far, or not far enough."""
        written = [edit for edit in lesson.edits if edit.new and edit.words > 1]
        if not (written and lesson.example):
            return []
        edit, read = written[-1], self.reading
        old = edit.new or ""
        if any(case is lesson.example[0] for case, _ in read.brief.passing):
            text, _ = await self._narrowed(old, read.alike, [lesson.example])
        else:
            text, _ = await self._widened(old, [lesson.example])
        mended = replace(edit, new=bullet(old) + _bare(text))
        return [Proposal(tuple(mended if each is edit else each for each in lesson.edits), lesson.reason)]

    def _rewording(self, sentence: Sentence, text: str, reason: str) -> list[Proposal]:
        read = self.reading
        if not read.is_guilty(sentence) and likeness(sentence.text, text) < _SAME_SUBJECT:
            # It wrote on another subject, and no case may show the loss of that line.
            return [Proposal((placing.under(sentence.line, text, read.brief),), reason)]
        return [Proposal(rewritten({sentence: _bare(text)}), reason)]

    async def _narrowed(
        self, line: str, right: Sequence[Example], wrong: Sequence[Example]
    ) -> tuple[str, str]:
        inputs = "\n".join([*_inputs(right, "Right for: "), *_inputs(wrong, "Wrong for: ")])
        shown = paragraphs(f"Line: {line.strip()}", inputs)
        answer = await self._ask("narrow", shown, right_for=TEXT, wrong_for=TEXT, line=TEXT)
        return answer.text("line"), answer.text("wrong_for")

    async def _widened(self, line: str, missed: Sequence[Example]) -> tuple[str, str]:
        shown = paragraphs(f"Line: {line.strip()}", "\n".join(_inputs(missed, "User: ")))
        answer = await self._ask("widen", shown, topic=TEXT, line=TEXT)
        return answer.text("line"), answer.text("topic")

    async def _terms(self, group: Sequence[Example]) -> list[str]:
        """For a list: the inputs' key words and their topic, but none that the passing inputs have too."""
        others = self.reading.others
        shown = paragraphs(_listed("Others", _inputs(others)), _listed("Group", _inputs(group)))
        answer = await self._ask("subject", shown, language=TEXT, key_words=list_of_texts(1, 3), topic=TEXT)
        taken, terms = {word for case, _ in others for word in topics(input_of(case))}, []
        for term in [*answer.texts("key_words"), answer.text("topic")]:
            if topics(term) - taken:
                terms.append(term)
                taken |= topics(term)
        return terms or [answer.text("topic")]

    async def _ask(self, job: str, shown: str, **fields: Any) -> _Answer:
        """The last field is the one that must not be empty."""
        brief = self.reading.brief
        messages = _PROMPTS.messages(job, paragraphs(shown, brief.hint and f"The author says: {brief.hint}"))
        params = json_format(**fields) | {"temperature": self.temperature}
        reply = await ask(
            self.caller,
            self.model,
            messages,
            params,
            lambda reply: reply,
            role=FIXER,
            sample=brief.attempt,
            small_cap=200,
        )
        if (answer := object_in(reply, _Answer)) is None or not answer.text([*fields][-1]):
            raise SampleError(f"its reply is not a proposal: {quoted(reply.text, 80)}")
        return answer


def in_plain_words(check: Check) -> str:
    """Shown a pattern, it pastes the pattern."""
    if not (texts := getattr(check, "texts", ())):
        return check.requirement
    return f"The reply must {'not ' if check.negated else ''}contain {' or '.join(map(quoted, texts))}."


def _failures(examples: Sequence[Example], with_replies: bool = False) -> str:
    rows = []
    for case, sample in examples:
        rows.append(f"User: {_cut(input_of(case))}")
        rows += [f"Wrong reply: {_cut(reply_of(sample))}"] if with_replies else []
        demands = [in_plain_words(check) for check in failed_checks((case, sample))]
        rows += demands or [f"Problem: {each.check}." for each in sample.verdicts if not each.passed]
    return "\n".join(rows)


def _inputs(examples: Sequence[Example], opening: str = "") -> list[str]:
    return [opening + _cut(input_of(case)) for case, _ in examples]


def _listed(title: str, lines: Iterable[str]) -> str:
    return f"{title}:\n{text}" if (text := "\n".join(lines)) else ""


def _bare(text: str) -> str:
    return re.sub(r"^Line: ", "", text[len(bullet(text)) :])


def _cut(text: str) -> str:
    return quoted(text, _QUOTED_CHARACTERS)
