"""What Locksight has already said on a pull request, and which finding each remark is about."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from bot.github.app import RepositoryAccess
from bot.github.reviews import Review, ReviewComment
from bot.review.text.marker import Marker, read_markers
from rules import Finding


@dataclass(frozen=True)
class Thread:
    marker: Marker
    post: ReviewComment | Review
    """The first comment, or the review in whose summary the finding stands."""


class _Marked(Protocol):
    @property
    def marker(self) -> Marker: ...


M = TypeVar("M", bound=_Marked)


@dataclass(frozen=True)
class Pairing(Generic[M]):
    standing: list[tuple[Finding, M]]
    gone: list[M]


def own_threads(
    repository: RepositoryAccess, comments: Sequence[ReviewComment], reviews: Sequence[Review]
) -> list[Thread]:
    """Open ones first. Anyone can paste a marker, so only Locksight's own count."""
    posts: list[ReviewComment | Review] = [
        *(comment for comment in comments if comment.in_reply_to_id is None),
        *(review for review in reviews if review.state != "PENDING"),
    ]
    threads = (
        Thread(marker, post)
        for post in posts
        if repository.is_own(post.user)
        for marker in read_markers(post.body or "")
    )
    return sorted(threads, key=lambda thread: thread.marker.state != "open")


def pair(findings: Sequence[Finding], remarks: Sequence[M]) -> Pairing[M]:
    """One to one: by equal fingerprints, then what is left by the best shared alias."""
    free = dict(enumerate(remarks))
    paired: dict[int, M] = {}
    for rank in range(1 + max((len(finding.aliases) for finding in findings), default=0)):
        for index, finding in enumerate(findings):
            if index in paired:
                continue
            match = next((n for n, t in free.items() if _matches(finding, t.marker, rank)), None)
            if match is not None:
                paired[index] = free.pop(match)
    standing = [(findings[index], paired[index]) for index in sorted(paired)]
    return Pairing(standing, gone=list(free.values()))


def _matches(finding: Finding, marker: Marker, rank: int) -> bool:
    if rank == 0:
        return finding.fingerprint == marker.fingerprint
    return rank <= len(finding.aliases) and finding.aliases[rank - 1] in marker.aliases
