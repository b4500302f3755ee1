"""Reads real recorded exchanges with our readers and with the vendors' SDKs, and compares the two.

Each request is also read into the Chat form, written again in its own format, and checked against the
vendor's types. The recordings are pydantic-ai's, under tests/models/cassettes in its repository.

pip install anthropic google-genai botocore
python benchmarks/providers/recorded.py FOLDER
"""

import json
import re
import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import anthropic
import botocore.parsers
import botocore.session
import botocore.validate
import genai_prices
import pydantic
import yaml
from anthropic.lib.streaming._beta_messages import accumulate_event
from anthropic.types.beta import message_create_params
from google.genai import types as google
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk, completion_create_params
from openai.types.responses import Response, response_create_params

from pytest_promptspec.errors import SampleError
from pytest_promptspec.targets.reply import Request
from pytest_promptspec.targets.wire import wire_format
from pytest_promptspec.targets.wire.events import events_in

CONVERSE = botocore.session.Session().get_service_model("bedrock-runtime").operation_model("Converse")


class Loader(yaml.CSafeLoader):
    pass


Loader.add_multi_constructor("tag:yaml.org,2002:python/", lambda loader, suffix, node: None)


def arguments(spelled):
    try:
        return json.loads(spelled or "{}")
    except ValueError:
        return spelled


def chat(data, events):
    if events:
        state = ChatCompletionStreamState()
        for event in events:
            state.handle_chunk(ChatCompletionChunk.construct(**event))
        whole = state.current_completion_snapshot
        usages = [each.get("usage") or each.get("x_groq", {}).get("usage") for each in events]
        data = {"usage": next(filter(None, reversed(usages)), None)}
    else:
        whole = ChatCompletion.construct(**data)
    message, usage = whole.choices[0].message, data.get("usage") or {}
    text = message.content or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    calls = [(each.function.name, arguments(each.function.arguments)) for each in message.tool_calls or ()]
    given = usage.get("prompt_tokens")
    return text, calls, given, usage and usage["total_tokens"] - given


def responses(data, events):
    whole = Response.construct(**(events[-1]["response"] if events else data))
    made = [each for each in whole.output if each.type == "function_call"]
    calls = [(each.name, arguments(each.arguments)) for each in made]
    usage = whole.usage
    return whole.output_text, calls, usage and usage.input_tokens, usage and usage.output_tokens


def claude(data, events):
    whole = None if events else anthropic.types.beta.BetaMessage.construct(**data)
    buffers = {}
    for event in events or ():
        if event["type"] != "ping":
            whole = accumulate_event(
                event=event, current_snapshot=whole, json_bufs=buffers, request_headers={}
            )
    text = "".join(each.text for each in whole.content if each.type == "text")
    calls = [(each.name, each.input) for each in whole.content if each.type == "tool_use"]
    usage = genai_prices.extract_usage(whole.to_dict(warnings=False), provider_id="anthropic").usage
    return text, calls, usage.input_tokens, usage.output_tokens


def gemini(data, events):
    pieces = [
        google.GenerateContentResponse._from_response(response=each, kwargs={}) for each in events or [data]
    ]
    calls = [(call.name, call.args or {}) for each in pieces for call in each.function_calls or ()]
    usage = pieces[-1].usage_metadata
    given = usage.prompt_token_count and usage.prompt_token_count + (usage.tool_use_prompt_token_count or 0)
    return (
        "".join(each.text or "" for each in pieces),
        calls,
        given,
        given and usage.total_token_count - given,
    )


def bedrock(data, events):
    sent = {"status_code": 200, "headers": {}, "body": json.dumps(data).encode()}
    whole = botocore.parsers.create_parser("rest-json").parse(sent, CONVERSE.output_shape)
    blocks, usage = whole["output"]["message"]["content"], whole["usage"]
    uses = [each["toolUse"] for each in blocks if "toolUse" in each]
    calls = [(each["name"], each["input"]) for each in uses if each.get("type") != "server_tool_use"]
    text = "".join(each.get("text", "") for each in blocks)
    return text, calls, usage["totalTokens"] - usage["outputTokens"], usage["outputTokens"]


VENDORS = {"chat": chat, "responses": responses, "anthropic": claude, "gemini": gemini, "bedrock": bedrock}


def same_text(ours, theirs):
    """An SDK leaves thinking in the text, and runs two messages together."""
    theirs = re.sub(r"(?s)^\s*(<(think|thinking|reasoning)>.*?</\2>\s*)+", "", theirs)
    return ours == theirs or ours.replace("\n", "") == theirs.replace("\n", "")


