"""Installing, suspending and removing the App, and changing its repositories."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bot.github.api import Account, Resource
from bot.github.app import Installation, RepositoryName
from bot.jobs.installation import FollowInstallation

_CHANGES = {
    "created": "created",
    "deleted": "deleted",
    "suspend": "suspended",
    "unsuspend": "unsuspended",
    "new_permissions_accepted": "permissions_accepted",
}

Repositories = tuple[RepositoryName, ...] | None


class _Event(Resource):
    action: str
    installation: Installation
    sender: Account
    repositories: Repositories = None
    repositories_added: Repositories = None
    repositories_removed: Repositories = None

    def job(self, delivery: str, change: str, repositories: Repositories) -> FollowInstallation:
        return FollowInstallation(
            delivery=delivery,
            actor=self.sender.login,
            installation=self.installation.id,
            owner_id=self.installation.owner_id,
            account=self.installation.owner,
            change=change,
            repositories=repositories or (),
        )


def handle(payload: Mapping[str, Any], delivery: str) -> list[FollowInstallation]:
    if str(payload.get("action")) not in _CHANGES:
        return []
    event = _Event.model_validate(payload)
    return [event.job(delivery, _CHANGES[event.action], event.repositories)]


def handle_repositories(payload: Mapping[str, Any], delivery: str) -> list[FollowInstallation]:
    event = _Event.model_validate(payload)
    changes = {
        "repositories_added": event.repositories_added,
        "repositories_removed": event.repositories_removed,
    }
    return [
        event.job(delivery, change, listed)
        for change, listed in changes.items()
        if listed or change == f"repositories_{event.action}"
    ]
