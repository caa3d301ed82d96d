"""GitHub's record of the webhooks that it sent to the App."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import AwareDatetime

from bot.github.api import Api, Resource


class DeliveryAttempt(Resource):
    id: int
    guid: str
    """Shared by all attempts at one event."""
    delivered_at: AwareDatetime
    status_code: int
    """0 if there was no answer."""


def list_attempts(api: Api) -> Iterator[DeliveryAttempt]:
    """Newest first. `api` must be the App's own."""
    return api.pages(DeliveryAttempt, "/app/hook/deliveries")


def redeliver(api: Api, attempt: DeliveryAttempt) -> None:
    api.request("POST", f"/app/hook/deliveries/{attempt.id}/attempts")
