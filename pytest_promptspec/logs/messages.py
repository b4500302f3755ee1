"""What was logged of one call, to an exchange.

The providers' own formats are read by `targets.wire`. Tracing libraries spell messages in ways of their
own, which are first put into one of those.
"""

import contextlib
import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_promptspec.errors import InputError, Location, quoted, unknown
from pytest_promptspec.files.data import as_text
from pytest_promptspec.logs.exchange import Exchange
from pytest_promptspec.prompts.prompt import Message
from pytest_promptspec.targets import wire
from pytest_promptspec.targets.wire import anthropic, chat, gemini, responses
from pytest_promptspec.targets.wire.events import events_in
from pytest_promptspec.targets.wire.turns import Attachment, call_of, parts_of, text_part, tool_of

SHAPES = 'A log is a list of {"role", "content"} messages, or an object with that list under "messages".'
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system", "function": "tool"}
_ROLES |= {role: role for role in ("system", "user", "assistant", "tool")}
_RESPONSES_ITEM = re.compile(r"reasoning|item_reference|additional_tools|\w+_call(?:_output)?|mcp_\w+")
_THINKING = ("thinking", "redacted_thinking", "reasoning")
_QUESTION_KEYS = ("input", "question", "query", "message", "text", "user_input")
_ANSWER_KEYS = ("message", "output", "answer", "response", "reply", "result", "text")


@functools.lru_cache(maxsize=1000)
def _key(name: str) -> str:
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()


def keyed(data: Any) -> dict[str, Any]:
    """With traceId and "Trace ID" as trace_id."""
    return {_key(name): value for name, value in data.items()} if isinstance(data, dict) else {}


def parsed(value: Any) -> Any:
    """An export holds JSON inside text, at times twice over. Other text stays as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        with contextlib.suppress(ValueError):
            return parsed(json.loads(value))
    return value


def exchange_of(place: Location, asked: Any, answered: Any, tools: Any = ()) -> Exchange:
    """With nothing `answered`, a last turn of the assistant's is the reply. Raises InputError."""
    messages, offered = _request(asked)
    start = next((at for at, each in enumerate(messages) if each["role"] != "system"), len(messages))
    turns, reply = _joined(messages[start:]), reply_of(answered)
    if reply is None and turns and turns[-1]["role"] == "assistant":
        reply = turns.pop()
    if not any(each["role"] == "user" for each in turns):
        raise InputError("the log has no message from the user.")
    called = {call["id"] for each in turns for call in each.get("tool_calls", ())}
    if any(each["role"] == "tool" and each["tool_call_id"] not in called for each in turns):
        raise InputError("it has a tool's result, and not the call that led to it.")
    declared = _tools(json.dumps([*offered, *(parsed(tools) or ())]))
    return Exchange(place, turns, reply, declared, had_prompt=start > 0)


def _request(logged: Any) -> tuple[list[Message], list[Any]]:
    data = parsed(logged)
    if isinstance(data, list):
        return _conversation(data)
    if isinstance(data, str) and data.strip():
        if re.match(r'\s*(?:\[\s*\{|\{)\s*"', data):
            raise InputError("its input is JSON that is broken or cut short.")
        return [{"role": "user", "content": data}], []
    fields = keyed(data)
    if "role" in fields:
        return _conversation([data])
    if "contents" in fields:
        asked = wire.wire_format("gemini").read_request(data)
        return asked.messages, asked.tools
    for name in ("messages", *_QUESTION_KEYS, "body", "kwargs", "args"):
        if inner := fields.get(name):
            # Beside a model's name, text is what the user typed, even if that is JSON.
            messages, tools = _request(
                [inner] if isinstance(inner, str) and "model" in fields and name != "messages" else inner
            )
            prompt = [{"role": "system", "content": ""}] if fields.keys() & {"system", "instructions"} else []
            return [*prompt, *messages], [
                *tools,
                *(parsed(fields.get("tools") or fields.get("functions")) or ()),
            ]
    raise InputError(f"found no messages. {SHAPES}")


def _conversation(items: Sequence[Any]) -> tuple[list[Message], list[Any]]:
    if len(items) == 1 and isinstance(items[0], list) and not isinstance(items[0][0], str):
        items = items[0]  # LangChain logs a batch of one.
    if len(items) == 1 and isinstance(items[0], str):
        items = [{"role": "user", "content": items[0]}]
    messages: list[Message] = []
    tools = []
    for item in map(_fields, items):
        match item:
            # Langfuse's handler for LangChain logs the tools on offer as messages.
            case {"role": "tool", "content": {"function": {"name": _}} | {"input_schema": _} as tool}:
                tools.append(tool)
            case {"type": str(kind)} if _RESPONSES_ITEM.fullmatch(kind):
                asked = responses.read_request({"input": [item]})
                messages, tools = messages + asked.messages, tools + asked.tools
            case _:
                messages += _messages(item)
    return messages, tools


