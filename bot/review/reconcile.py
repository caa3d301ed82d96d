"""Brings a pull request's threads into line with a result.

GitHub holds the only state, in the markers of Locksight's own comments. So doing this twice is
harmless, and that covers redelivery, crashes and retries alike.
"""

from __future__ import annotations

import re
from typing import Any, Protocol

from bot.github import reviews
from bot.github.app import RepositoryAccess
from bot.github.pulls import PullRequest
from bot.review.anchors import Anchor, Diff
from bot.review.posting import post_findings, require_current
from bot.review.result import Result
from bot.review.text.posts import thread_body
from bot.review.threads import Pairing, own_threads, pair
from rules.report import Finding

_PERMALINK_COMMIT = re.compile(r"/blob/[0-9a-f]{40,64}/")


class Audit(Protocol):
    def record(self, action: str, /, **details: Any) -> None: ...


def reconcile(
    repository: RepositoryAccess, pull: PullRequest, diff: Diff, result: Result, audit: Audit
) -> Pairing:
    """Raises `Outdated`, having written nothing, if the pull request has moved on."""
    past_reviews = reviews.list_reviews(repository, pull.number)
    require_current(repository, pull)
    _discard_unsent(repository, pull, past_reviews)
    comments = reviews.list_comments(repository, pull.number)
    pairing = pair(result.faults, own_threads(repository.own_login, comments, past_reviews))

    for finding, thread in pairing.standing:
        if thread.comment and _refresh(repository, thread.comment, finding, result):
            audit.record("finding.updated", **_facts(finding, pull), url=thread.comment.html_url)
    for posted in post_findings(repository, pull, diff, result, pairing.new):
        facts = _facts(posted.finding, pull)
        audit.record("finding.posted", **facts, placement=posted.placement, url=posted.url)
    return pairing


def _discard_unsent(
    repository: RepositoryAccess, pull: PullRequest, past_reviews: list[reviews.Review]
) -> None:
    """A pending review blocks its author's next. A person's draft is theirs to keep, though."""
    for review in past_reviews:
        own = review.user is not None and review.user.login == repository.own_login
        if own and review.state == "PENDING" and repository.own_login.endswith("[bot]"):
            reviews.delete_pending_review(repository, pull.number, review)


def _refresh(
    repository: RepositoryAccess, comment: reviews.ReviewComment, finding: Finding, result: Result
) -> bool:
    """Rewrite a comment whose facts have changed. An edit notifies nobody."""
    line = comment.line if comment.subject_type == "line" else None
    body = thread_body(finding, result, Anchor(comment.path, line))
    if _PERMALINK_COMMIT.sub("", body) == _PERMALINK_COMMIT.sub("", comment.body):
        return False
    reviews.edit_comment(repository, comment, body)
    return True


def _facts(finding: Finding, pull: PullRequest) -> dict[str, Any]:
    names = ("fingerprint", "rule", "severity", "path", "line", "function", "lock")
    return {"head": pull.head.sha} | {name: getattr(finding, name) for name in names}
