"""Shares the workers between installations. DBOS picks lanes at random, whoever's they are."""

from __future__ import annotations

from collections import Counter

from dbos import DBOS

from bot.jobs import queue

STEP_ASIDE_SECONDS = 1


class Turns:
    """One worker's. It goes by the queue, so the jobs that other workers run count too."""

    def __init__(self) -> None:
        self._served_last = ""

    def take(self, lane: str) -> bool:
        """For the running job in `lane`: False if another installation's should go first."""
        jobs = DBOS.list_workflows(
            status=["ENQUEUED", "PENDING"],
            queue_name=queue.QUEUE,
            load_input=False,
            load_output=False,
        )
        lanes = {(job.status, job.queue_partition_key or "") for job in jobs}
        busy = {name for status, name in lanes if status == "PENDING"}
        running = Counter(map(_installation, busy - {lane}))
        waiting = {_installation(name) for _, name in lanes if name not in busy}

        def served(installation: str) -> tuple[int, bool]:
            return running[installation], installation == self._served_last

        if any(served(other) < served(_installation(lane)) for other in waiting):
            return False
        self._served_last = _installation(lane)
        return True


def _installation(lane: str) -> str:
    return lane.partition("/")[0]
