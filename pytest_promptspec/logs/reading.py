"""Files of any format to exchanges. What cannot be read is kept, with its place and the reason."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_promptspec.errors import InputError, Location, PromptspecError, quoted
from pytest_promptspec.files.data import as_text
from pytest_promptspec.files.record_stream import END_OF_LIST, SUFFIXES, Record, Unread, records_in, suffix_of
from pytest_promptspec.logs.exchange import Exchange, Rating, final_replies
from pytest_promptspec.logs.messages import SHAPES, exchange_of, keyed, parsed, reply_of
from pytest_promptspec.logs.ratings import Score, ratings_among
from pytest_promptspec.logs.spans import Span, spans_in
from pytest_promptspec.prompts.messages import message_text
from pytest_promptspec.report.words import counted
from pytest_promptspec.targets import wire

_UNREADABLE = (*wire.MALFORMED, PromptspecError, ValueError, RecursionError)
_MESSAGE_TYPES = ("reasoning", "function_call", "function_call_output", "human", "ai", "system", "tool")
_MOST_NAMED = 10
_RATING_KEYS = ("rating", "feedback", "user_feedback", "user_rating", "thumbs")
_LIST_KEYS = ("data", "runs", "traces")
_REPLY_KEYS = ("response", "output", "outputs", "completion", "reply", "answer")
_NOTHING: tuple[Any, ...] = (None, "", "{}", "null", "__REDACTED__", {})
_NO_CONTENT = (
    "the trace holds no messages. To record them, switch on the capture of content, "
    "as with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
)


@dataclass(frozen=True)
class Log:
    entries: Sequence[Exchange | Unread]
    """In the order of the files."""
    other_traces: int = 0
    """Those in which no model was called, such as a health check's."""
    other_scores: Sequence[str] = ()
    """The names of the scores that were not taken for users' ratings."""
    stray_ratings: int = 0
    """Those of traces that the log does not hold."""

    @property
    def exchanges(self) -> list[Exchange]:
        return [each for each in self.entries if isinstance(each, Exchange)]

    @property
    def unread(self) -> list[Unread]:
        return [each for each in self.entries if isinstance(each, Unread)]

    def notes(self, most: int | None = _MOST_NAMED) -> list[str]:
        """All that the log holds and its exchanges do not."""
        unread, lines = self.unread, []
        if unread:
            lines.append(f"{counted(len(unread), 'record')} could not be read:")
            lines += (f"  {each.place}: {each.problem}" for each in unread[:most])
            if most and len(unread) > most:
                lines.append(
                    f"  and {len(unread) - most:,} more, which promptspec review --list-unread names."
                )
        if self.other_traces:
            lines.append(f"Left out {counted(self.other_traces, 'trace')} with no call of a model.")
        if self.stray_ratings:
            lines.append(
                f"Left out {counted(self.stray_ratings, 'rating')} of traces that are not in the log."
            )
        if self.other_scores:
            names = ", ".join(quoted(each, 40) for each in self.other_scores[:_MOST_NAMED])
            lines.append(f"Not taken for users' ratings: {names}. To use one, pass review --rating NAME.")
        return lines


@dataclass(slots=True)
class _Trace:
    """What is kept of its spans, which may come in any order and from several files."""

    place: Location
    id: str
    calls: dict[str, tuple[str, Exchange]] = field(default_factory=dict)
    """By span, with its start."""
    unread: list[Unread] = field(default_factory=list)
    passages: list[str] = field(default_factory=list)
    root: Exchange | None = None
    """What the app as a whole was asked, and answered."""
    calls_a_model: bool = False


def read_logs(paths: Sequence[str], rating: str | None = None, span: str | None = None) -> Log:
    """`rating` names the score that is the users', and `span` the spans to read."""
    reader = _Reader(span)
    for file in _files(paths):
        for place, record in _with_messages_gathered(records_in(file)):
            reader.add(place, record)
    return reader.log(rating)


def _files(paths: Sequence[str]) -> Iterator[str]:
    for path in dict.fromkeys(paths):
        if not os.path.isdir(path):
            yield path
        elif inside := sorted(
            str(each) for each in Path(path).rglob("*") if suffix_of(each.name) in SUFFIXES
        ):
            yield from filter(os.path.isfile, inside)
        else:
            raise InputError(f"the folder has no file of the types {', '.join(SUFFIXES)}.", Location(path))


