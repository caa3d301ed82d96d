"""The record of webhook deliveries, and sending one again."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime

import requests
from flask import Blueprint, Flask, Response

from bot.demo.github.auth import require_app
from bot.demo.github.protocol import API_PREFIX, Json, paged, refuse
from bot.demo.github.webhooks import Delivery
from bot.demo.github.world import World, new_id


@dataclass(frozen=True)
class Attempt:
    delivery: Delivery
    status_code: int
    redelivery: bool
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    id: int = field(default_factory=new_id)


class DeliveryRecord:
    def __init__(self, flask: Flask, world: World) -> None:
        self._world = world
        self.attempts: list[Attempt] = []
        routes = Blueprint("deliveries", __name__, url_prefix=f"{API_PREFIX}/app/hook")
        routes.get("/deliveries")(self._list)
        routes.post("/deliveries/<int:attempt_id>/attempts")(self._redeliver)
        flask.register_blueprint(routes)

    def send(self, delivery: Delivery, *, redelivery: bool = False) -> int:
        """The App's status code, or 0 if it did not answer."""
        try:
            status = delivery.send(self._world.app)
        except requests.RequestException:
            status = 0
        self.attempts.append(Attempt(delivery, status, redelivery))
        return status

    def _list(self) -> Response:
        require_app()
        return paged([_attempt_json(attempt) for attempt in reversed(self.attempts)])

    def _redeliver(self, attempt_id: int) -> tuple[str, int]:
        require_app()
        matches = (attempt for attempt in self.attempts if attempt.id == attempt_id)
        attempt = next(matches, None) or refuse(404, "Not Found")
        self.send(attempt.delivery, redelivery=True)
        return "", 202


def _attempt_json(attempt: Attempt) -> Json:
    status = attempt.status_code
    return {
        "id": attempt.id,
        "guid": attempt.delivery.guid,
        "delivered_at": attempt.time.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "redelivery": attempt.redelivery,
        "duration": 0,
        "status": "OK" if 200 <= status < 300 else f"Invalid HTTP Response: {status}",
        "status_code": status,
        "event": attempt.delivery.event,
        "action": None,
        "installation_id": None,
        "repository_id": None,
    }
