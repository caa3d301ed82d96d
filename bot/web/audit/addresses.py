"""Takes people to the page that they meant, where no route has their address."""

from __future__ import annotations

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response


def wants_a_page() -> bool:
    """A browser asks for HTML by name; a script takes anything."""
    accepted = request.accept_mimetypes
    return accepted["text/html"] > accepted["application/json"]


def is_ours(path: str) -> bool:
    return f"{path}/".startswith(("/audit/", "/api/audit/"))


def add_routes(blueprint: Blueprint) -> None:
    @blueprint.get("/")
    def front_door() -> Response:
        return redirect(url_for(".log_page"))

    @blueprint.before_app_request
    def drop_trailing_slash() -> Response | None:
        if not (is_ours(request.path) and request.path.endswith("/") and request.routing_exception):
            return None
        address = request.base_url.removeprefix(request.host_url.rstrip("/")).rstrip("/")
        query = request.url.partition("?")[2]
        return redirect(f"{address}?{query}" if query else address, 308)
