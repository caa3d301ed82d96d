"""Runs queued jobs, and takes over those of workers that have died."""

from __future__ import annotations

import socket
import threading
import uuid
from datetime import timedelta
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import structlog
from dbos import DBOS, DBOSPortableJSONSerializer

import bot.jobs
from bot.jobs import queue
from bot.jobs.attempts import attempt
from bot.jobs.job import Job
from bot.services import Services
from bot.store import heartbeats

DRAIN_SECONDS = 25
_BEAT_SECONDS = 2
_SILENCE_OF_THE_DEAD = timedelta(seconds=10)

log = structlog.get_logger(__name__)


class Worker:
    """At most one in a process, like DBOS itself."""

    def __init__(self, services: Services) -> None:
        self._services = services
        # Two processes that share an id would run each other's live jobs.
        self._id = f"{socket.gethostname()}-{uuid.uuid4().hex[:12]}"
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
        _register_workflow(self._services)
        heartbeats.beat(self._services.database, self._id)
        self._heart.start()
        DBOS.launch()
        DBOS.register_queue(
            queue.QUEUE,
            partition_concurrency=1,
            worker_concurrency=self._services.settings.concurrency,
            polling_interval_sec=0.1,
            on_conflict="always_update",
        )
        log.info("worker started", worker=self._id)

    def stop(self) -> None:
        """Lets running jobs finish. Any that do not are taken over once this heart is silent."""
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=DRAIN_SECONDS)
        self._stopped.set()
        self._heart.join()

    def _keep_beating(self) -> None:
        # Not a scheduled workflow, because DBOS refuses to recover from inside one.
        database = self._services.database
        while not self._stopped.wait(_BEAT_SECONDS):
            try:
                heartbeats.beat(database, self._id)
                if dead := heartbeats.silent_workers(database, _SILENCE_OF_THE_DEAD):
                    if resumed := DBOS.recover_workflows(dead):
                        log.warning("jobs taken over", count=len(resumed), workers=dead)
                    heartbeats.forget(database, dead)
            except Exception as error:
                log.warning("heartbeat failed", cause=str(error))


def _register_workflow(services: Services) -> None:
    """All kinds of job share one workflow, whose steps must not change under its name."""

    @DBOS.step(name="attempt")
    def run_attempt(kind: str, fields: dict[str, Any], number: int) -> float | None:
        return attempt(Job.kinds[kind].model_validate(fields), number, services)

    @DBOS.workflow(name=queue.WORKFLOW, max_recovery_attempts=3)
    def run_job(kind: str, fields: dict[str, Any], number: int) -> None:
        if wait := run_attempt(kind, fields, number):
            # A successor, not a sleep, which would keep the worker's slot and the partition.
            partition = Job.kinds[kind].model_validate(fields).partition()
            options = queue.enqueue_options(f"{DBOS.workflow_id}+", partition, wait)
            DBOS.enqueue_workflow_with_options(options, kind, fields, number + 1)
