"""Pull requests and their changed files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import StringConstraints

from bot.github.api import Account, GitHubError, Resource
from bot.github.app import RepositoryAccess

MAX_LISTED_FILES = 3000
"""GitHub lists no more, however many changed."""

CommitId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40,64}$")]


class Storage(Resource):
    size: int = 0
    """In KiB."""


class Branch(Resource):
    ref: str
    sha: CommitId
    repo: Storage | None = None


class PullRequest(Resource):
    number: int
    state: str
    title: str
    body: str | None = None
    draft: bool = False
    user: Account | None = None
    base: Branch
    head: Branch


class PullFile(Resource):
    filename: str
    previous_filename: str | None = None
    status: str
    patch: str | None = None
    """Missing for binary files and large diffs."""


def get_pull(repository: RepositoryAccess, number: int) -> PullRequest:
    return repository.api.get(PullRequest, repository.path(f"pulls/{number}"))


def list_files(repository: RepositoryAccess, number: int) -> list[PullFile]:
    """Empty if the diff is more than GitHub will compute."""
    try:
        return list(repository.api.pages(PullFile, repository.path(f"pulls/{number}/files")))
    except GitHubError as error:
        if error.status in (406, 422):
            return []
        raise


def may_touch(files: Sequence[PullFile], is_wanted: Callable[[str], bool]) -> bool:
    # Right after a push GitHub may list nothing yet.
    if not 0 < len(files) < MAX_LISTED_FILES:
        return True
    return any(is_wanted(f.filename) or is_wanted(f.previous_filename or "") for f in files)
