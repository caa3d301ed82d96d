"""Files, refs and people's permissions in a repository."""

from __future__ import annotations

import base64

from flask import Blueprint, request

from bot.demo.github.auth import caller, permitted_repo
from bot.demo.github.protocol import Json, account, refuse, world
from bot.demo.github.pulls import repo_json
from bot.git.process import GitError

routes = Blueprint("contents", __name__)
_REPO = "/repos/<owner>/<name>"


@routes.get(f"{_REPO}/contents/<path:path>")
def get_content(owner: str, name: str, path: str) -> Json:
    repo = permitted_repo(owner, name, "contents", "read")
    ref = request.args.get("ref", "main")
    try:
        content = repo.git.run("cat-file", "blob", f"{ref}:{path}")
    except GitError:
        refuse(404, "Not Found" if repo.git.find(ref) else f"No commit found for the ref {ref}")
    encoded = base64.encodebytes(content).decode()
    return {"type": "file", "path": path, "encoding": "base64", "content": encoded}


@routes.get(_REPO)
def get_repo(owner: str, name: str) -> Json:
    return repo_json(permitted_repo(owner, name, "metadata", "read"))


@routes.get("/user")
def get_user() -> Json:
    if (login := caller().login).endswith("[bot]"):
        refuse(403, "Resource not accessible by integration")
    return account(login)


@routes.get("/users/<login>")
def get_bot(login: str) -> Json:
    caller()
    return account(world().app.login) if login == world().app.login else refuse(404, "Not Found")


@routes.get(f"{_REPO}/collaborators/<login>/permission")
def get_permission(owner: str, name: str, login: str) -> Json:
    role = permitted_repo(owner, name, "metadata", "read").roles.get(login, "read")
    permission = {"maintain": "write", "triage": "read"}.get(role, role)
    return {"permission": permission, "role_name": role, "user": account(login)}


@routes.get(f"{_REPO}/git/matching-refs/<path:prefix>")
def list_refs(owner: str, name: str, prefix: str) -> list[Json]:
    repo = permitted_repo(owner, name, "contents", "read")
    listing = repo.git.run("for-each-ref", "--format=%(refname) %(objectname)").decode()
    return [
        {"ref": ref, "object": {"type": "commit", "sha": commit}}
        for ref, commit in map(str.split, listing.splitlines())
        if ref.startswith(f"refs/{prefix}")
    ]
