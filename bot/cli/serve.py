"""`locksight serve` and `locksight worker`."""

from __future__ import annotations

import os
import signal
import threading
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from bot.services import Services


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks one."
)
@click.option("--no-worker", is_flag=True, help="Only accept webhooks; `worker` does the jobs.")
def serve(host: str, port: int, no_worker: bool) -> None:
    """Run the GitHub App: a web server, with a worker.

    With no credentials, it first prints a link to a page that creates the App.
    """
    from bot.settings import Preliminaries

    if (known := Preliminaries.load()).needs_setup:
        from bot.web.setup import run_setup

        port = run_setup(known, host, port)
    services = _start_services()
    from bot.web.server import run_server

    run_server(services, host, port, with_worker=not no_worker)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address for --port.")
@click.option("--port", type=click.IntRange(0, 65535), help="Serve probes and metrics here.")
def worker(host: str, port: int | None) -> None:
    """Run a worker alone."""
    services = _start_services()
    from bot.jobs.worker import Worker
    from bot.web.health import serve_in_background
    from bot.web.server import listen

    told_to_stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: told_to_stop.set())
    listener = None if port is None else listen(host, port)
    running = Worker(services)
    running.start()
    if listener:
        serve_in_background(services.database, listener)
    told_to_stop.wait()
    running.stop()
    # Python would wait for the threads of unfinished jobs, which other workers now take over.
    os._exit(0)


def _start_services() -> Services:
    """Imports late, so that `--help` and a mistake in the settings are answered at once."""
    from bot.settings import load_settings

    settings = load_settings()

    from bot.jobs.queue import prepare_database
    from bot.logs import configure_logging
    from bot.services import Services

    configure_logging()
    services = Services.configured_by(settings)
    prepare_database(services.database)
    return services
