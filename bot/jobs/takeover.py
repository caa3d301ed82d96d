"""Finds the jobs that nobody will finish: those of dead workers, and those that DBOS gave up."""

from __future__ import annotations

import structlog
from dbos import DBOS

from bot.jobs import queue
from bot.jobs.attempts import GIVE_UP
from bot.jobs.lease import Lease
from bot.store import heartbeats
from bot.store.database import Database

_ENDING = "!"

log = structlog.get_logger(__name__)


def resume_orphans(database: Database, lease: Lease) -> None:
    # In this order, or a worker that starts between the two reads would pass for dead.
    running = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
    owners = {workflow.executor_id for workflow in running if workflow.executor_id}
    dead = sorted(owners - heartbeats.living_workers(database))
    if dead and lease.may_judge_others and (resumed := DBOS.recover_workflows(dead)):
        log.warning("jobs taken over", count=len(resumed), workers=dead)


def end_parked_jobs() -> None:
    """Each gets a successor that only records the failure, so that it can be delivered again."""
    statuses = ["MAX_RECOVERY_ATTEMPTS_EXCEEDED", "ERROR"]
    for parked in DBOS.list_workflows(status=statuses, limit=100, load_output=False):
        if parked.input and parked.queue_partition_key and parked.workflow_id[-1] != _ENDING:
            kind, fields, _ = parked.input["args"]
            successor = parked.workflow_id + _ENDING
            options = queue.enqueue_options(successor, parked.queue_partition_key)
            DBOS.enqueue_workflow_with_options(options, kind, fields, GIVE_UP)
        else:
            log.error("job dropped", job=parked.workflow_id, status=parked.status)
        DBOS.delete_workflows([parked.workflow_id])
