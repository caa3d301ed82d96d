"""Brings a pull request's threads into line with a verdict.

What was said is read back from the markers of Locksight's own comments. So doing this twice is
harmless, and that covers redelivery, crashes and retries alike.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bot.github import reviews
from bot.github.app import RepositoryAccess
from bot.github.pulls import PullRequest
from bot.github.reviews import Review, ReviewComment
from bot.github.threads import Resolver
from bot.review.auditing import Audit
from bot.review.comments.anchors import Anchor, Diff
from bot.review.comments.chronicle import Chronicle
from bot.review.comments.closing import naming_its_finding
from bot.review.comments.posting import post_findings, require_current
from bot.review.comments.threads import Thread, own_threads
from bot.review.text.marker import Marker, framed, read_markers, unframed
from bot.review.text.posts import Bodies
from bot.review.verdict import Verdict
from bot.store.audit_lives import Life
from rules import Finding

_PERMALINK_COMMIT = re.compile(r"/blob/[0-9a-f]{40,64}/")


@dataclass(frozen=True)
class Discussion:
    """Where a pull request's threads stand after a review."""

    urls: Mapping[str, str] = field(default_factory=dict)
    """By fingerprint."""
    fixed: Sequence[Thread] = ()
    posted: int = 0


def reconcile(
    repository: RepositoryAccess,
    pull: PullRequest,
    diff: Diff,
    verdict: Verdict,
    audit: Audit,
    *,
    takes_commands: bool = True,
    lives: Sequence[Life] | None = None,
) -> Discussion:
    """Raises `Outdated`, having written nothing, if the pull request has moved on."""
    past_reviews = reviews.list_reviews(repository, pull.number)
    require_current(repository, pull)
    _discard_unsent(repository, pull, past_reviews)
    comments = reviews.list_comments(repository, pull.number)
    threads = own_threads(repository, comments, past_reviews)
    chronicle = Chronicle(audit, lives, verdict, pull)
    pairing = chronicle.follow(threads)

    urls = {finding.fingerprint: thread.post.html_url for finding, thread in pairing.standing}
    new = [finding for finding in verdict.worth_a_comment if finding.fingerprint not in urls]
    held_back = sum(finding.fingerprint not in urls for finding in verdict.open) - len(new)
    bodies = Bodies(verdict.result, pull.base.ref, takes_commands, held_back)

    editor = _Editor(repository, pull, bodies)
    fixed = []
    for finding, thread in (*pairing.standing, *((None, gone) for gone in pairing.gone)):
        marker = chronicle.wanted_marker(thread, finding)
        chronicle.note_thread(thread, marker, finding, editor.update(thread, marker, finding))
        if marker.state == "fixed":
            fixed.append(Thread(marker, thread.post))
    for posted in post_findings(repository, pull, diff, bodies, new):
        urls[posted.finding.fingerprint] = posted.url
        chronicle.note_posted(posted.finding, placement=posted.placement, url=posted.url)
    chronicle.note_threadless(urls)
    return Discussion(urls, fixed, len(new))


def _discard_unsent(
    repository: RepositoryAccess, pull: PullRequest, past_reviews: list[Review]
) -> None:
    """A pending review blocks its author's next. A person's draft is theirs to keep, though."""
    for review in past_reviews:
        own = repository.is_own(review.user)
        if own and review.state == "PENDING" and repository.own_login.endswith("[bot]"):
            reviews.delete_pending_review(repository, pull.number, review)


class _Editor:
    """Rewrites what no longer holds. An edit notifies nobody."""

    def __init__(self, repository: RepositoryAccess, pull: PullRequest, bodies: Bodies) -> None:
        self._repository = repository
        self._pull = pull
        self._bodies = bodies
        self._resolver = Resolver(repository, pull.number)
        self._summaries: dict[int, str] = {}

    def update(self, thread: Thread, marker: Marker, finding: Finding | None) -> bool:
        """Whether anything had to be edited."""
        post, old = thread.post, thread.marker
        if isinstance(post, ReviewComment):
            return self._update_comment(post, old, marker, finding)
        return self._update_summary(post, old, naming_its_finding(marker))

    def _update_comment(
        self, comment: ReviewComment, old: Marker, marker: Marker, finding: Finding | None
    ) -> bool:
        # First, because the marker is what tells a repeat of this job that all is done.
        if (old.state == "open") != (marker.state == "open"):
            self._resolver.set_resolved(comment.id, marker.state != "open")
        if marker.state == "open" and finding:
            line = comment.line if comment.subject_type == "line" else None
            body = self._bodies.thread(finding, Anchor(comment.path, line, comment.start_line))
        elif marker != old:
            body = framed(unframed(comment.body), [marker])
        else:
            return False
        if _PERMALINK_COMMIT.sub("", body) == _PERMALINK_COMMIT.sub("", comment.body):
            return False
        reviews.edit_comment(self._repository, comment, body)
        return True

    def _update_summary(self, review: Review, old: Marker, marker: Marker) -> bool:
        if marker == old:
            return False
        body = self._summaries.get(review.id, review.body or "")
        markers = [marker if each == old else each for each in read_markers(body)]
        self._summaries[review.id] = body = framed(unframed(body), markers)
        reviews.edit_review(self._repository, self._pull.number, review, body)
        return True
