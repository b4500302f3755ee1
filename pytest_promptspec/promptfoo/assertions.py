"""A test's assertions as ours. One that would be weaker, or would not collect, becomes a `todo`."""

import contextlib
import csv
import posixpath
import re
from dataclasses import replace
from typing import Any

import regex

from pytest_promptspec.checks.code.javascript import Script
from pytest_promptspec.checks.registry import Registry
from pytest_promptspec.checks.rules.javascript_patterns import translated
from pytest_promptspec.checks.scope import CheckScope, is_file
from pytest_promptspec.errors import InputError, Location, quoted
from pytest_promptspec.files.fields import listed
from pytest_promptspec.promptfoo import assertion_types as types
from pytest_promptspec.promptfoo.agents import SECONDS
from pytest_promptspec.promptfoo.credentials import holds_a_credential
from pytest_promptspec.promptfoo.nunjucks import escaped, js_json, js_text, pieces, render
from pytest_promptspec.promptfoo.providers import Output, Providers
from pytest_promptspec.promptfoo.rows import Row
from pytest_promptspec.promptfoo.source import PARSERS, Source, is_code, suffix_of
from pytest_promptspec.prompts import template

_KEYS = ("type", "value", "threshold", "weight", "metric", "provider", "transform", "config", "assert")
_REMARKS = ("description", "name", "reason", "message")
_ONLY_PROMPTFOOS = re.compile(
    r"""context\??(?:\.|\[['"]|\.get\(['"])"""
    r"(provider\b|logProbs|metadata|trace|providerResponse(?!\??\.output)|test\b(?!\??\.vars))"
)
_MAY_READ_FILES = re.compile(r"\b(?:import|require|open|process|__import__|getBuiltinModule)\b")
_USUAL_EMBEDDER = "openai:embedding:text-embedding-3-large"
_REGISTRY = Registry()


