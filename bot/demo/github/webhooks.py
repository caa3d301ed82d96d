"""The events that the stand-in sends to the App."""

from __future__ import annotations

import hmac
import json
import uuid
from dataclasses import dataclass, field
from typing import Any

import requests

from bot.demo.github.protocol import Json, account
from bot.demo.github.pulls import pull_json, repo_json
from bot.demo.github.world import App, Pull


@dataclass(frozen=True)
class Delivery:
    event: str
    body: bytes
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))

    @classmethod
    def of(cls, event: str, payload: Json) -> Delivery:
        return cls(event, json.dumps(payload).encode())

    def headers(self, secret: str) -> dict[str, str]:
        signature = hmac.digest(secret.encode(), self.body, "sha256").hex()
        return {
            "Content-Type": "application/json",
            "X-GitHub-Event": self.event,
            "X-GitHub-Delivery": self.guid,
            "X-Hub-Signature-256": f"sha256={signature}",
        }

    def send(self, app: App) -> int:
        """The App's status code. Sending again is a redelivery: the GUID stays."""
        with requests.Session() as session:
            session.trust_env = False  # A proxy cannot reach this machine's loopback.
            headers = self.headers(app.webhook_secret)
            return session.post(app.webhook_url, self.body, headers=headers, timeout=30).status_code


def pull_request_event(pull: Pull, action: str, **more: Any) -> Delivery:
    payload = {
        "action": action,
        "number": pull.number,
        "pull_request": pull_json(pull),
        "repository": repo_json(pull.repo),
        "installation": {"id": pull.repo.installation.id},
        "sender": account(pull.author),
    }
    return Delivery.of("pull_request", payload | more)
