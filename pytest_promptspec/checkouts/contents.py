"""Which files a version has: the working tree's, and what a revision or an edit puts in their place.

Paths start at the repository's top. Nothing here writes to the working tree or to .git.
"""

import filecmp
import mmap
import os
import posixpath
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_promptspec.errors import SampleError
from pytest_promptspec.files.git_command import GitError, git
from pytest_promptspec.files.tree import LITTER

# The most files and bytes of an ignored file or folder: for a copy in each checkout, and for one in all.
_FOR_EACH_CHECKOUT = 5_000, 200_000_000
_FOR_ALL_CHECKOUTS = 100_000, 2_000_000_000
# Programs replace such files whole and never write into them, so a link does the original no harm.
_WEIGHTS_AND_ARCHIVES = (".gguf", ".safetensors", ".onnx", ".pt", ".pth", ".ckpt", ".parquet", ".whl", ".jar")
_SUBMODULE, _ABSENT = "160000", "000000"


class VersionError(SampleError):
    """A program could not be run in the version under test, so its reply says nothing of that version."""


@dataclass(frozen=True, slots=True)
class Link:
    target: str


@dataclass(frozen=True, slots=True)
class Edited:
    data: bytes
    executable: bool


@dataclass(frozen=True, slots=True)
class EmptyFolder:
    pass


Content = str | Link | Edited | EmptyFolder
"""Text is the path of a file to copy."""
Differences = Mapping[str, Content | None]
"""From the working tree. None stands for a file that the version lacks."""
Matches = Callable[[mmap.mmap], bool]
"""A question about a file's bytes, which may be too many to read into memory."""


