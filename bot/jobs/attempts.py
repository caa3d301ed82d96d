"""One attempt at a job, and whether there will be another."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import NamedTuple

import structlog

from bot import metrics
from bot.errors import LocksightError, TemporaryError, is_lag, is_temporary, public_cause
from bot.jobs.job import Job
from bot.jobs.pausing import Paused
from bot.jobs.queue import FAILED
from bot.services import Services
from bot.store.audit import AuditTrail

RETRY_SECONDS = (1, 5, 20, 60, 300, 900, 1800, *[3600] * 8)
LAG_ATTEMPTS = 6
"""These wait for GitHub's API to catch up, 21 minutes in all. The next takes it at its word."""
FILE_LIST_ATTEMPTS = 4
"""Fewer, because a list of files decides only where a comment sits."""
GIVE_UP = 0
"""In place of an attempt's number: the job must not run again, only be ended."""

log = structlog.get_logger(__name__)


class Again(NamedTuple):
    seconds: float
    number: int
    """Of the next attempt. Waiting for a turn, or for a pause to end, uses up none."""


def announce(job: Job, services: Services) -> None:
    """The job goes ahead whatever happens here."""
    try:
        job.announce(services, AuditTrail(services.database, job.subject()))
    except Exception as error:
        log.warning("job not announced", delivery=job.subject().delivery, cause=str(error))


def attempt(job: Job, number: int, services: Services) -> Again | None:
    """None if the job is over."""
    job = job.model_copy(update={"attempt": number})
    subject = job.subject()
    audit = AuditTrail(services.database, subject)
    context = {"delivery": subject.delivery, "repo": subject.repo, "pull": subject.pull}
    started = time.monotonic()
    with structlog.contextvars.bound_contextvars(job=job.kind, **context):
        try:
            if number == GIVE_UP:
                raise LocksightError("Each worker that tried this job died, perhaps for memory.")
            job.run(services, audit)
        except Paused as pause:
            log.info("job paused", seconds=pause.seconds)
            return Again(pause.seconds, number)
        except (LocksightError, OSError) as error:
            retries = len(RETRY_SECONDS) if is_temporary(error) else LAG_ATTEMPTS * is_lag(error)
            if GIVE_UP < number <= retries:
                wait = max(getattr(error, "retry_after", 0) or 0, RETRY_SECONDS[number - 1])
                return _postpone(job, audit, error, wait)
            log.error("job failed", cause=str(error))
            return _fail(job, services, audit, public_cause(error))
        except Exception as error:
            log.exception("job crashed")
            return _fail(job, services, audit, public_cause(error))
        finally:
            metrics.JOB_SECONDS.labels(job.kind).observe(time.monotonic() - started)
        log.info("job done")
        metrics.JOBS.labels(job.kind, "done").inc()
        return None


def _postpone(job: Job, audit: AuditTrail, error: Exception, wait: float) -> Again:
    log.warning("job postponed", cause=str(error), seconds=wait)
    metrics.JOBS.labels(job.kind, "postponed").inc()
    with suppress(TemporaryError):  # The database may be the cause, and the job must outlive that.
        audit.record("job.postponed", job=job.kind, cause=public_cause(error), seconds=wait)
    return Again(wait, job.attempt + 1)


def _fail(job: Job, services: Services, audit: AuditTrail, cause: str) -> Again | None:
    try:
        job.give_up(services, audit, cause)
    except Exception as error:
        log.warning("failure not reported", cause=str(error))
    try:
        audit.record(FAILED, job=job.kind, cause=cause)
    except TemporaryError as error:
        return _postpone(job, audit, error, RETRY_SECONDS[1])
    metrics.JOBS.labels(job.kind, "failed").inc()
    return None
