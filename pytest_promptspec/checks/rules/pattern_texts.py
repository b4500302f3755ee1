"""The words that a regular expression looks for, as a person would read them out."""

import functools
import importlib
import itertools
import re
import warnings
from typing import Any

# Python has no public parser of patterns, and this one has kept its shape since 2.0.
_parser = importlib.import_module("re._parser")
_MOST_TEXTS = 4
_SHORT_CLASS = 4  # Such as [aá] or [:.], which are spellings of one sign.
_FILLERS = {"CATEGORY_DIGIT": "#", "CATEGORY_WORD": "…"}


@functools.lru_cache(maxsize=1024)
def texts_of(pattern: str) -> tuple[str, ...]:
    """One for each of its first choices. Any digit reads as "#", and a free stretch as "…"."""
    try:
        with warnings.catch_warnings(action="ignore"):
            texts = _read(_parser.parse(pattern))
    except (re.error, RecursionError, OverflowError):  # The syntax that only the regex package has.
        return ()
    tidy = (" ".join(re.sub(r"[ …]*…[ …]*", " … ", text).split()).strip(" …") for text in texts)
    return tuple(dict.fromkeys(filter(None, tidy)))


def _read(parts: Any) -> list[str]:
    texts = [""]
    for kind, value in parts:
        joined = map("".join, itertools.product(texts, _part(str(kind), value)))
        texts = list(itertools.islice(joined, _MOST_TEXTS))
    return texts


def _part(kind: str, value: Any) -> list[str]:
    match kind:
        case "LITERAL":
            return [chr(value)]
        case "SUBPATTERN":
            return _read(value[-1])
        case "ATOMIC_GROUP":
            return _read(value)
        case "BRANCH":
            return [text for choice in value[1] for text in _read(choice)]
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            fewest, most, repeated = value
            texts = _read(repeated)
            if most == 1 and not fewest and texts != [" "]:
                return texts if len(texts[0]) == 1 and texts[0] not in "#…" else [""]
            return [text * min(max(fewest, 1), 20) for text in texts]
        case "IN":
            return [_one_of(value)]
        case "ANY" | "NOT_LITERAL":
            return ["…"]
    return [""]  # An anchor, a look around or a reference takes no text of its own.


def _one_of(members: Any) -> str:
    kind, value = members[0]
    match str(kind):
        case "LITERAL" if len(members) <= _SHORT_CLASS:
            return chr(value)
        case "RANGE" if chr(value[0]).isdigit():
            return "#"
        case "CATEGORY":
            return _FILLERS.get(str(value), " ")
    return "…"
