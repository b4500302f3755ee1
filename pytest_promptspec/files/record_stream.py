"""A log's file to its records, a piece at a time, so that a large log takes little memory.

A program wrote it, so a broken record is named and passed over. records.py reads the files that people
write, where any fault must stop the run.
"""

import csv
import gzip
import io
import itertools
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import webencodings

from pytest_promptspec.errors import InputError, Location
from pytest_promptspec.files.data import as_text, map_leaves
from pytest_promptspec.files.encoding import decode
from pytest_promptspec.files.json import BETWEEN_RECORDS
from pytest_promptspec.files.table import filled_rows, find_header
from pytest_promptspec.files.tree import MAX_FILE_BYTES
from pytest_promptspec.files.yaml import parse_yaml

SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".yaml", ".yml")
END_OF_LIST = object()
Record = tuple[Location, Any]
"""The second is JSON data, an Unread, or END_OF_LIST."""

_PIECE = 1 << 20
_COLUMNS = ("input", "inputs", "trace_id", "traceid", "messages", "request", "role")
_STARTS_AS_JSON = re.compile(r"\s*[\[{]")
_DECODER = json.JSONDecoder(parse_constant=str)


@dataclass(frozen=True, slots=True)
class Unread:
    place: Location
    problem: str


def suffix_of(file: str) -> str:
    return "." + file.lower().removesuffix(".gz").rpartition(".")[2]


def records_in(file: str) -> Iterator[Record]:
    """ "-" is standard input."""
    opener = gzip.open if file.lower().endswith(".gz") else open
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else opener(file, "rb") as stream:
            pieces = _text(iter(lambda: stream.read(_PIECE), b""), file)
            head = next(pieces, "")
            pieces = itertools.chain([head], pieces)
            if suffix_of(file) in (".yaml", ".yml"):
                yield from _yaml("".join(pieces), file)
            elif suffix_of(file) in (".csv", ".tsv") and not _STARTS_AS_JSON.match(head):
                yield from _rows(head, pieces, file)
            elif head.startswith("PAR1"):
                raise InputError("Parquet is not read. Save its rows as JSON Lines.", Location(file))
            else:
                yield from _JsonRecords(pieces, file)
    except (EOFError, zlib.error, UnicodeDecodeError) as error:
        yield Location(file), Unread(Location(file), f"the rest of the file is damaged: {error}.")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.", Location(file)) from None


def _text(pieces: Iterator[bytes], file: str) -> Iterator[str]:
    """A small file may have been through an editor. A large one is as a program wrote it."""
    head = next(pieces, b"")
    if len(head) < _PIECE:
        return iter([decode(head, file)])
    texts: Iterator[str] = webencodings.iter_decode(itertools.chain([head], pieces), "utf-8", "strict")[0]
    return texts


def _yaml(text: str, file: str) -> Iterator[Record]:
    data = map_leaves(parse_yaml(text, file), lambda each: each if each is None else as_text(each))
    for each in data if isinstance(data, list) else [data]:
        yield Location(file), each


def _rows(head: str, pieces: Iterator[str], file: str) -> Iterator[Record]:
    separator, (header_line, names) = find_header(head, file, _COLUMNS)
    try:
        for line, cells in filled_rows(_lines(pieces), file, separator):
            place = Location(file, line)
            if line <= header_line:
                continue
            if any(cell.strip() for cell in cells[len(names) :]):
                yield place, Unread(place, "the row has more cells than the header.")
            else:
                # ClickHouse, which writes Langfuse's exports, spells null as \N.
                row = zip(names, cells, strict=False)
                yield place, {name: cell for name, cell in row if cell not in ("", r"\N")}
    except (InputError, csv.Error) as error:
        place = getattr(error, "location", None) or Location(file)
        yield place, Unread(place, f"no row from here on was read: {getattr(error, 'problem', error)}")


def _lines(pieces: Iterator[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        whole, end, rest = (rest + piece).rpartition("\n")
        yield from io.StringIO(whole + end)
    yield rest


class _JsonRecords:
    """JSON Lines, a list, or values one after another. After a broken record it goes on at the next."""

    def __init__(self, pieces: Iterator[str], file: str) -> None:
        self._pieces, self._file = pieces, file
        self._text, self._at, self._line = "", 0, 1
        self._indent = ""

    def __iter__(self) -> Iterator[Record]:
        list_line = None
        while self._to_next_value():
            place, first = Location(self._file, self._line), self._text[self._at]
            if first == "[" and list_line is None:
                list_line = self._line
                self._at += 1
            elif first == "]" and list_line is not None:
                list_line = None
                self._at += 1
                yield place, END_OF_LIST
            elif isinstance(record := self._value(place), Unread):
                if list_line == place.line:
                    list_line = None
                    yield place, Unread(place, f"{record.problem} The rest of its line was not read.")
                    yield place, END_OF_LIST
                else:
                    yield place, record
            else:
                yield place, record
        if list_line is not None:
            place = Location(self._file, self._line)
            yield place, Unread(place, "the file ends inside a list, so it was cut short.")

    def _value(self, place: Location) -> Any:
        if self._text[self._at] not in "[{":
            self._skip_record()
            return Unread(place, "not a JSON object.")
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_too_large = len(self._text) - self._at > MAX_FILE_BYTES
                may_go_on = self._text.find("\n", error.pos) < 0
                if may_go_on and not is_too_large and self._read_more():
                    continue
                problem = f"not valid JSON: {error.msg.removesuffix(' at')}."
                if self._text[error.pos : error.pos + 1] in ("", "\n", "\r"):
                    problem = "not valid JSON: it is cut short."
                if is_too_large:
                    problem = f"the record is over the limit of {MAX_FILE_BYTES // 10**6} MB."
            except (ValueError, RecursionError):
                problem = "not valid JSON: it is nested too deeply, or has too long a number."
            else:
                self._move_to(end)
                return value
            self._skip_record()
            return Unread(place, problem)

    def _skip_record(self) -> None:
        """To the next line that is indented no deeper than the record's first."""
        start = re.compile(rf"\n[ \t]{{0,{len(self._indent)}}}(?=[^\s}}\]])|\n(?=\])")
        while not (found := start.search(self._text, self._at)):
            self._move_to(max(self._at, len(self._text) - 200))
            if not self._read_more():
                self._move_to(len(self._text))
                return
        self._move_to(found.start())

    def _to_next_value(self) -> bool:
        while True:
            between = BETWEEN_RECORDS.match(self._text, self._at)
            assert between
            if between.end() == len(self._text) and self._read_more():
                continue
            self._indent = between[0].rpartition("\n")[2] if "\n" in between[0] else ""
            self._move_to(between.end())
            return self._at < len(self._text)

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        """About as much again, so that a long record is parsed only a few times."""
        count = 1 + (len(self._text) - self._at) // _PIECE
        if more := "".join(itertools.islice(self._pieces, count)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
