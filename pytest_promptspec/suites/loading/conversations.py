"""Reads what a case has beyond one text and one reply: attachments, turns, a user, tools, a workspace."""

import base64
import mimetypes
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_promptspec.checks.check import Assertion
from pytest_promptspec.checks.registry import Registry
from pytest_promptspec.checks.scope import CheckScope
from pytest_promptspec.errors import InputError, Location, located, quoted
from pytest_promptspec.files.data import line_of
from pytest_promptspec.files.encoding import decode
from pytest_promptspec.suites.case import Case, SimulatedUser, user_message
from pytest_promptspec.suites.schema import CaseFields, SuiteFields
from pytest_promptspec.suites.settings import load_settings
from pytest_promptspec.workspace import Fixture

if TYPE_CHECKING:
    from pytest_promptspec.suites.tools import Tool


class ConversationReader:
    """One for each suite that uses any of it."""

    def __init__(self, suite: SuiteFields, place: Location, scope: CheckScope, registry: Registry) -> None:
        self._suite = suite
        self._registry = registry
        self._tools = _tools(suite.tools, scope, place, {})
        self._fixtures: dict[str, Fixture] = {}

    def completed(self, case: Case, fields: CaseFields, data: Any, scope: CheckScope) -> Case:
        def place(key: str) -> Location:
            return Location(case.location.file, line_of(data, key) or case.location.line)

        said = [(case.input, fields.attachments)]
        said = [(scope.text(each.input), each.attachments) for each in fields.turns] or said
        with located(place("turns" if fields.turns else "attachments")):
            turns = [(text, tuple(_attachment(each, scope) for each in files)) for text, files in said]
        with located(place("workspace")):
            workspace = self._fixture(fields.workspace or self._suite.defaults.workspace, scope)
        names = [name.removeprefix("file://") for _, files in said for name in files]
        parts = [part for _, attached in turns for part in attached]
        user = None
        if fields.user:
            model = scope.model(fields.user.model) if fields.user.model else scope.judge
            user = SimulatedUser(scope.rendered(scope.text(fields.user.goal)), fields.user.max_turns, model)
        return replace(
            case,
            input=turns[0][0],
            attachments=turns[0][1],
            attachment_names=tuple(zip(names, parts, strict=True)),
            turns=tuple(user_message(*each) for each in turns[1:]),
            user=user,
            tools=tuple(_tools(fields.tools, scope, place("tools"), self._tools).values()),
            max_steps=fields.max_steps or self._suite.max_steps,
            workspace=workspace,
            assertions=self._placed(case, fields, scope)
            if len(turns) > 1 or user or fields.turns
            else case.assertions,
        )

    def _placed(self, case: Case, fields: CaseFields, scope: CheckScope) -> tuple[Assertion, ...]:
        """A default on the text holds for each reply, and a turn's own assertions for its reply."""
        placed = list(case.assertions)
        for index, each in enumerate(placed[: len(self._suite.defaults.assertions)]):
            if each.check.reads_reply and not each.check.turn:
                placed[index] = _at_turn(each, "each")
        for number, turn in enumerate(fields.turns, 1):
            for data in turn.assertions:
                if (assertion := self._registry.assertion(data, scope, case.location)).check.turn:
                    raise InputError('an assertion inside a turn needs no "turn".', assertion.location)
                placed.append(_at_turn(assertion, number))
        return tuple(placed)

    def _fixture(self, written: str | None, scope: CheckScope) -> Fixture | None:
        if written is None:
            return None
        folder = scope.path(written)
        if folder not in self._fixtures:
            if folder != "." and f"{scope.folder}/".startswith(f"{folder}/"):
                root = posixpath.relpath(".", scope.folder)
                advice = f"Give it a folder of its own, or write {quoted(root)} for the whole project."
                raise InputError(f"the workspace {quoted(written)} holds this suite. {advice}")
            suites = posixpath.normpath(load_settings(scope.tree).suites) if folder == "." else ""
            fixture = Fixture(scope.tree, folder, scope.library, left_out=suites)
            if not fixture.files and not (scope.tree.root / folder).is_dir():
                raise InputError(
                    f"the workspace {folder} is not a folder. Its path starts at the suite's folder."
                )
            self._fixtures[folder] = fixture
        return self._fixtures[folder]


def _tools(
    entries: Sequence[Any], scope: CheckScope, place: Location, inherited: "Mapping[str, Tool]"
) -> "Mapping[str, Tool]":
    if not entries:
        return inherited
    from pytest_promptspec.suites.tools import read_tools  # jsonschema is slow to import.

    return read_tools(entries, scope, place, inherited)


def _at_turn(assertion: Assertion, turn: int | str) -> Assertion:
    return replace(assertion, check=assertion.check.model_copy(update={"turn": turn}))


_BY_START = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"%PDF": "application/pdf",
}
_AUDIO = {".wav": "wav", ".mp3": "mp3"}


def _attachment(reference: str, scope: CheckScope) -> dict[str, Any]:
    """An image or a file as a part of a message, in OpenAI's chat format."""
    if reference.startswith(("https://", "http://")):  # The provider fetches it.
        return {"type": "image_url", "image_url": {"url": reference}}
    path = scope.path(reference)
    data, name = scope.tree.read(path), posixpath.basename(path)
    if not data:
        raise InputError("the file is empty.", Location(path))
    suffix, encoded = posixpath.splitext(name)[1].lower(), base64.b64encode(data).decode()
    # By content first: a screenshot is often saved under another format's name.
    kind = next((kind for start, kind in _BY_START.items() if data.startswith(start)), None)
    kind = kind or ("image/webp" if data[8:12] == b"WEBP" else None)
    if kind and kind.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{encoded}"}}
    if suffix in _AUDIO:
        return {"type": "input_audio", "input_audio": {"data": encoded, "format": _AUDIO[suffix]}}
    named = mimetypes.guess_type(name)[0] or "application/octet-stream"
    if not kind and named.startswith("image/") and suffix != ".svg":
        raise InputError("this is not a PNG, JPEG, GIF or WebP image. Save it as one.", Location(path))
    if not kind and (b"\0" not in data or data.startswith((b"\xff\xfe", b"\xfe\xff"))):
        return {"type": "text", "text": f"{name}:\n{decode(data, path)}"}
    return {"type": "file", "file": {"filename": name, "file_data": f"data:{kind or named};base64,{encoded}"}}
