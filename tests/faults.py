"""Pull requests that each deserve one review, and ways to get in that review's way."""

import json
import threading
import uuid
from datetime import UTC, datetime

import sqlalchemy as sa

from bot.demo.github.webhooks import pull_request_event
from bot.store.heartbeats import heartbeats
from bot.web.events import HANDLERS
from tests.support import CLEAN_GO, SLEEPY_GO, open_pull


class Case:
    """A pull request in an installation of its own. Without `fault` it costs no analysis."""

    def __init__(self, stage, *, fault=True, owner=None):
        self.stage = stage
        self.fault = fault
        repo = stage.github.world.create_repo(
            f"{owner or uuid.uuid4().hex}/r{uuid.uuid4().hex[:8]}"
        )
        self.pull = open_pull(repo, {"a.go": CLEAN_GO}, {"a.go": SLEEPY_GO} if fault else {"b": ""})
        self.delivery = pull_request_event(self.pull, "opened")
        self.released = threading.Event()
        self._reached = threading.Event()

    def send(self):
        return self.stage.github.deliveries.send(self.delivery)

    def intercept(self, when, verb, path, action):
        step_in = getattr(self.stage.github.traffic, f"{when}_next")
        step_in(f"{verb} .*/{self.pull.repo.full_name}.*{path}$", action)
        return self

    def hold(self, when, verb, path):
        def wait():
            self._reached.set()
            self.released.wait(120)

        return self.intercept(when, verb, path, wait)

    def wait_until_held(self):
        self.stage.wait_for(self._reached.is_set, "the job to reach its step")

    def entries(self, action):
        return self.stage.audit_entries(delivery=self.delivery.guid, action=action)

    def job_states(self):
        return sorted(on_jobs(self.stage, "SELECT status FROM JOBS", self))

    def wait_for(self, action):
        return self.stage.wait_for(lambda: self.entries(action), action)

    def assert_reviewed_once(self):
        self.wait_for("review.finished")
        posts = (self.pull.reviews, self.pull.comments, self.entries("finding.posted"))
        assert list(map(len, posts)) == [int(self.fault)] * 3
        runs = self.pull.repo.check_runs
        self.stage.wait_for(lambda: {run.status for run in runs} == {"completed"}, "the check run")


def job_for(delivery):
    return HANDLERS[delivery.event](json.loads(delivery.body), delivery.guid)[0]


def silence_heartbeats(stage):
    """Spares a test the ten seconds that it takes to miss a dead worker."""
    with stage.database.transaction() as connection:
        connection.execute(heartbeats.update().values(seen=datetime(2020, 1, 1, tzinfo=UTC)))


def on_jobs(stage, statement, case):
    """Runs SQL on DBOS's rows for a case's delivery; `JOBS` stands for their table."""
    with stage.database.transaction() as connection:
        table = "workflow_status" if connection.dialect.name == "sqlite" else "dbos.workflow_status"
        text = sa.text(f"{statement.replace('JOBS', table)} WHERE workflow_uuid LIKE :id")
        result = connection.execute(text, {"id": f"{case.delivery.guid}%"})
        return result.scalars().all() if result.returns_rows else None
