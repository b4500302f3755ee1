"""JSON and JSON Lines to data. Each record of a list knows the line that it starts on."""

import json
import re
from typing import Any

from pytest_promptspec.errors import InputError, Location, quoted
from pytest_promptspec.files.data import List, Map, unquoted

BETWEEN_RECORDS = re.compile(r"[\s,]*")


def _mapping(pairs: list[tuple[str, Any]]) -> Map:
    found = Map()
    for key, value in pairs:
        if key in found:
            raise ValueError(f"duplicate key {quoted(key)}")
        found[key] = value
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_mapping, parse_float=unquoted, parse_constant=str)


def parse_json(text: str, file: str) -> Any:
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _invalid(error, file, None) from None
    body = text.strip()
    start = text.index(body[0])
    if body.startswith("["):
        return _records(text, file, start + 1, start + len(body) - 1)
    return _records(text, file, start, len(text))[0]


def parse_json_lines(text: str, file: str) -> List:
    return _records(text, file, 0, len(text))


def _records(text: str, file: str, position: int, end: int) -> List:
    found, line, counted = List(1), 1, 0
    while (position := BETWEEN_RECORDS.match(text, position).end()) < end:  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            record, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise _invalid(error, file, line) from None
        if isinstance(record, Map):
            record.line = line
        found.lines[len(found)] = line
        found.append(record)
    return found


def _invalid(error: Exception, file: str, line: int | None) -> InputError:
    if not isinstance(error, json.JSONDecodeError):
        problem = "nested too deeply" if isinstance(error, RecursionError) else error
        return InputError(f"not valid JSON: {problem}.", Location(file, line))
    rest = error.doc[error.pos : error.pos + 100].partition("\n")[0]
    where = f"{error.msg.removesuffix(' at')} at {quoted(rest, 30) if rest else 'the end'}"
    advice = "JSON has double quotes, no comments, and no comma before ] or }."
    return InputError(f"not valid JSON: {where}. {advice}", Location(file, line or error.lineno))


def json_or_none(text: str | bytes) -> Any:
    """For text that may or may not be JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