def _fields(item: Any) -> dict[str, Any]:
    match item:
        case {"lc": _, "kwargs": dict(inner), "id": [*_, str(kind)]}:
            return {"role": kind.removesuffix("Chunk").removesuffix("Message")} | inner
        case {"type": role, "data": {"content": _} as inner}:
            return {"role": role, **inner}
        case [str(role), content]:
            return {"role": role, "content": content}
    if not (fields := keyed(item)):
        raise InputError(f"{quoted(as_text(item), 60)} has no role. {SHAPES}")
    return fields


def _messages(item: dict[str, Any]) -> list[Message]:
    """Several, where a turn of the user's holds the results of tools."""
    spelled = as_text(item.get("role") or item.get("type")).strip().lower()
    if not (role := _ROLES.get(spelled)):
        problem = unknown("role", spelled, set(_ROLES.values())) if spelled else "a message has no role."
        raise InputError(f"{problem} {SHAPES}")
    content = item.get("content", item.get("parts"))
    if content is None and role == "user":
        raise InputError('a message from the user has no "content".')
    calls = parsed(item.get("tool_calls")) or (item.get("additional_kwargs") or {}).get("tool_calls") or ()
    item = item | {"role": role, "tool_calls": list(map(_call, calls))}
    if not isinstance(content, list) or (role == "tool" and not all(map(_is_part, content))):
        text = as_text(item.get("refusal") if content is None else content)
        return chat.read_request({"messages": [item | {"content": text}]}).messages
    blocks = [block for each in content for block in _blocks(each)]
    body = {"messages": [item | {"content": blocks}]}
    read = (wire.format_of_request(body) or chat).read_request(body).messages
    if read[-1]["role"] == role and item["tool_calls"]:  # LangChain has each call as a block too.
        read[-1]["tool_calls"] = item["tool_calls"]
    if role == "tool":
        read[-1].setdefault("tool_call_id", item.get("tool_call_id") or "")
    return list(read)


def _is_part(data: Any) -> bool:
    return isinstance(data, dict) and data.get("type") in (
        "text",
        "tool_call_response",
        "tool_result",
        "image",
    )


def _blocks(part: Any) -> Iterator[Any]:
    """OpenTelemetry's and LangChain's parts, as Anthropic's blocks."""
    match part:
        case {"type": kind} if kind in _THINKING:
            pass
        case {"type": "text" | "input_text" | "output_text"}:
            yield text_part(as_text(part.get("text", part.get("content"))))
        case {"type": "refusal" | "input_image" | "input_file"}:
            asked = responses.read_request({"input": [{"role": "user", "content": [part]}]})
            yield from parts_of(asked.messages[0]["content"])
        case {"type": "tool_call" | "function_call", "name": name}:
            arguments = parsed(part.get("arguments", part.get("args")))
            yield {
                "type": "tool_use",
                "id": part.get("call_id") or part.get("id"),
                "name": name,
                "input": arguments,
            }
        case {"type": "tool_call_response"}:
            result = as_text(part.get("response", part.get("result")))
            yield {"type": "tool_result", "tool_use_id": part.get("id"), "content": result}
        case {"type": "blob", "content": data}:
            yield Attachment(part.get("mime_type") or "image/png", data).part
        case {"type": "uri", "uri": url}:
            yield Attachment(part.get("mime_type") or "image/*", url=url).part
        case dict():
            yield part
        case _:
            yield text_part(as_text(part))


def _call(call: Any) -> dict[str, Any]:
    called = call.get("function") or call.get("custom") or call
    if not called.get("name"):
        raise InputError("a tool call has no name.")
    arguments = called.get("arguments", called.get("args", called.get("input")))
    return call_of(as_text(call.get("id")), called["name"], arguments)


