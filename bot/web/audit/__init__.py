"""The audit log's pages and their JSON twins."""

from __future__ import annotations

import structlog
from flask import Blueprint, Response, jsonify, render_template, request
from werkzeug.exceptions import HTTPException

from bot.errors import LocksightError, TemporaryError
from bot.services import Services
from bot.web.audit import addresses, api, pages, sign_in
from bot.web.audit.gate import Gate
from bot.web.audit.reader import Reader

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self';"
        " base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}

log = structlog.get_logger(__name__)


def routes(services: Services) -> Blueprint:
    blueprint = Blueprint(
        "audit",
        __name__,
        template_folder="templates",
        static_folder="static",
        static_url_path="/audit/static",
    )
    gate = Gate(services.settings, services.database)

    def reader() -> Reader:
        return Reader(services.database, gate.admit())

    addresses.add_routes(blueprint)
    api.add_routes(blueprint, reader)
    pages.add_routes(blueprint, reader, services.settings)
    sign_in.add_routes(blueprint, gate, services)

    @blueprint.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @blueprint.app_errorhandler(404)
    @blueprint.app_errorhandler(405)
    def unrouted(error: HTTPException) -> Response:
        if request.blueprint == blueprint.name:
            return refused(error)
        if addresses.wants_a_page():
            return protect(_problem(gate, error.code or 404, "There is no page at this address."))
        response = jsonify(error=error.description)
        response.status_code = error.code or 404
        return response

    @blueprint.errorhandler(HTTPException)
    def refused(error: HTTPException) -> Response:
        response = _problem(gate, error.code or 500, str(error.description))
        if error.code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    @blueprint.errorhandler(LocksightError)
    def failed(error: LocksightError) -> Response:
        if not isinstance(error, TemporaryError):
            return _problem(gate, 400, str(error))
        log.warning("audit page unavailable", cause=str(error))
        return _problem(gate, 503, "The database or GitHub is not answering. Try again shortly.")

    return blueprint


def _problem(gate: Gate, status: int, message: str) -> Response:
    # The pages link to the export, so people come there too.
    is_for_a_person = request.endpoint == "audit.export" and addresses.wants_a_page()
    if request.path.startswith("/api/") and not is_for_a_person:
        response = jsonify(error=message)
    elif status == 401:
        response = Response(sign_in.form(gate, message))
    else:
        response = Response(render_template("audit/problem.html", message=message))
    response.status_code = status
    return response
