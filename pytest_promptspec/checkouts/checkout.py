"""One version in a folder: how a program is pointed at it, and what shows that the program really used it."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from pytest_promptspec.checkouts.contents import (
    Differences,
    Matches,
    Repository,
    VersionError,
    has_content,
    was_read,
)
from pytest_promptspec.checkouts.folder import Folder
from pytest_promptspec.secrets import current_environment

STARTUP = Path(__file__).with_name("startup")
_READ_BY_PYTEST = ("pyproject.toml", "pytest.toml", "pytest.ini", "setup.cfg", "tox.ini")


class Resident(Protocol):
    """A process that stays to answer."""

    async def close(self) -> None: ...


class Checkout:
    """Making one blocks on the disk."""

    def __init__(
        self, repository: Repository, folder: Folder, differences: Differences, revision: str | None
    ) -> None:
        self.top = Path(folder.path)
        self.root = self.top / os.path.relpath(repository.root, repository.top)
        """The project's folder in it."""
        self.revision = revision
        self.workers: dict[str, Resident] = {}
        self.launchers: dict[str, Resident] = {}
        """These outlast it, and stay with its folder."""
        self._repository, self._folder, self._differences = repository, folder, differences
        self._working_path = re.compile(
            rf"(?<![\w./-]){re.escape(repository.top)}(?![\w.-])[^{os.pathsep}\s]*"
        )
        folder.fill(repository.with_differences(differences))
        for name in (*differences, *repository.ignored_copies):
            folder.mark_unread(name)
        # startup/sitecustomize.py reads the first, and writes a line to the second for each thing it sees.
        self._settings, self._log = (Path(f"{folder.path}.{each}") for each in ("json", "log"))
        self._log.write_bytes(b"")
        settings = {
            "working": repository.top,
            "checkout": folder.path,
            "root": str(self.root),
            "linked": repository.linked,
            "differing": list(differences),
            "log": str(self._log),
        }
        self._settings.write_text(json.dumps(settings), encoding="utf-8")

    def path(self, path: str | Path) -> Path:
        """The checkout's counterpart of a file in the working tree. Any other file is itself."""
        # A link such as .venv/bin/python must keep its place, but `npm link` leads back into the repository.
        given = Path(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        for each in (given, Path(os.path.realpath(path))):
            if each.is_relative_to(self._repository.top):
                name = each.relative_to(self._repository.top)
                is_shared = any(name.is_relative_to(linked) for linked in self._repository.linked)
                return Path(path) if is_shared and "node_modules" not in name.parts else self.top / name
        return Path(path)

    def redirected(self, text: str) -> str:
        """With each path into the working tree changed to its counterpart."""
        return self._working_path.sub(lambda found: str(self.path(found[0])), text)

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """What a program gets on top of this process's variables. It sends Python's imports here too."""
        found = {
            name: redirected
            for name, value in current_environment().items()
            if name != "PWD" and (redirected := self.redirected(value)) != value
        }
        found.update(extra or {})
        paths = [str(STARTUP), found.get("PYTHONPATH", os.environ.get("PYTHONPATH"))]
        return found | {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "PROMPTSPEC_CHECKOUT": str(self._settings),
        }

    def _logged(self, kind: str) -> list[str]:
        rows = map(json.loads, self._log.read_text(encoding="utf-8").splitlines())
        return [path for each, path in rows if each == kind]

    def require_no_strays(self) -> None:
        """Once a program has used a file from elsewhere, no reply from this checkout can be trusted."""
        if strays := self._logged("stray"):
            raise came_from_outside(strays[0])

    def why_unproven(self, prompt_files: Collection[Path]) -> str | None:
        """Why the programs that have run here may have answered from the working tree's prompt after all.

        To read none of the files that differ is usually to be untouched by them. But a build that git ignores
        holds the working tree's code, and only in Python is a read from the working tree itself seen.
        """
        prompts = self._names_of(prompt_files)
        changed_prompts = [name for name in self._differences if name in prompts]
        read = set(self._logged("read"))
        others = [name for name in self._differences if os.path.basename(name) not in _READ_BY_PYTEST]
        for name in changed_prompts or others:
            if name in read or (self._differences[name] is not None and self._folder.was_read(name)):
                return None
        for name, _ in self._ignored_files_read() if self._differences else ():
            is_settings = os.path.basename(name).startswith(".") or ".egg-info/" in name
            if not is_settings:
                return f"it read no changed file, but {name}, which git ignores and may be built from one"
        if changed_prompts and not self._logged("python"):
            return f"it was not seen to read the old {changed_prompts[0]}"
        return None

    def watch(self, files: Collection[Path]) -> None:
        """From now on a read of these working-tree files' counterparts is seen, differing or not."""
        for name in self._names_of(files):
            self._folder.remove_bytecode(name)
            self._folder.mark_unread(name)

    def build_read_in_place_of(self, watched: Collection[Path], matches: Matches) -> str | None:
        """An ignored file that was read, though none of the `watched` was."""
        if any(map(self._folder.was_read, self._names_of(watched))):
            return None
        return next((name for name, file in self._ignored_files_read() if has_content(file, matches)), None)

    def _ignored_files_read(self) -> Iterator[tuple[str, str]]:
        """Each one's name and its copy. A read of a copy that all checkouts share counts for each."""
        repository = self._repository
        for folder, names in (
            (self._folder.path, repository.ignored_copies),
            (repository.shared_store, repository.shared_copies),
        ):
            yield from ((name, file) for name in names if was_read(file := f"{folder}/{name}"))

    def _names_of(self, files: Collection[Path]) -> set[str]:
        paths = (os.path.relpath(os.path.realpath(each), self._repository.top) for each in files)
        return {Path(each).as_posix() for each in paths}

    async def close(self) -> None:
        for worker in self.workers.values():
            await worker.close()


def came_from_outside(path: str) -> VersionError:
    return VersionError(
        f"the program used {path}, which is outside the checkout of the version under test. Have it find"
        " its files from __file__, from the folder that it runs in, or from {{root}}."
    )
