"""Comparisons of two commits. Unlike a pull request's list of files, one cannot be out of date."""

from __future__ import annotations

from collections.abc import Callable
from urllib.parse import quote

from bot.github.api import GitHubError, Resource
from bot.github.app import RepositoryAccess
from bot.github.pulls import PullFile, PullRequest

_MAX_COMPARED_FILES = 300


class Comparison(Resource):
    status: str
    """Of the head: ahead, behind, diverged or identical."""
    files: tuple[PullFile, ...] = ()


def compare(repository: RepositoryAccess, base: str, head: str) -> Comparison | None:
    """From their merge base. None if GitHub will not say."""
    path = repository.path(f"compare/{quote(base)}...{head}?per_page=1")
    try:
        return repository.api.get(Comparison, path)
    except GitHubError:
        return None


def head_changes(
    repository: RepositoryAccess, pull: PullRequest, is_wanted: Callable[[PullFile], bool]
) -> bool | None:
    """Whether the head changes such a file. None if GitHub does not list them all."""
    if not (found := compare(repository, f"refs/heads/{pull.base.ref}", pull.head.sha)):
        return None
    if any(map(is_wanted, found.files)):
        return True
    return False if 0 < len(found.files) < _MAX_COMPARED_FILES else None
