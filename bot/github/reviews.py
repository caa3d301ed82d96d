"""Reviews and their comments."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from bot.errors import LocksightError
from bot.github.api import Account, GitHubError, Resource
from bot.github.app import RepositoryAccess
from bot.github.pulls import PullRequest

MAX_BODY_CHARACTERS = 65_536
_ADD_ON_FILE = """
mutation AddOnFile($review: ID!, $path: String!, $body: String!) {
  addPullRequestReviewThread(
    input: {pullRequestReviewId: $review, path: $path, body: $body, subjectType: FILE}
  ) { thread { id } }
}"""


class Review(Resource):
    id: int
    html_url: str
    state: str
    user: Account | None = None
    body: str | None = None
    node_id: str = ""


class ReviewComment(Resource):
    id: int
    html_url: str
    path: str
    body: str
    line: int | None = None
    """None once the comment is outdated."""
    subject_type: str = "line"
    in_reply_to_id: int | None = None
    user: Account | None = None
    start_line: int | None = None


@dataclass(frozen=True)
class LineComment:
    path: str
    line: int
    body: str
    start_line: int | None = None


@dataclass(frozen=True)
class FileComment:
    path: str
    body: str


def list_reviews(repository: RepositoryAccess, number: int) -> list[Review]:
    return list(repository.api.pages(Review, repository.path(f"pulls/{number}/reviews")))


def list_comments(repository: RepositoryAccess, number: int) -> list[ReviewComment]:
    return list(repository.api.pages(ReviewComment, repository.path(f"pulls/{number}/comments")))


def post_review(
    repository: RepositoryAccess,
    pull: PullRequest,
    body: str,
    comments: Sequence[LineComment],
    on_files: Sequence[FileComment] = (),
) -> Review:
    """One line outside the diff makes GitHub refuse the whole review with 422."""
    submission = {"event": "COMMENT", "body": body}
    review = {
        "commit_id": pull.head.sha,
        "comments": [
            {"path": comment.path, "line": comment.line, "side": "RIGHT", "body": comment.body}
            | (
                {"start_line": comment.start_line, "start_side": "RIGHT"}
                if comment.start_line
                else {}
            )
            for comment in comments
        ],
    }
    path = repository.path(f"pulls/{pull.number}/reviews")
    if not on_files:
        return repository.api.send(Review, "POST", path, review | submission)
    # Only GraphQL can put a comment on a whole file into a review, and only into a pending one.
    pending = repository.api.send(Review, "POST", path, review)
    try:
        for comment in on_files:
            added = repository.api.graphql(
                _ADD_ON_FILE, review=pending.node_id, path=comment.path, body=comment.body
            )
            if not (added["addPullRequestReviewThread"] or {}).get("thread"):
                raise GitHubError(f"GitHub dropped the comment on {comment.path}.", 422)
        return repository.api.send(Review, "POST", f"{path}/{pending.id}/events", submission)
    except LocksightError:
        with suppress(LocksightError):
            delete_pending_review(repository, pull.number, pending)
        raise


def edit_review(repository: RepositoryAccess, number: int, review: Review, body: str) -> None:
    path = repository.path(f"pulls/{number}/reviews/{review.id}")
    repository.api.send(Review, "PUT", path, {"body": body})


def get_comment(repository: RepositoryAccess, comment_id: int) -> ReviewComment:
    return repository.api.get(ReviewComment, repository.path(f"pulls/comments/{comment_id}"))


def delete_pending_review(repository: RepositoryAccess, number: int, review: Review) -> None:
    repository.api.send(Review, "DELETE", repository.path(f"pulls/{number}/reviews/{review.id}"))


def post_file_comment(
    repository: RepositoryAccess, pull: PullRequest, path: str, body: str
) -> ReviewComment:
    """GitHub makes a review of its own for it."""
    comment = {"commit_id": pull.head.sha, "path": path, "subject_type": "file", "body": body}
    address = repository.path(f"pulls/{pull.number}/comments")
    return repository.api.send(ReviewComment, "POST", address, comment)


def edit_comment(repository: RepositoryAccess, comment: ReviewComment, body: str) -> ReviewComment:
    path = repository.path(f"pulls/comments/{comment.id}")
    return repository.api.send(ReviewComment, "PATCH", path, {"body": body})
