"""Puts jobs into the queue. Web processes do no more than this."""

from __future__ import annotations

import re
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from bot.jobs.job import Job
from bot.store import audit
from bot.store.database import Database, lock, lock_chain

APPLICATION = "locksight"
QUEUE = "jobs"
ARRIVALS = "arrivals"
"""A job with a check to show passes through here first, where no analysis holds it up."""
# DBOS strands the jobs of another version or workflow name, so neither follows the release.
VERSION = "1"
WORKFLOW = "job-1"
ARRIVAL_WORKFLOW = "arrival-1"

# Changing this would let a queued job and a new one for the same pull request run side by side.
LANES_PER_INSTALLATION = 8

ACCEPTED = "delivery.accepted"
FAILED = "job.failed"


def prepare_database(database: Database) -> None:
    database.require_supported()
    database.migrate()
    DBOS.migrate(database.url)


def lane(job: Job) -> str:
    """A lane runs one job at a time, and a free worker picks among the waiting lanes at random.

    So however many jobs an installation has queued, they weigh no more than its few lanes.
    """
    number = zlib.crc32(job.partition().encode()) % LANES_PER_INSTALLATION
    return f"{job.subject().installation}/{number}"


def enqueue_options(job_id: str, partition: str, delay: float = 0) -> EnqueueOptions:
    options: EnqueueOptions = {
        "workflow_name": WORKFLOW,
        "queue_name": QUEUE,
        "app_version": VERSION,
        "workflow_id": job_id,
        "queue_partition_key": partition,
    }
    if delay:
        options["delay_seconds"] = delay
    return options


def successor_of(job_id: str) -> str:
    if counted := re.fullmatch(r"(.*)\+(\d+)", job_id):
        return f"{counted[1]}+{int(counted[2]) + 1}"
    return f"{job_id}+1"


@dataclass(frozen=True)
class Backlog:
    waiting: int
    running: int
    postponed: int
    oldest_waiting_seconds: float


class JobQueue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._client = DBOSClient(
            system_database_engine=database.engine,
            application_name=APPLICATION,
            serializer=DBOSPortableJSONSerializer(),
            lazy=True,
            retry_connection_errors=False,
        )

    def accept(self, delivery: str, event: str, jobs: Sequence[Job]) -> bool:
        """Store a delivery's jobs and its audit entry, all or nothing.

        False for a delivery that was accepted before, unless one of its jobs has failed since.
        """
        with self._database.transaction() as connection:
            lock(connection, f"delivery {delivery}")
            history = [entry["action"] for entry in audit.entries(connection, delivery=delivery)]
            turns = [action for action in history if action in (ACCEPTED, FAILED)]
            if turns and turns[-1] == ACCEPTED:
                return False
            for index, job in enumerate(jobs):
                # DBOS never runs an id again, even after a failure.
                options = enqueue_options(f"{delivery}/{len(turns)}/{index}", lane(job))
                if job.checked_commit():
                    options |= {"workflow_name": ARRIVAL_WORKFLOW, "queue_name": ARRIVALS}
                fields = job.model_dump(mode="json")
                self._client.enqueue_in_transaction(connection, options, job.kind, fields, 1)
            details = {"event": event, "jobs": [job.kind for job in jobs]}
            lock_chain(connection)  # Last, since every other writer waits from here on.
            audit.append(connection, ACCEPTED, jobs[0].subject(), details)
        return True

    def backlog(self) -> Backlog:
        with self._database.reading():  # Turns the client's failures into `TemporaryError`.
            jobs = self._client.list_workflows(
                status=["ENQUEUED", "PENDING", "DELAYED"], load_input=False, load_output=False
            )
        counts, now = Counter(job.status for job in jobs), time.time()
        since = (
            job.created_at / 1000 for job in jobs if job.status == "ENQUEUED" and job.created_at
        )
        oldest = max(now - min(since, default=now), 0)
        return Backlog(counts["ENQUEUED"], counts["PENDING"], counts["DELAYED"], oldest)

    def close(self) -> None:
        self._client.destroy()
