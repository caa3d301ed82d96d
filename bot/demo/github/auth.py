"""Who may do what on the stand-in."""

from __future__ import annotations

import time

import jwt
from flask import request

from bot.demo.github.protocol import refuse, world
from bot.demo.github.world import Comment, Pull, Repo, Token

_LEVELS = {"read": 1, "write": 2}
_LONGEST_JWT_SECONDS = 600


def grants(permissions: dict[str, str], name: str, level: str) -> bool:
    return _LEVELS.get(permissions.get(name, ""), 0) >= _LEVELS[level]


def require_app() -> None:
    app = world().app
    scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
    try:
        claims = jwt.decode(
            credential,
            app.key.public_key(),
            algorithms=["RS256"],
            issuer=str(app.id),
            options={"require": ["exp", "iat"]},
        )
    except jwt.InvalidTokenError:
        refuse(401, "A JSON web token could not be decoded")
    if scheme != "Bearer" or claims["exp"] > time.time() + _LONGEST_JWT_SECONDS:
        refuse(401, "A JSON web token could not be decoded")


def caller() -> Token:
    """Takes the API's schemes, and git's `x-access-token:TOKEN`."""
    given, secret = request.authorization, None
    if given and given.type == "basic" and given.username == "x-access-token":
        secret = given.password
    elif given and given.type in ("token", "bearer"):
        secret = given.token
    token = world().tokens.get(secret or "")
    if token is None or token.expires < time.time():
        refuse(401, "Bad credentials")
    return token


def permitted_repo(owner: str, name: str, permission: str, level: str) -> Repo:
    token = caller()
    repo = next((repo for repo in world().repos if repo.full_name == f"{owner}/{name}"), None)
    if repo is None or repo.id not in token.repository_ids:
        refuse(404, "Not Found")
    if not grants(token.permissions, permission, level):
        refuse(403, "Resource not accessible by integration")
    return repo


def permitted_comment(owner: str, name: str, comment_id: int, level: str) -> tuple[Pull, Comment]:
    repo = permitted_repo(owner, name, "pull_requests", level)
    known = {c.id: (pull, c) for pull in repo.pulls.values() for c in pull.comments}
    return known.get(comment_id) or refuse(404, "Not Found")


def permitted_pull(owner: str, name: str, number: int, level: str) -> Pull:
    repo = permitted_repo(owner, name, "pull_requests", level)
    return repo.pulls.get(number) or refuse(404, "Not Found")
