"""Which texts are about the same thing, by their words alone. It orders the work and decides no verdict."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from pytest_promptspec.files.data import as_text
from pytest_promptspec.prompts.messages import spoken
from pytest_promptspec.suites.case import Case
from pytest_promptspec.text import bare_words

_COMMON = frozenset(
    bare_words(
        "a about an and any are as at be but by can do does for from has have how i if in is it me my no not"
        " of on or our please s so that the their them there they this to was we what when where which who"
        " will with you your"
    )
)
_STEM_LETTERS = 6
IDENTIFIER = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+|\d[\d -]{5,}\d")
"""An e-mail address or a long number."""


@lru_cache(maxsize=8192)
def topics(text: str) -> frozenset[str]:
    words = (word for word in bare_words(text) if word not in _COMMON)
    return frozenset(word.removesuffix("s")[:_STEM_LETTERS] for word in words)


def likeness(one: str, other: str) -> float:
    return len(topics(one) & topics(other)) / (len(topics(one) | topics(other)) or 1)


def holds(text: str, phrase: str) -> bool:
    """Whether it has these words in a row."""
    wanted = " ".join(bare_words(phrase))
    return bool(wanted) and f" {wanted} " in f" {' '.join(bare_words(text))} "


def bearings(texts: Sequence[str], subjects: Sequence[str]) -> list[float]:
    """How much each text has to do with the subjects. A word counts for less the more texts have it."""
    spread = Counter(word for text in texts for word in topics(text))
    wanted = Counter(word for subject in subjects for word in topics(subject))
    return [sum(wanted[word] / spread[word] for word in sorted(topics(text))) for text in texts]


def input_of(case: Case) -> str:
    """What the case puts in: its one message, its conversation, or else its variables."""
    said = spoken([*case.conversation, *case.turns])
    return said or "\n".join(f"{name}: {as_text(value)}" for name, value in case.vars.items())


def nearest_cases(cases: Iterable[Case], text: str) -> list[Case]:
    """Guards come first, since they were written to catch a fix that goes too far."""
    return sorted(cases, key=lambda case: (not case.guard, -likeness(input_of(case), text)))


def expected_values(case: Case) -> list[str]:
    """The texts that the case's rules look for in a reply."""
    return [text for each in case.assertions for text in each.check.expected_texts if bare_words(text)]