def _joined(messages: Sequence[Message]) -> list[Message]:
    """Without reasoning. A turn's words and calls are one message, and each call and result has an id."""
    turns: list[Message] = []
    waiting: list[str] = []
    for message in messages:
        turn: Message = {key: message[key] for key in ("role", "content", "tool_call_id") if key in message}
        if turn["role"] == "tool":
            if waiting and turn.get("tool_call_id") not in waiting:
                turn["tool_call_id"] = waiting[0]
            waiting = [each for each in waiting if each != turn["tool_call_id"]]
        if calls := message.get("tool_calls"):
            if not (turns and turns[-1]["role"] == "assistant"):
                turns.append({"role": "assistant", "content": turn["content"] or None})
                waiting = []
            elif turn["content"]:
                turns[-1]["content"] = "\n\n".join(filter(None, [turns[-1]["content"], turn["content"]]))
            for call in calls:
                waiting.append(call["id"] or f"call_{len(turns)}_{len(waiting)}")
                turns[-1].setdefault("tool_calls", []).append(call | {"id": waiting[-1]})
        elif turn["role"] != "assistant" or turn["content"]:
            turns.append(turn)
    return turns


def reply_of(logged: Any) -> Message | None:
    data = parsed(logged)
    if data is None or data == "":
        return None
    if isinstance(data, str) and re.match(r'\s*\[?\s*\{\s*"(?:role|choices|generations)"', data):
        raise InputError("its output is JSON that is broken or cut short.")
    data = _unstreamed(data)
    if found := wire.format_of_reply(data):
        with contextlib.suppress(*wire.MALFORMED):  # A log may keep only a part of the body.
            reply = found.read(data)
            calls = [call_of(each.id, each.name, each.arguments) for each in reply.tool_calls]
            return _said([{"role": "assistant", "content": reply.text or reply.refusal, "tool_calls": calls}])
    fields = keyed(data)
    match fields or data:
        case {"error": error} if error and fields.keys() <= {"error", "type", "request_id"}:
            raise InputError(f"the call failed: {quoted(as_text(error), 80)}")
        case {"generations": [[first, *_], *_] | [first, *_]} | {"choices": [first, *_]}:
            return reply_of(keyed(first).get("message") or keyed(first).get("text"))
        case {"body": body}:
            return reply_of(body)
        case {"messages": [*_, last]}:
            return reply_of(last)
        case (
            {"role": _}
            | {"lc": _}
            | {"tool_calls": _}
            | {"content": list()}
            | {"type": "ai" | "function_call"}
        ):
            return _said(_conversation([data if "lc" in fields else {"role": "assistant"} | fields])[0])
        case [*items] if items and all(map(_is_item, items)):
            # A list of messages is a turn's items, or else the choices that were asked for.
            items = items[:1] if "finish_reason" in items[0] else items
            return _said(_conversation([{"role": "assistant"} | each for each in items])[0])
    if inner := next((name for name in (*_ANSWER_KEYS, "content") if fields.keys() == {name}), None):
        if not isinstance(logged, str) or not isinstance(fields[inner], str):
            return reply_of(fields[inner])
    elif isinstance(fields.get("output"), list):
        return reply_of(fields["output"])
    # What is left is the reply itself, which may well be JSON.
    return {"role": "assistant", "content": as_text(data if isinstance(data, str) else logged)}


def _unstreamed(data: Any) -> Any:
    """A proxy logs a streamed reply as its events."""
    is_stream = isinstance(data, str) and re.match(r"(?:event: \S+\s+)?data: ?\{", data)
    match events_in(data) if is_stream else data:
        case [{"choices": _}, *_] as events:
            return chat.from_events(events)
        case [{"type": "message_start"}, *_] as events:
            return anthropic.from_events(events)
        case [{"type": "response.created"}, *_] as events:
            return responses.from_events(events)
        case [{"candidates": [{"content": {"parts": _}}, *_]}, *_] as events:
            return gemini.from_events(events)
    return data


def _is_item(data: Any) -> bool:
    return isinstance(data, dict) and bool(
        "role" in data
        or isinstance(data.get("content"), list)
        or _RESPONSES_ITEM.fullmatch(str(data.get("type")))
    )


def _said(messages: Sequence[Message]) -> Message | None:
    own = [each for each in _joined(messages) if each["role"] == "assistant"]
    return own[-1] if own else None


@functools.lru_cache(maxsize=100)  # Every record repeats them, and one copy is enough.
def _tools(spelled: str) -> Sequence[Mapping[str, Any]]:
    found = {}
    for each in map(parsed, json.loads(spelled)):
        function = each.get("function") or each
        schema = parsed(function.get("parameters") or function.get("input_schema"))
        if isinstance(name := function.get("name"), str):
            description = as_text(function.get("description"))
            found[name] = tool_of(name, description, schema if isinstance(schema, dict) else None)
    return tuple(found.values())
