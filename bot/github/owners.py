"""Whose installations are served. Anyone can install a public App."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from bot.errors import LocksightError
from bot.github.app import GitHubApp

_PATIENCE_SECONDS = 2


class Owners:
    def __init__(self, allowed: Sequence[str], app: GitHubApp) -> None:
        self._configured = {login.lower().removeprefix("@") for login in allowed}
        self._app = app
        self._asker = ThreadPoolExecutor(1, "app-owner")
        self._asked: Future[set[str]] | None = None

    def allowed(self) -> set[str]:
        if self._configured:
            return self._configured
        owner = self._app.identity.owner
        return {owner.login.lower()} if owner and owner.login else set()

    def includes(self, login: str) -> bool:
        return _admits(self.allowed(), login)

    def surely_excludes(self, login: str) -> bool:
        """For a webhook, which cannot wait long for GitHub to name the App's owner."""
        if self._configured:
            return not self.includes(login)
        is_first = self._asked is None
        if self._asked is None or (self._asked.done() and self._asked.exception()):
            self._asked = self._asker.submit(self.allowed)
        try:
            return not _admits(self._asked.result(_PATIENCE_SECONDS if is_first else 0), login)
        except (LocksightError, TimeoutError):
            return False


def _admits(allowed: set[str], login: str) -> bool:
    return not allowed.isdisjoint(("*", login.lower()))
