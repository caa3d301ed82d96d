"""The few GraphQL operations that Locksight uses, told apart by the fields that they name."""

from __future__ import annotations

from flask import Blueprint, request

from bot.demo.github.auth import caller, grants, permitted_pull
from bot.demo.github.protocol import Json, world
from bot.demo.github.world import Comment

routes = Blueprint("graphql", __name__)
_PAGE = 100


@routes.post("/api/graphql")
def operate() -> Json:
    query, variables = (request.get_json()[key] for key in ("query", "variables"))
    if "reviewThreads" in query:
        return {"data": {"repository": {"pullRequest": {"reviewThreads": _threads(**variables)}}}}
    for mutation in ("unresolveReviewThread", "resolveReviewThread"):
        if mutation in query:
            return _resolve(mutation, variables["id"])
    if "addPullRequestReviewThread" in query and "subjectType: FILE" in query:
        return _add_on_file(**variables)
    if "viewer" in query:
        return {"data": {"viewer": {"login": caller().login}}}
    return _error("UNPROCESSABLE", "The stand-in does not know this operation")


def _threads(owner: str, name: str, number: int, after: str | None) -> Json:
    pull, start = permitted_pull(owner, name, number, "read"), int(after or 0)
    firsts = [comment for comment in pull.comments if not comment.in_reply_to]
    return {
        "pageInfo": {"hasNextPage": start + _PAGE < len(firsts), "endCursor": str(start + _PAGE)},
        "nodes": [_thread_json(first) for first in firsts[start : start + _PAGE]],
    }


def _thread_json(first: Comment) -> Json:
    return {
        "id": f"PRRT_{first.id}",
        "isResolved": first.resolved_by is not None,
        "resolvedBy": {"login": first.resolved_by} if first.resolved_by else None,
        "comments": {"nodes": [{"fullDatabaseId": str(first.id)}]},
    }


def _resolve(mutation: str, thread_id: str) -> Json:
    token = caller()
    if not grants(token.permissions, "contents", "write"):
        return _error("FORBIDDEN", "Resource not accessible by integration")
    repos = (repo for repo in world().repos if repo.id in token.repository_ids)
    for first in (c for repo in repos for pull in repo.pulls.values() for c in pull.comments):
        if thread_id == f"PRRT_{first.id}":
            first.resolved_by = token.login if mutation == "resolveReviewThread" else None
            return {"data": {mutation: {"thread": {"id": thread_id}}}}
    return _error("NOT_FOUND", "Could not resolve to a node with that id")


def _add_on_file(review: str, path: str, body: str) -> Json:
    token = caller()
    if not grants(token.permissions, "pull_requests", "write"):
        return _error("FORBIDDEN", "Resource not accessible by integration")
    repos = (repo for repo in world().repos if repo.id in token.repository_ids)
    for pull in (pull for repo in repos for pull in repo.pulls.values()):
        for pending in pull.reviews:
            if (f"PRR_{pending.id}", pending.state, pending.author) != (
                review,
                "PENDING",
                token.login,
            ):
                continue
            thread = None  # GitHub drops a comment that it cannot place, without an error.
            if any(file.path == path for file in pull.diff(pending.commit)):
                first = Comment(token.login, pending.commit, path, None, body, pending.id, "file")
                pull.comments.append(first)
                thread = {"id": f"PRRT_{first.id}"}
            return {"data": {"addPullRequestReviewThread": {"thread": thread}}}
    return _error("NOT_FOUND", "Could not resolve to a node with that id")


def _error(kind: str, message: str) -> Json:
    return {"data": None, "errors": [{"type": kind, "message": message}]}
