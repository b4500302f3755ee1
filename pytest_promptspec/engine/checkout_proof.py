"""Whether a program's replies came from the version that it was run in, and not from a build or a failure."""

import asyncio
import math
import mmap
import re
from collections.abc import Callable, Collection, Coroutine, Hashable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.engine.lines_read import changed_lines, inner_calls
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.errors import SampleError
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.prose import ProseLine
from pytest_promptspec.suites.case import Case, PythonTest
from pytest_promptspec.targets.series import ORDINARY, Series
from pytest_promptspec.text import bare_words

if TYPE_CHECKING:
    from pytest_promptspec.checkouts.checkout import Checkout

# A compiler escapes quotes and the like, and leaves these as they are.
_PLAIN_RUN = re.compile(r"\w[\w ,.;:!?-]{10,}\w")
_HAS_A_DIGIT = re.compile(r"(?<![0-9A-Za-z])[A-Za-z]*+[0-9][0-9A-Za-z]*")
_LONGEST_LABEL = 20
_ONCE_IN = 40_000  # A gate may ask this of hundreds of cases, within its 1% of false alarms.


def wording(text: str) -> str:
    """Without the ids and times in it, which differ each time that one message is given."""
    return _HAS_A_DIGIT.sub("0", text) if len(text) > _LONGEST_LABEL else text


def wordings(samples: Iterable[Sample]) -> set[str]:
    return {wording(each.reply.text) for each in samples if each.reply}


def stock_reply(there: Sequence[Sample], here: Sequence[Sample]) -> str | None:
    """The one reply of all samples `there`, if none `here` has it and no model is known to have written it.

    That is how an app looks when it catches its own exception and apologises.
    """
    found = wordings(there)
    if len(found) != 1 or found & wordings(here):
        return None
    text = next(each.reply.text for each in there if each.reply)
    said = (call.reply.text.strip() for call in inner_calls(there))
    return None if any(each and (each in text or text in each) for each in said) else text


async def reply_due_to_checkout(
    engine: Engine,
    case: Case,
    there: Sequence[str],
    here: Sequence[str],
    allow: Callable[[int], None] = lambda calls: None,
) -> str | None:
    """A reply or an error which shows that the replies `there` come of the checkout, and not of its version.

    `here` are the working tree's replies. Today's code is run in a checkout. If the place makes no
    difference, its replies there are as likely as those here to be the ones that resemble `there` most. So
    it shows something only if all of them are, in numbers that chance gives once in `_ONCE_IN`.
    """
    working, series = engine.project.library, Series.fresh()
    copied = working.in_own_checkout()
    others = [_word_set(each) for each in there]

    def leaning(text: str) -> float:
        words = _word_set(text)
        return max(_overlap(words, each) for each in others) - _overlap(words, _word_set(here[0]))

    at_home, in_copy = [leaning(each) for each in here[1:]], list[float]()
    while True:
        library, leanings = (working, at_home) if len(at_home) < len(in_copy) else (copied, in_copy)
        allow(len(case.models))
        (sample,) = (await engine.run(case, library, [len(at_home) + len(in_copy) + 1], series)).samples
        if not sample.reply:
            return next(iter(sample.errors), None)
        leanings.append(leaning(sample.reply.text))
        if at_home and min(in_copy) <= max(at_home):
            return None
        if leanings is in_copy and math.comb(len(at_home) + len(in_copy), len(in_copy)) >= _ONCE_IN:
            return sample.reply.text


def _word_set(text: str) -> set[str]:
    return set(bare_words(wording(text)))


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 1


class ReadProof:
    """Whether programs that run in `version` read its prompts, and not those of `other`.

    Reads are known for a checkout as a whole, so each program is tried once in a checkout of its own.
    """

    def __init__(self, engine: Engine, version: Library, other: Library) -> None:
        self._engine, self._version, self._other = engine, version, other
        self._checkouts = engine.caller.context.checkouts
        self._answers: dict[Hashable, asyncio.Task[Any]] = {}

    async def why_unproven(self, case: Case) -> str | None:
        """For a failure that is to be excused, which takes proof."""

        def look(checkout: "Checkout") -> str | None:
            return checkout.why_unproven(self._files_of({*self._version, *self._other}))

        doubt: str | None = await self._once(("unproven", _program(case)), lambda: self._alone(case, look))
        return doubt

    async def why_stale(self, case: Case) -> str | None:
        """For a pass. A program that reads no changed file is untouched by it, unless it reads a build."""
        if not (self._changed and case.runs_in_checkout) or self._engine.caller.planning:
            return None
        try:
            if not await self._once("builds", lambda: self._checkouts.has_ignored_file(self._is_outdated)):
                return None
        except SampleError as error:
            return str(error)

        def look(checkout: "Checkout") -> str | None:
            build = checkout.build_read_in_place_of(self._files_of(self._changed), self._is_outdated)
            return build and (
                f"the program read {build}, which git ignores and which holds the prompt as it was, so the"
                " change was not tested. Make the build a part of its command, or run it from source."
            )

        doubt: str | None = await self._once(("stale", _program(case)), lambda: self._alone(case, look))
        return doubt

    async def _once(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        if key not in self._answers:
            self._answers[key] = asyncio.create_task(work())
        return await asyncio.shield(self._answers[key])

    async def _alone(self, case: Case, look: "Callable[[Checkout], str | None]") -> str | None:
        library = self._version.in_own_checkout()
        # A recorded program runs even when its calls are replayed.
        series = ORDINARY if case.model.settings.is_recorded else Series.fresh()
        try:
            async with self._checkouts.of(library) as checkout:
                assert checkout
                checkout.watch(self._files_of(self._changed))
                (sample,) = (await self._engine.run(case, library, [1], series)).samples
                return sample.errors[0] if sample.errors else look(checkout)
        except SampleError as error:
            return str(error)

    def _files_of(self, names: Collection[str]) -> set[Path]:
        root, libraries = self._engine.project.root, (self._version, self._other)
        return {root / each.file_of(name) for each in libraries for name in names if name in each}

    @cached_property
    def _changed(self) -> set[str]:
        lines = changed_lines(self._version, self._other) | changed_lines(self._other, self._version)
        return {line.name for line in lines}

    @cached_property
    def _marks(self) -> list[tuple[list[str], list[str], list[str]]]:
        """For each changed file: the runs of words that have gone, those added, and the longest old ones."""

        def of(library: Library, name: str) -> set[str]:
            return _plain_runs(library.lines(name) if name in library else ())

        found = []
        for now, then in ((of(self._version, name), of(self._other, name)) for name in self._changed):
            gone = [run for run in then - now if not any(run in each for each in now)]
            added = [run for run in now - then if run.isascii() and not any(run in each for each in then)]
            found.append((gone, added, sorted(then, key=len)[-5:]))
        return found

    def _is_outdated(self, data: mmap.mmap) -> bool:
        """Whether it was made from a changed file as `other` has it."""

        def has_any(runs: list[str]) -> bool:
            return any(data.find(run.encode()) >= 0 for run in runs)

        return any(
            has_any(gone) or (added and has_any(old) and not has_any(added))
            for gone, added, old in self._marks
        )


def _plain_runs(lines: Iterable[ProseLine]) -> set[str]:
    texts = (part for line in lines for part in line.parts if isinstance(part, str))
    return {run for text in texts for run in _PLAIN_RUN.findall(text)}


def _program(case: Case) -> Hashable:
    if isinstance(case, PythonTest):
        return case.suite
    return case.model.alias, repr(case.facets) if case.prompt_is_code else None
