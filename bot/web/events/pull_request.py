"""The `pull_request` event."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from bot.github.api import Resource
from bot.github.webhooks import RepositoryEvent
from bot.jobs.review import ReviewPull

_NEW_CODE = ("opened", "reopened", "synchronize", "ready_for_review")
# Another base changes the diff, and another title the linked issues.
_EDITS_THAT_MATTER = {"base", "title"}


class _Number(Resource):
    number: int


class _Event(RepositoryEvent):
    pull_request: _Number
    changes: dict[str, Any] = Field(default_factory=dict)


def handle(payload: Mapping[str, Any], delivery: str) -> list[ReviewPull]:
    if payload.get("action") not in (*_NEW_CODE, "edited"):
        return []
    event = _Event.model_validate(payload)
    if event.action == "edited" and _EDITS_THAT_MATTER.isdisjoint(event.changes):
        return []
    return [ReviewPull(**event.origin(delivery), number=event.pull_request.number)]
