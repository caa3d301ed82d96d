"""Pull requests and their changed files."""

from __future__ import annotations

from typing import Annotated

from pydantic import StringConstraints

from bot.github.api import Account, Resource
from bot.github.app import RepositoryAccess

MAX_LISTED_FILES = 3000
"""GitHub lists no more, however many changed."""

CommitId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40,64}$")]


class Branch(Resource):
    ref: str
    sha: CommitId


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
    return list(repository.api.pages(PullFile, repository.path(f"pulls/{number}/files")))
