"""Checks that are read off a real reply. They hold what a rewording keeps: figures, names, labels and form.

Each is only a guess, until other replies have passed it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_promptspec.checks.rules.json import NOT_JSON, objects_in, parsed
from pytest_promptspec.commands.draft.checks import (
    Data,
    DraftedCheck,
    escaped,
    figure_pins,
    figures,
    holding_one_of,
    inert,
)
from pytest_promptspec.commands.draft.lines import Rule
from pytest_promptspec.prompts.prose import ProseLine
from pytest_promptspec.targets.reply import Reply
from pytest_promptspec.text import sentences, words

_MOST_TERMS = 4
_SHORT = 3
"""In words. A text no longer than this is a value, and a longer one is prose."""
_MARKED = re.compile(r"""\\?["“`]([^"“”`\\\n]{2,40})\\?["”`]|(?<!\w)'([^'\n]{2,40})'(?!\w)|(<\w+)[ >]""")
_WORD = re.compile(r"[^\W\d_][\w/&-]*\w")
_SEVERAL = re.compile(r"(?<![\w/&-])[\w/&-]+(?:, (?:and |or )?[\w/&-]+)+(?: (?:and|or) [\w/&-]+)?")
_RANGE = re.compile(r"(?<![\d.,:/-])(\d+)(?: to | ?[-–] ?)(\d+)(?![\d/-]|[.,:]\d)")
_WORD_LIMIT = re.compile(r"\b(\d{1,4}) words\b")


def observed_checks(
    rule: Rule, prompt: Sequence[ProseLine], message: str, reply: Reply
) -> list[DraftedCheck]:
    called = dict.fromkeys(each.name for each in reply.tool_calls)
    found = [_content({"type": "tool-called", "value": inert(name)}, name) for name in called]
    if text := reply.text.strip():
        found += _form(text)
        found += _figures_of(rule.line, message, text)
        found += _terms_of(rule.line, prompt, message, text)
        found += _from_the_message(message, text)
        found.append(length_check(rule, [text]))
    return found


def length_check(rule: Rule, replies: Sequence[str]) -> DraftedCheck:
    """Wide enough for any other wording of these replies, unless the rule sets a limit that they keep."""
    counts = [len(words(each)) for each in replies]
    limits = [int(each) for each in _WORD_LIMIT.findall(rule.text) if int(each) >= max(counts)]
    least, most = min(counts) // 2, min([2 * max(counts) + 5, *limits])
    bounds = {"min": least, "max": most} if least > 1 else {"max": most}
    return DraftedCheck({"type": "word-count", "value": bounds}, "length")


def terms(text: str) -> list[str]:
    """What it quotes, its tags, and its words whose capital is not just that of a sentence's start."""
    marked = (next(filter(None, each)).strip() for each in _MARKED.findall(text))
    found = [each for each in marked if 0 < len(words(each)) <= _SHORT]
    for sentence in sentences(text):
        for place, word in enumerate(_WORD.finditer(sentence)):
            is_label = sentence.startswith(":", word.end()) or not word[0][1:].islower()
            if word[0][0].isupper() and (place or is_label):
                found.append(word[0])
    return list(dict.fromkeys(found))


def label_lists(text: str) -> Iterator[list[str]]:
    """Such as "Low, Medium or High"."""
    for run in _SEVERAL.findall(re.sub("[\"'“”`]", "", text)):
        if len(labels := [each for each in terms(text) if _has(run, each)]) > 2:
            yield labels


def _content(data: Data, *pins: str) -> DraftedCheck:
    return DraftedCheck(data, "content", frozenset(pins))


