"""Each format reads back what it writes, and a stream adds up to the whole reply."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_promptspec.errors import SampleError
from pytest_promptspec.targets.reply import Request, ToolCall
from pytest_promptspec.targets.wire import format_of_reply, format_of_request, wire_format
from pytest_promptspec.targets.wire.events import events_in
from pytest_promptspec.targets.wire.turns import call_of, tool_of
from tests.support.native import claude, converse, gemini
from tests.support.replies import message, responded
from tests.support.server import completion

WORDS = st.text(min_size=1).filter(str.strip)
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.mark.parametrize("name", ["chat", "responses", "anthropic", "gemini", "bedrock"])
@given(texts=st.lists(WORDS, min_size=5, max_size=5), arguments=st.dictionaries(WORDS, st.integers()))
def test_a_request_reads_back(name, texts, arguments):
    ids = ["call00100", "call00101"]  # Gemini sends none, and its reader gives these.
    messages = [
        {"role": "system", "content": texts[0]},
        {"role": "user", "content": [{"type": "text", "text": texts[1]}, IMAGE]},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [call_of(each, "stock", arguments) for each in ids],
        },
        {"role": "tool", "tool_call_id": ids[0], "content": texts[2]},
        {"role": "tool", "tool_call_id": ids[1], "content": texts[3]},
        {"role": "assistant", "content": texts[4]},
    ]
    tools = [tool_of("stock", "Counts.", {"type": "object", "properties": {"item": {"type": "string"}}})]
    wire = wire_format(name)
    body = wire.body("big", {}, Request(messages, tools=tools))
    asked = wire.read_request(body)
    assert (asked.messages, asked.tools, format_of_request(body)) == (messages, tools, wire)


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("chat", completion("Hi")),
        ("responses", responded(message("Hi"))),
        ("anthropic", claude("Hi")),
        ("gemini", gemini("Hi")),
        ("bedrock", converse("Hi")),
    ],
)
def test_a_format_is_known_by_its_reply(name, reply):
    assert format_of_reply(reply) is wire_format(name)
    assert wire_format(name).read(reply).text == "Hi"


def test_blank_fields_are_no_calls():
    blank = {"name": "", "arguments": ""}
    call = {"id": "a", "custom": {"name": "", "input": ""}, "function": {"name": "stock", "arguments": "{}"}}
    read = wire_format("chat").read
    assert read(completion("Hi", function_call=blank)).tool_calls == ()
    assert read(completion("", function_call=blank, tool_calls=[call])).tool_calls == (
        ToolCall("stock", {}, "a"),
    )


def test_tools_that_an_item_adds_are_read():
    added = {"type": "namespace", "name": "shop", "tools": [{"type": "function", "name": "stock"}]}
    items = [{"type": "additional_tools", "role": "developer", "tools": [added]}, {"id": "stored"}]
    asked = wire_format("responses").read_request({"input": items})
    assert (asked.messages, asked.tools) == ([], [tool_of("stock", None, None)])


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)


CALL = {"type": "function_call", "name": "stock", "arguments": '{"n": 1}', "call_id": "a"}
THINKING = {"type": "reasoning", "summary": [{"text": "Hmm"}]}
STREAMS = {
    "chat": [
        delta(role="assistant", reasoning_content="Hmm", content=None),
        delta(content="Hel"),
        delta(
            content="lo", tool_calls=[{"index": 0, "id": "a", "function": {"name": "stock", "arguments": ""}}]
        ),
        delta(tool_calls=[{"index": 0, "id": None, "function": {"name": "", "arguments": '{"n": 1}'}}]),
        completion(None, "tool_calls", usage=(7, 3)),
    ],
    "responses": [
        *({"type": "response.output_item.done", "item": each} for each in (THINKING, message("Hello"), CALL)),
        {"type": "response.completed", "response": responded()},
    ],
    "anthropic": [
        {"type": "message_start", "message": claude(stop=None, input_tokens=7, output_tokens=1)},
        *block(0, {"type": "thinking", "thinking": ""}, {"thinking": "Hmm"}, {"signature": "sealed"}),
        *block(1, {"type": "text", "text": ""}, {"text": "Hel"}, {"text": "lo"}),
        *block(
            2, {"type": "tool_use", "id": "a", "name": "stock", "input": {}}, {"partial_json": '{"n": 1}'}
        ),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 3}},
    ],
    "gemini": [
        gemini({"text": "Hmm", "thought": True}, "Hel", stop=None),
        gemini("lo", {"functionCall": {"id": "a", "name": "stock", "args": {"n": 1}}}, stop=None),
        gemini(promptTokenCount=7, candidatesTokenCount=3),
    ],
}


def streamed(name, events, end="\n"):
    text = "".join(f": alive{end}{end}event: x{end}data: {json.dumps(each)}{end}{end}" for each in events)
    wire = wire_format(name)
    return wire.read(wire.from_events(events_in(f"{text}data: [DONE]{end}{end}")))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_adds_up(name, end):
    reply = streamed(name, STREAMS[name], end)
    assert (reply.text, reply.reasoning, reply.finish_reason) == ("Hello", "Hmm", "tool_calls")
    assert (reply.input_tokens, reply.output_tokens) == (7, 3)
    assert reply.tool_calls == (ToolCall("stock", {"n": 1}, "a"),)


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_that_stops_early_or_holds_an_error_is_no_reply(name):
    whole = STREAMS[name]
    for events in [*(whole[:length] for length in range(len(whole))), [*whole, {"error": {"message": "no"}}]]:
        with pytest.raises(SampleError, match="broke off"):
            streamed(name, events)


def test_a_stream_may_end_with_its_usage_and_no_reason():
    assert (
        streamed("chat", [delta(content="Hi"), {"choices": [], "usage": {"prompt_tokens": 7}}]).text == "Hi"
    )


def test_a_judges_schema_replaces_geminis_own():
    own = {"generationConfig": {"response_schema": {"type": "STRING"}, "topK": 3}}
    judges = {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}}}
    config = wire_format("gemini").body("big", own | judges, Request([]))["generationConfig"]
    assert config.keys() == {"topK", "responseMimeType", "responseJsonSchema"}
