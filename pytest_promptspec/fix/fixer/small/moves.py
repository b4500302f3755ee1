"""The narrow jobs that a small fixer is given. Each ends in the patches to try, best first."""

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_promptspec.checks.check import Check
from pytest_promptspec.checks.rules.json_path import JsonPath
from pytest_promptspec.checks.rules.patterns import Regex
from pytest_promptspec.drafting.inputs import TEXT, list_of_texts
from pytest_promptspec.errors import quoted
from pytest_promptspec.files.data import as_json
from pytest_promptspec.fix.fixer.brief import Example, Lesson, Proposal, failed_checks, reply_of
from pytest_promptspec.fix.fixer.small import placing
from pytest_promptspec.fix.fixer.small.asking import YES_OR_NO, Asker, cut, listed
from pytest_promptspec.fix.fixer.small.reading import FIGURE, Item, Reading
from pytest_promptspec.fix.patch import Edits
from pytest_promptspec.fix.relevance import input_of, likeness, topics
from pytest_promptspec.fix.sentences import Sentence, rewritten, without
from pytest_promptspec.targets.calling.ask import paragraphs
from pytest_promptspec.text import bullet, without_bullet, words

_SAME_SUBJECT = 0.25
_LINES_AROUND = 3
_MOST_WORDS_TO_MEND = 10