def format_at(address):
    ends = {
        "chat": r"/chat/completions",
        "responses": r"/responses",
        "anthropic": r"/v1/messages|/anthropic/models/[^/]+:(?:rawPredict|streamRawPredict)",
        "gemini": r":(?:generateContent|streamGenerateContent)",
        "bedrock": r"/converse",
    }
    path = address.partition("?")[0].rstrip("/")
    return next((name for name, end in ends.items() if re.search(f"(?:{end})$", path)), None)


def compare_reply(wire, name, data, stream):
    events = events_in(stream) if stream else None
    reply = wire.read(wire.from_events(events) if stream else data)
    try:
        text, calls, given, written = VENDORS[name](data, events)
    except Exception as error:
        return f"read by us alone ({type(error).__name__} in the SDK)"
    same = {
        "text": same_text(reply.text, text),
        "calls": [(each.name, each.arguments) for each in reply.tool_calls] == calls,
        "tokens": (reply.input_tokens or 0, reply.output_tokens or 0) == (given or 0, written or 0),
    }
    return "the same" if all(same.values()) else f"DIFFERS in {[key for key in same if not same[key]]}"


@cache
def adapter(name):
    kinds = {
        "chat": completion_create_params.CompletionCreateParamsNonStreaming,
        "responses": response_create_params.ResponseCreateParamsNonStreaming,
        "anthropic": message_create_params.MessageCreateParamsNonStreaming,
    }
    return pydantic.TypeAdapter(kinds[name])


def exhaust(value):
    """pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        value = value.values()
    if hasattr(value, "__iter__") and not isinstance(value, str | bytes):
        for each in value:
            exhaust(each)


def require_valid(name, body):
    if name == "bedrock":
        botocore.validate.validate_parameters({"modelId": "m", **body}, CONVERSE.input_shape)
    elif name == "gemini":
        for content in [*body["contents"], *filter(None, [body.get("systemInstruction")])]:
            google.Content.model_validate_json(json.dumps(content))
        for tool in body.get("tools", ()):
            google.Tool.model_validate(tool)
        google.GenerationConfig.model_validate(body["generationConfig"])
    else:
        exhaust(adapter(name).validate_python(body))


def compare_request(wire, name, data):
    asked = wire.read_request(data)
    schema = {"name": "reply", "schema": {"type": "object"}}
    params = {"max_tokens": 9, "response_format": {"type": "json_schema", "json_schema": schema}}
    body = wire.body("m", params, Request(asked.messages, tools=asked.tools))
    try:
        require_valid(name, body)
    except (pydantic.ValidationError, botocore.exceptions.ParamValidationError):
        return "INVALID"
    return "valid"


def body_of(message):
    """Parsed JSON, or else text."""
    body = message.get("parsed_body")
    if isinstance(body, dict):
        return body, None
    body = body or message.get("body")
    text = body.get("string", body.get("content", body)) if isinstance(body, dict) else body
    if isinstance(text, dict | list):
        return text, None
    text = text.decode(errors="replace") if isinstance(text, bytes) else text or ""
    try:
        return json.loads(text), None
    except ValueError:
        return None, text


def main(folder):
    tally, examples = Counter(), defaultdict(list)
    for path in sorted(folder.rglob("*.yaml")):
        for exchange in yaml.load(path.read_bytes(), Loader)["interactions"]:
            if "request" not in exchange:  # gRPC
                continue
            request, response = exchange["request"], exchange["response"]
            status = (
                response["status"]["code"] if isinstance(response["status"], dict) else response["status"]
            )
            if request["method"] != "POST" or status != 200 or not (name := format_at(request["uri"])):
                continue
            wire = wire_format(name)
            steps = {
                "replies": (compare_reply, *body_of(response)),
                "requests": (compare_request, body_of(request)[0]),
            }
            for side, (compare, *given) in steps.items():
                if not any(given):
                    tally[side, name, "not JSON in the recording"] += 1
                    continue
                try:
                    outcome = compare(wire, name, *given)
                except SampleError as error:
                    outcome = f"refused: {re.split(r'[:.] ', str(error))[0]}"
                except Exception as error:
                    outcome = f"BROKE with {error!r}"
                tally[side, name, outcome] += 1
                examples[side, name, outcome].append(f"{path.parent.name}/{path.stem}")
    for key, count in sorted(tally.items()):
        is_right = key[2] in ("the same", "valid")
        print(f"{count:5}", *key, *([] if is_right else list(dict.fromkeys(examples[key]))[:6]))


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit("Give the folder of the recordings, which are not a part of this project.")
    main(Path(sys.argv[1]))
