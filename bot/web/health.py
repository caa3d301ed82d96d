"""Probes and metrics."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Iterator

import structlog
from flask import Blueprint, Flask, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from werkzeug.serving import WSGIRequestHandler, make_server

from bot import metrics
from bot.errors import TemporaryError
from bot.jobs.queue import JobQueue
from bot.store import heartbeats
from bot.store.database import Database

log = structlog.get_logger(__name__)


def routes(database: Database, queue: JobQueue) -> Blueprint:
    blueprint = Blueprint("health", __name__)
    shared = CollectorRegistry()
    shared.register(_SharedState(database, queue))

    @blueprint.get("/healthz")
    def alive() -> dict[str, str]:
        return {"status": "ok"}

    @blueprint.get("/readyz")
    def ready() -> tuple[dict[str, str | int], int]:
        try:
            workers = heartbeats.living_workers(database)
        except TemporaryError as error:
            log.warning("not ready", cause=str(error))
            return {"status": "the database is unreachable"}, 503
        return {"status": "ok", "workers": len(workers)}, 200

    @blueprint.get("/metrics")
    def report() -> Response:
        text = generate_latest(REGISTRY) + generate_latest(shared)
        return Response(text, content_type=CONTENT_TYPE_LATEST)

    @blueprint.before_app_request
    def start_clock() -> None:
        g.started = time.monotonic()

    @blueprint.after_app_request
    def count_webhook(response: Response) -> Response:
        if (request.method, request.path) == ("POST", "/webhook") and "started" in g:
            metrics.WEBHOOKS.labels(response.status_code).inc()
            metrics.WEBHOOK_SECONDS.observe(time.monotonic() - g.started)
        return response

    return blueprint


def serve_in_background(database: Database, listener: socket.socket) -> None:
    """These routes alone, for a worker without a web server."""
    app = Flask(__name__)
    app.register_blueprint(routes(database, JobQueue(database)))
    host, port = listener.getsockname()[:2]
    server = make_server(host, port, app, True, request_handler=_Quiet, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()


class _Quiet(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


class _SharedState(Collector):
    """Read from the database, and so the same from every process."""

    def __init__(self, database: Database, queue: JobQueue) -> None:
        self._database = database
        self._queue = queue

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            workers, backlog = heartbeats.living_workers(self._database), self._queue.backlog()
        except TemporaryError:
            backlog = None
        yield GaugeMetricFamily("locksight_database_up", "1 if it answers.", backlog is not None)
        if backlog is None:
            return
        yield GaugeMetricFamily("locksight_workers", "Workers with a heartbeat.", len(workers))
        yield GaugeMetricFamily(
            "locksight_oldest_waiting_job_seconds",
            "Age of the oldest job that waits for a worker.",
            backlog.oldest_waiting_seconds,
        )
        jobs = GaugeMetricFamily("locksight_jobs", "Unfinished jobs.", labels=["state"])
        for state in ("waiting", "running", "postponed"):
            jobs.add_metric([state], getattr(backlog, state))
        yield jobs
