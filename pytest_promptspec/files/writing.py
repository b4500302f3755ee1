"""Writes files whole or not at all, and adds settings to pyproject.toml with its comments kept."""

import os
import shutil
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_promptspec.errors import InputError, Location, quoted

_SETTINGS = "pyproject.toml"


def with_settings(text: str, settings: Mapping[str, Any]) -> str:
    """pyproject.toml's `text` with `settings` under [tool.promptspec]. A key that is set stays as it is."""
    import tomlkit

    try:
        document = tomlkit.parse(unix := text.replace("\r\n", "\n"))
    except tomlkit.exceptions.TOMLKitError as error:
        raise InputError(f"not valid TOML: {error}.", Location(_SETTINGS)) from None
    _merge(document, {"tool": {"promptspec": settings}}, 0)
    edited = tomlkit.dumps(document)
    if not _reads_as(edited, document.unwrap()):
        edited = _with_tables_at_the_end(unix, settings)
    if not _reads_as(edited, document.unwrap()):
        advice = "Write its dotted keys as tables, such as [tool.promptspec], and try again."
        raise InputError(f"the settings cannot be added to this file. {advice}", Location(_SETTINGS))
    return edited.replace("\n", "\r\n" if "\r\n" in text else "\n")


def _reads_as(text: str, data: Mapping[str, Any]) -> bool:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text) == data
    return False


def _with_tables_at_the_end(text: str, settings: Mapping[str, Any]) -> str:
    """tomlkit misplaces a table that is added to dotted keys, but TOML allows it after them."""
    import tomlkit

    document, end = tomlkit.parse(text), tomlkit.document()
    if (ours := document.get("tool", {}).get("promptspec")) is not None:
        _merge(ours, {key: each for key, each in settings.items() if key != "models"}, 2)
        given, present = settings.get("models", {}), ours.get("models", {})
        settings = {"models": {name: each for name, each in given.items() if name not in present}}
    _merge(end, {"tool": {"promptspec": settings}}, 0)
    return tomlkit.dumps(document).rstrip("\n") + "\n\n" + tomlkit.dumps(end)


def _merge(table: Any, additions: Mapping[str, Any], depth: int) -> None:
    """Down to each model's table. What a model holds is written inline."""
    import tomlkit

    for key, value in additions.items():
        if isinstance(value, Mapping) and depth < 4:
            if key not in table:
                inline = isinstance(table, tomlkit.items.InlineTable)
                only_tables = bool(value) and all(isinstance(each, Mapping) for each in value.values())
                table[key] = tomlkit.inline_table() if inline else tomlkit.table(only_tables)
            elif depth == 3:
                continue
            if not isinstance(table[key], Mapping):
                raise InputError(f"{quoted(key)} must be a table.", Location(_SETTINGS))
            _merge(table[key], value, depth + 1)
        elif key not in table:
            table[key] = _inline(value)


def _inline(value: Any) -> Any:
    import tomlkit

    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({key: _inline(each) for key, each in value.items()})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return value


@dataclass(frozen=True)
class FileChange:
    file: str  # from the project's root
    old: bytes | None  # None for a new file
    new: bytes


def create_files(
    root: Path, files: Mapping[str, str | bytes], settings: Mapping[str, Any] | None = None
) -> None:
    """Creates `files` and adds `settings` to pyproject.toml: all of it, or none. It overwrites no file."""
    if taken := [path for path in files if os.path.lexists(root / path)]:
        others = f" So do {len(taken) - 1} more." if len(taken) > 1 else ""
        raise InputError(f"already exists, so nothing was written.{others}", Location(taken[0]))
    changes = [
        FileChange(path, None, content if isinstance(content, bytes) else content.encode(errors="replace"))
        for path, content in files.items()
    ]
    if settings is not None:
        try:
            old = (root / _SETTINGS).read_bytes() if (root / _SETTINGS).exists() else None
            changes.append(
                FileChange(_SETTINGS, old, with_settings((old or b"").decode(), settings).encode())
            )
        except (OSError, UnicodeDecodeError):
            problem = "this cannot be read as UTF-8, so nothing was written."
            raise InputError(problem, Location(_SETTINGS)) from None
    write(changes, root)


def write(changes: Iterable[FileChange], root: Path) -> None:
    """All or none. Whatever goes wrong, Ctrl-C included, the files that were replaced are put back."""
    with ExitStack() as undo, ExitStack() as scratch, ExitStack() as replaced:
        try:
            staged = []
            for change in changes:
                path = (root / change.file).resolve()  # A link stays a link.
                for folder in reversed([each for each in path.parents if not each.exists()]):
                    folder.mkdir()
                    undo.callback(shutil.rmtree, folder, ignore_errors=True)
                backup = None if change.old is None else _stage(path, [change.old], scratch)
                staged.append((change, path, _stage(path, [change.new], scratch), backup))
            for change, path, fresh, backup in staged:
                _refuse_if_changed(change, path)
                replaced.callback(_restore, path, backup)
                os.replace(fresh, path)
        except OSError as error:
            problem = f"cannot be written: {error.strerror}. No file was changed."
            raise InputError(problem, Location(change.file)) from None
        replaced.pop_all()
        undo.pop_all()


def save(file: Path, pieces: Iterable[str]) -> None:
    """Replaces a file of our own, such as a report, in one step. Raises OSError."""
    file = Path(os.path.realpath(file))
    file.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as scratch:
        encoded = (piece.encode(errors="replace") for piece in pieces)
        os.replace(_stage(file, encoded, scratch, durable=False), file)


def _stage(path: Path, pieces: Iterable[bytes], scratch: ExitStack, durable: bool = True) -> Path:
    """A copy beside `path`, so that one rename puts it in place."""
    staged = path.with_name(f".promptspec-{os.urandom(6).hex()}.tmp")
    with staged.open("xb") as file:
        scratch.callback(staged.unlink, missing_ok=True)
        if path.exists():
            shutil.copymode(path, staged)
        file.writelines(pieces)
        if durable and path.exists():  # A power cut must not leave an empty file in place of the user's.
            file.flush()
            os.fsync(file.fileno())
    return staged


def _refuse_if_changed(change: FileChange, path: Path) -> None:
    if (path.read_bytes() if path.exists() else None) != change.old:
        problem = "changed since it was read, so no file was written. Run the command again."
        raise InputError(problem, Location(change.file))
    if path.exists() and not path.stat().st_mode & 0o222:
        raise InputError("is read-only, so no file was written.", Location(change.file))


def _restore(path: Path, backup: Path | None) -> None:
    with suppress(OSError):  # It fails where replacing failed, and there the file is still the old one.
        if backup:
            os.replace(backup, path)
        else:
            path.unlink()
