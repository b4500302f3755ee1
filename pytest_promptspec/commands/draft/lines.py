"""The lines to draft for, the rules in them, and how a case names the lines that it guards."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytest_promptspec.coverage.scope import facets_within_reach
from pytest_promptspec.drafting.cases import MODEL_WRITTEN
from pytest_promptspec.errors import InputError, Location, unknown
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.prose import ProseLine
from pytest_promptspec.suites.case import Case
from pytest_promptspec.text import sentences, without_bullet, words

_HEADING = re.compile(r"\s*#{1,6}\s")
_FEWEST_WORDS = 4


@dataclass(frozen=True)
class Rule:
    """One sentence of a line. A paragraph is often one line, and no one input tries all that it says."""

    line: ProseLine
    text: str

    @property
    def is_whole_line(self) -> bool:
        return self.text == without_bullet(self.line.text).strip()

    def line_with(self, text: str) -> str:
        return self.line.text.replace(self.text, text, 1)


def rules_of(line: ProseLine) -> list[Rule]:
    """A sentence too short to stand alone goes with its neighbour."""
    texts: list[str] = []
    for each in sentences(without_bullet(line.text)):
        if texts and min(len(words(each)), len(words(texts[-1]))) < _FEWEST_WORDS:
            texts[-1] += each
        else:
            texts.append(each)
    return [Rule(line, text) for text in dict.fromkeys(map(str.strip, texts))]


def prompt_lines(case: Case, library: Library) -> list[ProseLine]:
    """All that may reach the case's model. Of docstrings, only a tool's is likely to."""
    lines = (line for name in facets_within_reach(case, library) for line in library.lines(name))
    return [line for line in lines if line.role != "docstring"]


def chosen_lines(
    every: Sequence[ProseLine], library: Library, typed: Sequence[str], suite: str
) -> list[ProseLine]:
    """Those of the facets and sources that were typed, or all. A heading or a lone variable is no rule."""
    used = {line.name for line in every}
    names = set() if typed else used
    for each in typed:
        if not (named := library.named(each)):
            raise InputError(unknown("facet or source", each, library))
        if used.isdisjoint(named):
            raise InputError(f"its prompt uses no line of {each}. Name a suite that does.", Location(suite))
        for name in named:
            names.update([name] if library.is_source(name) else library.expand(name).uses)
    lines = [
        line for line in every if line.name in names and line.has_words and not _HEADING.match(line.text)
    ]
    if not lines:
        raise InputError("its prompt has no line to draft a case for.", Location(suite))
    return lines


def mention(line: ProseLine) -> str:
    """By its words and not its number, which changes whenever a line is added above."""
    return f"for {line.name}: {' '.join(line.text.split())}"


def origin(lines: Iterable[ProseLine]) -> str:
    return "\n".join(map(mention, lines))


def mentions(case: Case) -> set[str]:
    """The lines that a drafted case names. One that has been switched off guards none."""
    said = case.origin or ""
    if case.skip or not said.startswith(f"{MODEL_WRITTEN} "):
        return set()
    return set(said.removeprefix(f"{MODEL_WRITTEN} ").strip().split("\n"))