def _with_messages_gathered(records: Iterable[Record]) -> Iterator[Record]:
    """A list, or a file, of bare messages is one conversation."""
    gathered: list[Record] = []
    for place, record in itertools.chain(records, [(Location(""), END_OF_LIST)]):
        # With a broken turn left out, it would be another conversation.
        if _is_message(keyed(record)) or (gathered and isinstance(record, Unread)):
            gathered.append((place, record))
            continue
        if gathered:
            broken = [each for each in gathered if isinstance(each[1], Unread)]
            yield from broken or [(gathered[0][0], [each for _, each in gathered])]
            gathered = []
        if record is not END_OF_LIST:
            yield place, record


def _is_message(fields: Mapping[str, Any]) -> bool:
    return (
        "role" in fields
        or "lc" in fields
        or (fields.get("type") in _MESSAGE_TYPES and "trace_id" not in fields)
    )


class _Reader:
    def __init__(self, span_name: str | None) -> None:
        self._span_name = span_name
        self._entries: list[Exchange | Unread | _Trace] = []
        self._traces: dict[str, _Trace] = {}
        self._scores: list[Score] = []
        self._responses: dict[str, Exchange] = {}

    def add(self, place: Location, record: Any) -> None:
        if isinstance(record, Unread):
            self._entries.append(record)
            return
        try:
            fields = keyed(record)
            lists = (fields[key] for key in _LIST_KEYS if isinstance(fields.get(key), list))
            if "messages" not in fields and (inner := next(lists, None)):
                for each in inner:
                    self.add(place, each)
            elif (found := spans_in(fields)) is None:
                self._entries.append(self._call(place, record, fields))
            else:
                self._scores += _scores_beside(fields, as_text(fields.get("trace_id") or fields.get("id")))
                for each in found:
                    if isinstance(each, Score):
                        self._scores.append(each)
                    else:
                        self._span(place, each)
        except _UNREADABLE as error:
            self._entries.append(Unread(place, _problem(error)))

    def _call(self, place: Location, record: Any, fields: Mapping[str, Any]) -> Exchange:
        """A record of one call: a request, a request with its response, or a conversation."""
        if not isinstance(record, dict | list):
            raise InputError(f"found no messages. {SHAPES}")
        asked = fields.get("request") or fields.get("inputs") or record
        reply_key = next((key for key in _REPLY_KEYS if fields.get(key)), None)
        answered = record if "choices" in fields else fields.get(reply_key or "")
        exchange = self._exchange(place, asked, answered)
        id = as_text(fields.get("trace_id") or fields.get("id") or fields.get("custom_id"))
        # Several records may share an id, such as their conversation's.
        self._scores += _scores_beside(fields, _own_key(len(self._entries)))
        return replace(exchange, trace=id)

    def _exchange(self, place: Location, asked: Any, answered: Any, tools: Any = ()) -> Exchange:
        asked = parsed(asked)
        request = keyed(keyed(asked).get("body") or asked)
        thread = as_text(request.get("conversation"))
        if previous := request.get("previous_response_id"):
            asked = self._continued(request, previous)
        elif thread in self._responses:
            asked = self._continued(request, thread)
        exchange = exchange_of(place, asked, answered, tools)
        if thread:
            self._responses[thread] = exchange
        response = keyed(keyed(answered).get("body") or answered)
        if response.get("id") and "output" in response:
            self._responses[response["id"]] = exchange
        return exchange

    def _continued(self, request: dict[str, Any], previous: str) -> dict[str, Any]:
        """The Responses API can hold the earlier turns, and then a request does not."""
        if not (before := self._responses.get(previous)):
            raise InputError(
                f"it continues the response {quoted(previous, 60)}, which is not earlier in the log."
            )
        new = request.get("input") or []
        new = [{"role": "user", "content": new}] if isinstance(new, str) else new
        return request | {"input": [*before.turns, *filter(None, [before.reply]), *new]}

    def _span(self, place: Location, span: Span) -> None:
        id = span.trace or f"{place} {span.id}"
        if not (trace := self._traces.get(id)):
            trace = self._traces[id] = _Trace(place, span.trace)
            self._entries.append(trace)
        is_wanted = span.name == self._span_name if self._span_name else span.kind == "model"
        trace.calls_a_model |= is_wanted
        try:
            if span.kind == "retriever":
                trace.passages += _passages(span.output)
            elif is_wanted and span.error and not span.output:
                raise InputError(f"the call failed: {quoted(span.error, 80)}")
            elif is_wanted and span.input not in _NOTHING:
                exchange = self._exchange(place, span.input, span.output, span.tools)
                trace.calls[span.id or str(len(trace.calls))] = (span.started, exchange)
            elif span.is_root and span.output and not self._span_name:
                trace.root = _whole(place, span) or trace.root
        except _UNREADABLE as error:
            trace.unread.append(Unread(place, f"trace {quoted(span.trace, 40)}: {_problem(error)}"))

    def log(self, rating_name: str | None) -> Log:
        rated = ratings_among(self._scores, rating_name)
        ratings: dict[str, list[tuple[str, Rating]]] = {}
        for score, rating in rated:
            ratings.setdefault(score.trace, []).append((score.span, rating))
        entries: list[Exchange | Unread] = []
        others, seen = 0, set()
        for number, entry in enumerate(self._entries):
            if isinstance(entry, _Trace):
                found = _entries_of(entry, ratings.get(entry.id, []))
                entries += found
                others += not found
                seen.add(entry.id)
            elif isinstance(entry, Exchange):
                seen |= (keys := {entry.trace, _own_key(number)})
                own = (rating for key in keys for _, rating in ratings.get(key, ()))
                entries.append(replace(entry, rating=_worst(own)))
            else:
                entries.append(entry)
        unused = {each.name for each in self._scores} - {score.name for score, _ in rated}
        return Log(entries, others, sorted(unused), sum(score.trace not in seen for score, _ in rated))


