"""Puts jobs into the queue. Web processes do no more than this."""

from __future__ import annotations

from collections.abc import Sequence

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from bot.jobs.job import Job
from bot.store import audit
from bot.store.database import Database

APPLICATION = "locksight"
QUEUE = "jobs"
# DBOS strands the jobs of another version or workflow name, so neither follows the release.
VERSION = "1"
WORKFLOW = "job-1"

ACCEPTED = "delivery.accepted"
FAILED = "job.failed"


def prepare_database(database: Database) -> None:
    database.migrate()
    DBOS.migrate(database.url)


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
        with self._database.writing() as connection:
            history = [entry["action"] for entry in audit.entries(connection, delivery=delivery)]
            turns = [action for action in history if action in (ACCEPTED, FAILED)]
            if turns and turns[-1] == ACCEPTED:
                return False
            for index, job in enumerate(jobs):
                # DBOS never runs an id again, even after a failure.
                options = enqueue_options(f"{delivery}/{len(turns)}/{index}", job.partition())
                fields = job.model_dump(mode="json")
                self._client.enqueue_in_transaction(connection, options, job.kind, fields, 1)
            details = {"event": event, "jobs": [job.kind for job in jobs]}
            audit.append(connection, ACCEPTED, jobs[0].subject(), details)
        return True

    def close(self) -> None:
        self._client.destroy()
