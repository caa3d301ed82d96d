"""Setup mode: the only thing served until there is an App, and never served after that."""

from __future__ import annotations

import secrets
import signal
import tempfile

import click
from werkzeug.serving import WSGIRequestHandler, make_server

from bot.errors import LocksightError
from bot.logs import configure_logging
from bot.settings import Preliminaries
from bot.web.server import listen
from bot.web.setup.pages import setup_app


class _Unlogged(WSGIRequestHandler):
    """The addresses hold the link's secret."""

    def log(self, type: str, message: str, *args: object) -> None:
        pass


def run_setup(known: Preliminaries, host: str, port: int) -> int:
    """Returns the port once the App's settings are stored, for the real server to take over."""
    _require_writable(known)
    configure_logging()
    # As a container's first process, it would otherwise ignore this.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    token = secrets.token_urlsafe(32)
    with listen(host, port) as listener:
        port = int(listener.getsockname()[1])
        app = setup_app(known, token, on_done=lambda: server.shutdown())
        server = make_server(host, port, app, True, request_handler=_Unlogged, fd=listener.fileno())
        local = {"0.0.0.0": "localhost", "::": "localhost"}.get(host, host)
        root = known.public_url or f"http://{f'[{local}]' if ':' in local else local}:{port}"
        click.echo(
            "Locksight has no GitHub App yet. To create one, open this link, and keep it secret:"
            f"\n\n    {root.rstrip('/')}/setup?token={token}\n",
            err=True,
        )
        server.serve_forever(0.05)
    if known.needs_setup:  # Werkzeug swallows Ctrl-C.
        raise KeyboardInterrupt
    return port


def _require_writable(known: Preliminaries) -> None:
    """GitHub hands over the App's key only once."""
    try:
        known.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=known.data_dir).close()
    except OSError as error:
        raise LocksightError(
            f"Cannot write to {known.data_dir}: {error.strerror}. Set LOCKSIGHT_DATA_DIR."
        ) from None