@dataclass(frozen=True)
class Moves:
    ask: Asker
    reading: Reading

    async def exchange(self, wrong: Sequence[tuple[Sentence, str]]) -> list[Proposal]:
        """The reply shows the wrong figure, and the check has the right one."""
        (sentence, old), new = wrong[0], self.reading.figure
        if not (self.reading.is_surely_about(sentence) or await self._is_about(sentence)):
            return [Proposal(flaw=f"the {old} in the reply is that of another subject")]
        if len({figure for each, figure in self.reading.wrong_figures if each == sentence}) > 1:
            return await self.correct([sentence])  # The reply does not show which of them is wrong.
        texts = {
            each: FIGURE.sub(lambda one: new if one[0] == old else one[0], each.text) for each, _ in wrong
        }
        return [Proposal(rewritten(texts), f"The prompt said {old} where the cases expect {new}.")]

    async def delete(self, sentences: Sequence[Sentence]) -> list[Proposal]:
        return [Proposal(without(sentences), "This text misled the model.")]

    async def correct(self, choices: Sequence[Sentence]) -> list[Proposal]:
        by_text = {each.text.strip(): each for each in choices}
        shown = paragraphs(listed("Lines", by_text), _failures(self.reading.brief.failing, with_replies=True))
        line = {"type": "string", "enum": list(by_text)}
        answer = await self.ask("correct", shown, wrong=TEXT, required=TEXT, line=line, corrected=TEXT)
        sentence = by_text.get(answer.text("line"), choices[0])
        return await self._rewording(sentence, answer.text("corrected"), "This line misled the model.")

    async def narrow(self, sentence: Sentence) -> list[Proposal]:
        right, wrong = self.reading.relying_on(sentence), self.reading.brief.failing
        text, wrong_for = await self._narrowed(sentence.text, right, wrong)
        reason = f"This line was too broad: it also caught {wrong_for}."
        return await self._rewording(sentence, text, reason)

    async def widen(self, sentence: Sentence) -> list[Proposal]:
        text = await self._widened(sentence.text, self.reading.alike)
        return await self._rewording(sentence, text, "This line covered too little.")

    async def extend(self, sentence: Sentence, item: Item) -> list[Proposal]:
        terms = await self._terms()
        return [Proposal(rewritten({sentence: item.covering(terms)}), f"This line did not cover {terms[0]}.")]

    async def item(self, beside: Sentence, sibling: Item) -> list[Proposal]:
        read = self.reading
        terms = await self._terms(with_category=not read.figure)
        lists: Edits = ()
        if read.figure:
            text = placing.valued_like(sibling, read.figure, terms)
        else:
            text = placing.labelled_like(sibling, read.label, terms)
            lists = placing.with_label(read.label_lists, read.labels, read.label)
        added = placing.under(beside.line, text, read.brief)
        return [Proposal((*added, *lists), f"The list lacked an entry for {terms[0]}.")]

    async def fact(self) -> list[Proposal]:
        read, brief = self.reading, self.reading.brief
        if not read.sentences:
            return await self.rule()
        at = read.sentences.index(read.nearest)
        around = read.sentences[max(at + 1 - _LINES_AROUND, 0) : at + 1]
        lines = (bullet(each.line.text).lstrip() + each.text.strip() for each in around)
        shown = paragraphs(listed("Lines", lines), _failures(read.alike))
        answer = await self.ask("line", shown, language=TEXT, topic=TEXT, line=TEXT)
        text = answer.text("line")
        places = [placing.under(read.nearest.line, text, brief), *placing.additions("fact", text, brief)]
        return self._adding(text, places, f"The prompt lacked a fact on {answer.text('topic')}.")

    async def rule(self) -> list[Proposal]:
        read = self.reading
        opening = [each.text.strip() for each in read.sentences[:1]]
        forbids = not read.wanted  # Otherwise it would copy the wrong reply.
        shown = paragraphs(
            listed("Prompt", opening),
            _failures(read.brief.failing if read.is_about_form else read.alike, with_replies=forbids),
        )
        shown = paragraphs(shown, await self.ask.order_to_write_like(" ".join(opening)))
        # Asked for a rule in one piece, it writes the reply that it wants.
        answer = await self.ask("rule", shown, topic=TEXT, condition=TEXT, order=TEXT)
        text = f"{answer.text('condition').rstrip(', ')}, {answer.text('order').rstrip('.')}."
        reason = f"The prompt lacked a rule on {answer.text('topic')}."
        beside = [placing.under(read.nearest.line, text, read.brief)] if read.gives_labels else []
        return self._adding(text, [*beside, *placing.additions("rule", text, read.brief)], reason)

    async def both(self, *moves: Callable[[], Awaitable[list[Proposal]]]) -> list[Proposal]:
        """A wrong line may have to go before a right one is heeded."""
        firsts = [(await move())[0] for move in moves]
        if flawed := [each for each in firsts if each.flaw]:
            return flawed[:1]
        edits = tuple(edit for each in firsts for edit in each.edits)
        return [Proposal(edits, " ".join(each.reason for each in firsts))]

    async def mend(self, lesson: Lesson) -> list[Proposal]:
        """What it added went too far, or not far enough."""
        written = [edit for edit in lesson.edits if topics(edit.old or "") < topics(edit.new or "")]
        if not (written and lesson.example):
            return []
        edit, read = written[0], self.reading
        old = edit.new or ""
        if any(case is lesson.example[0] for case, _ in read.brief.passing):
            text, _ = await self._narrowed(old, read.alike, [lesson.example])
        else:
            text = await self._widened(_bare(old), [lesson.example])
        if len(words(text)) > len(words(old)) + _MOST_WORDS_TO_MEND:  # It retells the one example.
            return []
        mended = replace(edit, new=bullet(old) + _bare(text))
        return [Proposal(tuple(mended if each is edit else each for each in lesson.edits), lesson.reason)]

    def _adding(self, text: str, places: Iterable[Edits], reason: str) -> list[Proposal]:
        read = self.reading
        if read.is_new and not (read.is_about_form or read.has_wanted(text)):
            return [Proposal(flaw=f"the fixer's line lacks the wanted text: {quoted(text, 80)}")]
        return [Proposal(each, reason) for each in places]

    async def _is_about(self, sentence: Sentence) -> bool:
        shown = paragraphs("\n".join(_inputs(self.reading.alike, "User: ")), f"Line: {sentence.text.strip()}")
        answer = await self.ask("about", shown, users_ask_about=TEXT, line_is_about=TEXT, same=YES_OR_NO)
        return answer.text("same") == "yes"

    async def _rewording(self, sentence: Sentence, text: str, reason: str) -> list[Proposal]:
        """No case may show the loss of a true line, so it stays unless the new one is on its subject."""
        read = self.reading
        answer = topics(sentence.text) & topics(read.wrong_reply)
        if not (
            read.is_guilty(sentence)
            or answer & topics(text)
            or likeness(sentence.text, text) >= _SAME_SUBJECT
        ):
            return [Proposal(placing.under(sentence.line, text, read.brief), reason)]
        takes_over = answer - topics(text) and read.has_wanted(text) and not read.has_wanted(sentence.text)
        if takes_over and read.has_a_subject_other_than(sentence) and not await self._is_about(sentence):
            return [Proposal(flaw=f"it would change the answer of another subject: {quoted(text, 80)}")]
        return [Proposal(rewritten({sentence: _bare(text)}), reason)]

    async def _narrowed(
        self, line: str, right: Sequence[Example], wrong: Sequence[Example]
    ) -> tuple[str, str]:
        inputs = "\n".join([*_inputs(right, "Right for: "), *_inputs(wrong, "Wrong for: ")])
        shown = paragraphs(f"Line: {line.strip()}", inputs)
        answer = await self.ask("narrow", shown, right_for=TEXT, wrong_for=TEXT, line=TEXT)
        return answer.text("line"), answer.text("wrong_for")

    async def _widened(self, line: str, missed: Sequence[Example]) -> str:
        shown = paragraphs(f"Line: {line.strip()}", "\n".join(_inputs(missed, "User: ")))
        answer = await self.ask("widen", shown, old=TEXT, new=TEXT, line=TEXT)
        old, new = answer.text("old"), answer.text("new")
        return line.replace(old, new, 1) if old and old in line and new not in line else answer.text("line")

    async def _terms(self, with_category: bool = True) -> list[str]:
        """For a list: the inputs' category and subjects, but none that the passing inputs have too."""
        others, group = self.reading.others, self.reading.alike
        shown = paragraphs(listed("Others", _inputs(others)), listed("Group", _inputs(group)))
        answer = await self.ask("subject", shown, language=TEXT, things=list_of_texts(1, 3), category=TEXT)
        taken, terms = set(self.reading.words_of_others), []
        for term in [*(answer.texts("category") if with_category else ()), *answer.texts("things")]:
            if topics(term) - taken:
                terms.append(term)
                taken |= topics(term)
        return terms or [answer.text("category")]


