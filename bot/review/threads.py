"""What Locksight has already said on a pull request, and which finding each remark is about."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bot.github.reviews import Review, ReviewComment
from bot.review.text.marker import Marker, read_markers
from rules.report import Finding


@dataclass(frozen=True)
class Thread:
    marker: Marker
    comment: ReviewComment | None
    """The first comment, or None for a finding that stands in a review's summary."""


@dataclass(frozen=True)
class Pairing:
    standing: list[tuple[Finding, Thread]]
    new: list[Finding]
    gone: list[Thread]


def own_threads(
    login: str, comments: Sequence[ReviewComment], reviews: Sequence[Review]
) -> list[Thread]:
    """Anyone can paste a marker, so only those that `login` posted count."""
    threads = [
        Thread(marker, comment)
        for comment in comments
        if comment.user and comment.user.login == login and comment.in_reply_to_id is None
        for marker in read_markers(comment.body)
    ]
    return threads + [
        Thread(marker, None)
        for review in reviews
        if review.user and review.user.login == login and review.state != "PENDING"
        for marker in read_markers(review.body or "")
    ]


def pair(findings: Sequence[Finding], threads: Sequence[Thread]) -> Pairing:
    """One to one: by equal fingerprints, then what is left by the best shared alias."""
    free = dict(enumerate(threads))
    paired: dict[int, Thread] = {}
    for rank in range(1 + max((len(finding.aliases) for finding in findings), default=0)):
        for index, finding in enumerate(findings):
            if index in paired:
                continue
            match = next((n for n, t in free.items() if _matches(finding, t.marker, rank)), None)
            if match is not None:
                paired[index] = free.pop(match)
    return Pairing(
        standing=[(findings[index], paired[index]) for index in sorted(paired)],
        new=[finding for index, finding in enumerate(findings) if index not in paired],
        gone=list(free.values()),
    )


def _matches(finding: Finding, marker: Marker, rank: int) -> bool:
    if rank == 0:
        return finding.fingerprint == marker.fingerprint
    return rank <= len(finding.aliases) and finding.aliases[rank - 1] in marker.aliases
