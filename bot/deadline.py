"""A time budget that several steps share."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def gather(self, tasks: Sequence[Callable[[], T]]) -> list[T | Exception]:
        """Run tasks side by side, and give up on those that are late, with a `TimeoutError`.

        A socket's timeout bounds neither a name lookup nor a reply that trickles in, and an
        executor's threads would keep the process from exiting.
        """
        outcomes: list[T | Exception] = [TimeoutError() for _ in tasks]

        def run(index: int) -> None:
            try:
                outcomes[index] = tasks[index]()
            except Exception as error:
                outcomes[index] = error

        threads = [threading.Thread(target=run, args=(i,), daemon=True) for i in range(len(tasks))]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(self.seconds_left)
        return list(outcomes)
