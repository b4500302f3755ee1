import csv
import gzip
import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_promptspec.files import record_stream
from pytest_promptspec.logs.reading import read_logs

EXPORTS = Path(__file__).parent / "exports"
CALL = {
    "id": "call_1",
    "type": "function",
    "function": {"name": "find_order", "arguments": '{"order": "1042"}'},
}
TURNS = [
    {"role": "user", "content": "Where is order 1042?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "shipped on 2026-03-04", "tool_call_id": "call_1"},
]
REPLY = "It shipped on 4 March."


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="log.jsonl", **options):
        text = content if isinstance(content, str | bytes) else lines(content)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_logs([name], **options)

    return read


def lines(rows):
    return "".join(json.dumps(each) + "\n" for each in rows)


def table(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {key: json.dumps(each) if isinstance(each, dict | list) else each for key, each in row.items()}
        )
    return text.getvalue()


def chat(question, reply="Yes.", **more):
    return {
        "messages": [{"role": "user", "content": question}, {"role": "assistant", "content": reply}],
        **more,
    }


def observation(id, trace="t", kind="GENERATION", input="Hi", output="Hello", **more):
    return {"id": id, "trace_id": trace, "type": kind, "input": input, "output": output, **more}


def otlp(*spans):
    def span(number, values):
        pairs = [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]
        return {"traceId": "ab", "spanId": str(number), "parentSpanId": "root", "attributes": pairs}

    return {"resourceSpans": [{"scopeSpans": [{"spans": [span(*each) for each in enumerate(spans)]}]}]}


def assert_is_the_conversation(log, has_tools=True):
    (exchange,) = log.entries
    assert (exchange.turns, exchange.output, exchange.had_prompt) == (TURNS, REPLY, True)
    assert [
        (each["function"]["name"], each["function"]["parameters"]["required"]) for each in exchange.tools
    ] == ([("find_order", ["order"])] if has_tools else [])


@pytest.mark.parametrize("file", sorted(EXPORTS.iterdir()), ids=lambda file: file.stem)
def test_what_a_real_sdk_exported(file):
    """benchmarks/logs/export.py made these. OpenTelemetry's own instrumentation records no tools."""
    assert_is_the_conversation(read_logs([str(file)]), has_tools=file.stem != "genai")


@pytest.mark.parametrize("name", ["langsmith", "langsmith-langchain", "langsmith-anthropic"])
@pytest.mark.parametrize(
    ("file", "write"),
    [
        ("runs.csv", table),
        ("runs.json", lambda runs: json.dumps(runs[::-1], indent=2)),
        ("runs.json", lambda runs: json.dumps({"runs": runs})),
        ("runs.json", lambda runs: json.dumps(runs[0] | {"child_runs": runs[1:]})),
        ("runs.jsonl.gz", lambda runs: gzip.compress(lines(runs).encode())),
    ],
)
def test_langsmith_in_each_layout(read, name, file, write):
    runs = list(map(json.loads, (EXPORTS / f"{name}.jsonl").read_text().splitlines()))
    assert_is_the_conversation(read(write(runs), file))


@pytest.mark.parametrize("name", ["langfuse", "langfuse-langchain", "langfuse-responses"])
@pytest.mark.parametrize("layout", ["csv", "lines", "api", "page"])
def test_langfuse_in_each_layout(read, name, layout):
    rows = []
    for scope in json.loads((EXPORTS / f"{name}.jsonl").read_text())["resourceSpans"][0]["scopeSpans"]:
        for span in scope["spans"]:
            values = {
                each["key"].rpartition(".")[2]: each["value"].get("stringValue")
                for each in span["attributes"]
            }
            times = {
                "start_time": span["startTimeUnixNano"],
                "parent_observation_id": span.get("parentSpanId"),
            }
            rows.append(
                observation(
                    span["spanId"],
                    "t",
                    values["type"].upper(),
                    values["input"],
                    values.get("output"),
                    **times,
                )
            )
    score = {"id": "s", "trace_id": "t", "name": "user-feedback", "value": 0, "comment": "Too late."}
    camel = json.loads(json.dumps([*rows, score]).replace('"trace_id"', '"traceId"'))
    log = {
        "csv": lambda: read(table(rows), "o.csv") and read(table([score]), "s.csv") and read_logs(["."]),
        "lines": lambda: read([score, *rows]),
        "api": lambda: read([{"data": camel, "meta": {}}]),
        "page": lambda: read([{"trace": {"id": "t", "scores": camel[-1:]}, "observations": camel[:-1]}]),
    }[layout]()
    assert_is_the_conversation(log)
    assert (log.exchanges[0].rating.good, log.exchanges[0].rating.comment) == (False, "Too late.")


