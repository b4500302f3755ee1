"""What can be held against an edit with no call to a model."""

import re
from collections.abc import Collection, Iterable, Sequence

from pytest_promptspec.errors import InputError, quoted
from pytest_promptspec.fix.patch import Edits, words_changed
from pytest_promptspec.fix.relevance import IDENTIFIER, expected_values, holds, input_of, likeness
from pytest_promptspec.prompts.includes import extends_of
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.template import Include, parse
from pytest_promptspec.suites.case import Case
from pytest_promptspec.text import bare_words

MOST_WORDS = 100
"""That the fixer may write for one cause."""
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PATTERN_SYNTAX = re.compile(r"\\[bdsw.]|\(\?|\.[*+]|\w\|\w|\[\^?\w-\w|\^\w")
_LONGEST_RUN = 6  # words in a row that a patch may not take from a case
_SHORTEST_TEXT = 4  # A shorter input or ideal is a term or a label, which a rule may well name.
_LOOKUP_CASES = 3
_ALIKE = 0.4


def breakage(cases: Iterable[Case], patched: Library) -> str:
    """Why one of the cases would have no prompt, if so."""
    try:
        for case in cases:
            case.request(patched)
    except InputError as error:
        return f"it breaks the prompt: {str(error).splitlines()[0]}"
    return ""


def objection(edits: Edits, prompt: str, shown: Sequence[Case], reds: Collection[Case]) -> str:
    """Why edits that the user did not write must not be tried, if so. The fixer saw the `shown` cases."""
    old, new = _sides(edits)
    if old.split() == new.split():
        return "it changes nothing"
    if (written := words_changed(edit for edit in edits if edit.new)) > MOST_WORDS:
        return f"it writes {written} words, and a repair may take {MOST_WORDS}"
    if _UNPRINTABLE.search(new):
        return "it holds control characters"
    if lost := sorted(_tags(old) - _tags(new)):
        return f"it removes {{{{{lost[0]}}}}}"
    if gained := sorted(tag for tag in _tags(new) - _tags(old) if tag.startswith(("include:", "extends:"))):
        return f"it adds {gained[0]}"
    for case in shown:
        if run := _copied(input_of(case), new, prompt):
            return f"it copies {quoted(run)} from the input of {case.name}"
        allowed = "\n".join([prompt, *expected_values(case)])
        if own := [
            each for each in IDENTIFIER.findall(input_of(case)) if each in new and each not in allowed
        ]:
            return f"it copies {quoted(own[0])} from the input of {case.name}"
        if run := _copied(case.ideal or "", new, allowed):
            return f"it copies {quoted(run)} from the ideal reply of {case.name}"
        patterns = " ".join(str(getattr(check, "value", "")) for check in case.checks if not check.judged)
        if any(sign in new and sign not in old for sign in _PATTERN_SYNTAX.findall(patterns)):
            return f"it pastes in a pattern from a check of {case.name}"
        if pasted(edits, prompt, [case]) and is_lookup(case, reds, prompt):
            return f"it pastes in the answer to {case.name}, which helps no other input"
    return ""


def pasted(edits: Edits, prompt: str, cases: Iterable[Case]) -> list[str]:
    """The expected values that the edits bring into the prompt. One may be a true fact that was missing."""
    new = _sides(edits)[1]
    values = dict.fromkeys(value for case in cases for value in expected_values(case))
    return [value for value in values if holds(new, value) and not holds(prompt, value)]


def is_lookup(case: Case, reds: Collection[Case], prompt: str) -> bool:
    """Whether several red cases ask nearly the same, and each expects its own value that nothing gives."""
    known = set(bare_words(prompt))

    def asked(one: Case) -> str:
        return re.sub(r"\w*\d\w*", "0", input_of(one))

    def unknown(one: Case) -> frozenset[str]:
        given = known | set(bare_words(input_of(one)))
        return frozenset(value for value in expected_values(one) if given.isdisjoint(bare_words(value)))

    alike = {unknown(one) for one in reds if likeness(asked(one), asked(case)) >= _ALIKE}
    return bool(unknown(case)) and len(alike - {frozenset()}) >= _LOOKUP_CASES


def _sides(edits: Edits) -> tuple[str, str]:
    return "\n".join(edit.old or "" for edit in edits), "\n".join(edit.new or "" for edit in edits)


def _tags(text: str) -> set[str]:
    parts = (part for part in parse(text) if not isinstance(part, str))
    extended = {f"extends:{name}" for name in map(extends_of, text.split("\n")) if name is not None}
    return extended | {f"include:{part.name}" if isinstance(part, Include) else part.name for part in parts}


def _copied(source: str, text: str, allowed: str) -> str:
    """Compared without spaces, since a script that has none is cut into words by what stands around them."""
    words = bare_words(source)
    length = min(len(words), _LONGEST_RUN)
    new, known = "".join(bare_words(text)), "".join(bare_words(allowed))
    runs = (words[at : at + length] for at in range(len(words) - length + 1) if length >= _SHORTEST_TEXT)
    return next((" ".join(run) for run in runs if "".join(run) in new and "".join(run) not in known), "")
