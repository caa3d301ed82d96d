"""Pull requests and their changed files."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import AwareDatetime, StringConstraints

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


class _Trunk(Resource):
    ref: str


class Stack(Resource):
    base: _Trunk


class PullRequest(Resource):
    number: int
    state: str
    title: str
    body: str | None = None
    draft: bool = False
    user: Account | None = None
    base: Branch
    head: Branch
    stack: Stack | None = None
    updated_at: AwareDatetime | None = None

    @property
    def governing_branch(self) -> str:
        """GitHub holds each layer of a stack to the rules of the branch where the stack lands."""
        return self.stack.base.ref if self.stack else self.base.ref


class PullFile(Resource):
    filename: str
    previous_filename: str | None = None
    status: str
    patch: str | None = None
    """Missing for binary files and large diffs."""
    sha: str | None = None
    """Of its content after the change."""

    @property
    def paths(self) -> list[str]:
        return [self.filename, *filter(None, [self.previous_filename])]

    @property
    def is_submodule(self) -> bool:
        return bool(re.search(r"^\+Subproject commit ", self.patch or "", re.MULTILINE))


def get_pull(repository: RepositoryAccess, number: int) -> PullRequest:
    return repository.api.get(PullRequest, repository.path(f"pulls/{number}"))


def list_files(repository: RepositoryAccess, number: int) -> list[PullFile]:
    """Empty if the diff is more than GitHub will compute. After a push it may be out of date."""
    return files_if_listed(repository, number) or []


def files_if_listed(repository: RepositoryAccess, number: int) -> list[PullFile] | None:
    try:
        return list(repository.api.pages(PullFile, repository.path(f"pulls/{number}/files")))
    except GitHubError as error:
        if error.status in (406, 422):
            return None
        raise


def may_touch(files: Sequence[PullFile], is_wanted: Callable[[str], bool]) -> bool:
    # Right after a push GitHub may list nothing yet.
    if not 0 < len(files) < MAX_LISTED_FILES:
        return True
    return any(is_wanted(path) for file in files for path in file.paths)
