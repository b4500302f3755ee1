"""One narrow question to a small model. Its examples are in prompts/, and the answer is a few named texts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import RootModel

from pytest_promptspec.drafting.inputs import TEXT
from pytest_promptspec.errors import SampleError, quoted
from pytest_promptspec.targets.calling.ask import FIXER, PromptFiles, ask, json_format, object_in, paragraphs
from pytest_promptspec.targets.calling.caller import Caller
from pytest_promptspec.targets.model import Model

_QUOTED_CHARACTERS = 400
YES_OR_NO = {"type": "string", "enum": ["yes", "no"]}
_MOST_TOKENS = 200
_TEMPERATURE_OF_LATER_TRIES = 0.8
_PROMPTS = PromptFiles(__file__)


class Answer(RootModel[dict[str, str | list[str]]]):
    def text(self, field: str) -> str:
        return " ".join(self.texts(field))

    def texts(self, field: str) -> list[str]:
        value = self.root.get(field, [])
        texts = (" ".join(each.split()) for each in ([value] if isinstance(value, str) else value))
        return list(filter(None, texts))


@dataclass(frozen=True)
class Asker:
    caller: Caller
    model: Model
    temperature: float = 0.2
    sample: int = 1
    hint: str = ""

    @property
    def bolder(self) -> Self:
        """For a later try, which would otherwise repeat the first."""
        return replace(self, temperature=_TEMPERATURE_OF_LATER_TRIES)

    async def __call__(self, job: str, shown: str, /, **fields: Any) -> Answer:
        """`fields` are schemas. Raises SampleError if the last one comes back empty."""
        messages = _PROMPTS.messages(job, paragraphs(shown, self.hint and f"The author says: {self.hint}"))
        reply = await ask(
            self.caller,
            self.model,
            messages,
            json_format(**fields) | {"temperature": self.temperature},
            lambda reply: reply,
            role=FIXER,
            sample=self.sample,
            small_cap=_MOST_TOKENS,
        )
        if (answer := object_in(reply, Answer)) is None or not answer.text([*fields][-1]):
            raise SampleError(f"its reply is not a proposal: {quoted(reply.text, 80)}")
        return answer

    async def order_to_write_like(self, text: str) -> str:
        """Unless it is told the language by name, it writes English."""
        answer = await replace(self, temperature=0, sample=1, hint="")("language", cut(text), language=TEXT)
        return f"Write in {answer.text('language')}."


def listed(title: str, lines: Iterable[str]) -> str:
    return f"{title}:\n{text}" if (text := "\n".join(lines)) else ""


def cut(text: str) -> str:
    """JSON stays as it is, since escaped quotes would hide what is wrong with it."""
    is_json = text.startswith("{") and len(text) <= _QUOTED_CHARACTERS
    return " ".join(text.split()) if is_json else quoted(text, _QUOTED_CHARACTERS)