def _own_key(number: int) -> str:
    return f"(entry {number})"


def _scores_beside(fields: Mapping[str, Any], trace: str) -> list[Score]:
    """An app's own log has a rating in the record of the reply."""
    comment = as_text(fields.get("comment") or fields.get("feedback_comment"))
    names = (name for name in _RATING_KEYS if fields.get(name) is not None)
    return [Score(trace, "", name, as_text(fields[name]), comment) for name in names]


def _entries_of(trace: _Trace, ratings: Sequence[tuple[str, Rating]]) -> list[Exchange | Unread]:
    """The calls that ended a tool loop. Where one of them gave the app's own answer, only that."""
    calls = sorted(trace.calls.items(), key=lambda each: each[1][0])
    spans = {id(exchange): span for span, (_, exchange) in calls}
    final = final_replies([exchange for _, (_, exchange) in calls])
    if trace.root:
        final = [each for each in final if each.output.strip() == trace.root.output.strip()][-1:] or final
        if not (final or trace.unread) and trace.root.turns:
            final = [trace.root]
        elif not (final or trace.unread or trace.calls_a_model):
            return [
                Unread(trace.place, f"trace {quoted(trace.id, 40)} has no messages and no call of a model.")
            ]
    if trace.calls_a_model and not (final or trace.unread):
        return [Unread(trace.place, _NO_CONTENT)]
    found: list[Exchange | Unread] = []
    for each in final:
        # A rating of the whole trace is of the reply that the user saw, which came last.
        own = (
            rating
            for span, rating in ratings
            if span == spans.get(id(each))
            or (each is final[-1] and span not in map(spans.get, map(id, final)))
        )
        context = tuple(dict.fromkeys(trace.passages))
        found.append(replace(each, trace=trace.id, context=context, rating=_worst(own)))
    return [*found, *trace.unread]


def _whole(place: Location, span: Span) -> Exchange | None:
    """An app's input and output are whatever its code passes around, so they need not be messages."""
    try:
        return exchange_of(place, span.input, span.output)
    except _UNREADABLE:
        pass
    try:
        return Exchange(place, (), reply_of(span.output))
    except _UNREADABLE:
        return None


def _worst(ratings: Iterable[Rating]) -> Rating | None:
    return min(
        ratings, key=lambda each: ((False, None, True).index(each.good), not each.comment), default=None
    )


def _passages(output: Any) -> Iterator[str]:
    data = parsed(output)
    if isinstance(data, dict):
        data = data.get("documents") or data.get("output")
    for each in data if isinstance(data, list) else ():
        fields = keyed(keyed(each).get("kwargs") or each)
        text = each if isinstance(each, str) else fields.get("page_content") or fields.get("text")
        if text := text or message_text(fields):
            yield as_text(text)


def _problem(error: Exception) -> str:
    if isinstance(error, PromptspecError):
        return str(error)
    return f"it has no {error}." if isinstance(error, KeyError) else "it is of no known shape."
