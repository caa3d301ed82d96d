"""Links on a pull request, through the GitHub stand-in."""

import json
import math
from dataclasses import replace

import pytest
from flask import Response

from bot.cli.linking import local_tracker
from bot.config import Config
from bot.demo.github.webhooks import pull_request_event
from bot.demo.github.world import Token
from bot.git.clones import FetchedChange
from bot.git.repository import Repository
from bot.github.app import RepositoryName
from bot.github.pulls import get_pull
from bot.jira.tracker import Tracker
from bot.review.links.pull import link_pull
from rules.report import Report, Step
from tests.support import CLEAN_GO, SLEEPY_GO, finding, open_pull, run_cli

FAULT = finding(path="box.go", acquired=Step("box.go", 21, ""))


@pytest.fixture
def links_on(github_app, tmp_path):
    def run(pull, tracker):
        repo, base = pull.repo, pull.repo.git.branch("main")
        change = FetchedChange(Repository(repo.git.path, bare=True), base, base, pull.head)
        name = RepositoryName(id=repo.id, full_name=repo.full_name)
        with github_app.access(repo.installation.id, name) as access:
            read = get_pull(access, pull.number)
            result = link_pull(Report((FAULT,)), access, read, change, Config(), tracker, tmp_path)
        return [(link.key, link.title, link.status) for link in result.issues_of(FAULT)]

    return run


def test_the_token_serves_only_the_operators_private_repositories(stage, repo, jira, links_on):
    jira.add("SHIP-1", "Secret", needs_token=True)
    tracker = Tracker.named_by(jira.environment(signed_in=True))
    own = open_pull(repo, {"box.go": CLEAN_GO}, {"box.go": SLEEPY_GO}, "SHIP-1")
    assert links_on(own, tracker) == [("SHIP-1", "Secret", "Open")]

    jira.requests.clear()
    repo.private = False
    assert links_on(own, tracker) == [("SHIP-1", "", "")]
    elsewhere = stage.github.world.create_repo("stranger/private")
    foreign = open_pull(elsewhere, {"box.go": CLEAN_GO}, {"box.go": SLEEPY_GO}, "SHIP-1")
    assert links_on(foreign, tracker) == [("SHIP-1", "", "")]
    assert {request.authorization for request in jira.requests} == {None}
    allowed = replace(tracker, quote_in=("stranger",))
    assert links_on(foreign, allowed) == [("SHIP-1", "Secret", "Open")]


@pytest.mark.parametrize("private", [False, True])
def test_public_actions_logs_get_no_token(jira, tmp_path, monkeypatch, private):
    event = tmp_path / "event.json"
    event.write_text(json.dumps({"repository": {"private": private}}))
    actions = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_PATH": str(event)}
    for name, value in (jira.environment(signed_in=True) | actions).items():
        monkeypatch.setenv(name, value)
    assert bool(local_tracker().token) == private


def test_without_jira_github_gives_an_issues_title(repo, links_on):
    start = repo.git.commit({"go.mod": "module box\n"}, "Start")
    base = repo.git.commit({"box.go": CLEAN_GO}, "Count (#8)\n\nCloses #7", parent=start)
    repo.git.set_branch("main", base)
    repo.closed_issues[7] = "We need a count"
    pull = repo.open_pull("Wait", repo.git.commit({"box.go": SLEEPY_GO}, "Wait", parent=base))
    assert links_on(pull, None) == [("#8", "Count", "Merged"), ("#7", "We need a count", "Closed")]


def test_a_local_clone_of_a_github_repository_links_its_pull_requests(work_tree):
    work_tree.git("remote", "add", "origin", "git@github.com:o/r.git")
    work_tree.commit({"go.mod": "module box\n"})
    work_tree.commit({"sub/box.go": SLEEPY_GO})
    work_tree.git("commit", "--amend", "--message=Count (#8)")
    assert (
        "Related: #8 Count (Merged; first took the lock here) https://redirect.github.com/o/r/pull/8"
        in run_cli("scan", work_tree.root / "sub").stdout
    )


def test_a_pull_requests_address_obeys_a_429_even_without_a_cache(stage, repo, jira, monkeypatch):
    pull = open_pull(repo, {"box.go": CLEAN_GO}, {"box.go": SLEEPY_GO}, "SHIP-1")
    stage.github.world.tokens["reader"] = Token(
        "dev", frozenset({repo.id}), repo.installation.permissions, math.inf
    )
    settings = stage.github.environment() | jira.environment() | {"GITHUB_TOKEN": "reader"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    jira.interference = lambda: Response(status=429)
    for _ in range(2):
        reviewed = run_cli("review", pull.web_url, "--no-cache")
        assert "Related: SHIP-1 (in the title)" in reviewed.stdout
        assert "Jira asked for a pause (429)" in reviewed.stderr
    assert len(jira.requests) == 1


def test_a_marker_left_behind_draws_a_comment(server, repo):
    server.jira.add("SHIP-501", "Stop sleeping under the lock")
    marked = SLEEPY_GO.replace(
        "(30 * time.Second)", "(30 * time.Second) //nolint:locksight SHIP-501"
    )
    change = {"box.go": marked.replace("b.n++", "b.n += 2")}
    pull = open_pull(repo, {"box.go": marked}, change, "[SHIP-501] Mend")
    server.deliver(pull_request_event(pull, "opened"))
    (comment,) = pull.comments
    assert "This change is for SHIP-501, but leaves an ignore" in comment.body
    assert "Stop sleeping under the lock (Open; " in comment.body
