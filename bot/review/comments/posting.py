"""Posts new findings so that none is lost: on a line, else on a file, else in the summary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.github import reviews
from bot.github.api import GitHubError
from bot.github.app import RepositoryAccess
from bot.github.pulls import PullRequest, get_pull
from bot.review.comments.anchors import Anchor, Diff
from bot.review.text.posts import Bodies
from rules import Finding

_ROOM_FOR_A_BANNER = 1200


class Outdated(Exception):
    """The pull request has moved on from what was analysed."""


@dataclass(frozen=True)
class Posted:
    finding: Finding
    placement: Literal["line", "file", "summary"]
    url: str


def require_current(repository: RepositoryAccess, pull: PullRequest) -> None:
    now = get_pull(repository, pull.number)
    if (now.state, now.head.sha, now.base.ref) != (pull.state, pull.head.sha, pull.base.ref):
        raise Outdated


def post_findings(
    repository: RepositoryAccess,
    pull: PullRequest,
    diff: Diff,
    bodies: Bodies,
    findings: Sequence[Finding],
) -> Iterator[Posted]:
    """Yields each finding as soon as GitHub has it."""
    inline: list[Finding] = []
    comments: list[reviews.LineComment] = []
    unanchored: list[Finding] = []
    for finding in findings:
        anchor = diff.anchor(finding)
        if anchor and anchor.line:
            inline.append(finding)
            body = bodies.thread(finding, anchor)
            comments.append(reviews.LineComment(anchor.path, anchor.line, body))
        elif anchor and (url := _post_on_file(repository, pull, bodies, finding, anchor)):
            yield Posted(finding, "file", url)
        else:
            unanchored.append(finding)

    while inline or unanchored:
        summarised = _as_many_as_fit(inline, unanchored, bodies)
        body = bodies.review(inline, summarised)
        try:
            review = reviews.post_review(repository, pull, body, comments)
        except GitHubError as error:
            if error.status != 422:
                raise
            require_current(repository, pull)
            if not inline:
                raise
            # GitHub does not say which line it refused.
            unanchored = [*inline, *unanchored]
        else:
            yield from (Posted(finding, "line", review.html_url) for finding in inline)
            yield from (Posted(finding, "summary", review.html_url) for finding in summarised)
            unanchored = unanchored[len(summarised) :]
        inline, comments = [], []


def _post_on_file(
    repository: RepositoryAccess, pull: PullRequest, bodies: Bodies, finding: Finding, at: Anchor
) -> str | None:
    body = bodies.thread(finding, at)
    try:
        return reviews.post_file_comment(repository, pull, at.path, body).html_url
    except GitHubError as error:
        if error.status != 422:
            raise
        return None


def _as_many_as_fit(
    inline: Sequence[Finding], unanchored: Sequence[Finding], bodies: Bodies
) -> Sequence[Finding]:
    for count in range(2, len(unanchored) + 1):
        body = bodies.review(inline, unanchored[:count])
        if len(body.encode()) > reviews.MAX_BODY_CHARACTERS - _ROOM_FOR_A_BANNER * count:
            return unanchored[: count - 1]
    return unanchored
