"""PostgreSQL and Chromium, for the tests that need the real ones."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest


def missing(program):
    """A skip, except where `REQUIRE_PROGRAMS` says that nothing may be skipped."""
    give_up = pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip
    give_up(f"{program} is not installed")


def find_chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def find_postgres():
    """The folder of the server's programs, which Debian keeps off the path."""
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    candidates = (*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *on_path)
    return next((each.parent for each in candidates if each.with_name("postgres").exists()), None)


class Postgres:
    def __init__(self, port, password):
        self._root = f"postgresql://locksight:{password}@127.0.0.1:{port}"

    def run(self, statement):
        with psycopg.connect(f"{self._root}/postgres", autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        self.run(f"CREATE DATABASE {name}")
        return f"{self._root}/{name}"

    @contextmanager
    def outage(self, url):
        name = url.rpartition("/")[2]
        self.run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        try:
            sessions = f"pg_stat_activity WHERE datname = '{name}'"
            for wait_ms in (0, 60_000):  # Tell them all at once, then wait for any that linger.
                self.run(f"SELECT pg_terminate_backend(pid, {wait_ms}) FROM {sessions}")
            yield
        finally:
            self.run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


@contextmanager
def temporary_postgres(programs, *, durable=False):
    """A server of its own on loopback, gone afterwards."""
    is_root = os.geteuid() == 0  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="postgres-", dir="/tmp" if is_root else None) as folder:
        password, secret, log = secrets.token_hex(), Path(folder, "secret"), Path(folder, "log")
        secret.write_text(password)
        for path in (folder, secret) if is_root else ():
            shutil.chown(path, "nobody")
        launch = {"cwd": folder, "user": "nobody" if is_root else None, "env": {"LC_ALL": "C"}}
        options = ("--username=locksight", "--auth=password", "--encoding=UTF8", "--no-sync")
        initdb = [programs / "initdb", *options, f"--pwfile={secret}", "data"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **launch)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", f"-p{port}", "-k", ""]
        with (
            log.open("wb") as output,
            subprocess.Popen(
                command + ([] if durable else ["-F"]), stderr=output, **launch
            ) as server,
        ):
            try:
                yield _once_ready(Postgres(port, password), server, log)
            finally:
                server.send_signal(signal.SIGQUIT)


def _once_ready(postgres, server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            postgres.run("SELECT 1")
        except psycopg.OperationalError:
            time.sleep(0.05)
        else:
            return postgres
    raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")