class Repository:
    """The working tree, listed once. Outside git, the project's folder stands for the repository."""

    def __init__(self, root: Path) -> None:
        self.root = os.path.realpath(root)
        self.top, self._ignored = _top_and_ignored(self.root)
        self.linked: list[str] = []
        """What a checkout shares with the working tree: installed packages, and `large`."""
        self.large: list[str] = []
        """The ignored entries that are too large to copy for each checkout."""
        self.shared_store = ""
        """Where `copy_large` has put the one copy of them."""
        self.ignored_copies: list[str] = []
        self.files = dict(self._listed(""))

    def _listed(self, folder: str) -> Iterator[tuple[str, Content]]:
        try:
            entries = [each for each in os.scandir(f"{self.top}/{folder}") if each.name not in LITTER]
        except OSError:  # The program could not read it in the working tree either.
            return
        if folder and not entries:
            yield folder[:-1], EmptyFolder()
        for entry in entries:
            path = folder + entry.name
            if entry.is_symlink():
                yield path, self._link(path, os.readlink(entry))
            elif entry.name == "node_modules" and entry.is_dir():
                self.linked.append(path)
                yield from self._node_packages(path)
            elif _is_environment(entry):
                self.linked.append(path)
                yield path, Link(entry.path)
            elif path in self._ignored and _is_over(entry.path, *_FOR_EACH_CHECKOUT):
                self.large.append(path)
                self.linked.append(path)
                yield path, Link(entry.path)
            elif entry.is_dir() or entry.is_file():
                found = list(self._listed(f"{path}/")) if entry.is_dir() else [(path, entry.path)]
                if path in self._ignored:
                    self.ignored_copies += (name for name, each in found if isinstance(each, str))
                yield from found

    def copy_large(self, store: str) -> None:
        """Once, for all checkouts to link to. Through a link to the original, old code could damage it."""
        for path in [each for each in self.large if each in self.linked]:
            original, copy = f"{self.top}/{path}", f"{store}/{path}"
            if path in self._shared:
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                _copy(original, copy)
                self.files[path] = Link(copy)
            else:
                del self.files[path]
            self.linked.remove(path)
        self.shared_store = store

    @cached_property
    def _shared(self) -> list[str]:
        """Those of `large` that are not too large to copy at all."""
        limits, but = _FOR_ALL_CHECKOUTS, _WEIGHTS_AND_ARCHIVES
        return [each for each in self.large if not _is_over(f"{self.top}/{each}", *limits, but=but)]

    @cached_property
    def shared_copies(self) -> list[str]:
        """The files that `copy_large` copies."""
        return [name for each in self._shared for name in _copied_files(self.top, each)]

    def has_ignored_file(self, matches: Matches) -> bool:
        names = (*self.ignored_copies, *self.shared_copies)
        return any(has_content(f"{self.top}/{name}", matches) for name in names)

    def _node_packages(self, folder: str) -> Iterator[tuple[str, Content]]:
        """A link for each, since a monorepo's own packages are links too, and must lead into the checkout."""
        for entry in os.scandir(f"{self.top}/{folder}"):
            path = f"{folder}/{entry.name}"
            if entry.is_symlink():
                yield path, self._link(path, os.readlink(entry))
            elif entry.is_dir() and (entry.name.startswith("@") or entry.name == ".bin"):
                yield from self._node_packages(path)
            elif entry.name != ".cache":
                yield path, Link(entry.path)

    def _link(self, path: str, target: str) -> Link:
        """One that stays in the repository stays in the checkout, and any other keeps its target."""
        folder = os.path.dirname(f"{self.top}/{path}")
        whole = os.path.realpath(target) if os.path.isabs(target) else os.path.normpath(f"{folder}/{target}")
        return Link(os.path.relpath(whole, folder) if Path(whole).is_relative_to(self.top) else whole)

    def edits(self, files: Mapping[Path, bytes]) -> Differences:
        found: dict[str, Content] = {}
        for file, data in files.items():
            real = Path(os.path.realpath(file))
            if not real.is_relative_to(self.top):
                raise VersionError(f"{file} is outside the repository, so no program can see an edit to it.")
            executable = real.exists() and bool(real.stat().st_mode & 0o100)
            found[real.relative_to(self.top).as_posix()] = Edited(data, executable)
        return found

    def revision(self, commit: str, store: str) -> Differences:
        """The files that it has in another form are written below `store`."""
        try:
            return dict(self._revision("", commit, store))
        except GitError as error:
            raise VersionError(f"{commit[:8]} cannot be checked out. git said: {error}") from None

    def _revision(self, start: str, commit: str, store: str) -> Iterator[tuple[str, Content | None]]:
        folder = Path(self.top, start)
        gone = _names(git(folder, "ls-files", "-z", "--others", "--exclude-standard"))
        # Unlike `git diff`, this never writes the index. It may list a file that was only touched.
        rows = _names(git(folder, "diff-index", "-z", "--no-renames", "--ignore-submodules=none", commit))
        restored: list[str] = []
        for details, name in zip(rows[::2], rows[1::2], strict=True):
            old_mode, new_mode, old_commit = details[1:].split()[:3]
            if old_mode == _SUBMODULE:
                if (folder / name / ".git").exists():
                    yield from self._revision(f"{start}{name}/", old_commit, store)
                continue
            if new_mode == _SUBMODULE:
                gone.append(f"{name}/")
            (gone if old_mode == _ABSENT else restored).append(name)
        for name in {*gone}.difference(restored):
            inner = [each for each in self.files if each.startswith(start + name)] if name[-1] == "/" else []
            yield from ((path, None) for path in inner or [start + name] if path in self.files)
        if restored:
            _write_revision(folder, commit, restored, f"{store}/files/{start}", f"{store}/index")
        for path in (start + name for name in restored):
            stored, present = f"{store}/files/{path}", self.files.get(path)
            if os.path.islink(stored):
                if (link := self._link(path, os.readlink(stored))) != present:
                    yield path, link
            elif not (isinstance(present, str) and _is_same(stored, present)):
                yield path, stored

    def with_differences(self, differences: Differences) -> dict[str, Content]:
        files = dict(self.files)
        for path, content in differences.items():
            if content is None:
                files.pop(path, None)
            else:
                files[path] = content
        for path in (path for path, content in differences.items() if content is not None):
            folder = path
            while folder := posixpath.dirname(folder):
                if isinstance(files.get(folder), EmptyFolder):
                    del files[folder]
                elif folder in files:  # Writing it would go through a link, into the working tree.
                    raise VersionError(f"{path} cannot be put in a checkout, where {folder} is a link.")
        return files


