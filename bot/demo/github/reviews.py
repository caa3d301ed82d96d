"""Reviews and their comments."""

from __future__ import annotations

from flask import Blueprint, Response, request

from bot.demo.github.auth import caller, permitted_comment, permitted_pull
from bot.demo.github.protocol import Json, account, fields, paged, refuse, unprocessable
from bot.demo.github.world import Comment, Pull, Review

routes = Blueprint("reviews", __name__)
_PULL = "/repos/<owner>/<name>/pulls/<int:number>"
_MAX_BODY_CHARACTERS = 65_536


@routes.get(f"{_PULL}/reviews")
def list_reviews(owner: str, name: str, number: int) -> Response:
    pull = permitted_pull(owner, name, number, "read")
    visible = (r for r in pull.reviews if r.state != "PENDING" or r.author == caller().login)
    return paged([_review_json(pull, review) for review in visible])


@routes.post(f"{_PULL}/reviews")
def create_review(owner: str, name: str, number: int) -> Json:
    pull = permitted_pull(owner, name, number, "write")
    given = fields(request.get_json(), optional=("commit_id", "event", "body", "comments"))
    if given.get("event", "COMMENT") != "COMMENT":
        unprocessable("This stand-in only takes comments.")
    review = _new_review(pull, given, "COMMENTED" if "event" in given else "PENDING")
    if "event" in given:
        review.body = _checked_body(given.get("body", ""))
    # Every comment is checked before any is kept: one bad line costs the whole review.
    optional = ("side", "start_line", "start_side")
    comments = [
        _new_comment(pull, review, fields(c, required=("path", "body", "line"), optional=optional))
        for c in given.get("comments", ())
    ]
    pull.reviews.append(review)
    pull.comments.extend(comments)
    return _review_json(pull, review)


@routes.post(f"{_PULL}/reviews/<int:review_id>/events")
def submit_review(owner: str, name: str, number: int, review_id: int) -> Json:
    pull = permitted_pull(owner, name, number, "write")
    own = {review.id: review for review in pull.reviews if review.author == caller().login}
    review = own.get(review_id) or refuse(404, "Not Found")
    given = fields(request.get_json(), required=("event", "body"))
    if (review.state, given["event"]) != ("PENDING", "COMMENT"):
        unprocessable("Can not submit a non-pending pull request review")
    review.state, review.body = "COMMENTED", _checked_body(given["body"])
    return _review_json(pull, review)


@routes.delete(f"{_PULL}/reviews/<int:review_id>")
def delete_review(owner: str, name: str, number: int, review_id: int) -> Json:
    pull = permitted_pull(owner, name, number, "write")
    own = {review.id: review for review in pull.reviews if review.author == caller().login}
    review = own.get(review_id) or refuse(404, "Not Found")
    if review.state != "PENDING":
        unprocessable("Can not delete a non-pending pull request review")
    pull.reviews.remove(review)
    pull.comments[:] = [comment for comment in pull.comments if comment.review_id != review_id]
    return _review_json(pull, review)


@routes.get(f"{_PULL}/comments")
def list_comments(owner: str, name: str, number: int) -> Response:
    pull = permitted_pull(owner, name, number, "read")
    return paged([comment_json(pull, comment) for comment in pull.comments])


@routes.post(f"{_PULL}/comments")
def create_comment(owner: str, name: str, number: int) -> tuple[Json, int]:
    pull = permitted_pull(owner, name, number, "write")
    given = fields(
        request.get_json(),
        required=("commit_id", "path", "body"),
        optional=("line", "side", "subject_type"),
    )
    review = _new_review(pull, given, "COMMENTED")
    comment = _new_comment(pull, review, given)
    pull.reviews.append(review)
    pull.comments.append(comment)
    return comment_json(pull, comment), 201


