"""A folder that holds one version after another. Only what differs is written anew.

Its files are copies and never hard links, through which a program's writes would reach the working tree.
"""

import glob
import os
import posixpath
import shutil
from collections.abc import Mapping
from contextlib import suppress

from pytest_promptspec.checkouts.contents import Content, Edited, EmptyFolder, Link, was_read

_Stamp = tuple[int, int, int]


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path
        self._written: dict[str, tuple[Content, _Stamp]] = {}

    def fill(self, files: Mapping[str, Content]) -> None:
        """Also undoes whatever a program has done to the folder."""
        folders = _folders_of(files)
        os.makedirs(self.path, exist_ok=True)
        known, self._written = self._written, {}
        for folder in sorted(folders - self._clear("", files, folders, known)):
            os.mkdir(f"{self.path}/{folder}")
        for name in files.keys() - self._written.keys() - folders:
            # A file may have gone since the listing, or be one that nobody may read.
            with suppress(FileNotFoundError, PermissionError):
                self._write(name, files[name])

    def _clear(
        self,
        folder: str,
        files: Mapping[str, Content],
        folders: set[str],
        known: Mapping[str, tuple[Content, _Stamp]],
    ) -> set[str]:
        """Removes all that is not as it should be, and returns the folders that stay."""
        kept = set()
        for entry in list(os.scandir(f"{self.path}/{folder}")):
            name = folder + entry.name
            if not entry.is_dir(follow_symlinks=False):
                found = files.get(name), _stamp(entry.stat(follow_symlinks=False))
                if known.get(name) == found:
                    self._written[name] = known[name]
                else:
                    os.unlink(entry)
            elif name in folders:
                kept |= {name, *self._clear(f"{name}/", files, folders, known)}
            elif entry.name != "__pycache__":
                shutil.rmtree(entry)
        return kept

    def _write(self, name: str, content: Content) -> None:
        path = f"{self.path}/{name}"
        if isinstance(content, Link):
            os.symlink(content.target, path)
        elif isinstance(content, Edited):
            with open(path, "xb") as file:
                file.write(content.data)
            os.chmod(path, 0o755 if content.executable else 0o644)
        elif isinstance(content, str):
            shutil.copy(content, path)
        self._written[name] = content, _stamp(os.lstat(path))
        self.remove_bytecode(name)

    def remove_bytecode(self, name: str) -> None:
        folder, file_name = os.path.split(f"{self.path}/{name}")
        if name.endswith(".py") and os.path.isdir(f"{folder}/__pycache__"):
            # Python would trust the old bytecode after an edit of the same length in the same second.
            for stale in glob.glob(f"{glob.escape(f'{folder}/__pycache__/{file_name[:-3]}')}.*"):
                os.unlink(stale)

    def mark_unread(self, name: str) -> None:
        """A time of access before the last change is one that even a `relatime` mount brings up to date."""
        if name in self._written and not isinstance(self._written[name][0], Link):
            os.utime(f"{self.path}/{name}", ns=(0, self._written[name][1][1]))

    def was_read(self, name: str) -> bool:
        return was_read(f"{self.path}/{name}")


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_size, status.st_mtime_ns, status.st_mode


def _folders_of(files: Mapping[str, Content]) -> set[str]:
    found = {name if type(each) is EmptyFolder else name.rpartition("/")[0] for name, each in files.items()}
    for folder in list(found):
        while (folder := posixpath.dirname(folder)) not in found:
            found.add(folder)
    return found - {""}
