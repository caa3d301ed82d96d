"""A repository's issues."""

from __future__ import annotations

from flask import Blueprint

from bot.demo.github.auth import permitted_repo
from bot.demo.github.protocol import Json, refuse

routes = Blueprint("issues", __name__)


@routes.get("/repos/<owner>/<name>/issues/<int:number>")
def get_issue(owner: str, name: str, number: int) -> Json:
    repo = permitted_repo(owner, name, "issues", "read")
    title = repo.closed_issues.get(number) or refuse(404, "Not Found")
    return {"number": number, "title": title, "state": "closed"}
