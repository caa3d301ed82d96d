"""Cached bare clones. With no checkout, no hook, filter or attribute of the code applies."""

from __future__ import annotations

import base64
import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bot.errors import TemporaryError
from bot.git.process import GitError, run_git
from bot.git.repository import Repository

_FETCH_SECONDS = 1800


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
        base_ref, head_ref = (f"refs/locksight/{number}/{end}" for end in ("base", "head"))
        with self._exclusively(remote.repository_id) as clone:
            # The base is read from its branch, because GitHub's `base.sha` can be stale.
            refspecs = (f"+refs/heads/{branch}:{base_ref}", f"+refs/pull/{number}/head:{head_ref}")
            _fetch(clone, remote, *refspecs)
            if clone.find_commit(head) is None:  # The pull request's ref can lag behind the API.
                _fetch(clone, remote, f"+{head}:{head_ref}")
            base = clone.commit(base_ref)
        return FetchedChange(clone, base, clone.merge_base(base, head), head)

    @contextmanager
    def _exclusively(self, repository_id: int) -> Iterator[Repository]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self._folder / f"{repository_id}.git"
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run_git(self._folder, "init", "--quiet", "--bare", "--template=", path.name)
            yield Repository(path, bare=True)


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
    environment = {"GIT_CONFIG_COUNT": str(len(config)), "GIT_ASKPASS": ""}
    for index, (key, value) in enumerate(config.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment
