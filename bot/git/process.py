"""Starts git."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from bot.errors import LocksightError, TemporaryError

# Hooks export these, and they would redirect git from the repository that was asked for.
_REDIRECTS = frozenset(
    {
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_COMMON_DIR",
        "GIT_OBJECT_DIRECTORY",
        "GIT_NAMESPACE",
        "GIT_DIFF_OPTS",
        "GIT_LITERAL_PATHSPECS",
        "GIT_GLOB_PATHSPECS",
        "GIT_NOGLOB_PATHSPECS",
    }
)
_READ_ONLY_AND_QUIET = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_NO_ROOM = re.compile(rb"No space left on device|Disk quota exceeded|Out of diskspace")


class GitError(LocksightError):
    pass


class GitMissing(GitError):
    def __init__(self) -> None:
        super().__init__("git is not installed, or not on PATH.")


class DiskFull(TemporaryError):
    def __init__(self) -> None:
        super().__init__("The disk of Locksight's cache is full.")


def start_git(
    folder: Path, *args: str, env: Mapping[str, str] | None = None
) -> subprocess.Popen[bytes]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in _REDIRECTS and not name.startswith(("LOCKSIGHT_", "GIT_TRACE"))
    }
    options = ["-c", "core.fsmonitor=false"]
    if _is_bare(folder):
        # Unlike --git-dir, this leaves git's check of the folder's owner in force.
        options += ["-c", "safe.bareRepository=all"]
    if args[0] != "fetch":
        # An older git ignores GIT_NO_LAZY_FETCH, and would fill a partial clone.
        inherited["GIT_ALLOW_PROTOCOL"] = "none"
    try:
        return subprocess.Popen(
            ["git", "-C", str(folder), *options, *args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**inherited, **_READ_ONLY_AND_QUIET, **(env or {})},
        )
    except FileNotFoundError:
        raise GitMissing from None


def run_git(
    folder: Path,
    *args: str,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float | None = None,
) -> bytes:
    """Git's output as bytes: neither paths nor sources need be UTF-8."""
    with start_git(folder, *args, env=env) as process:
        try:
            output, complaint = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            raise GitError(f"git {args[0]} did not finish within {timeout:g} s.") from None
    if process.returncode and _NO_ROOM.search(complaint):
        raise DiskFull
    if process.returncode:
        raise GitError(f"git {args[0]} failed: {_cause(complaint)}")
    return output


def split_names(output: bytes) -> list[str]:
    """The fields of a `-z` listing."""
    return os.fsdecode(output).split("\0")[:-1]


def _is_bare(folder: Path) -> bool:
    """Only one that was named: a bare repository above `folder` stays subject to git's setting."""
    return os.path.lexists(folder / "HEAD") and not os.path.lexists(folder / ".git")


def _cause(complaint: bytes) -> str:
    lines = complaint.decode(errors="replace").strip().splitlines() or ["no message"]
    fatal = next((line for line in lines if line.startswith("fatal: ")), lines[-1])
    return fatal.removeprefix("fatal: ")
