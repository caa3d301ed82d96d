"""Cached bare clones. With no checkout, no hook, filter or attribute of the code applies."""

from __future__ import annotations

import base64
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from bot.errors import LocksightError, TemporaryError
from bot.git.blobs import blob_id, object_format
from bot.git.process import DiskFull, GitError, run_git
from bot.git.repository import Repository
from bot.git.trees import RevisionTree

_FETCH_SECONDS = 1800
_LEAST_FREE_BYTES = 2**20
# What a fetch leaves when it is killed or runs out of room. Each lock would stop all later ones.
_LEFTOVERS = ("*.lock", "refs/**/*.lock", "reftable/*.lock", "objects/pack/tmp_*")


@dataclass(frozen=True)
class Remote:
    repository_id: int
    url: str
    token: str = field(repr=False)


@dataclass(frozen=True)
class FetchedChange:
    repository: Repository
    base: str
    """The tip of the target branch."""
    merge_base: str
    head: str


class Clones:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def fetch_pull(self, remote: Remote, number: int, branch: str, head: str) -> FetchedChange:
        """Bring in pull request `number` at the commit `head`, and the `branch` that it targets."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self._folder / f"{remote.repository_id}.git"
        with _exclusively(path):
            _remove_leftovers(path)
            try:
                return _fetch_or_start_afresh(path, remote, number, branch, head)
            except LocksightError:
                # Git often reports only what a failed write led to.
                is_full = shutil.disk_usage(self._folder).free < _LEAST_FREE_BYTES
                _remove_leftovers(path)
                if is_full:
                    raise DiskFull from None
                raise

    def repository_ids(self) -> list[int]:
        return [int(path.stem) for path in self._folder.glob("*.git") if path.stem.isdecimal()]

    def remove(self, repository_id: int) -> None:
        if (path := self._folder / f"{repository_id}.git").exists():
            with _exclusively(path):
                shutil.rmtree(path)

    def trim(self, max_bytes: int, in_use_seconds: float) -> None:
        """Delete the least recently used, but none that an analysis may still be reading."""
        sizes = {path: _size(path) for path in self._folder.glob("*.git")}
        excess = sum(sizes.values()) - max_bytes
        for path in sorted(sizes, key=_last_used):
            if excess <= 0:
                return
            with suppress(Timeout), FileLock(path.with_suffix(".lock"), blocking=False):
                if time.time() - _last_used(path) >= in_use_seconds:
                    shutil.rmtree(path, ignore_errors=True)
                    excess -= sizes[path]


class _Damaged(GitError):
    pass


@contextmanager
def _exclusively(clone: Path) -> Iterator[None]:
    with FileLock(clone.with_suffix(".lock")):
        try:
            yield
        finally:
            with suppress(OSError):
                os.utime(clone)


def _remove_leftovers(clone: Path) -> None:
    for leftover in [file for pattern in _LEFTOVERS for file in clone.glob(pattern)]:
        leftover.unlink(missing_ok=True)


def _fetch_or_start_afresh(
    path: Path, remote: Remote, number: int, branch: str, head: str
) -> FetchedChange:
    try:
        return _fetch_change(path, remote, number, branch, head)
    except _Damaged:
        pass
    except LocksightError as error:
        if isinstance(error, DiskFull) or _is_sound(path):
            raise
    shutil.rmtree(path, ignore_errors=True)
    try:
        return _fetch_change(path, remote, number, branch, head)
    except _Damaged as error:
        raise TemporaryError(f"A fresh clone cannot be read: {error}") from None


def _fetch_change(path: Path, remote: Remote, number: int, branch: str, head: str) -> FetchedChange:
    # The remote's, whatever git's default is. Git refuses if the clone already has the other.
    hashes = f"--object-format={object_format(head)}"
    _require(path.parent, "init", "--quiet", "--bare", "--template=", hashes, path.name)
    clone = Repository(path, bare=True)
    # Or git would take a repository around the cache for this one.
    _require(path, "--git-dir=.", "rev-parse")
    base_ref, head_ref = (f"refs/locksight/{number}/{end}" for end in ("base", "head"))
    # The base is read from its branch, because GitHub's `base.sha` can be stale.
    refspecs = (f"+refs/heads/{branch}:{base_ref}", f"+refs/pull/{number}/head:{head_ref}")
    _fetch(clone, remote, *refspecs)
    if clone.find_commit(head) is None:  # The pull request's ref can lag behind the API.
        _fetch(clone, remote, f"+{head}:{head_ref}")
    base = clone.commit(base_ref)
    merge_base = clone.merge_base(base, head)
    try:
        _verify_sources(clone, merge_base, head)
    except GitError as error:
        raise _Damaged(str(error)) from None
    return FetchedChange(clone, base, merge_base, head)


def _verify_sources(clone: Repository, *commits: str) -> None:
    """Neither a fetch nor a read notices that an object in the clone was lost or altered."""
    verified = set()
    for commit in commits:
        with RevisionTree(clone, commit) as tree:
            if any("missing" in reason for reason in tree.left_out.values()):
                raise GitError(f"A source of {commit[:8]} is missing.")
            for path, blob in tree.files.items():
                if blob not in verified and blob_id(tree.read(path), object_format(blob)) != blob:
                    raise GitError(f"{path} is not what {commit[:8]} holds.")
                verified.add(blob)


def _require(path: Path, *check: str) -> None:
    try:
        run_git(path, *check, timeout=_FETCH_SECONDS)
    except GitError as error:
        raise _Damaged(str(error)) from None


def _is_sound(path: Path) -> bool:
    try:
        _require(path, "--git-dir=.", "fsck", "--connectivity-only", "--no-dangling")
    except _Damaged:
        return False
    return True


def _last_used(clone: Path) -> float:
    try:
        return clone.stat().st_mtime
    except OSError:
        return 0


def _size(clone: Path) -> int:
    total = 0
    for folder, _, names in os.walk(clone):
        for name in names:
            with suppress(OSError):
                total += Path(folder, name).stat().st_blocks * 512
    return total


def _fetch(clone: Repository, remote: Remote, *refspecs: str) -> None:
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    try:
        run_git(
            clone.root,
            *("fetch", *options, "--end-of-options", remote.url, *refspecs),
            env=_fetch_environment(remote),
            timeout=_FETCH_SECONDS,
        )
    except GitError as error:
        raise TemporaryError(str(error)) from None


def _fetch_environment(remote: Remote) -> dict[str, str]:
    """The token travels in the environment: never on disk, in a URL or among the arguments."""
    credentials = base64.b64encode(f"x-access-token:{remote.token}".encode()).decode()
    config = {
        f"http.{remote.url}.extraHeader": f"Authorization: Basic {credentials}",
        "http.followRedirects": "false",
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": "120",
        "credential.helper": "",
        "gc.autoDetach": "false",
    }
    if not remote.token:  # A public repository, read from the command line.
        del config[f"http.{remote.url}.extraHeader"]
    environment = {"GIT_CONFIG_COUNT": str(len(config)), "GIT_ASKPASS": ""}
    for index, (key, value) in enumerate(config.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment
