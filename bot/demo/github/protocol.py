"""What all of the stand-in's resources share: errors, paging, request bodies and accounts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn
from urllib.parse import urlencode

from flask import Flask, Response, abort, current_app, jsonify, request
from werkzeug.exceptions import HTTPException

from bot.demo.github.renaming import account_id
from bot.demo.github.world import World

API_PREFIX = "/api/v3"
Json = dict[str, Any]


def install_protocol(app: Flask, world: World) -> None:
    app.extensions["world"] = world
    app.register_error_handler(HTTPException, lambda e: (jsonify(message=e.name), e.code))


def world() -> World:
    current: World = current_app.extensions["world"]
    return current


def refuse(status: int, message: str, *errors: str) -> NoReturn:
    response = jsonify({"message": message} | ({"errors": list(errors)} if errors else {}))
    response.status_code = status
    abort(response)


def unprocessable(reason: str) -> NoReturn:
    refuse(422, "Unprocessable Entity", reason)


def fields(value: Any, *, required: Sequence[str] = (), optional: Sequence[str] = ()) -> Json:
    """A JSON object with all the required keys, no null, and no key that is unknown."""
    if not isinstance(value, dict):
        refuse(400, "Problems parsing JSON")
    for key in required:
        if key not in value:
            unprocessable(f'"{key}" wasn\'t supplied.')
    for key in value:
        if key not in (*required, *optional) or value[key] is None:
            unprocessable(f'"{key}" is not a permitted key, or is null.')
    return value


def paged(items: Sequence[Json]) -> Response:
    size = min(request.args.get("per_page", 30, type=int), 100)
    page = request.args.get("page", 1, type=int)
    response = jsonify(items[(page - 1) * size : page * size])
    if page * size < len(items):
        query = urlencode({**request.args, "page": page + 1})
        response.headers["Link"] = f'<{request.base_url}?{query}>; rel="next"'
    return response


def account(login: str) -> Json:
    kind = "Bot" if login.endswith("[bot]") else "User"
    return {"login": login, "id": account_id(login), "type": kind}
