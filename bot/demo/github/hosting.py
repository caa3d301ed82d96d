"""The bare git repository behind a stand-in repository."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bot.git.process import GitError, run_git, split_names

_HUNK_HEADER = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}
_LONGEST_PATCH_LINES = 3000
_SUBMODULE = "160000"
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{role}_NAME": "dev" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "dev@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


@dataclass(frozen=True)
class FileDiff:
    path: str
    previous_path: str | None
    status: str
    patch: str | None
    """None for a binary file or a large diff, as on GitHub."""
    blob: str

    def shows(self, *lines: int) -> bool:
        """Whether one hunk has them all."""
        # Read apart from the product's own parser, which this is here to check.
        spans = (range(start, start + count) for *_, start, count in _hunks(self.patch or ""))
        return any(all(line in span for line in lines) for span in spans)


@dataclass(frozen=True)
class Submodule:
    commit: str


class HostedGit:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._diffs: dict[tuple[str, str], list[FileDiff]] = {}
        path.mkdir(parents=True)
        self.run("init", "-q", "--bare", "--template=", "-b", "main", "--object-format=sha1")

    def run(self, *args: str, stdin: bytes = b"", **env: str) -> bytes:
        return run_git(self.path, *args, stdin=stdin, env=_ENVIRONMENT | env)

    def commit(
        self,
        files: Mapping[str, str | bytes | Submodule | None],
        message: str,
        parent: str | None = None,
    ) -> str:
        """`parent` with `files` written over it; None deletes a file. No branch moves."""
        entries = b""
        for path, content in files.items():
            mode, blob = "0", "0" * 40
            if isinstance(content, Submodule):
                mode, blob = _SUBMODULE, content.commit
            elif content is not None:
                data = content.encode() if isinstance(content, str) else content
                mode, blob = "100644", self._id("hash-object", "-w", "--stdin", stdin=data)
            entries += os.fsencode(f"{mode} {blob}\t{path}\0")
        with tempfile.TemporaryDirectory() as scratch:
            index = f"{scratch}/index"
            self.run("read-tree", parent or "--empty", GIT_INDEX_FILE=index)
            self.run("update-index", "-z", "--index-info", stdin=entries, GIT_INDEX_FILE=index)
            tree = self.run("write-tree", GIT_INDEX_FILE=index).decode().strip()
        parents = ("-p", parent) if parent else ()
        return self._id("commit-tree", tree, *parents, stdin=message.encode())

    def set_ref(self, name: str, commit: str) -> None:
        self.run("update-ref", name, commit)

    def set_branch(self, name: str, commit: str) -> None:
        self.set_ref(f"refs/heads/{name}", commit)

    def branch(self, name: str) -> str:
        return self._id("rev-parse", f"refs/heads/{name}")

    def find(self, revision: str) -> str | None:
        try:
            return self._id("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except GitError:
            return None

    def merge_base(self, branch: str, commit: str) -> str:
        return self._id("merge-base", f"refs/heads/{branch}", commit)

    def commits_between(self, branch: str, head: str) -> list[str]:
        return self.run("rev-list", f"refs/heads/{branch}..{head}").decode().split()

    def diff(self, base: str, head: str) -> list[FileDiff]:
        if (base, head) not in self._diffs:
            listing = self.run("diff-tree", "-r", "-M", "--raw", "-z", base, head)
            fields, files = iter(split_names(listing)), []
            for header in fields:
                _, mode, old, new, status = header.split()
                previous = next(fields) if status[0] == "R" else None
                patch = (
                    f"@@ -0,0 +1 @@\n+Subproject commit {new}"
                    if mode == _SUBMODULE
                    else self._patch(old, new)
                )
                blob = old if status == "D" else new
                files.append(FileDiff(next(fields), previous, _STATUSES[status[0]], patch, blob))
            self._diffs[base, head] = files
        return self._diffs[base, head]

    def follow(self, path: str, line: int, before: str, after: str) -> int | None:
        """Where a line has moved to, or None if it was changed."""
        try:
            patch = self.run("diff", "-U0", f"{before}:{path}", f"{after}:{path}")
        except GitError:
            return None
        shift = 0
        for start, count, _, new_count in _hunks(patch.decode(errors="replace")):
            if start <= line < start + count:
                return None
            if start < line:
                shift += new_count - count
        return line + shift

    def _patch(self, old: str, new: str) -> str | None:
        blobs = (
            blob if blob.strip("0") else self._id("hash-object", "-w", "--stdin")
            for blob in (old, new)
        )
        text = self.run("diff", *blobs).decode(errors="replace")
        first = _HUNK_HEADER.search(text)
        if first is None or text.count("\n") > _LONGEST_PATCH_LINES:
            return None
        return text[first.start() :].removesuffix("\n")

    def _id(self, *args: str, stdin: bytes = b"") -> str:
        return self.run(*args, stdin=stdin).decode().strip()


def _hunks(patch: str) -> list[tuple[int, ...]]:
    """The start and length of each hunk, before and after."""
    return [tuple(int(number or 1) for number in found) for found in _HUNK_HEADER.findall(patch)]