def test_a_broken_record_is_named_and_costs_no_other(read):
    text = (
        lines([chat("a")])
        + '{"messages": [{"role": "us\nINFO started\n[warn] slow\n'
        + lines([{"x": 1}, chat("b")])
    )
    log = read(text)
    assert [each.question for each in log.exchanges] == ["a", "b"]
    assert [each.place.line for each in log.unread] == [2, 3, 4, 5]
    assert log.notes()[:2] == [
        "4 records could not be read:",
        "  log.jsonl:2: not valid JSON: it is cut short.",
    ]


def test_a_list_goes_on_after_a_broken_record_and_is_missed_if_cut(read):
    text = json.dumps([chat(each) for each in "abc"], indent=2).replace('"b"', "b")
    log = read(text, "log.json")
    assert ([each.question for each in log.exchanges], len(log.unread)) == (["a", "c"], 1)
    assert "cut short" in read(text.removesuffix("]"), "log.json").unread[-1].problem


def test_a_conversation_with_a_broken_turn_is_not_read(read):
    log = read(lines(chat("a")["messages"]) + "{oops\n" + lines(chat("b")["messages"]))
    assert not log.exchanges and len(log.unread) == 1


@pytest.mark.parametrize("size", [7, 64, 301])
@pytest.mark.parametrize("layout", ["lines", "list", "indented", "csv"])
def test_a_large_file_is_read_in_pieces(read, monkeypatch, size, layout):
    monkeypatch.setattr(record_stream, "_PIECE", max(size, 12))
    rows = [chat(f"é 🚲\n{number}") for number in range(20)]
    text = {"lines": lines(rows), "csv": table(rows)}.get(layout) or json.dumps(
        rows, ensure_ascii=False, indent=2 if layout == "indented" else None
    )
    log = read(text.replace("\n", "\r\n"), "log.csv" if layout == "csv" else "log.json")
    assert [each.question for each in log.entries] == [each["messages"][0]["content"] for each in rows]


def test_a_trace_with_no_content_or_a_failed_call_is_named(read):
    failed = observation("1", output=None, level="ERROR", status_message="429")
    log = read([otlp({"gen_ai.operation.name": "chat"}), failed, observation("2", "u", "SPAN", None, None)])
    assert "capture of content" in log.unread[0].problem and 'call failed: "429"' in log.unread[1].problem
    assert log.notes()[-1] == "Left out 1 trace with no call of a model."


def test_the_call_that_gave_the_apps_answer_is_the_one(read):
    inner = {"parent_observation_id": "r"}
    rows = [
        observation("1", output="billing", name="route", **inner),
        observation("2", output="Hello", **inner),
        observation("3", output="A greeting", **inner),
        observation("r", kind="SPAN"),
    ]
    assert [each.output for each in read(rows).entries] == ["Hello"]
    assert [each.output for each in read(rows[:3]).entries] == ["billing", "Hello", "A greeting"]
    assert [each.output for each in read(rows, span="route").entries] == ["billing"]


