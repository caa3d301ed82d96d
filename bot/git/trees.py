"""The analysis's view of the sources: at a revision, or in a folder."""

from __future__ import annotations

import hashlib
import os
import stat
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Self

from bot.git.process import GitError, split_names, start_git
from bot.git.repository import Repository
from rules import MAX_FILE_BYTES, is_analysed, is_source


class Tree(ABC):
    """A `SourceTree` that also says which sources it had to leave out, and why."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.left_out: dict[str, str] = {}

    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _fits(self, path: str, size: int) -> bool:
        if size > MAX_FILE_BYTES and is_analysed(path, include_tests=True):
            self.left_out[path] = f"larger than {MAX_FILE_BYTES // 2**20} MiB"
        return size <= MAX_FILE_BYTES


class RevisionTree(Tree):
    def __init__(self, repository: Repository, treeish: str) -> None:
        super().__init__()
        self.treeish = treeish
        self._root = repository.root
        self._reader: subprocess.Popen[bytes] | None = None
        listing = repository.git("ls-tree", "-r", "-z", "--long", "--full-tree", treeish)
        for entry in split_names(listing):
            details, _, path = entry.partition("\t")
            if not (details.startswith("100") and is_source(path)):
                continue
            _, _, blob, size = details.split()
            if not size.isdigit():
                self.left_out[path] = "its content is missing from this clone"
            elif self._fits(path, int(size)):
                self.files[path] = blob

    def read(self, path: str) -> bytes:
        if self._reader is None:
            self._reader = start_git(self._root, "cat-file", "--batch")
        requests, replies = self._reader.stdin, self._reader.stdout
        assert requests and replies
        try:
            requests.write(f"{self.files[path]}\n".encode())
            requests.flush()
            size = int(replies.readline().split()[2])
        except (BrokenPipeError, IndexError, ValueError):
            raise GitError(f"git cannot read {path}; the clone may be damaged.") from None
        content = replies.read(size)
        if replies.read(1) != b"\n":
            raise GitError(f"git stopped within {path}; the clone may be damaged.")
        return content

    def close(self) -> None:
        if self._reader is not None:
            # A forked parser may still hold the pipe, so git would never see its end.
            with self._reader as reader:
                reader.kill()
            self._reader = None


class FolderTree(Tree):
    """Files on disk. A symbolic link is never followed, whether to a file or to a folder."""

    def __init__(self, root: Path, paths: Iterable[str] | None = None) -> None:
        super().__init__()
        self._root = root

        @cache
        def is_real_folder(folder: str) -> bool:
            return not folder or (
                is_real_folder(folder.rpartition("/")[0]) and not (root / folder).is_symlink()
            )

        for path in self._walk() if paths is None else paths:
            if is_source(path) and is_real_folder(path.rpartition("/")[0]):
                self._add(path)

    def read(self, path: str) -> bytes:
        with open(self._root / path, "rb", opener=_without_following) as file:
            return file.read()

    def close(self) -> None:
        pass

    def _add(self, path: str) -> None:
        try:
            status = (self._root / path).lstat()
            if stat.S_ISREG(status.st_mode) and self._fits(path, status.st_size):
                self.files[path] = blob_id(self.read(path))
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


def blob_id(content: bytes) -> str:
    """The id that git gives these bytes, so that a folder shares its commits' cache entries."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def _without_following(path: str, flags: int) -> int:
    """Windows has no such flag, and relies on the earlier `lstat`."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))
