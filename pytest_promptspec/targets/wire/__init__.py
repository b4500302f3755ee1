"""The providers' wire formats, each written and read in one module, on plain JSON.

The rest of the package speaks Chat Completions. Each of chat, responses, anthropic, gemini and
bedrock has:

- `body(name, params, request)`: the body to send
- `read(data)`: the Reply in a reply's body
- `read_request(data)`: the model, messages and tools in a request's body
- `from_events(events)`: the whole body of a streamed reply, given `events.events_in(text)`.
  Bedrock has none, since its stream is binary.

A reader raises one of `MALFORMED` on data of another shape, and a SampleError on a reply that broke off.
"""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

MALFORMED = (KeyError, IndexError, TypeError, AttributeError)


def wire_format(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def format_of_reply(data: Any) -> ModuleType | None:
    match data:
        case {"choices": list()}:
            return wire_format("chat")
        case {"output": list()}:
            return wire_format("responses")
        case {"output": {"message": dict()}}:
            return wire_format("bedrock")
        case {"content": list(), "stop_reason": _}:
            return wire_format("anthropic")
        case {"candidates": list()} | {"promptFeedback": dict()}:
            return wire_format("gemini")
    return None


def format_of_request(data: Any) -> ModuleType | None:
    """For a body with no path. A conversation of plain text reads the same as Chat's or Anthropic's."""
    match data:
        case {"contents": _}:
            return wire_format("gemini")
        case {"messages": list(messages)}:
            return wire_format(_format_of_messages(data, messages))
        case {"input": str() | list()}:
            return wire_format("responses")
    return None


def _format_of_messages(data: Mapping[str, Any], messages: list[Any]) -> str:
    contents = [each.get("content") for each in messages if isinstance(each, dict)]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    types = {str(block.get("type", "")) for block in blocks if isinstance(block, dict)}
    if types == {""}:
        return "bedrock"
    tools = [each for each in data.get("tools") or () if isinstance(each, dict)]
    has_own_blocks = types & {"tool_use", "tool_result", "image", "document", "redacted_thinking"}
    is_anthropic = "system" in data or has_own_blocks or any("input_schema" in each for each in tools)
    return "anthropic" if is_anthropic else "chat"
