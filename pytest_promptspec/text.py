"""Words and sentences in any script, by Unicode's rules and ICU's dictionaries. ICU loads on first use."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

# Scripts that put no space between words: Thai, Lao, Tibetan, Myanmar, Ethiopic, Khmer, Tai, kana and Han.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1361\u1780-\u17ff\u1950-\u1aaf\u3005-\u312f\u31f0-\u9fff\ua000-\ua4cf\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U000323af]"
)
# Unicode ends a sentence at each of these: "Dr. ", an initial, a list item's number, and the ? in an address.
_NO_SENTENCE_END = re.compile(
    r"(?:(?:\b(?:[A-Z]|[DJMS]r|Mr?s|Prof|St|e\.g|i\.e|vs)|^\s*\d{1,3})\. +|[!?])\Z", re.ASCII
)
_BULLET = re.compile(r"\s*(?:(?:[-*+•]|\d{1,3}[.)])\s+)?")
_LOOKALIKES = (("’", "'"), ("\xa0", " "), ("\u202f", " "), ("\u2011", "-"), ("\u200b", ""), ("\xad", ""))


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each of `words(text)` starts and ends."""
    for run in re.finditer(r"\S+", text):
        start = run.start()
        if _UNSPACED.search(run[0]):
            later = [at for at, _ in _segments(run[0], "WordBreaker") if run[0][at].isalnum()][1:]
            for at in later:
                yield start, run.start() + at
                start = run.start() + at
        yield start, run.end()


def words(text: str) -> list[str]:
    """As a writer counts them, with their punctuation: "well-known," is one, and "请稍等" is two."""
    return [text[start:end] for start, end in word_spans(text)] if _UNSPACED.search(text) else text.split()


def bare_words(text: str) -> list[str]:
    """For comparing texts: in lower case, with no punctuation. "Well-known," is two."""
    # Not \w, which leaves out the vowel signs of Hindi or Thai, and so would cut their words apart.
    signs = {ord(each): " " for each in set(text) - {"_"} if unicodedata.category(each)[0] not in "LMN"}
    return words(text.translate(signs).casefold())


def sentences(text: str) -> list[str]:
    """Each with the white space after it, so that joined they are `text` again. A line's end ends one."""
    found, start = [], 0
    for at, end in _segments(text, "SentenceBreaker"):
        goes_on = text[end : end + 1].isascii() or text[end - 1] == " "
        if end == len(text) or not (goes_on and _NO_SENTENCE_END.search(text[max(at, end - 20) : end])):
            found.append(text[start:end])
            start = end
    return found


def bullet(line: str) -> str:
    """The mark or number of a list's item, with the white space around it."""
    return found[0] if (found := _BULLET.match(line)) else ""


def without_bullet(line: str) -> str:
    return line[len(bullet(line)) :]


def differences(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int, int]]:
    """Where two sequences differ: old[i1:i2] becomes new[j1:j2]."""
    # The matcher takes quadratic time, and most of two versions is a common start and end.
    shortest = min(len(old), len(new))
    head = next((at for at in range(shortest) if old[at] != new[at]), shortest)
    tail = next((at for at in range(shortest - head) if old[~at] != new[~at]), shortest - head)
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail], autojunk=False)
    return [
        (head + i1, head + i2, head + j1, head + j2)
        for tag, i1, i2, j1, j2 in matcher.get_opcodes()
        if tag != "equal"
    ]


def first_few(names: Iterable[object], most: int = 5) -> str:
    """Such as "a, b, c and 4 more"."""
    every = list(map(str, names))
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if every[most:] else "")


def _segments(text: str, breaker: str) -> Iterator[tuple[int, int]]:
    from icu4py import breakers

    start = 0
    # ICU's own offsets count UTF-16 units, and it refuses half of a surrogate pair.
    for segment in getattr(breakers, breaker)(text.encode(errors="replace").decode(), "und"):
        yield start, start + len(segment)
        start += len(segment)


def as_typed(text: str) -> str:
    """With each sign that a reader cannot tell from a keyboard's replaced by the keyboard's."""
    if text.isascii():
        return text
    for sign, typed in _LOOKALIKES:
        text = text.replace(sign, typed)
    return unicodedata.normalize("NFC", text)
