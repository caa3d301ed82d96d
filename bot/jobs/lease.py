"""A worker's own view of its heartbeat: whether the others may have taken it for dead."""

from __future__ import annotations

import time
from collections.abc import Callable

from bot.errors import TemporaryError
from bot.store.heartbeats import SILENCE_OF_THE_DEAD

# SQLite's clock counts whole seconds, and a request takes a moment to leave.
_SECONDS = SILENCE_OF_THE_DEAD.total_seconds() - 1.5


class Lease:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        """The wall clock, because the monotonic one stands still while a machine is suspended."""
        self._clock = clock
        self._expires = 0.0
        self._began = 0.0
        self.lapses = -1

    @property
    def is_held(self) -> bool:
        return self._clock() < self._expires

    @property
    def may_judge_others(self) -> bool:
        """After an outage of the database every heart is silent, so all get time to beat again."""
        recovering = self.lapses > 0 and self._clock() - self._began < _SECONDS
        return self.is_held and not recovering

    def renew(self, beat: Callable[[], None]) -> None:
        started = self._clock()
        beat()
        if not self.is_held:
            self.lapses += 1
            self._began = self._clock()
        self._expires = started + _SECONDS

    def give_up(self) -> None:
        self._expires = 0

    def guard(self) -> Callable[[], None]:
        """Raises unless the lease has been held without a break from now on."""
        lapses = self.lapses

        def require_held() -> None:
            if not self.is_held or self.lapses != lapses:
                raise TemporaryError("The worker lost touch with the database during the job.")

        return require_held
