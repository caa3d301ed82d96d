"""One attempt at a job, and whether there will be another."""

from __future__ import annotations

import structlog

from bot.errors import LocksightError, TemporaryError
from bot.jobs.job import Job
from bot.jobs.queue import FAILED
from bot.services import Services
from bot.store.audit import AuditTrail

RETRY_SECONDS = (1, 5, 20, 60, 300, 900, 3600)

log = structlog.get_logger(__name__)


def attempt(job: Job, number: int, services: Services) -> float | None:
    """The seconds to wait before trying again, or None if the job is over."""
    subject = job.subject()
    audit = AuditTrail(services.database, subject)
    context = {"delivery": subject.delivery, "repo": subject.repo, "pull": subject.pull}
    with structlog.contextvars.bound_contextvars(job=job.kind, **context):
        try:
            job.run(services, audit)
        except LocksightError as error:
            if isinstance(error, TemporaryError) and number <= len(RETRY_SECONDS):
                wait = max(error.retry_after or 0, RETRY_SECONDS[number - 1])
                log.warning("job postponed", cause=str(error), seconds=wait)
                audit.record("job.postponed", job=job.kind, cause=str(error), seconds=wait)
                return wait
            log.error("job failed", cause=str(error))
            audit.record(FAILED, job=job.kind, cause=str(error))
        except Exception as error:
            log.exception("job crashed")
            audit.record(FAILED, job=job.kind, cause=f"Internal error: {type(error).__name__}")
        else:
            log.info("job done")
    return None
