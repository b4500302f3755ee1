"""Makes working edits smaller: drops whole edits, then puts back sentences, then reworded words."""

from collections.abc import Awaitable, Callable, Iterator
from difflib import SequenceMatcher

from pytest_promptspec.fix.patch import Edits, words_changed
from pytest_promptspec.fix.relevance import likeness
from pytest_promptspec.prompts.prose import Edit
from pytest_promptspec.text import bare_words, differences, sentences

Works = Callable[[Edits], Awaitable[bool]]
_SAME_SUBJECT = 0.3
_SAME_SENTENCE = 0.4  # the share of their words that two lines have in common


async def fewest_edits(edits: Edits, works: Works) -> Edits:
    """A subset of working edits that works, by halving: one that is enough costs about log(n) tries."""

    groups = _grouped(edits)

    async def needed(some: list[int], kept: list[int]) -> list[int]:
        if len(some) == 1:
            return some
        left, right = some[: len(some) // 2], some[len(some) // 2 :]
        for half in (left, right):
            if await works(subset(kept + half)):
                return await needed(half, kept)
        left = await needed(left, kept + right)
        return left + await needed(right, kept + left)

    def subset(indexes: list[int]) -> Edits:
        chosen = {edit for index in indexes for edit in groups[index]}
        return tuple(edit for edit in edits if edit in chosen)

    return subset(await needed(list(range(len(groups))), []))


def _grouped(edits: Edits) -> list[list[Edit]]:
    """The same correction in several files is kept whole: half of it would leave a contradiction."""
    groups: list[list[Edit]] = []
    for edit in sorted(edits, key=lambda edit: -len(_gained(edit))):
        same = (each for each in groups if edit.old and _is_repeated_by(edit, each[0]))
        if group := next(same, None):
            group.append(edit)
        else:
            groups.append([edit])
    return sorted(groups, key=lambda group: edits.index(group[0]))


def _is_repeated_by(edit: Edit, other: Edit) -> bool:
    if edit.name == other.name:
        return False
    if _gained(edit):
        return _gained(edit) <= _gained(other)
    return likeness(" ".join(_lost(edit)), " ".join(_lost(other))) >= _SAME_SUBJECT


def _gained(edit: Edit) -> set[str]:
    return set(bare_words(edit.new or "")) - set(bare_words(edit.old or ""))


def _lost(edit: Edit) -> set[str]:
    return set(bare_words(edit.old or "")) - set(bare_words(edit.new or ""))


async def shrink(edits: Edits, works: Works) -> Edits:
    edits = await fewest_edits(edits, works)
    tried = {edits}
    while True:
        for smaller in _one_step_smaller(edits):
            if smaller not in tried:
                tried.add(smaller)
                if await works(smaller):
                    edits = smaller
                    break
        else:
            return edits


def _one_step_smaller(edits: Edits) -> list[Edits]:
    found = [
        (*edits[:index], Edit("replace" if edit.old else edit.action, edit.line, text), *edits[index + 1 :])
        for index, edit in enumerate(edits)
        for shorten in (_sentences_put_back, _words_put_back)
        for text in map(str.rstrip, shorten(edit.old or "", edit.new or ""))
        if text.strip() and text != (edit.old or "").rstrip()
    ]
    return sorted((each for each in found if words_changed(each) < words_changed(edits)), key=words_changed)


def _sentences_put_back(old: str, new: str) -> Iterator[str]:
    was, now = ([part.rstrip() for part in sentences(line)] for line in (old, new))
    for i1, i2, j1, j2 in differences(was, now):
        if i2 - i1 == j2 - j1:
            yield from (" ".join([*now[: j1 + k], was[i1 + k], *now[j1 + k + 1 :]]) for k in range(i2 - i1))
            continue
        yield from (" ".join([*now[:j], *now[j + 1 :]]) for j in range(j1, j2))
        for i in range(i1, i2):
            yield " ".join([*now[:j1], was[i], *now[j1:]])
            yield " ".join([*now[:j1], *was[i1:i], *was[i + 1 : i2], *now[j1:]])


def _words_put_back(old: str, new: str) -> Iterator[str]:
    """Words that were added stay, since they may be a condition that no case shows the need for."""
    was, now = old.split(" "), new.split(" ")
    # Half of one sentence and half of another may pass the cases, and mean nothing to a reader.
    if old and new and SequenceMatcher(None, was, now).ratio() >= _SAME_SENTENCE:
        for i1, i2, j1, j2 in differences(was, now):
            if j2 - j1 <= i2 - i1:
                yield " ".join([*now[:j1], *was[i1:i2], *now[j2:]])
