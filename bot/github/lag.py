"""GitHub's API can be behind a webhook, and a webhook behind the API. This tells which."""

from __future__ import annotations

from datetime import UTC, datetime

from pydantic import AwareDatetime

from bot.errors import Lagging
from bot.github.api import Resource
from bot.github.app import RepositoryAccess
from bot.github.comparing import compare
from bot.github.pulls import PullRequest


class Expected(Resource):
    """What is known of a pull request at one moment. None where nothing is."""

    head: str
    before: str | None = None
    """The head that a push replaced."""
    updated_at: AwareDatetime | None = None
    state: str | None = None
    draft: bool | None = None
    base: str | None = None
    governing_branch: str | None = None

    @classmethod
    def as_read(cls, pull: PullRequest) -> Expected:
        return cls(
            head=pull.head.sha,
            updated_at=pull.updated_at,
            state=pull.state,
            base=pull.base.ref,
            governing_branch=pull.governing_branch,
        )

    @classmethod
    def no_earlier_than(cls, head: str) -> Expected:
        """Any head will do but one of its ancestors."""
        return cls(head=head, updated_at=datetime.min.replace(tzinfo=UTC))


def require_caught_up(repository: RepositoryAccess, pull: PullRequest, expected: Expected) -> None:
    """Passes if `pull` is as expected, or has changed since."""
    if _is_behind(repository, pull, expected):
        raise Lagging(f"GitHub's API does not yet show the latest event at {expected.head[:8]}.")


def _is_behind(repository: RepositoryAccess, pull: PullRequest, expected: Expected) -> bool:
    read, known = pull.updated_at, expected.updated_at
    is_later = bool(read and known and read > known)
    if pull.head.sha == expected.head:
        facts = (
            (expected.state, pull.state),
            (expected.draft, pull.draft),
            (expected.base, pull.base.ref),
            (expected.governing_branch, pull.governing_branch),
        )
        return not is_later and any(wanted not in (None, found) for wanted, found in facts)
    # A later time proves little here: a comment moves it too, while the head still lags.
    if pull.head.sha == expected.before or (read and known and read < known):
        return True
    relation = compare(repository, expected.head, pull.head.sha)
    if relation and relation.status in ("ahead", "behind"):
        return relation.status == "behind"
    return not is_later
