"""Reads files' content from a repository's objects, and never asks for one that it lacks."""

from __future__ import annotations

import hashlib
import subprocess
from collections.abc import Iterable

from bot.git.process import GitError, run_git, start_git
from bot.git.repository import Repository


class Blobs:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._reader: subprocess.Popen[bytes] | None = None

    def sizes(self, blobs: Iterable[str], source: str) -> dict[str, int]:
        """Of those that are here. `source` names for `rev-list` the tree that holds them."""
        wanted = set(blobs)
        if wanted and self._repository.is_partial:
            # The one way to ask that does not make git fetch what is missing, or give up.
            listing = ("rev-list", "--objects", "--missing=print", "--quiet", "--no-walk", source)
            wanted -= {line[1:] for line in self._repository.git(*listing).decode().split()}
        if not wanted:
            return {}
        question = "".join(f"{blob}\n" for blob in wanted).encode()
        answers = run_git(self._repository.root, "cat-file", "--batch-check", stdin=question)
        rows = (line.split() for line in answers.decode().splitlines())
        return {row[0]: int(row[-1]) for row in rows if row[-1].isdigit()}

    def read(self, blob: str, path: str) -> bytes:
        if self._reader is None:
            self._reader = start_git(self._repository.root, "cat-file", "--batch")
        requests, replies = self._reader.stdin, self._reader.stdout
        assert requests and replies
        try:
            requests.write(f"{blob}\n".encode())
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


def object_format(object_id: str) -> str:
    return "sha256" if len(object_id) == 64 else "sha1"


def blob_id(content: bytes, algorithm: str = "sha1") -> str:
    """The id that git gives these bytes, so that a folder shares its commits' cache entries."""
    framed = b"blob %d\0" % len(content) + content
    return hashlib.new(algorithm, framed, usedforsecurity=False).hexdigest()