class Assertions:
    """Those of one row, in one suite."""

    def __init__(
        self, source: Source, providers: Providers, scope: CheckScope, row: Row, output: Output
    ) -> None:
        self.gaps: list[str] = []
        self._source = source
        self._providers = providers
        self._scope = replace(scope, vars=row.vars)
        self._row = row
        self._output = output
        self._whole = Location(source.file)

    def converted(self) -> list[dict[str, Any]]:
        row, output = self._row, self._output
        members = self._members(row.assertions)
        key = "transform" if "transform" in row.options else "postprocess"
        # The ends of the output are all that promptfoo trims, and these types do not look at them.
        blind = all(re.search("contains|is-|word-|latency|rubric", each["type"]) for each in members)
        transforms = list(output.transforms)
        if output.trimmed and not blind:
            transforms.insert(0, "output.trim()")
        try:
            transforms += [
                self._script(each) for each in (output.own_transform, row.options.get(key)) if each
            ]
        except InputError as error:
            self._gap(f"the transform: {error}", row.places.get(f"options.{key}", row.place))
        whole = self._set(
            members, row.keys.get("threshold"), row.places.get("threshold", row.place), transforms
        )
        if not whole and not self.gaps:
            self._gap("the test has no assertion that counts, so it could never fail. Add one.", row.place)
        plain = (
            whole
            and whole.keys() == {"type", "assert"}
            and not any("weight" in each for each in whole["assert"])
        )
        return whole["assert"] if plain else [whole] if whole else []

    def _gap(self, problem: InputError | str, place: Location, original: Any = None) -> None:
        text = self._source.gap(problem, place)
        if isinstance(original, dict):  # Less its provider and its config, which may hold keys.
            kept = {key: original[key] for key in ("type", "value", "threshold") if key in original}
            text += f" It was: {js_json(kept)}"
        self.gaps.append(text)

    def _members(self, entries: Any) -> list[dict[str, Any]]:
        found = []
        for data, place in entries:
            try:
                if ours := self._one(data, place):
                    found.append(ours | ({"weight": data["weight"]} if data.get("weight", 1) != 1 else {}))
            except InputError as error:
                self._gap(error, place, data)
        return found

    def _set(
        self, members: list[Any], threshold: Any, place: Location, transforms: list[str]
    ) -> dict[str, Any]:
        if threshold is not None and not (isinstance(threshold, int | float) and 0 < threshold <= 1):
            if threshold == 0:
                self._source.note("a threshold of 0 passes every reply. Each assertion must pass now.", place)
            else:
                self._gap("a threshold must be from 0 to 1.", place)
            threshold = None
        if not any(each.get("weight", 1) for each in members):
            return {}
        if threshold is None:  # Then a weight only says whether the assertion counts.
            members = [
                {key: each[key] for key in each if key != "weight" or not each[key]} for each in members
            ]
        found = {"type": "assert-set", "threshold": threshold, "assert": members}
        found["transform"] = transforms[0] if len(transforms) == 1 else transforms
        return {key: found[key] for key in ("type", "transform", "threshold", "assert") if found[key]}

    def _one(self, data: Any, place: Location) -> dict[str, Any]:
        if not isinstance(data, dict) or not isinstance(data.get("type"), str):
            raise data if isinstance(data, InputError) else InputError('an assertion needs a "type".')
        name = data["type"].removeprefix("not-")
        if name not in types.OURS:
            advice = types.ADVICE.get(name, "another type")
            raise InputError(f"the type {quoted(data['type'])} has no counterpart. Write it with {advice}.")
        kind, prefix = types.OURS[name], "" if name == data["type"] else "not-"
        odd = [key for key in data if key not in _KEYS + _REMARKS and data[key] is not False]
        odd += [
            key for key in ("rubricPrompt", "factuality") if kind in types.JUDGED and key in self._row.options
        ]
        if "config" in data and kind not in types.CODE:
            odd.append("config")
        if odd:
            raise InputError(f"{name} with {quoted(odd[0])} has no counterpart.")
        if kind == "tool-calls-valid" and not self._output.tools:
            raise InputError(f"{name} needs a provider with tools. Declare them in the suite.")
        if not isinstance(weight := data.get("weight", 1), int | float) or weight < 0:
            raise InputError("a weight must be a number from 0 up.")
        if kind == "assert-set":
            inner = listed(data.get("assert"))
            members = self._members((each, self._source.place(inner, at)) for at, each in enumerate(inner))
            if not (ours := self._set(members, data.get("threshold"), place, [])):
                return {}
        else:
            ours = {
                "type": kind,
                **self._value(kind, self._as_loaded(kind, data, place)),
                **self._settings(kind, data, place),
            }
        ours["type"] = prefix + kind
        if data.get("metric"):
            ours["metric"] = render(pieces(js_text(data["metric"])), self._row.vars)
        if data.get("transform"):
            ours = {"type": "assert-set", "transform": self._script(data["transform"]), "assert": [ours]}
        try:
            _REGISTRY.assertion(ours, self._scope, place)
        except InputError as error:
            raise InputError(f"{name}: {error.problem}") from None
        return ours

    def _as_loaded(self, kind: str, data: dict[str, Any], place: Location) -> dict[str, Any]:
        """In a file of tests, promptfoo takes a text file whole, and then as a template."""
        value: Any = data.get("value")
        in_tests_file = place.file != self._source.file and suffix_of(place.file) in PARSERS
        if not (in_tests_file and is_file(value)) or kind in types.CODE or suffix_of(value) in PARSERS:
            return data
        return data | {"value": self._source.external(value)}

    def _settings(self, kind: str, data: dict[str, Any], place: Location) -> dict[str, Any]:
        found = {"config": self._source.external(data["config"])} if "config" in data else {}
        if holds_a_credential(found):
            raise InputError("its config holds a credential. Have the code read it from the environment.")
        if kind in types.CODE and (folder := self._folder_read_by(js_text(data.get("value")))):
            found |= {"workspace_at": posixpath.relpath(folder, self._scope.folder), "timeout": SECONDS}
        threshold = data.get("threshold")
        if kind in types.WITH_THRESHOLD and threshold is not None and (threshold or kind not in types.JUDGED):
            found["threshold"] = threshold
        if kind in types.REMARKS:
            self._source.note(types.REMARKS[kind], self._whole)
        if kind not in (*types.JUDGED, "similar"):
            return found
        written = data.get("provider") or self._row.options.get("provider")
        place = place if data.get("provider") else self._row.places.get("options.provider", place)
        if isinstance(written, dict) and written.keys() & {"text", "embedding"}:
            written = written.get("embedding" if kind == "similar" else "text")
        if kind == "similar":
            written = written if data.get("provider") or "embed" in str(written) else _USUAL_EMBEDDER
        if not written:
            self._source.note("no grader is named, so the project's judge grades.", self._whole)
            self._providers.needs_judge = True
            return found
        [provider, *_] = self._providers.listed(written, place)
        return found | {"model" if kind == "similar" else "judge": provider.alias}

    def _folder_read_by(self, code: str) -> str | None:
        """The working folder, if the code could look there for what the agent did."""
        folder = self._output.folder
        if not folder or not (folder.may_change or folder.is_generated):
            return None
        if is_file(code):
            code = self._source.text(self._source.path(re.sub(r":[\w.$]+$", "", code)))
        return folder.path if _MAY_READ_FILES.search(code) else None

    def _value(self, kind: str, data: dict[str, Any]) -> dict[str, Any]:
        value = data.get("value")
        if value is None or kind in ("is-refusal", "latency", "cost", "tool-calls-valid"):
            return {}
        if kind in types.CODE:
            return {
                "value": self._code(
                    value if is_file(value) else render(pieces(js_text(value)), self._row.vars)
                )
            }
        if kind in types.SEVERAL and isinstance(value, str) and not is_file(value):
            cells = csv.reader(
                [render(pieces(value), self._row.vars).replace("\n", "\0")], skipinitialspace=True
            )
            return {
                "value": [_literal(each.replace("\0", "\n").strip()) for each in next(cells) if each.strip()]
            }
        if isinstance(value, list) and kind != "equals":
            return {"value": [self._text(each, kind) for each in value]}
        if isinstance(value, list):
            return {"value": [self._text(each, "") for each in value]}
        ours = self._text(value, kind)
        if kind == "regex" and isinstance(ours, str):
            with contextlib.suppress(ValueError):
                filled = template.render(self._scope.text(ours), self._row.vars)
                if filled.isascii() and "[^" not in filled and translated(filled) == filled:
                    return {"value": ours}
            return {"value": ours, "syntax": "javascript"}
        return {"value": ours}

    def _text(self, value: Any, kind: str) -> Any:
        """Its template or its file is kept where we read that the same; otherwise it is written out."""
        if not isinstance(value, str):
            return js_text(value) if kind in types.TEXT and isinstance(value, float) else escaped(value)
        if is_file(value):
            path = self._source.paths(value)[0]
            wanted = (
                self._source.data(path) if suffix_of(path) in PARSERS else self._source.text(path).strip()
            )
            with contextlib.suppress(InputError):
                same = kind in types.SCHEMAS or self._scope.text(self._scope.reference(path)) == wanted
                if same and "{{" not in self._scope.text(self._scope.reference(path)):
                    return self._scope.reference(path)
            return _literal(wanted)
        wanted = render(pieces(value), self._row.vars)
        if wanted != value:
            with contextlib.suppress(InputError):
                texts = {name: each for name, each in self._row.vars.items() if isinstance(each, str | int)}
                ours = template.render(value, texts, regex.escape if kind == "regex" else str)
                if ours == wanted and kind not in types.SCHEMAS:
                    return value
        return _literal(wanted)

    def _script(self, code: Any) -> str:
        if not isinstance(code, str) or (is_file(code) and not re.search(r"\.[cm]?[jt]s\b", code)):
            raise InputError(
                "only a transform in JavaScript is carried over. Do its work in a python assertion."
            )
        if self._folder_read_by(code):
            raise InputError("it may read the agent's folder. Have it read context.workspace instead.")
        ours = self._code(code)
        Script.of(ours, self._scope)
        return ours

    def _code(self, code: str) -> str:
        text = code
        if is_file(code) and is_code(code):
            file, name = re.fullmatch(r"(.+?)((?::[\w.$]+)?)", code).groups()  # type: ignore[union-attr]
            text, code = (
                self._source.text(self._source.path(file)),
                self._scope.reference(self._source.path(file)) + name,
            )
        elif is_file(code):
            text = code = self._source.text(self._source.path(code)).strip()
        if code.startswith("package:"):
            raise InputError("a function in a package must be named by a file that exports it.")
        if used := _ONLY_PROMPTFOOS.search(text):
            raise InputError(
                f"the code reads context.{used[1]}, which only promptfoo has. See context.reply."
            )
        return escaped(code)  # type: ignore[no-any-return]


def _literal(value: Any) -> Any:
    if is_file(value):
        raise InputError("its value starts with file://, which would be read as a file. Write it as a regex.")
    return escaped(value)
