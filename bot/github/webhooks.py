"""Webhook signatures, and what all payloads share."""

from __future__ import annotations

import hashlib
import hmac
from typing import Any

from bot.github.api import Account, Resource
from bot.github.app import Owner, RepositoryName

MAX_PAYLOAD_BYTES = 25 * 2**20


class InstallationId(Resource):
    id: int


class _Repository(RepositoryName):
    owner: Owner | None = None


class RepositoryEvent(Resource):
    action: str
    installation: InstallationId
    repository: _Repository
    sender: Account

    def origin(self, delivery: str) -> dict[str, Any]:
        """The fields that every job of a repository has."""
        return {
            "delivery": delivery,
            "actor": self.sender.login,
            "installation": self.installation.id,
            "repository": self.repository,
            "owner_id": self.repository.owner and self.repository.owner.id,
        }


def sign(secret: str, body: bytes) -> str:
    return f"sha256={hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}"


def is_signed(secret: str, body: bytes, signature: str) -> bool:
    # Bytes, because comparing a string that is not ASCII raises.
    return hmac.compare_digest(sign(secret, body).encode(), signature.encode(errors="replace"))
