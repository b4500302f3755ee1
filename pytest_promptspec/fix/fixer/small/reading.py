"""What a prompt's sentences have to do with the failures, by shared words. It only orders the ideas."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from pytest_promptspec.checks.rules.json_path import JsonPath
from pytest_promptspec.fix.fixer.brief import Brief, Example, failed_checks, reply_of
from pytest_promptspec.fix.patch import Edits
from pytest_promptspec.fix.relevance import (
    IDENTIFIER,
    bearings,
    expected_values,
    holds,
    input_of,
    likeness,
    topics,
)
from pytest_promptspec.fix.sentences import Sentence, sentences_of
from pytest_promptspec.suites.case import Case
from pytest_promptspec.text import bare_words

FIGURE = re.compile(rf"{IDENTIFIER.pattern}|\d+(?:[.,:]\d+)*")
"""A number, a time, a phone number or an e-mail address."""
_ITEM = re.compile(r"(\|? *)([^:|=→]{1,50}?)( *(?::|\||[-=]>|=|→| [-–—]) +)([^|]+?)([ .|]*)")
_NO_ANSWERS = ("persona", "output_contract")
_LIKELIEST = 12
_LONGEST_LABEL = 3  # words, with a frame such as "Team:"


@dataclass(frozen=True)
class Item:
    """A line of a list or a table that has two parts, such as "- BILLING: invoices" or "Adults: $18"."""

    opening: str
    head: str
    separator: str
    tail: str
    closing: str

    @classmethod
    def of(cls, sentence: Sentence) -> Self | None:
        found = sentence.is_whole_line and not sentence.line.placeholders and _ITEM.fullmatch(sentence.text)
        return cls(*found.groups()) if found else None

    def covering(self, terms: Iterable[str]) -> str:
        return self.like(self.head, ", ".join([self.tail, *terms]))

    def like(self, head: str, tail: str) -> str:
        return f"{self.opening}{head}{self.separator}{tail}{self.closing}"


def _wanted_by(example: Example) -> list[str]:
    return [text for check in failed_checks(example) for text in check.expected_texts if bare_words(text)]


class Reading:
    def __init__(self, brief: Brief) -> None:
        self.brief, self.sentences = brief, sentences_of(brief.editable)
        self.wanted = _wanted_by(brief.failing[0])
        """The texts that the leading case misses in its reply."""
        self.alike = [each for each in brief.failing if _wanted_by(each) == self.wanted]
        self.wrong_reply = reply_of(brief.failing[0][1])
        self.others = [each for each in brief.passing if not self.has_wanted(reply_of(each[1]))]
        """The passing examples that call for another reply."""
        self.figure = next((found[0] for text in self.wanted if (found := FIGURE.search(text))), "")
        self._asked = Counter(word for case, _ in self.alike for word in topics(input_of(case)))
        self.words_of_others = {word for case, _ in self.others for word in topics(input_of(case))}
        self._key_words = {
            word: count for word, count in self._asked.items() if word not in self.words_of_others
        }

    def has_wanted(self, text: str) -> bool:
        return any(holds(text, each) for each in (*self.wanted, self.label))

    @cached_property
    def label(self) -> str:
        """What is wanted, without the frame that the wrong reply has too, such as "Team:"."""
        said = set(bare_words(self.wrong_reply))
        parts = re.findall(r"[\w-]+", self.wanted[0]) if self.wanted else []
        return " ".join(part for part in parts if not said.issuperset(bare_words(part)))

    @cached_property
    def _holders(self) -> Collection[Sentence]:
        """Those that have the wanted text, likeliest first."""
        if not topics(self.label):  # Such as "no", which any sentence may have.
            return []
        return dict.fromkeys(each for each in self.likeliest_first if self.has_wanted(each.text))

    @property
    def is_new(self) -> bool:
        """Whether a text is wanted that the prompt does not have."""
        return bool(topics(self.label)) and not self._holders

    @property
    def is_in_the_prompt(self) -> bool:
        """Whether nothing is missing, so that what is wrong may just be deleted."""
        return bool(self._holders) or not (self.is_new or self.is_about_form)

    @property
    def wants_a_fact(self) -> bool:
        """A label like those that other lines give, or a figure or a name that a question asks for."""
        if self.is_about_form or (self.sibling and not self.figure):
            return False
        if self.label and self._is_one_of_a_set:
            return True
        asks = any(mark in input_of(case) for case, _ in self.alike for mark in "?？")
        return asks and any(not text.islower() or FIGURE.search(text) for text in self.wanted[:1])

    @property
    def _is_one_of_a_set(self) -> bool:
        return len(bare_words(self.wrong_reply)) <= _LONGEST_LABEL

    @property
    def is_about_form(self) -> bool:
        """Each case wants a text of its own, or they want no text, as with a schema or a length."""
        by_words = self.wanted or any(check.demand for check in failed_checks(self.brief.failing[0]))
        return bool(self.sentences) and (len(self.alike) == 1 < len(self.brief.failing) or not by_words)

    @cached_property
    def holder(self) -> Sentence | None:
        """The sentence that gives the wanted reply to other inputs."""
        items = [each for each in self._holders if (item := Item.of(each)) and holds(item.head, self.label)]
        # The same number often stands in a line on something else.
        rules = [each for each in self._holders if not Item.of(each) and not self._lists_labels(each)]
        used = [each for each in rules if self.relying_on(each) or not self.figure]
        return next(iter(items or used), None)

    @cached_property
    def labels(self) -> list[str]:
        """The answers that the passing cases expect, and the wrong one."""
        values = [value for case, _ in self.others for value in expected_values(case)[:1]]
        return [*values, self.wrong_reply]

    def _lists_labels(self, sentence: Sentence) -> bool:
        return len({tuple(bare_words(each)) for each in self.labels if holds(sentence.text, each)}) > 1

    @cached_property
    def label_lists(self) -> list[Sentence]:
        """Those that spell out the allowed answers, and lack the wanted one."""
        return [each for each in self.sentences if self._lists_labels(each) and each not in self._holders]

    @cached_property
    def sibling(self) -> tuple[Sentence, Item] | None:
        """An item that gives another input its answer, in a list where the wanted one could stand too."""
        items = [(each, item) for each in self.sentences if (item := Item.of(each))]
        found = (pair for answer in self.labels for pair in items if self._gives(pair[1], answer))
        return next(found, None) if self.label else None

    def _gives(self, item: Item, answer: str) -> bool:
        if not self.figure:
            return holds(answer, item.head)
        figures = FIGURE.findall(item.tail)
        return len(figures) == 1 and holds(answer, figures[0])

    def is_guilty(self, sentence: Sentence) -> bool:
        return sentence in self.brief.guilty

    def is_on_subject(self, sentence: Sentence) -> bool:
        return 2 * max((self._asked[word] for word in topics(sentence.text)), default=0) > len(self.alike)

    def _is_echoed(self, sentence: Sentence) -> bool:
        said = (topics(reply_of(one)) - topics(input_of(case)) for case, one in self.alike)
        return all(each & topics(sentence.text) - topics(" ".join(self.wanted)) for each in said)

    @cached_property
    def likeliest_first(self) -> list[Sentence]:
        return self.brief.likeliest_first(self.sentences)

    @property
    def likeliest(self) -> list[Sentence]:
        """In the prompt's order."""
        chosen = set(self.likeliest_first[:_LIKELIEST])
        return [each for each in self.sentences if each in chosen]

    @cached_property
    def on_the_field(self) -> list[Sentence]:
        """Those that name the JSON field which is wrong."""
        paths = (each.path for each in failed_checks(self.brief.failing[0]) if isinstance(each, JsonPath))
        names = [path.rpartition(".")[2] for path in paths]
        return [each for each in self.sentences if any(holds(each.text, name) for name in names)]

    @cached_property
    def misleading(self) -> list[Sentence]:
        """A model that lacks a fact borrows one on another subject, which is true and is not among these."""
        on_subject = (each for each in self.likeliest_first if self._key_words.keys() & topics(each.text))
        found = (each for each in on_subject if self.is_on_subject(each) and self._is_echoed(each))
        return [each for each in found if each not in self._holders][:3]

    @cached_property
    def suspect(self) -> Sentence | None:
        others = [each for each in self.likeliest_first if each not in self._holders]
        echoed = [each for each in others if self._is_echoed(each)]
        on_subject = [each for each in others if self.is_on_subject(each)]
        both = [each for each in echoed if self.is_on_subject(each)]
        return next(iter([*self.brief.guilty, *both, *echoed, *on_subject]), None)

    def relying_on(self, sentence: Sentence) -> list[Example]:
        """The passing examples that expect what it says, or that failed once its line was cut."""
        broken = {
            lesson.example[0]
            for lesson in self.brief.lessons
            if lesson.example and any(edit.old and edit.line == sentence.line for edit in lesson.edits)
        }
        return [
            each for each in self.brief.passing if each[0] in broken or self._sources[each[0]] == sentence
        ]

    @cached_property
    def _sources(self) -> dict[Case, Sentence | None]:
        """The sentence that each passing case has its answer from."""
        return {each[0]: self._source_of(each) for each in self.brief.passing}

    def _source_of(self, example: Example) -> Sentence | None:
        case, sample = example
        values = [
            value for value in expected_values(case) if topics(value) and holds(reply_of(sample), value)
        ]
        found = [each for each in self.sentences if any(holds(each.text, value) for value in values)]
        return max(found, key=lambda each: likeness(each.text, input_of(case)), default=None)

    def spared_by(self, edits: Edits) -> list[Sentence]:
        """Those that answer other inputs, nearest first."""
        edited = {edit.line for edit in edits if edit.old}
        return [
            each
            for each in self.likeliest_first
            if each.line not in edited
            and each.line.role not in _NO_ANSWERS
            and each != self.sentences[0]
            and not each.text.rstrip().endswith(":")
            and not self.has_wanted(each.text)
            and 2 * self._weight(each) < len(self.alike)
        ]

    @cached_property
    def wrong_figures(self) -> list[tuple[Sentence, str]]:
        """Each sentence that has a figure of the wrong reply, with that figure."""
        asked = FIGURE.findall(input_of(self.alike[0][0]))
        said = set(FIGURE.findall(self.wrong_reply)) - {self.figure, *asked} if self.figure else set()
        pairs = ((each, figure) for each in self.likeliest_first for figure in FIGURE.findall(each.text))
        return [
            (each, figure)
            for each, figure in pairs
            if figure in said and ("@" in figure) == ("@" in self.figure)
        ]

    @cached_property
    def wrong_figures_on_subject(self) -> list[tuple[Sentence, str]]:
        """Those nearest to the inputs. None if the prompt has the right figure on that subject too."""
        best = max((self._weight(each) for each, _ in self.wrong_figures), default=0)
        if any(self._weight(each) >= max(best, 1) for each in self._holders):
            return []
        found = [(each, figure) for each, figure in self.wrong_figures if self._weight(each) == best]
        return [(each, figure) for each, figure in found if figure == found[0][1]] if best else found[:1]

    def _weight(self, sentence: Sentence) -> int:
        """The most inputs that share one key word with it."""
        return max((self._key_words.get(word, 0) for word in topics(sentence.text)), default=0)

    def has_a_subject_other_than(self, sentence: Sentence) -> bool:
        """Whether most of the inputs agree on a key word, which the sentence lacks."""
        most = max(self._key_words.values(), default=0)
        return 2 * most > len(self.alike) and self._weight(sentence) < most

    def is_surely_about(self, sentence: Sentence) -> bool:
        """Whether the inputs agree more on one of its words than on any that the prompt lacks."""
        known = topics(" ".join(line.text for line in self.brief.lines))
        lacking = (count for word, count in self._key_words.items() if word not in known)
        return self.is_guilty(sentence) or self._weight(sentence) > max(lacking, default=0)

    @property
    def _sources_of_other_labels(self) -> list[Sentence]:
        """The wrong label often comes from a catch-all, which must stay last."""
        others = (
            each for each in self.others if bare_words(reply_of(each[1])) != bare_words(self.wrong_reply)
        )
        return [source for each in others if (source := self._sources[each[0]])]

    @property
    def gives_labels(self) -> bool:
        return self._is_one_of_a_set and bool(self._sources_of_other_labels)

    @cached_property
    def nearest(self) -> Sentence:
        """Where a new fact belongs: beside one that a reply drew on."""
        if self.sibling:
            return self.sibling[0]
        if self.gives_labels:
            return self._sources_of_other_labels[-1]
        facts = [each for each in self.sentences if each.line.role not in _NO_ANSWERS]
        with_figure = [each for each in facts if self.figure and FIGURE.search(each.text)]
        facts = with_figure or facts or self.sentences
        scores = bearings([each.text for each in facts], [input_of(case) for case, _ in self.alike])
        return max(zip(reversed(facts), reversed(scores), strict=True), key=lambda pair: pair[1])[0]
