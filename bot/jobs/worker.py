"""Runs queued jobs, and takes over those of workers that have died."""

from __future__ import annotations

import socket
import threading
import uuid
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import structlog
from dbos import DBOS, DBOSPortableJSONSerializer

import bot.jobs
from bot.github.fence import fenced
from bot.jobs import queue, takeover
from bot.jobs.attempts import GIVE_UP, Again, announce, attempt
from bot.jobs.housekeeping import keep_house
from bot.jobs.job import Job
from bot.jobs.lease import Lease
from bot.jobs.turns import STEP_ASIDE_SECONDS, Turns
from bot.services import Services
from bot.store import heartbeats

DRAIN_SECONDS = 25
_BEAT_SECONDS = 1
_ARRIVALS_AT_ONCE = 8

log = structlog.get_logger(__name__)


class Worker:
    """At most one in a process, like DBOS itself."""

    def __init__(self, services: Services) -> None:
        self._services = services
        # Two processes that share an id would run each other's live jobs.
        self._id = f"{socket.gethostname()}-{uuid.uuid4().hex[:12]}"
        self._lease = Lease()
        self._draining = threading.Event()
        self._stopped = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True)

    def start(self) -> None:
        for module in iter_modules(bot.jobs.__path__, "bot.jobs."):
            import_module(module.name)  # Defining a kind of job registers it.
        DBOS(
            config={
                "name": queue.APPLICATION,
                "system_database_url": self._services.database.url,
                "application_version": queue.VERSION,
                "executor_id": self._id,
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "log_level": "WARNING",
            }
        )
        _register_workflows(self._services, self._lease)
        self._lease.renew(self._beat)
        self._heart.start()
        DBOS.launch()
        slots = {
            queue.QUEUE: self._services.settings.concurrency,
            queue.ARRIVALS: _ARRIVALS_AT_ONCE,
        }
        for name, at_once in slots.items():
            DBOS.register_queue(
                name,
                partition_concurrency=1,
                worker_concurrency=at_once,
                polling_interval_sec=0.1,
                on_conflict="always_update",
            )
        threading.Thread(target=self._keep_watch, name="takeover", daemon=True).start()
        chores = (self._services, self._draining)
        threading.Thread(target=keep_house, args=chores, name="housekeeping", daemon=True).start()
        log.info("worker started", worker=self._id)

    def stop(self) -> None:
        """Lets running jobs finish. Any that do not are taken over once this heart is silent."""
        log.info("worker draining", worker=self._id)
        self._draining.set()
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=DRAIN_SECONDS)
        self._stopped.set()
        self._heart.join(_BEAT_SECONDS)
        self._lease.give_up()
        log.info("worker stopped", worker=self._id)

    def _beat(self) -> None:
        heartbeats.beat(self._services.database, self._id)

    def _keep_beating(self) -> None:
        while not self._stopped.wait(_BEAT_SECONDS):
            try:
                self._lease.renew(self._beat)
            except Exception as error:
                log.warning("heartbeat failed", cause=str(error))

    def _keep_watch(self) -> None:
        # Not a scheduled workflow, because DBOS refuses to recover from inside one. Not the heart's
        # thread either, because DBOS's calls block for as long as the database is away.
        while not self._draining.is_set():
            try:
                takeover.resume_orphans(self._services.database, self._lease)
                takeover.end_parked_jobs()
            except Exception as error:
                if not self._draining.is_set():
                    log.warning("takeover failed", cause=str(error))
            self._draining.wait(_BEAT_SECONDS)


def _register_workflows(services: Services, lease: Lease) -> None:
    """All kinds of job share these workflows, whose steps must not change under their names."""
    turns = Turns()

    @DBOS.step(name="attempt")
    def run_attempt(kind: str, fields: dict[str, Any], number: int) -> list[float] | float | None:
        job = Job.kinds[kind].model_validate(fields)
        if job.may_step_aside and number != GIVE_UP and not turns.take(queue.lane(job)):
            return [*Again(STEP_ASIDE_SECONDS, number)]
        with fenced(lease.guard()):
            again = attempt(job, number, services)
        return [*again] if again else None

    @DBOS.workflow(name=queue.WORKFLOW, max_recovery_attempts=3)
    def run_job(kind: str, fields: dict[str, Any], number: int) -> None:
        if again := run_attempt(kind, fields, number):
            # A successor, not a sleep, which would keep the worker's slot and the lane.
            # The first release's step stored the seconds alone.
            seconds, following = again if isinstance(again, list) else (again, number + 1)
            _enqueue_successor(kind, fields, int(following), seconds)

    @DBOS.step(name="announce")
    def run_announcement(kind: str, fields: dict[str, Any]) -> None:
        with fenced(lease.guard()):
            announce(Job.kinds[kind].model_validate(fields), services)

    @DBOS.workflow(name=queue.ARRIVAL_WORKFLOW, max_recovery_attempts=3)
    def admit_job(kind: str, fields: dict[str, Any], number: int) -> None:
        run_announcement(kind, fields)
        _enqueue_successor(kind, fields, number, 0)


def _enqueue_successor(kind: str, fields: dict[str, Any], number: int, seconds: float) -> None:
    lane = queue.lane(Job.kinds[kind].model_validate(fields))
    options = queue.enqueue_options(queue.successor_of(DBOS.workflow_id or ""), lane, seconds)
    DBOS.enqueue_workflow_with_options(options, kind, fields, number)