def test_retrieved_passages_are_the_context(read):
    asked = {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": "Hi"}
    log = read(
        [
            otlp(
                {"openinference.span.kind": "LLM", **asked, "output.value": "Hello"},
                {
                    "openinference.span.kind": "RETRIEVER",
                    "retrieval.documents.0.document.content": "Open at 9.",
                },
            )
        ]
    )
    assert log.exchanges[0].context == ("Open at 9.",)


def test_a_response_that_the_server_continued_has_its_earlier_turns(read):
    call = {"type": "function_call", "call_id": "call_1", **CALL["function"]}
    result = {"type": "function_call_output", "call_id": "call_1", "output": TURNS[2]["content"]}
    first = {"request": {"input": TURNS[0]["content"]}, "response": {"id": "r1", "output": [call]}}
    second = {"request": {"previous_response_id": "r1", "input": [result]}, "response": REPLY}
    assert read([first, second]).exchanges[1].turns == TURNS
    assert "not earlier in the log" in read([second]).unread[0].problem


@pytest.mark.parametrize(
    "text", ['{"answer": "Yes"}', "[1, 2]", '{"team": "billing", "urgent": true}', '"Hi," he said.']
)
def test_a_reply_or_a_question_in_json_stays_as_it_is(read, text):
    assert read([observation("1", output=text)]).exchanges[0].output == text
    assert read([{"model": "m", "input": text, "output": "Hi"}]).exchanges[0].question == text


@pytest.mark.parametrize(
    ("name", "values", "good"),
    [
        ("user_feedback", [0, 1], [False, True]),
        ("thumbs", [-1, 1], [False, True]),
        ("user-rating", [1, 3, 5], [False, None, True]),
        ("rating", [1], [None]),
        ("csat", [2, 9], [False, True]),
        ("feedback", ["thumbs_down", "Good", True], [False, True, True]),
        ("thumbs_down", [1, 0], [False, None]),
        ("thumbs_up_down", [1, 0], [True, False]),
    ],
)
def test_ratings_on_any_scale(read, name, values, good):
    rows = [observation("1", f"t{at}") for at in range(len(values))]
    scores = [{"trace_id": f"t{at}", "name": name, "value": value} for at, value in enumerate(values)]
    assert [each.rating.good for each in read(rows + scores).exchanges] == good


def test_other_scores_count_only_when_named(read):
    stats = {"toxicity": {"n": 1, "avg": 0}, "correct": {"n": 2, "avg": 0.0, "comments": ["No."]}}
    run = {"id": "r", "run_type": "llm", "inputs": chat("Hi"), "feedback_stats": stats}
    assert read([run]).exchanges[0].rating is None and read([run]).other_scores == ["correct", "toxicity"]
    assert read([run], rating="correct").exchanges[0].rating.comment == "No."
    assert read([chat("a", rating=1), chat("b", rating=5)]).exchanges[0].rating.good is False


KEYS = ["role", "content", "messages", "input", "output", "type", "tool_calls", "parts", "name", "function"]
KEYS += ["tools", "choices", "response", "previous_response_id", "text", "generations", "image_url"]
ANYTHING = st.recursive(
    st.none()
    | st.integers(0, 2)
    | st.sampled_from(["user", "assistant", "tool", "text", "llm", "GENERATION", "[", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=5),
    max_leaves=15,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(ANYTHING, ANYTHING)
def test_any_record_is_read_or_named(tmp_path_factory, one, other):
    file = tmp_path_factory.getbasetemp() / "any.jsonl"
    turns = [{"role": "user", "content": one}, {"role": "assistant", "content": other}]
    file.write_text(lines([{"messages": turns}, {"input": one, "output": other}, chat("a", response=one)]))
    log = read_logs([str(file)])
    assert len(log.entries) == 3
    assert all(each.digest for each in log.exchanges)


def test_an_apps_own_keys_do_not_make_a_record_a_trace(read):
    own = {"id": "1", "trace_id": "t", "type": "chat", "score": 3, "data": [1]}
    flat = {"id": "2", "timestamp": 1, "user_id": "u", "input": "c", "output": "Hi", "rating": 2}
    log = read([chat("a", rating=5, **own), chat("b", **own), flat])
    assert [(each.question, each.rating and each.rating.good) for each in log.entries] == [
        ("a", True),
        ("b", None),
        ("c", False),
    ]


def test_a_streamed_reply_is_put_together(read):
    events = [
        {"choices": [{"delta": {"content": "Hel"}}]},
        {"choices": [{"delta": {"content": "lo"}, "finish_reason": "stop"}]},
    ]
    stream = "".join(f"data: {json.dumps(each)}\n\n" for each in events)
    log = read([{"request": {"input": "Hi"}, "response": each} for each in (events, stream, events[:1])])
    assert [each.output for each in log.exchanges] == ["Hello", "Hello"] and "broke off" in log.unread[
        0
    ].problem


def test_a_streamed_reply_of_gemini_is_put_together(read):
    events = [
        {"candidates": [{"content": {"parts": [{"text": "Hel"}]}}]},
        {"candidates": [{"content": {"parts": [{"text": "lo"}]}, "finishReason": "STOP"}]},
    ]
    request = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
    assert [each.output for each in read([{"request": request, "response": events}]).exchanges] == ["Hello"]


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (observation("1", input='[{"role": "user", "cont'), "its input is JSON that is broken"),
        (observation("1", output='{"role": "assistant", "cont'), "its output is JSON that is broken"),
        (observation("1", kind="SPAN", input={"ticket": 7}), "has no messages and no call"),
        ({"messages": TURNS[::2], "response": REPLY}, "not the call that led to it"),
    ],
)
def test_half_a_conversation_is_named(read, record, problem):
    (unread,) = read([record]).entries
    assert problem in unread.problem


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "- {role: user, content: 1.10}\n- {role: assistant, content: no}\n"),
        ("a.yml", "messages: [{role: Human, content: 1.10}]\nresponse: no\n"),
        ("a.csv", "Chats of March\n\nRole;Content\nuser;1.10\nassistant;no\n"),
        ("a.csv", "Input,Output\n1.10,no\n"),
        ("a.txt", '[[{"role": "user", "content": "1.10"}, {"role": "assistant", "content": "no"}]]'),
        ("a.jsonl", '{"request": {"body": {"input": "1.10"}}, "response": {"body": {"output": "no"}}}'),
    ],
)
def test_a_log_that_a_person_wrote(read, name, text):
    assert [(each.question, each.output) for each in read(text, name).entries] == [("1.10", "no")]