def _form(reply: str) -> Iterator[DraftedCheck]:
    data = parsed(reply)
    if data is not NOT_JSON and isinstance(data, dict | list):
        several = ["several items"] if isinstance(data, list) and len(data) > 1 else []
        yield _content({"type": "is-json", "value": _schema(data)}, *several)
        if _holds_only_values(data):
            yield _content({"type": "answer-is", "value": inert(reply)})
    elif inner := next(objects_in(reply), None):
        yield _content({"type": "contains-json", "value": _schema(inner)})
    elif len(words(reply)) == 1 or (len(words(reply)) <= _SHORT and reply[-1] not in ".!?。"):
        yield _content({"type": "answer-is", "value": inert(reply)}, reply.rstrip("."))


def _schema(data: dict[str, Any] | list[Any]) -> Data:
    if isinstance(data, dict):
        return {"type": "object", "required": [inert(key) for key in data]}
    return {"type": "array", "minItems": 2} if len(data) > 1 else {"type": "array"}


def _holds_only_values(data: Any) -> bool:
    if isinstance(data, dict | list):
        return all(map(_holds_only_values, data.values() if isinstance(data, dict) else data))
    return len(words(str(data))) <= _SHORT


def _figures_of(line: ProseLine, message: str, reply: str) -> Iterator[DraftedCheck]:
    ranges = [each for each in _RANGE.findall(line.text) if re.search(_range_pattern(*each), reply)]
    for ends in ranges:
        pins = figure_pins(line, " ".join([*ends, "-".join(ends)]))
        yield DraftedCheck({"type": "regex", "value": _range_pattern(*ends)}, "figure", pins)
    new = set(figures(reply)).difference(figures(message), *ranges, map("-".join, ranges))
    for each in figures(line.text):
        if each in new:
            yield DraftedCheck(holding_one_of([each]), "figure", figure_pins(line, each))


def _terms_of(
    line: ProseLine, prompt: Sequence[ProseLine], message: str, reply: str
) -> Iterator[DraftedCheck]:
    offered = [each for each in terms(line.text) if not _has(message, each)]
    used = [each for each in offered if _has(reply, each)]
    rivals = _rivals(used, prompt)
    # Words that a line quotes for a voice come and go in prose, so any one of them will do.
    voice = [each for each in offered if each.isalpha() and each.islower()]
    if len(voice) > 1 and set(voice).intersection(used) and len(words(reply)) > _SHORT and not rivals:
        pattern = "(?i)" + "|".join(map(_pattern, voice))
        yield DraftedCheck({"type": "regex", "value": pattern}, "term", frozenset(voice))
        used = [each for each in used if each not in voice]
    for each in used[:_MOST_TERMS]:
        yield DraftedCheck({"type": "regex", "value": inert(_pattern(each))}, "term", frozenset([each]))
    if others := [each for each in rivals if not _has(reply, each)]:
        yield _content({"type": "not-regex", "value": inert("|".join(map(_pattern, others)))})


def _range_pattern(low: str, high: str) -> str:
    return rf"(?<!\d){low}\D{{1,5}}{high}(?!\d)"


def _rivals(used: Sequence[str], prompt: Sequence[ProseLine]) -> list[str]:
    """The list of labels from which the reply picked one."""
    lists = (each for line in prompt for each in label_lists(line.text)) if used else ()
    return next((each for each in lists if len(set(each).intersection(used)) == 1), [])


def _from_the_message(message: str, reply: str) -> Iterator[DraftedCheck]:
    # A reply of about the message's size that has all its facts is a version of it, and no chance mention.
    facts = [*figures(message), *terms(message)]
    is_version = len(words(message)) / 2 <= len(words(reply)) <= 2 * len(words(message))
    if len(facts) > 1 and is_version and all(each in reply for each in facts):
        yield _content({"type": "contains-all", "value": [*map(inert, facts)]}, "the facts of the input")


def _pattern(term: str) -> str:
    before, after = (r"\b" if sign.isascii() and sign.isalnum() else "" for sign in (term[0], term[-1]))
    return before + escaped(term) + after


def _has(text: str, term: str) -> bool:
    return re.search(_pattern(term), text) is not None
