"""The real server, in a process of its own, between the stand-ins."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from bot.demo.github import GitHubStandIn
from bot.demo.github.webhooks import Delivery
from bot.demo.jira import JiraStandIn
from bot.errors import LocksightError
from bot.store import audit
from bot.store.database import Database, url_in

T = TypeVar("T")
_PATIENCE_SECONDS = 120
_LAST_ACTIONS = ("review.finished", "review.skipped", "job.failed")


class Stage:
    def __init__(self, folder: Path, github: GitHubStandIn, jira: JiraStandIn) -> None:
        self.folder = folder
        self.github = github
        self.jira = jira
        self.database = Database(url_in(folder / "data"))
        self.processes: list[subprocess.Popen[bytes]] = []
        self.server_url = ""

    def environment(self) -> dict[str, str]:
        """Settings that lead only to the stand-ins and to this stage's folder."""
        return {
            **self.github.environment(),
            **self.jira.environment(),
            "LOCKSIGHT_DATA_DIR": str(self.folder / "data"),
            "LOCKSIGHT_CACHE_DIR": str(self.folder / "cache"),
            "LOCKSIGHT_DATABASE_URL": self.database.url,
            "no_proxy": "127.0.0.1",
        }

    def start(self, *command: str, **settings: str) -> subprocess.Popen[bytes]:
        """Run a `locksight` command in the background until the stage closes."""
        inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith("LOCKSIGHT_")}
        with (self.folder / "server.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "bot", *command],
                cwd=self.folder,
                env=inherited | self.environment() | settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def serve(self, *options: str, **settings: str) -> subprocess.Popen[bytes]:
        """Start `locksight serve` and make it the App's webhook."""
        earlier = len(self.log())
        process = self.start("serve", "--port", "0", *options, **settings)
        address = re.compile(r'"url": "([^"]+)", "event": "listening"')
        self.server_url = self.wait_for(lambda: address.search(self.log(), earlier), "the server")[
            1
        ]
        self.github.world.app.webhook_url = f"{self.server_url}/webhook"
        return process

    def kill(self, process: subprocess.Popen[bytes]) -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self.processes.remove(process)

    def log(self) -> str:
        file = self.folder / "server.log"
        return file.read_text(errors="replace") if file.exists() else ""

    def audit_entries(self, **equal: str | int) -> list[dict[str, Any]]:
        with self.database.reading() as connection:
            return list(audit.entries(connection, **equal))

    def deliver(self, delivery: Delivery) -> dict[str, Any]:
        """Send an event, and return the audit entry with which its review ends."""
        if (status := delivery.send(self.github.world.app)) != 202:
            raise LocksightError(f"The server answered {status} to a {delivery.event} event.")
        return self.outcome_of(delivery)

    def outcome_of(self, delivery: Delivery) -> dict[str, Any]:
        def ending() -> dict[str, Any] | None:
            entries = self.audit_entries(delivery=delivery.guid)
            return entries[-1] if entries and entries[-1]["action"] in _LAST_ACTIONS else None

        return self.wait_for(ending, "the review")

    def wait_for(self, probe: Callable[[], T | None], what: str) -> T:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (found := probe()):
            stopped = any(process.poll() is not None for process in self.processes)
            if stopped or time.monotonic() > deadline:
                raise LocksightError(f"Waited in vain for {what}. The log:\n{self.log()[-3000:]}")
            time.sleep(0.03)
        return found

    def close(self) -> None:
        for process in self.processes:
            process.terminate()
        for process in list(self.processes):
            try:
                process.wait(40)
            except subprocess.TimeoutExpired:
                self.kill(process)
        self.database.close()


@contextmanager
def open_stage(folder: Path, jira_project: str) -> Iterator[Stage]:
    with ExitStack() as stack:
        github = stack.enter_context(GitHubStandIn(folder / "github"))
        jira = stack.enter_context(JiraStandIn(jira_project))
        stage = Stage(folder, github, jira)
        stack.callback(stage.close)
        yield stage
