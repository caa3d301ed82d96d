"""The real application on a loopback port, over a log of two repositories."""

import os
import uuid
from contextlib import ExitStack
from types import SimpleNamespace
from unittest import mock

import pytest
from playwright.sync_api import sync_playwright

from bot.demo.loopback import LoopbackServer
from bot.jobs.queue import JobQueue, prepare_database
from bot.review.excerpts import code_around
from bot.services import Services
from bot.settings import Settings
from bot.store.audit import AuditTrail, Subject
from bot.web.app import create_app
from rules.report import Step
from tests.programs import find_chromium, missing
from tests.support import SLEEPY_GO, SLEEPY_LINE, finding

MARKUP = '<img src=x onerror="alert(1)">'
_PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def chromium():
    program = find_chromium() or missing("Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """Fails a test whose pages break their own policy or load anything from outside."""
    page, trouble = chromium.new_page(), []
    page.set_default_timeout(_PATIENCE_MS)
    page.on("console", lambda line: "Content Security" in line.text and trouble.append(line.text))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or trouble.append(sent.url))
    yield page
    page.close()
    assert trouble == []


@pytest.fixture(scope="package")
def site(stage, tmp_path_factory):
    environment = stage.environment() | {
        "LOCKSIGHT_DATABASE_URL": f"sqlite:///{tmp_path_factory.mktemp('pages') / 'log.sqlite'}"
    }
    with ExitStack() as stack:

        def services_with(**settings):
            with mock.patch.dict(os.environ, environment | settings):
                services = Services.configured_by(Settings())
            stack.callback(services.database.close)
            return services

        def serve(**settings):
            server, services = LoopbackServer(), services_with(**settings)
            server.flask.wsgi_app = create_app(services, JobQueue(services.database)).wsgi_app
            return stack.enter_context(server).url

        database = services_with().database
        prepare_database(database)
        shop, vault = (
            stage.github.world.create_repo(f"example/{name}-{uuid.uuid4().hex[:4]}")
            for name in ("shop", "vault")
        )
        for repo in (vault, shop):
            _record_a_story(database, repo)
        stage.github.sign_in.access["dev"] = [shop]
        token = uuid.uuid4().hex
        url = serve(LOCKSIGHT_ADMIN_TOKEN=token, **stage.github.sign_in.environment())
        yield SimpleNamespace(
            url=url, token=token, serve=serve, database=database, shop=shop, vault=vault
        )


def _record_a_story(database, repo):
    def trail(actor, number):
        place = (repo.installation.id, repo.id, repo.full_name, number, str(uuid.uuid4()))
        return AuditTrail(database, Subject(actor, *place))

    facts = {"rule": "blocking-under-lock", "path": "a.go", "line": SLEEPY_LINE, "head": "a" * 40}
    for number in range(2, 57):
        trail("dev", number).record("review.skipped", reason="the pull request is closed")
    opened = trail("dev", 1)
    opened.record("delivery.accepted", event="pull_request.opened")
    for fingerprint in ("sleep", "first"):
        opened.record("finding.posted", **facts, fingerprint=fingerprint)
    trail("dev", 1).record("finding.renamed", fingerprint="expired", was="first")
    for _ in range(2):
        trail("dev", 1).record("finding.fixed", **facts, fingerprint="expired")
    trail("owner", 1).record("finding.dismissed", **facts, fingerprint="sleep", reason=MARKUP)
    fault = finding(line=SLEEPY_LINE, acquired=Step("a.go", SLEEPY_LINE - 2, "taken"))
    excerpt = facts | {
        "message": f"`b.mu` is held through `{MARKUP}`",
        "detail": MARKUP,
        "lock": "Box.mu",
        "code": code_around(fault, {"a.go": SLEEPY_GO.splitlines()}),
        "trace": [{"path": "a.go", "line": 21, "note": "`b.mu` is locked here"}],
        "issues": [
            {"key": "SHIP-1", "url": "http://127.0.0.1/browse/SHIP-1", "reason": "in the title"}
            | {"title": "Count faster", "status": "Open"},
            {"key": "SHIP-2", "url": "javascript:alert(1)", "reason": "its parent"},
        ],
    }
    opened.keep_excerpts({"sleep": excerpt, "past-the-cap": excerpt})