def _in_plain_words(check: Check) -> str:
    """Shown a pattern, it pastes the pattern."""
    opening = f"The reply must {'not ' if check.negated else ''}contain"
    if isinstance(check, Regex) and check.texts:
        return f"{opening} {' or '.join(map(quoted, check.texts))}."
    if isinstance(check, JsonPath):
        value = (
            f": {json.dumps(as_json(check.value), ensure_ascii=False)}"
            if "value" in check.model_fields_set
            else ""
        )
        return f"{opening} {quoted(check.path.rpartition('.')[2])}{value}"
    return check.requirement


def _failures(examples: Sequence[Example], with_replies: bool = False) -> str:
    rows = []
    for case, sample in examples:
        rows.append(f"User: {cut(input_of(case))}")
        rows += [f"Wrong reply: {cut(reply_of(sample))}"] if with_replies else []
        demands = [_in_plain_words(check) for check in failed_checks((case, sample))]
        rows += demands or [f"Problem: {each.check}." for each in sample.verdicts if not each.passed]
    return "\n".join(rows)


def _inputs(examples: Sequence[Example], opening: str = "") -> list[str]:
    return [opening + cut(input_of(case)) for case, _ in examples]


def _bare(text: str) -> str:
    return re.sub(r"^Line: ", "", without_bullet(text))
