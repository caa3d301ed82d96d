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
from bot.jobs.attempts import attempt
from bot.jobs.housekeeping import keep_house
from bot.jobs.job import Job
from bot.jobs.lease import Lease
from bot.services import Services
from bot.store import heartbeats

DRAIN_SECONDS = 25
_BEAT_SECONDS = 1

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
        _register_workflow(self._services, self._lease)
        self._lease.renew(self._beat)
        self._heart.start()
        DBOS.launch()
        DBOS.register_queue(
            queue.QUEUE,
            partition_concurrency=1,
            worker_concurrency=self._services.settings.concurrency,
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


def _register_workflow(services: Services, lease: Lease) -> None:
    """All kinds of job share one workflow, whose steps must not change under its name."""

    @DBOS.step(name="attempt")
    def run_attempt(kind: str, fields: dict[str, Any], number: int) -> float | None:
        with fenced(lease.guard()):
            return attempt(Job.kinds[kind].model_validate(fields), number, services)

    @DBOS.workflow(name=queue.WORKFLOW, max_recovery_attempts=3)
    def run_job(kind: str, fields: dict[str, Any], number: int) -> None:
        if wait := run_attempt(kind, fields, number):
            # A successor, not a sleep, which would keep the worker's slot and the lane.
            lane = queue.lane(Job.kinds[kind].model_validate(fields))
            options = queue.enqueue_options(f"{DBOS.workflow_id}+", lane, wait)
            DBOS.enqueue_workflow_with_options(options, kind, fields, number + 1)
