"""The index as a commit, made without writing to the repository."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bot.git.process import GitError, run_git
from bot.git.repository import Repository

_NOBODY = {
    f"GIT_{role}_{part}": "locksight"
    for role in ("AUTHOR", "COMMITTER")
    for part in ("NAME", "EMAIL")
}


@dataclass(frozen=True)
class Staged:
    repository: Repository
    """A scratch one, which can also read every object of the real one."""
    commit: str
    nothing: str
    """A commit without files, to stand as the parent of a repository's first."""


@contextmanager
def staged_commit(repository: Repository) -> Iterator[Staged]:
    entries = _index_entries(repository)
    object_format = repository.git("rev-parse", "--show-object-format").decode().strip()
    objects = os.fsdecode(repository.git("rev-parse", "--git-path", "objects")).removesuffix("\n")
    with tempfile.TemporaryDirectory(prefix="locksight-", ignore_cleanup_errors=True) as name:
        folder = Path(name)

        def git(*args: str, stdin: bytes = b"") -> str:
            # Writing an index runs a hook, which a global setting could supply.
            quiet = ("-c", f"core.hooksPath={folder / 'none'}")
            return run_git(folder, *quiet, *args, env=_NOBODY, stdin=stdin).decode().strip()

        def commit() -> str:
            return git("commit-tree", "--no-gpg-sign", git("write-tree", "--missing-ok"))

        git("init", "--quiet", "--template=", f"--object-format={object_format}")
        nothing = commit()
        git("update-index", "-z", "--index-info", stdin=entries)
        staged = Staged(Repository(folder, bare=False), commit(), nothing)
        # Only now, or git would touch each of the real objects that it was about to write.
        alternates = folder / ".git/objects/info/alternates"
        alternates.write_bytes(os.fsencode((repository.root / objects).as_posix()))
        yield staged


def _index_entries(repository: Repository) -> bytes:
    listing = run_git(repository.root, "ls-files", "--stage", "-z", env=_hooks_index(repository))
    # `git add --intent-to-add` enters a file as empty, and a commit leaves it out.
    empty = repository.git("hash-object", "--stdin").strip()
    entries = []
    for entry in listing.split(b"\0")[:-1]:
        details, _, path = entry.partition(b"\t")
        _, blob, stage = details.split()
        if stage != b"0":
            raise GitError(f"{os.fsdecode(path)} has an unresolved conflict.")
        if blob != empty:
            entries.append(entry + b"\0")
    return b"".join(entries)


def _hooks_index(repository: Repository) -> dict[str, str]:
    """`git commit --all` and `git commit FILE` show their hooks an index of their own."""
    with suppress(GitError):
        index = os.environ.get("GIT_INDEX_FILE")
        if index and Repository.containing(Path()) == repository:
            return {"GIT_INDEX_FILE": str(repository.root / index)}
    return {}
