"""The analysis's view of the sources: at a revision, or in a folder."""

from __future__ import annotations

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Self

from bot.git.blobs import Blobs, blob_id, object_format
from bot.git.process import split_names
from bot.git.repository import Entry, Repository
from rules import MAX_FILE_BYTES, is_analysed, is_source

_LINK = "120000"
_SUBMODULE = "160000"


class Tree(ABC):
    """A `SourceTree` that also says which sources it had to leave out, and why."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        self.links: dict[str, str] = {}
        """Where each symbolic link with a source's name leads."""
        self.submodules: dict[str, str] = {}
        """The commit of each."""

    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _add_stored(self, entries: Iterable[Entry], blobs: Blobs, source: str) -> None:
        sources = []
        for entry in entries:
            if entry.mode == _SUBMODULE:
                self.submodules[entry.path] = entry.id
            elif is_source(entry.path):
                sources.append(entry)
        sizes = blobs.sizes((entry.id for entry in sources), source)
        for path, mode, blob in sources:
            if blob not in sizes:
                self.left_out[path] = "its content is missing from this clone"
            elif not self._fits(path, sizes[blob]):
                continue
            elif mode == _LINK:
                self.links[path] = os.fsdecode(blobs.read(blob, path))
            else:
                self.files[path] = blob

    def _fits(self, path: str, size: int) -> bool:
        if size > MAX_FILE_BYTES and is_analysed(path, include_tests=True):
            self.left_out[path] = f"larger than {MAX_FILE_BYTES // 2**20} MiB"
        return size <= MAX_FILE_BYTES


class RevisionTree(Tree):
    def __init__(self, repository: Repository, treeish: str) -> None:
        super().__init__()
        self.treeish = treeish
        self._blobs = Blobs(repository)
        rows = (
            entry.partition("\t")
            for entry in split_names(repository.git("ls-tree", "-r", "-z", "--full-tree", treeish))
        )
        entries = (Entry(path, row[:6], row.rpartition(" ")[2]) for row, _, path in rows)
        self._add_stored(entries, self._blobs, treeish)

    def read(self, path: str) -> bytes:
        return self._blobs.read(self.files[path], path)

    def close(self) -> None:
        self._blobs.close()


class FolderTree(Tree):
    """Files on disk. A symbolic link is never followed, whether to a file or to a folder."""

    def __init__(
        self, root: Path, paths: Iterable[str] | None = None, algorithm: str = "sha1"
    ) -> None:
        super().__init__()
        self._root = root
        self._algorithm = algorithm

        @cache
        def is_real_folder(folder: str) -> bool:
            return not folder or (
                is_real_folder(folder.rpartition("/")[0]) and not (root / folder).is_symlink()
            )

        for path in self._walk() if paths is None else paths:
            if is_source(path) and is_real_folder(path.rpartition("/")[0]):
                self._add(path)

    def read(self, path: str) -> bytes:
        return _read_file(self._root / path)

    def close(self) -> None:
        pass

    def _add(self, path: str) -> None:
        try:
            status = (self._root / path).lstat()
            if stat.S_ISREG(status.st_mode) and self._fits(path, status.st_size):
                self.files[path] = blob_id(_read_file(self._root / path), self._algorithm)
            elif stat.S_ISLNK(status.st_mode):
                self.links[path] = os.readlink(self._root / path)  # noqa: PTH115 It would tidy it.
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self.left_out[path] = f"cannot be read: {error.strerror}"

    def _walk(self) -> Iterator[str]:
        def disclose(error: OSError) -> None:
            folder = os.path.relpath(error.filename, self._root)
            self.left_out[folder] = f"cannot be listed: {error.strerror}"

        for folder, subfolders, names in os.walk(self._root, onerror=disclose):
            subfolders[:] = sorted(name for name in subfolders if name != ".git")
            prefix = Path(folder).relative_to(self._root)
            yield from ((prefix / name).as_posix() for name in sorted(names) if is_source(name))


class WorkingTree(FolderTree):
    """A checkout's files, and from its index those that a sparse checkout keeps off the disk."""

    def __init__(self, repository: Repository) -> None:
        present, sparse = repository.index()
        indexed = [*present, *sparse]
        algorithm = object_format(indexed[0].id if indexed else "")
        super().__init__(repository.root, repository.working_sources(), algorithm)
        absent = [entry for entry in sparse if not os.path.lexists(repository.root / entry.path)]
        self._absent = {entry.path for entry in absent}
        self._blobs = Blobs(repository)
        submodules = (entry for entry in indexed if entry.mode == _SUBMODULE)
        self._add_stored((*absent, *submodules), self._blobs, "--indexed-objects")

    def read(self, path: str) -> bytes:
        if path in self._absent:
            return self._blobs.read(self.files[path], path)
        return super().read(path)

    def close(self) -> None:
        self._blobs.close()


def _read_file(file: Path) -> bytes:
    with open(file, "rb", opener=_without_following) as opened:
        return opened.read()


def _without_following(path: str, flags: int) -> int:
    """Windows has no such flag, and relies on the earlier `lstat`."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))
