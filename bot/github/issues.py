"""What linking asks of GitHub: an issue's title and state, and who can read a pull request."""

from __future__ import annotations

from bot.github.api import Resource
from bot.github.app import RepositoryAccess


class _Merge(Resource):
    merged_at: str | None = None


class Issue(Resource):
    """A pull request is an issue too."""

    title: str
    state: str
    pull_request: _Merge | None = None

    @property
    def status(self) -> str:
        return "Merged" if self.pull_request and self.pull_request.merged_at else self.state.title()


class _Repository(Resource):
    private: bool = False


class _Base(Resource):
    repo: _Repository


class _Pull(Resource):
    base: _Base


def get_issue(repository: RepositoryAccess, number: int) -> Issue:
    return repository.api.get(Issue, repository.path(f"issues/{number}"))


def is_private(repository: RepositoryAccess, pull_number: int) -> bool:
    """As of now: a repository may have been made public since the event."""
    return repository.api.get(_Pull, repository.path(f"pulls/{pull_number}")).base.repo.private
