"""Drafts an input's neighbours, and checks them. A draft is data: only its text goes into a case.

A rewording asks the same as the input in other words. A near miss looks like it, and calls for another reply.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.errors import SampleError, quoted
from pytest_promptspec.files.fields import listed
from pytest_promptspec.prompts.prompt import Message
from pytest_promptspec.targets.calling.ask import (
    FIXER,
    PromptFiles,
    ask,
    json_format,
    object_in,
    paragraphs,
    tagged,
)
from pytest_promptspec.targets.model import Model
from pytest_promptspec.targets.reply import Reply
from pytest_promptspec.text import bare_words

D = TypeVar("D", bound=BaseModel)
TEXT = {"type": "string"}
_SMALL_CAP = 400
_PROMPTS = PromptFiles(__file__)

Sentence = Annotated[
    str, AfterValidator(lambda text: " ".join(text.split())), Field(min_length=1, max_length=2000)
]
Sentences = Annotated[list[Sentence], BeforeValidator(listed), Field(min_length=1, max_length=5)]


class NoDraft(SampleError):
    """The fixer answered, but not with a draft."""


class GuardDraft(BaseModel):
    input: Sentence
    requirement: Sentence
    fail_if: Sentences


class _Paraphrases(BaseModel):
    paraphrases: list[str]


class _NearMisses(BaseModel):
    near_misses: list[str]


class _Sameness(BaseModel):
    same: str


async def draft(
    engine: Engine,
    messages: Sequence[Message],
    shape: Mapping[str, Any],
    kind: type[D],
    small_cap: int = _SMALL_CAP,
) -> D:
    """One object from the project's fixer. `shape` is its `json_format`. Raises SampleError."""
    model = engine.project.fixer

    def read(reply: Reply) -> D:
        if (found := object_in(reply, kind)) is None:
            raise NoDraft(f'the fixer "{model.alias}" gave no draft, but {quoted(reply.text, 120)}.')
        return found

    params = {"temperature": 0.3, **shape}
    return await ask(engine.caller, model, messages, params, read, role=FIXER, small_cap=small_cap)


async def draft_rewordings(engine: Engine, message: str, count: int) -> list[str]:
    """There may be fewer than `count`, since a repeat is left out."""
    asked = _PROMPTS.messages("paraphrases", paragraphs(tagged("message", message), f"Write {count}."))
    shape = json_format(paraphrases=list_of_texts(count, count))
    found = await draft(engine, asked, shape, _Paraphrases, _SMALL_CAP + count * len(message) // 2)
    return distinct(found.paraphrases, message)[:count]


async def draft_near_misses(engine: Engine, message: str, behaviour: str, count: int) -> list[str]:
    """`behaviour` says what the reply to `message` must do. There are none if every reply must."""
    shown = paragraphs(tagged("message", message), tagged("behaviour", behaviour), f"Write {count}.")
    asked, shape = _PROMPTS.messages("near-misses", shown), json_format(near_misses=list_of_texts(0, count))
    found = await draft(engine, asked, shape, _NearMisses, _SMALL_CAP + count * len(message) // 2)
    return distinct(found.near_misses, message)[:count]


async def draft_guard(engine: Engine, input: str, problem: str) -> GuardDraft:
    """A near miss with a rubric of its own, for a mistake that has no fix yet."""
    asked = _PROMPTS.messages("guard", paragraphs(tagged("input", input), tagged("what-went-wrong", problem)))
    found = await draft(engine, asked, json_format(input=TEXT, requirement=TEXT, fail_if=TEXT), GuardDraft)
    if not distinct([found.input], input):
        raise NoDraft("the fixer only repeated the input.")
    return found


async def calls_for_the_same(
    engine: Engine, judge: Model, message: str, behaviour: str, drafted: str
) -> bool | None:
    """True confirms a rewording, False a near miss, and None is doubt. The judge is not told which it is."""
    shown = paragraphs(tagged("first", message), tagged("behaviour", behaviour), tagged("second", drafted))
    shape = json_format(same={"type": "string", "enum": ["yes", "no", "unsure"]})
    try:
        found = await ask(
            engine.caller,
            judge,
            _PROMPTS.messages("same", shown),
            shape,
            lambda reply: object_in(reply, _Sameness),
            small_cap=20,
        )
    except SampleError:
        return None
    return {"yes": True, "no": False}.get(found.same.casefold()) if found else None


def list_of_texts(fewest: int, most: int) -> dict[str, Any]:
    return {"type": "array", "items": TEXT, "minItems": fewest, "maxItems": most}


def distinct(texts: Iterable[str], original: str) -> list[str]:
    by_words = {tuple(bare_words(each)): each.strip() for each in texts}
    return [text for words, text in by_words.items() if words and words != tuple(bare_words(original))]
