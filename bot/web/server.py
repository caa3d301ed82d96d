"""Runs the application under gunicorn, which restarts it, and its worker, if it dies."""

from __future__ import annotations

import socket
from typing import Any

import structlog
from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from bot.errors import LocksightError
from bot.jobs.queue import JobQueue
from bot.jobs.worker import DRAIN_SECONDS, Worker
from bot.services import Services
from bot.web.app import create_app

log = structlog.get_logger(__name__)


def run_server(services: Services, host: str, port: int, *, with_worker: bool) -> None:
    listener = listen(host, port)
    services.database.close()
    _Gunicorn(services, listener.detach(), with_worker).run()


def listen(host: str, port: int) -> socket.socket:
    """Gunicorn would retry a taken port for seconds and then exit without saying what to do."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise LocksightError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port."
        ) from None
    # Gunicorn sets this too late for those who connect while it starts: each reply would lag 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown_host = f"[{host}]" if ":" in host else host
    log.info("listening", url=f"http://{shown_host}:{listener.getsockname()[1]}")
    return listener


class _SharedLog(Logger):  # type: ignore[misc]
    """Gunicorn's own lines, such as for a worker that was killed, in the same JSON as the rest."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, services: Services, listener: int, with_worker: bool) -> None:
        self._services = services
        self._listener = listener
        self._with_worker = with_worker
        self._worker: Worker | None = None
        super().__init__()

    def load_config(self) -> None:
        # One process is enough: requests are brief, and analyses run in processes of their own.
        config = {
            "bind": f"fd://{self._listener}",
            "workers": 1,
            "worker_class": "gthread",
            "threads": 16,
            "graceful_timeout": DRAIN_SECONDS + 5,
            "loglevel": "warning",
            "logger_class": _SharedLog,
            "control_socket_disable": True,
            "worker_exit": self._stop_worker,
        }
        for name, value in config.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        """Runs after the fork."""
        if self._with_worker:
            worker = Worker(self._services)
            worker.start()
            self._worker = worker
        return create_app(self._services, JobQueue(self._services.database))

    def _stop_worker(self, _arbiter: Any, _process: Any) -> None:
        if self._worker:
            self._worker.stop()
