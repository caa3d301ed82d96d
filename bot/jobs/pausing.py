"""A rate limit is an installation's, so one job's `Retry-After` holds back all its jobs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bot.errors import DatabaseError, TemporaryError
from bot.github.fence import fenced
from bot.store import pauses
from bot.store.database import Database


class Paused(TemporaryError):
    def __init__(self, seconds: float) -> None:
        super().__init__("GitHub has asked for a pause.", retry_after=seconds)
        self.seconds = seconds


@contextmanager
def heeding_pauses(database: Database, installation: int) -> Iterator[None]:
    """A request within raises `Paused` during a pause, and starts one if GitHub asks for it."""

    def require_no_pause() -> None:
        with suppress(DatabaseError):  # The check run must still be able to say that it is down.
            if seconds := pauses.seconds_left(database, installation):
                raise Paused(seconds)

    try:
        with fenced(require_no_pause, reads_too=True):
            yield
    except TemporaryError as error:
        if error.retry_after and not isinstance(error, Paused):
            with suppress(DatabaseError):
                pauses.pause(database, installation, error.retry_after)
        raise
