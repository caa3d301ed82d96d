"""`POST /webhook`: verify, store the jobs, answer. The work itself is a worker's."""

from __future__ import annotations

import json
import re
from typing import Any

import structlog
from flask import Blueprint, abort, request
from pydantic import ValidationError

from bot.errors import TemporaryError
from bot.github.webhooks import is_signed
from bot.jobs.queue import JobQueue
from bot.services import Services
from bot.web.events import HANDLERS

log = structlog.get_logger(__name__)


def routes(services: Services, queue: JobQueue) -> Blueprint:
    blueprint = Blueprint("webhook", __name__)

    @blueprint.post("/webhook")
    def receive() -> tuple[dict[str, str], int]:
        payload = _verified_payload(services.settings.webhook_secret.get_secret_value())
        event, delivery = _header("X-GitHub-Event"), _header("X-GitHub-Delivery")
        try:
            jobs = HANDLERS[event](payload, delivery) if event in HANDLERS else []
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            abort(400, f"This {event} event lacks a valid {field}.")
        try:
            if not (jobs := [job for job in jobs if job.is_needed(services)]):
                return {"status": "ignored"}, 200
            is_stranger = services.owners.surely_excludes(jobs[0].owner(), jobs[0].owner_id)
            if is_stranger and not any(job.is_owed(services) for job in jobs):
                jobs[0].note_ignored(services)
                return {"status": "ignored"}, 200
            is_new = queue.accept(delivery, f"{event}.{payload.get('action')}", jobs)
        except TemporaryError as error:
            log.error("delivery not stored", delivery=delivery, cause=str(error))
            abort(503, "The delivery could not be stored; send it again.")
        log.info("delivery accepted" if is_new else "delivery repeated", delivery=delivery)
        return ({"status": "queued"}, 202) if is_new else ({"status": "repeated"}, 200)

    return blueprint


def _verified_payload(secret: str) -> dict[str, Any]:
    body = request.get_data()
    if not is_signed(secret, body, request.headers.get("X-Hub-Signature-256", "")):
        abort(401, "The signature does not match the webhook secret.")
    try:
        payload = json.loads(body)
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        abort(400, "The body is not a JSON object.")
    return payload


def _header(name: str) -> str:
    """The signature does not cover headers, and these go into the audit log."""
    value = request.headers.get(name, "")
    if not re.fullmatch(r"[\w.-]{1,100}", value, re.ASCII):
        abort(400, f"The {name} header is missing or malformed.")
    return value
