"""The Flask application."""

from __future__ import annotations

from flask import Flask, Response, jsonify
from werkzeug.exceptions import HTTPException

from bot.github.webhooks import MAX_PAYLOAD_BYTES
from bot.jobs.queue import JobQueue
from bot.services import Services
from bot.web import audit, health, webhook


def create_app(services: Services, queue: JobQueue) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_PAYLOAD_BYTES
    app.register_blueprint(webhook.routes(services, queue))
    app.register_blueprint(health.routes(services.database, queue))
    app.register_blueprint(audit.routes(services))
    app.register_error_handler(HTTPException, _as_json)
    return app


def _as_json(error: HTTPException) -> tuple[Response, int]:
    return jsonify(error=error.description), error.code or 500
