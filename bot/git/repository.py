"""Read-only questions to a repository, bare or not."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bot.git.process import GitError, run_git, split_names

SOURCE_PATHSPECS = ("*.go", "go.mod", "*/go.mod")
_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")


@dataclass(frozen=True)
class ChangedFile:
    """A path is None on the side where the file does not exist."""

    base_path: str | None
    head_path: str | None
    base_blob: str
    head_blob: str


class Entry(NamedTuple):
    """Of a tree, or of the index."""

    path: str
    mode: str
    id: str


@dataclass(frozen=True)
class Repository:
    root: Path
    bare: bool

    @classmethod
    def containing(cls, folder: Path) -> Repository:
        if not folder.is_dir():
            raise GitError(f"{folder} is not a folder.")
        try:
            answer = run_git(folder, "rev-parse", "--is-inside-work-tree", "--absolute-git-dir")
        except GitError as error:
            if "not a git repository" in str(error):
                raise GitError(f"{folder.resolve()} is not in a git repository.") from None
            raise
        in_work_tree, git_dir = os.fsdecode(answer).removesuffix("\n").split("\n", 1)
        if in_work_tree != "true":
            return cls(Path(git_dir), bare=True)
        top = os.fsdecode(run_git(folder, "rev-parse", "--show-toplevel"))
        return cls(Path(top.removesuffix("\n")), bare=False)

    def git(self, *args: str) -> bytes:
        return run_git(self.root, *args)

    @cached_property
    def is_partial(self) -> bool:
        """Whether it was cloned with a filter, and so may lack objects."""
        try:
            self.git("config", "--get-regexp", r"^(extensions\.partialclone|remote\..*\.promisor)$")
        except GitError:
            return False
        return True

    def find_commit(self, revision: str) -> str | None:
        try:
            found = self.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except GitError:
            return None
        return found.decode().strip()

    def commit(self, revision: str) -> str:
        if found := self.find_commit(revision):
            return found
        raise GitError(f"{self.root} has no commit named {revision!r}.{self._shallow_hint()}")

    def default_branch(self) -> str:
        for name in ("HEAD",) if self.bare else _DEFAULT_BRANCHES:
            if self.find_commit(name):
                return name
        raise GitError("Cannot tell which branch is the default; name it with --base.")

    def merge_base(self, base: str, head: str) -> str:
        """Takes commit ids."""
        try:
            return self.git("merge-base", base, head).decode().strip()
        except GitError:
            raise GitError(
                f"Commits {base[:8]} and {head[:8]} have no common ancestor.{self._shallow_hint()}"
            ) from None

    def changed_sources(self, base: str, head: str | None) -> list[ChangedFile]:
        """Between two commit ids, or from one to the tracked files of the working tree."""
        command = ("diff-tree", "-r", base, head) if head else ("diff-index", base)
        listing = ("--raw", "-z", "--no-abbrev")
        try:
            output = self.git(*command, *listing, "-M", "-l5000", "--", *SOURCE_PATHSPECS)
        except GitError:
            # Finding renames reads blobs, which a partial clone may lack.
            output = self.git(*command, *listing, "--no-renames", "--", *SOURCE_PATHSPECS)
        fields, changes = iter(split_names(output)), []
        for header in fields:
            _, _, base_blob, head_blob, status = header.split()
            path = next(fields)
            head_path = next(fields) if status.startswith("R") else path
            changes.append(
                ChangedFile(
                    None if status == "A" else path,
                    None if status == "D" else head_path,
                    base_blob,
                    head_blob,
                )
            )
        return changes

    def is_changed(self, base: str, head: str | None, path: str) -> bool:
        """False for a path outside the tree."""
        if path.startswith(("/", "../")) or path == "..":
            return False
        command = ("diff-tree", "-r", base, head) if head else ("diff-index", base)
        return bool(self.git(*command, "--", f":(literal){path}"))

    def index(self) -> tuple[list[Entry], list[Entry]]:
        """The entries that are checked out, and those that a sparse checkout skips."""
        present: list[Entry] = []
        sparse: list[Entry] = []
        for row in split_names(self.git("ls-files", "-z", "--stage", "-t")):
            details, _, path = row.partition("\t")
            tag, mode, object_id, _ = details.split()
            (sparse if tag == "S" else present).append(Entry(path, mode, object_id))
        return present, sparse

    def working_sources(self) -> list[str]:
        """Tracked and untracked paths, without those that git ignores."""
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return sorted(set(split_names(self.git(*listing, "--", *SOURCE_PATHSPECS))))

    def _shallow_hint(self) -> str:
        if self.git("rev-parse", "--is-shallow-repository").strip() == b"true":
            return " This clone is shallow; deepen it with `git fetch --unshallow`."
        return ""