@routes.put(f"{_PULL}/reviews/<int:review_id>")
def edit_review(owner: str, name: str, number: int, review_id: int) -> Json:
    pull = permitted_pull(owner, name, number, "write")
    review = next((r for r in pull.reviews if r.id == review_id), None) or refuse(404, "Not Found")
    review.body = _checked_body(fields(request.get_json(), required=("body",))["body"])
    return _review_json(pull, review)


@routes.post(f"{_PULL}/comments/<int:comment_id>/replies")
def create_reply(owner: str, name: str, number: int, comment_id: int) -> tuple[Json, int]:
    pull, first = permitted_comment(owner, name, comment_id, "write")
    if first.in_reply_to or pull.number != number:
        unprocessable("A reply must be to the first comment of one of this pull request's threads")
    body = _checked_body(fields(request.get_json(), required=("body",))["body"])
    return comment_json(pull, pull.reply(first, caller().login, body)), 201


@routes.get("/repos/<owner>/<name>/pulls/comments/<int:comment_id>")
def get_comment(owner: str, name: str, comment_id: int) -> Json:
    return comment_json(*permitted_comment(owner, name, comment_id, "read"))


@routes.patch("/repos/<owner>/<name>/pulls/comments/<int:comment_id>")
def edit_comment(owner: str, name: str, comment_id: int) -> Json:
    pull, comment = permitted_comment(owner, name, comment_id, "write")
    comment.body = _checked_body(fields(request.get_json(), required=("body",))["body"])
    return comment_json(pull, comment)


def comment_json(pull: Pull, comment: Comment) -> Json:
    thread = {"in_reply_to_id": comment.in_reply_to} if comment.in_reply_to else {}
    # GitHub's description lets `line` be absent, but not null.
    line = {"line": comment.line} if comment.line else {}
    line |= {"start_line": comment.start_line} if comment.line and comment.start_line else {}
    return (
        thread
        | line
        | {
            "id": comment.id,
            "pull_request_review_id": comment.review_id,
            "html_url": f"{pull.web_url}#discussion_r{comment.id}",
            "user": account(comment.author),
            "original_commit_id": comment.commit,
            "path": comment.path,
            "subject_type": comment.subject_type,
            "body": comment.body,
        }
    )


def _review_json(pull: Pull, review: Review) -> Json:
    return {
        "id": review.id,
        "node_id": f"PRR_{review.id}",
        "html_url": f"{pull.web_url}#pullrequestreview-{review.id}",
        "user": account(review.author),
        "commit_id": review.commit,
        "state": review.state,
        "body": review.body,
    }


def _new_review(pull: Pull, given: Json, state: str) -> Review:
    author, commit = caller().login, given.get("commit_id", pull.head)
    if any(review.author == author and review.state == "PENDING" for review in pull.reviews):
        unprocessable("User can only have one pending review per pull request")
    if commit not in pull.repo.git.commits_between(pull.base, pull.head):
        unprocessable("The commitOID is not part of the pull request")
    return Review(author, commit, state, "")


def _new_comment(pull: Pull, review: Review, given: Json) -> Comment:
    files = {file.path: file for file in pull.diff(review.commit)}
    file = files.get(given["path"]) or unprocessable("Path could not be resolved")
    subject, line = given.get("subject_type", "line"), given.get("line")
    on_a_shown_line = isinstance(line, int) and file.shows(line)
    if subject == "line" and not (on_a_shown_line and given.get("side", "RIGHT") == "RIGHT"):
        unprocessable("Line could not be resolved")
    if (start := given.get("start_line")) is not None:
        is_a_range = isinstance(line, int) and start < line and given.get("start_side") == "RIGHT"
        if not (is_a_range and file.shows(start, given["line"])):
            unprocessable("start_line must be part of the same hunk as the line.")
    body = _checked_body(given["body"])
    return Comment(
        review.author, review.commit, file.path, line, body, review.id, subject, start_line=start
    )


def _checked_body(body: str) -> str:
    if not 0 < len(body) <= _MAX_BODY_CHARACTERS:
        unprocessable(f"Body is blank or too long (maximum is {_MAX_BODY_CHARACTERS} characters)")
    return body