def _top_and_ignored(root: str) -> tuple[str, set[str]]:
    with suppress(GitError):
        top = os.path.realpath(os.fsdecode(git(Path(root), "rev-parse", "--show-toplevel")).rstrip("\n"))
        listing = git(
            Path(top), "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        ignored = {name.rstrip("/") for name in _names(listing)}
        below = Path(root).relative_to(top)
        if ignored.isdisjoint(each.as_posix() for each in (below, *below.parents)):
            return top, ignored
    return root, set()


def _write_revision(repository: Path, commit: str, names: list[str], folder: str, index: str) -> None:
    """Through an index of its own, so that line ends, modes and LFS come out as git would write them."""
    plain = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false"]
    plain += ["-c", f"core.hooksPath={os.devnull}"]
    own = {"GIT_INDEX_FILE": index}
    git(repository, *plain, "read-tree", commit, env=own)
    listing = os.fsencode("\0".join(names))
    git(repository, *plain, "checkout-index", f"--prefix={folder}", "-z", "--stdin", stdin=listing, env=own)


def _names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _is_same(one: str, other: str) -> bool:
    same_mode = not (os.stat(one).st_mode ^ os.stat(other).st_mode) & 0o100
    return same_mode and filecmp.cmp(one, other, shallow=False)


def _is_environment(entry: os.DirEntry[str] | Path) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    return entry.is_dir() and any(os.path.exists(Path(entry, each)) for each in marks)


def _is_over(path: str, most_files: int, most_bytes: int, but: tuple[str, ...] = ()) -> bool:
    count, size, waiting = 0, 0, [Path(path)]
    while waiting and count <= most_files and size <= most_bytes:
        each = waiting.pop()
        with suppress(OSError):
            if each.is_dir() and not each.is_symlink():
                waiting += each.iterdir()
            elif not each.name.endswith(but):
                count, size = count + 1, size + each.lstat().st_size
    return count > most_files or size > most_bytes


def _copy(original: str, copy: str) -> None:
    with suppress(FileNotFoundError, PermissionError):
        if os.path.islink(original):
            os.symlink(os.readlink(original), copy)
        elif _is_never_copied(original):
            os.symlink(original, copy)
        elif os.path.isdir(original):
            os.mkdir(copy)
            for name in os.listdir(original):
                _copy(f"{original}/{name}", f"{copy}/{name}")
        elif os.path.isfile(original):
            shutil.copy2(original, copy)
            os.utime(copy, ns=(0, os.stat(copy).st_mtime_ns))  # So that `was_read` can tell.


def _is_never_copied(path: str) -> bool:
    return path.endswith(_WEIGHTS_AND_ARCHIVES) or _is_environment(Path(path))


def _copied_files(top: str, name: str) -> Iterator[str]:
    path = f"{top}/{name}"
    if os.path.islink(path) or _is_never_copied(path):
        return
    if os.path.isfile(path):
        yield name
    with suppress(OSError):
        for each in os.listdir(path):
            yield from _copied_files(top, f"{name}/{each}")


def was_read(file: str) -> bool:
    """Since its time of access was set to 0."""
    with suppress(OSError):
        return os.stat(file).st_atime > 0
    return False


def has_content(file: str, matches: Matches) -> bool:
    with (
        suppress(OSError, ValueError),  # An empty file cannot be mapped.
        open(file, "rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return matches(data)
    return False
