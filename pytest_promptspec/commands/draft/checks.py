"""The checks that a model may draft. It picks a kind and gives text, so a draft can never be code."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pytest_promptspec.drafting.cases import no_file, rubric
from pytest_promptspec.prompts.prose import ProseLine
from pytest_promptspec.prompts.template import literal

Data = dict[str, Any]
TEXT_KINDS = ("contains", "lacks", "equals", "starts-with", "regex", "max-words", "json", "refuses", "rubric")
TOOL_KINDS = ("calls", "never-calls")

_WITH_NO_VALUE = {"json": "is-json", "refuses": "is-refusal"}
_WITH_ONE_VALUE = {
    "equals": "equals",
    "starts-with": "starts-with",
    "regex": "regex",
    "calls": "tool-called",
    "never-calls": "not-tool-called",
}
_FIGURE = re.compile(r"\d+(?:[.,:/-]\d+)*")
_ITEM_NUMBER = re.compile(r"(?m)^\s*\d{1,3}[.)]\s")


@dataclass(frozen=True, eq=False)
class DraftedCheck:
    data: Data
    kind: Literal["written", "figure", "term", "content", "length"] = "written"
    """A model wrote it, or a reply showed it: the line's figure or term, other content, or its length."""
    pins: frozenset[str] = frozenset()
    """What it holds in place, such as a figure or a label. A case that alone pins a thing is kept."""
    tells: bool = False
    """Whether it failed a reply without the line, and so is among those that must turn the case red."""


def assertion(kind: str, values: Sequence[str]) -> Data | None:
    """None for a kind that is not offered, or that lacks its value."""
    values = [each for value in values if (each := value.strip())]
    if kind in _WITH_NO_VALUE:
        return {"type": _WITH_NO_VALUE[kind]}
    if not values:
        return None
    if kind in _WITH_ONE_VALUE:
        return {"type": _WITH_ONE_VALUE[kind], "value": inert(values[0])}
    if kind in ("contains", "lacks"):
        return holding_one_of(values) if kind == "contains" else opposite(holding_one_of(values))
    if kind == "max-words" and re.fullmatch(r"[0-9]{1,6}", values[0]):
        return {"type": "word-count", "value": {"max": int(values[0])}}
    return rubric(values[0], ()) if kind == "rubric" else None


def holding_one_of(texts: Sequence[str]) -> Data:
    """A figure is matched whole, or a check for 30 would still pass once the line said 300."""
    if any(text[0].isdecimal() or text[-1].isdecimal() for text in texts):
        flag = "(?i)" if any(text.lower() != text.upper() for text in texts) else ""
        return {"type": "regex", "value": flag + "|".join(map(_whole, texts))}
    if len(texts) == 1:
        return {"type": "icontains", "value": inert(texts[0])}
    return {"type": "icontains-any", "value": [inert(text) for text in texts]}


def opposite(check: Data) -> Data:
    kind = check["type"]
    return check | {"type": kind.removeprefix("not-") if kind.startswith("not-") else f"not-{kind}"}


def figures(text: str) -> list[str]:
    """Its numbers, dates and times. The number of a list's item is none."""
    return list(dict.fromkeys(_FIGURE.findall(_ITEM_NUMBER.sub("", text))))


def line_figures(line: ProseLine) -> list[str]:
    return figures(" ".join(part for part in line.parts if isinstance(part, str)))


def figure_pins(line: ProseLine, text: str) -> frozenset[str]:
    """For the line's figures that are in the text. The same figure on another line is another fact."""
    return frozenset(f"{each} at {line.location}" for each in figures(text) if each in line_figures(line))


def escaped(text: str) -> str:
    """Unlike re.escape, it leaves spaces and hyphens readable."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def inert(text: str) -> str:
    return no_file(literal(text))


def _whole(text: str) -> str:
    before = r"(?<!\d)" if text[0].isdecimal() else ""
    after = r"(?!\d)" if text[-1].isdecimal() else ""
    return before + escaped(text) + after
