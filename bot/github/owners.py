"""Whose installations are served. Anyone can install a public App, and any account be renamed."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from bot.errors import LocksightError
from bot.github.app import AppIdentity, GitHubApp, Owner

_PATIENCE_SECONDS = 2
# An App can be handed to another account.
_ASK_AGAIN_SECONDS = 60


class KnownOwners(Protocol):
    """The account that each allowed name stood for when it was first seen."""

    def ids(self) -> Mapping[str, int]: ...

    def remember(self, login: str, account_id: int) -> None: ...


class Owners:
    def __init__(
        self, allowed: Sequence[str], app: GitHubApp, known: KnownOwners | None = None
    ) -> None:
        self._configured = {login.lower().removeprefix("@") for login in allowed}
        self._app = app
        self._known = known
        self._asker = ThreadPoolExecutor(1, "app-owner")
        self._asked: Future[AppIdentity] | None = None
        self._asked_at = 0.0

    def includes(self, login: str, account_id: int | None = None) -> bool:
        owner = Owner(login=login, id=account_id)
        if self._configured:
            return self._is_configured(owner)
        return self._app.identity.is_owned_by(owner) or self._app.identify().is_owned_by(owner)

    def surely_excludes(self, login: str, account_id: int | None = None) -> bool:
        """For a webhook, which cannot wait long for GitHub to name the App's owner."""
        owner = Owner(login=login, id=account_id)
        if self._configured:
            return not self._is_configured(owner)
        try:
            return not self._identity_if_prompt(owner).is_owned_by(owner)
        except (LocksightError, TimeoutError):
            return False

    def _identity_if_prompt(self, owner: Owner) -> AppIdentity:
        asked = self._asked
        if asked and not asked.done():
            return asked.result(0)
        has_failed = bool(asked and asked.exception())
        if asked and not has_failed:
            is_recent = time.monotonic() - self._asked_at < _ASK_AGAIN_SECONDS
            if is_recent or asked.result().is_owned_by(owner):
                return asked.result()
        self._asked_at = time.monotonic()
        self._asked = asked = self._asker.submit(self._app.identify)
        return asked.result(0 if has_failed else _PATIENCE_SECONDS)

    def _is_configured(self, owner: Owner) -> bool:
        login = owner.login.lower()
        if not self._configured.isdisjoint(("*", f"id:{owner.id}")):
            return True
        if owner.id is None or self._known is None:
            return login in self._configured
        if login in self._configured and login not in self._known.ids():
            self._known.remember(login, owner.id)
        ids = self._known.ids()
        return any(ids.get(name) == owner.id for name in self._configured)
