"""What every kind of log is read into."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_promptspec.errors import Location
from pytest_promptspec.prompts.messages import message_text
from pytest_promptspec.prompts.prompt import Message
from pytest_promptspec.targets.wire.chat import calls_in


@dataclass(frozen=True, slots=True)
class Rating:
    name: str
    value: str
    good: bool | None
    """None in the middle of its scale, or where the scale is unknown."""
    comment: str = ""


@dataclass(frozen=True, slots=True)
class Exchange:
    """Messages and tools are in the Chat form."""

    place: Location
    turns: Sequence[Message]
    """What led to the reply, without the logged prompt, which the suite's replaces."""
    reply: Message | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    context: Sequence[str] = ()
    """The passages that were retrieved."""
    vars: Mapping[str, Any] = field(default_factory=dict)
    had_prompt: bool = False
    trace: str = ""
    rating: Rating | None = None

    @property
    def output(self) -> str:
        """The reply's text, with its tool calls spelled out."""
        return message_text(self.reply) if self.reply else ""

    @property
    def calls(self) -> Sequence[Mapping[str, Any]]:
        """Those that the reply asks for."""
        return (self.reply or {}).get("tool_calls") or ()

    @property
    def question(self) -> str:
        """The last thing that the user said."""
        return next((message_text(each) for each in reversed(self.turns) if each["role"] == "user"), "")

    @property
    def digest(self) -> str:
        """The same in any export of the same conversation."""
        said = [[*map(message_text, self.turns)], self.output, self.vars]
        return hashlib.sha256(json.dumps(said, default=str).encode()).hexdigest()[:16]

    def replies(self) -> list["Exchange"]:
        """One for each turn of the assistant's, which ends there. The last is this one."""
        earlier = [
            replace(self, turns=self.turns[:at], reply=each)
            for at, each in enumerate(self.turns)
            if each["role"] == "assistant" and any(turn["role"] == "user" for turn in self.turns[:at])
        ]
        return [*earlier, self] if self.reply else earlier


def final_replies(exchanges: Sequence[Exchange]) -> list[Exchange]:
    """Without the steps of a tool loop that a later exchange holds whole."""

    def step(exchange: Exchange, message: Message) -> str:
        return repr([exchange.question, calls_in(message)])

    held = {step(each, turn) for each in exchanges for turn in each.turns if turn.get("tool_calls")}
    return [each for each in exchanges if not (each.reply and each.calls and step(each, each.reply) in held)]
