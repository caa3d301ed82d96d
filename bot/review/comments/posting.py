"""Posts new findings so that none is lost: on a line, else on a file, else in the summary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.github import reviews
from bot.github.api import GitHubError
from bot.github.app import RepositoryAccess
from bot.github.pulls import PullRequest, get_pull
from bot.review.comments.anchors import Diff
from bot.review.text.posts import Bodies
from rules import Finding

_ROOM_FOR_A_BANNER = 1200


class Outdated(Exception):
    """GitHub now shows the pull request other than as it was analysed."""

    def __init__(self, now: PullRequest) -> None:
        self.now = now


@dataclass(frozen=True)
class Posted:
    finding: Finding
    placement: Literal["line", "file", "summary"]
    url: str


def require_current(repository: RepositoryAccess, pull: PullRequest) -> None:
    now = get_pull(repository, pull.number)
    if len({(p.state, p.head.sha, p.base.ref, p.governing_branch) for p in (pull, now)}) > 1:
        raise Outdated(now)


def post_findings(
    repository: RepositoryAccess,
    pull: PullRequest,
    diff: Diff,
    bodies: Bodies,
    findings: Sequence[Finding],
) -> Iterator[Posted]:
    """In one review, if GitHub takes it. Yields each finding as soon as GitHub has it."""
    inline: list[Finding] = []
    comments: list[reviews.LineComment] = []
    on_files: list[tuple[Finding, reviews.FileComment]] = []
    unanchored: list[Finding] = []
    for finding in findings:
        if not (anchor := diff.anchor(finding)):
            unanchored.append(finding)
        elif anchor.line:
            inline.append(finding)
            body = bodies.thread(finding, anchor)
            comments.append(reviews.LineComment(anchor.path, anchor.line, body, anchor.start_line))
        else:
            body = bodies.thread(finding, anchor)
            on_files.append((finding, reviews.FileComment(anchor.path, body)))

    while inline or on_files or unanchored:
        threaded = [*inline, *(finding for finding, _ in on_files)]
        summarised = _as_many_as_fit(threaded, unanchored, bodies)
        body = bodies.review(threaded, summarised)
        try:
            review = reviews.post_review(
                repository, pull, body, comments, [comment for _, comment in on_files]
            )
        except GitHubError as error:
            if error.status != 422 and not on_files:
                raise
            require_current(repository, pull)
            if error.may_be_lag or not threaded:
                raise
            if on_files:
                for finding, comment in on_files:
                    if url := _post_alone(repository, pull, comment):
                        yield Posted(finding, "file", url)
                    else:
                        unanchored.append(finding)
                on_files = []
                continue
            # GitHub does not say which line it refused.
            unanchored = [*inline, *unanchored]
        else:
            yield from (Posted(finding, "line", review.html_url) for finding in inline)
            yield from (Posted(finding, "file", review.html_url) for finding, _ in on_files)
            yield from (Posted(finding, "summary", review.html_url) for finding in summarised)
            unanchored = unanchored[len(summarised) :]
        inline, comments, on_files = [], [], []


def _post_alone(
    repository: RepositoryAccess, pull: PullRequest, comment: reviews.FileComment
) -> str | None:
    try:
        return reviews.post_file_comment(repository, pull, comment.path, comment.body).html_url
    except GitHubError as error:
        if error.status != 422 or error.may_be_lag:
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
