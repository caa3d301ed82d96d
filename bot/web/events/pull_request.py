"""The `pull_request` event."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from bot.github.api import Resource
from bot.github.webhooks import RepositoryEvent
from bot.jira.tracker import possible_keys
from bot.jobs.review import ReviewPull

_NEW_CODE = ("opened", "reopened", "synchronize", "ready_for_review")


class _Pull(Resource):
    number: int
    body: str | None = None


class _Former(Resource):
    text: str | None = Field(None, alias="from")


class _Changes(Resource):
    base: Any = None
    title: Any = None
    body: _Former | None = None


class _Event(RepositoryEvent):
    pull_request: _Pull
    changes: _Changes = _Changes()

    @property
    def is_telling_edit(self) -> bool:
        """Another base changes the diff; another title, or other keys, the linked issues."""
        changes = self.changes
        if changes.base is not None or changes.title is not None:
            return True
        now = possible_keys(self.pull_request.body or "")
        return changes.body is not None and possible_keys(changes.body.text or "") != now


def handle(payload: Mapping[str, Any], delivery: str) -> list[ReviewPull]:
    if payload.get("action") not in (*_NEW_CODE, "edited"):
        return []
    event = _Event.model_validate(payload)
    if event.action == "edited" and not event.is_telling_edit:
        return []
    return [ReviewPull(**event.origin(delivery), number=event.pull_request.number)]
