"""Links for a pull request on GitHub."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bot.config import Config
from bot.errors import LocksightError
from bot.git.clones import FetchedChange
from bot.github.api import GitHubError
from bot.github.app import RepositoryAccess
from bot.github.issues import get_issue, is_private
from bot.github.pulls import PullRequest
from bot.jira.tracker import Tracker
from bot.review.links import Checkout, Description, Forge, Subject, link
from bot.review.result import IssueLink, Permalinks, Result
from rules import Report

_MAX_LOOKUPS = 10
_HISTORY_SECONDS = 5


def link_pull(
    report: Report,
    repository: RepositoryAccess,
    pull: PullRequest,
    change: FetchedChange,
    config: Config,
    tracker: Tracker | None,
    cache_dir: Path,
    refresh: bool = False,
) -> Result:
    subject = Subject(
        config,
        Checkout(change.repository, change.merge_base, change.head),
        Description(pull.title, pull.head.ref, pull.body or ""),
        Forge(repository.web_url, _Lookups(repository).describe, _HISTORY_SECONDS),
    )
    if tracker and tracker.token and (report.findings or report.suppressions):
        tracker = tracker.shown_in(repository.name, trusted=_is_trusted(repository, pull))
    result = link(report, subject, tracker, cache_dir, refresh=refresh)
    return replace(result, permalinks=Permalinks(repository.web_url, change.head))


def _is_trusted(repository: RepositoryAccess, pull: PullRequest) -> bool:
    with suppress(LocksightError):
        return repository.is_operators_own and is_private(repository, pull.number)
    return False


class _Lookups:
    def __init__(self, repository: RepositoryAccess) -> None:
        self._repository = repository
        self._left = _MAX_LOOKUPS

    def describe(self, link: IssueLink) -> IssueLink:
        """The commit that merged a pull request has already said all about it."""
        if link.title or self._left <= 0:
            return link
        self._left -= 1
        try:
            issue = get_issue(self._repository, int(link.key.removeprefix("#")))
        except LocksightError as error:
            if not isinstance(error, GitHubError):
                self._left = 0
            return link
        return replace(link, title=issue.title, status=issue.status)
