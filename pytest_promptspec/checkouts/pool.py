"""The checkouts of one run. A search tries hundreds of versions, so a few folders take them in turn."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_promptspec.files.git import GitTree
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.runtime.user_code import in_thread

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from pytest_promptspec.checkouts.checkout import Checkout, Resident
    from pytest_promptspec.checkouts.contents import Differences, Matches, Repository
    from pytest_promptspec.checkouts.folder import Folder

_FEWEST_FOLDERS, _MOST_FOLDERS = 2, 6
_FILES_IN_ALL_FOLDERS = 60_000
# Exactly once, whether or not pytest finds it by its entry point.
_THIS_PLUGIN = ("-p", "no:promptspec", "-p", "pytest_promptspec.plugin")


@dataclass(frozen=True)
class PytestSession:
    """How a pytest session in a checkout is made to resemble this run's."""

    arguments: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    fixtures_per_case: bool = False
    """Whether a fixture of function scope is set up for each case, or lasts while its suite is sampled."""


@dataclass(frozen=True)
class Version:
    revision: str | None
    edits: frozenset[tuple[Path, bytes]]
    own_checkout: object = None

    @classmethod
    def of(cls, library: Library, root: Path) -> "Version":
        tree = library.tree
        edits = (
            ((tree.root if tree else root) / path, data) for path, data in library.changed_files().items()
        )
        revision = tree.revision if isinstance(tree, GitTree) else None
        return cls(revision, frozenset(edits), library.own_checkout)

    @property
    def is_short_lived(self) -> bool:
        return bool(self.edits or self.own_checkout)

    @property
    def is_working_tree(self) -> bool:
        return not (self.revision or self.is_short_lived)


@dataclass(eq=False)
class _Slot:
    version: Version | None = None
    users: int = 0
    folder: "Folder | None" = None
    checkout: "Checkout | None" = None
    holds: Version | None = None
    """The version of `checkout`. The folder is rewritten only when a program is about to run."""
    launchers: "dict[str, Resident]" = field(default_factory=dict)
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Checkouts:
    """Lives on one event loop. Whoever holds one version must not wait for another."""

    def __init__(self, root: Path) -> None:
        self.session: Callable[[], PytestSession] = lambda: PytestSession([*_THIS_PLUGIN, "--noconftest"])
        self._includes_working_tree = False
        self._root = root
        self._slots: list[_Slot] = []
        """The one that was used longest ago comes first."""
        self._freed = asyncio.Event()
        self._listing = asyncio.Lock()
        self._repository: Repository | None = None
        self._revisions: dict[str, Differences] = {}
        self._scratch: list[TemporaryDirectory[str]] = []

    def use_for_every_version(self) -> None:
        """Outside pytest, where a function has its fixtures only in a checkout."""
        self._includes_working_tree = True
        self.session = lambda: PytestSession(_THIS_PLUGIN)

    def is_needed_for(self, library: Library | None) -> bool:
        if library is None:
            return False
        return self._includes_working_tree or not Version.of(library, self._root).is_working_tree

    @contextlib.asynccontextmanager
    async def of(self, library: Library | None, always: bool = False) -> "AsyncIterator[Checkout | None]":
        """None stands for the working tree itself. Raises VersionError."""
        if library is None or not (always or self.is_needed_for(library)):
            yield None
            return
        async with self.reserved(library) as slot:
            # A thread that is writing cannot be stopped, so the lock must outlast a cancellation.
            yield await asyncio.shield(self._written(slot))

    @contextlib.asynccontextmanager
    async def reserved(self, library: Library) -> AsyncIterator[_Slot]:
        """Keeps a folder for this version, as between the turns of a conversation, and writes nothing."""
        version = Version.of(library, self._root)
        while (slot := self._slot_for(version)) is None:
            self._freed.clear()
            await self._freed.wait()
        slot.version, slot.users = version, slot.users + 1
        self._slots = [*(each for each in self._slots if each is not slot), slot]
        try:
            yield slot
        finally:
            slot.users -= 1
            if not slot.users:
                self._freed.set()

    def _slot_for(self, version: Version) -> _Slot | None:
        if same := next((each for each in self._slots if each.version == version), None):
            return same
        # Rewriting a folder is far quicker than filling one. The gate comes back to a revision, so it stays.
        idle = [each for each in self._slots if not each.users]
        if spare := next((each for each in idle if each.version and each.version.is_short_lived), None):
            return spare
        files = len(self._repository.files) if self._repository else _FILES_IN_ALL_FOLDERS
        if len(self._slots) < max(_FEWEST_FOLDERS, min(_MOST_FOLDERS, _FILES_IN_ALL_FOLDERS // (files + 1))):
            return _Slot()
        return idle[0] if idle else None

    async def _written(self, slot: _Slot) -> "Checkout":
        from pytest_promptspec.checkouts.checkout import Checkout
        from pytest_promptspec.checkouts.contents import VersionError
        from pytest_promptspec.checkouts.folder import Folder

        async with slot.writing:
            version = slot.version
            assert version
            if slot.checkout and slot.holds == version:
                return slot.checkout
            former, slot.checkout = slot.checkout, None
            if former:
                await former.close()
            try:
                repository, differences = await self._differences(version)
                slot.folder = slot.folder or Folder(f"{self._new_folder()}/{Path(repository.top).name}")
                checkout = await in_thread(Checkout, repository, slot.folder, differences, version.revision)
            except OSError as error:
                raise VersionError(f"the version under test cannot be checked out: {error}") from None
            slot.checkout, slot.holds, checkout.launchers = checkout, version, slot.launchers
            return checkout

    async def has_ignored_file(self, matches: "Matches") -> bool:
        """Among those that a checkout has copies of. It makes no checkout."""
        return await in_thread((await self._listed()).has_ignored_file, matches)

    async def _listed(self) -> "Repository":
        from pytest_promptspec.checkouts.contents import Repository

        async with self._listing:
            if self._repository is None:
                self._repository = await in_thread(Repository, self._root)
                self._freed.set()  # Its size may allow more folders.
            return self._repository

    async def _differences(self, version: Version) -> "tuple[Repository, Differences]":
        repository, revision = await self._listed(), version.revision
        async with self._listing:
            if repository.large and not repository.shared_store:
                await in_thread(repository.copy_large, self._new_folder())
            if revision and revision not in self._revisions:
                self._revisions[revision] = await in_thread(repository.revision, revision, self._new_folder())
        return repository, {
            **self._revisions.get(revision or "", {}),
            **repository.edits(dict(version.edits)),
        }

    def _new_folder(self) -> str:
        from pytest_promptspec.runtime.processes import scratch_folder

        self._scratch.append(scratch_folder())
        return self._scratch[-1].name

    async def close(self) -> None:
        await asyncio.gather(*(each.checkout.close() for each in self._slots if each.checkout))
        await asyncio.gather(*(each.close() for slot in self._slots for each in slot.launchers.values()))
        for each in self._scratch:
            each.cleanup()
