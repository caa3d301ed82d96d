"""A pull request's conversation, and reactions."""

from __future__ import annotations

from flask import Blueprint, Response, request

from bot.demo.github.auth import caller, permitted_comment, permitted_pull, permitted_repo
from bot.demo.github.protocol import Json, account, fields, paged, refuse
from bot.demo.github.world import Remark, new_id

routes = Blueprint("conversation", __name__)
_REPO = "/repos/<owner>/<name>"


@routes.get(f"{_REPO}/issues/<int:number>/comments")
def list_remarks(owner: str, name: str, number: int) -> Response:
    pull = permitted_pull(owner, name, number, "read")
    return paged([remark_json(remark) for remark in pull.conversation])


@routes.post(f"{_REPO}/issues/<int:number>/comments")
def create_remark(owner: str, name: str, number: int) -> tuple[Json, int]:
    pull = permitted_pull(owner, name, number, "write")
    remark = Remark(caller().login, fields(request.get_json(), required=("body",))["body"])
    pull.conversation.append(remark)
    return remark_json(remark), 201


@routes.post(f"{_REPO}/issues/comments/<int:comment_id>/reactions")
def react_to_remark(owner: str, name: str, comment_id: int) -> tuple[Json, int]:
    repo = permitted_repo(owner, name, "pull_requests", "write")
    known = {remark.id: remark for pull in repo.pulls.values() for remark in pull.conversation}
    return _react((known.get(comment_id) or refuse(404, "Not Found")).reactions)


@routes.post(f"{_REPO}/pulls/comments/<int:comment_id>/reactions")
def react_to_comment(owner: str, name: str, comment_id: int) -> tuple[Json, int]:
    return _react(permitted_comment(owner, name, comment_id, "write")[1].reactions)


def remark_json(remark: Remark) -> Json:
    return {"id": remark.id, "user": account(remark.author), "body": remark.body}


def _react(reactions: list[str]) -> tuple[Json, int]:
    content = fields(request.get_json(), required=("content",))["content"]
    if is_new := content not in reactions:
        reactions.append(content)
    return {"id": new_id(), "content": content}, 201 if is_new else 200
