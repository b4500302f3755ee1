"""Puts a small fixer's words into the prompt, in the form of the lines around them."""

import re
from collections.abc import Sequence

from pytest_promptspec.fix.fixer.brief import Brief
from pytest_promptspec.fix.fixer.small.reading import FIGURE, Item
from pytest_promptspec.fix.patch import Edits
from pytest_promptspec.fix.sentences import Sentence, rewritten
from pytest_promptspec.prompts.prose import Edit, ProseLine
from pytest_promptspec.text import bullet, without_bullet

_HOMES = {"fact": ("knowledge", "instruction", "policy"), "rule": ("policy", "instruction", "knowledge")}


def additions(kind: str, text: str, brief: Brief) -> list[Edits]:
    """At the end of the facet whose job it is, then at the prompt's end, which a small model heeds most."""
    lines = brief.editable
    homes = [line for role in reversed(_HOMES[kind]) for line in lines if line.role == role]
    return [under(line, text, brief) for line in dict.fromkeys([*homes[-1:], lines[-1]])]


def under(line: ProseLine, text: str, brief: Brief) -> Edits:
    """In a numbered list, the items after it move up by one."""
    if not line.text.strip():
        return (Edit.insert_before(line, text),)
    edits = [Edit.insert_after(line, _next_bullet(line) + without_bullet(text))]
    for following in brief.lines[brief.lines.index(line) + 1 :]:
        if following.name != line.name or not (_number(line) and _number(following) == _number(line) + 1):
            break
        line = following
        edits.append(Edit.replace(line, _next_bullet(line) + without_bullet(line.text)))
    return tuple(edits)


def _next_bullet(line: ProseLine) -> str:
    return re.sub(r"\d+", str(_number(line) + 1), bullet(line.text))


def _number(line: ProseLine) -> int:
    return int(found[0]) if (found := re.search(r"\d+", bullet(line.text))) else 0


def labelled_like(sibling: Item, label: str, terms: Sequence[str]) -> str:
    head = re.sub(r"[^\W_](?:.*[^\W_])?", lambda old: _cased_like(old[0], label), sibling.head)
    return sibling.like(head, ", ".join(terms))


def valued_like(sibling: Item, figure: str, terms: Sequence[str]) -> str:
    head = ", ".join(terms)
    head = head[0].upper() + head[1:] if sibling.head[0].isupper() else head
    return sibling.like(head, FIGURE.sub(lambda _: figure, sibling.tail))


def with_label(lists: Sequence[Sentence], siblings: Sequence[str], label: str) -> Edits:
    """Each list of allowed answers gains one, with the quotes and the comma of an answer in it."""
    known = "|".join(re.escape(each.strip()) for each in siblings if each.strip())
    member = re.compile(rf"""(?<!\w)(["'`]?)({known})\1(, | ?[|/] ?)""", re.IGNORECASE)

    def doubled(old: re.Match[str]) -> str:
        return f"{old[0]}{old[1]}{_cased_like(old[2], label)}{old[1]}{old[3]}"

    return rewritten({each: member.sub(doubled, each.text, 1) for each in lists if member.search(each.text)})


def _cased_like(model: str, text: str) -> str:
    if not text.islower():
        return text
    return text.upper() if model.isupper() else text.capitalize() if model[0].isupper() else text
