"""The demo's pull request, from signed webhook to inline comment."""

import re

import pytest

from bot.demo.github.webhooks import pull_request_event
from bot.demo.story import play
from rules import RULES


@pytest.fixture(scope="session")
def scenes(server):
    """Once for the server, although a worker may leave this module and come back."""
    return list(play(server))


def rules_named(comment):
    return [rule for rule in RULES if rule in comment.body]


def test_letting_go_of_the_lock_draws_one_comment(scenes):
    (comment,) = scenes[0].comments
    assert (comment.path, comment.subject_type) == ("orders/ship.go", "line")
    assert rules_named(comment) == ["lock-removed"]
    assert "state" in comment.body


def test_retrying_under_the_lock_draws_one_comment(server, scenes):
    (comment,) = scenes[1].comments
    assert (comment.path, comment.subject_type) == ("orders/ship.go", "line")
    assert rules_named(comment) == ["blocking-under-lock"]
    assert "31 s" in comment.body
    assert "Cancel" in comment.body
    assert f"[SHIP-42]({server.jira.url}/browse/SHIP-42)" in comment.body
    assert f"/blob/{scenes[1].commit}/orders/ship.go#L" in comment.body


def test_the_repair_draws_none(scenes):
    assert (scenes[2].reviews, scenes[2].comments) == ([], [])


def test_a_second_event_for_the_same_head_adds_nothing(server, scenes):
    pull = scenes[1].pull.repo.open_pull("Retry", scenes[1].commit)
    for action in ("opened", "reopened"):
        server.deliver(pull_request_event(pull, action))
    assert (len(pull.reviews), len(pull.comments)) == (1, 1)


def test_each_step_is_audited(server, scenes):
    entries = server.audit_entries(repo=scenes[0].pull.repo.full_name, pull=1)
    assert [entry["action"] for entry in entries[:6]] == [
        "delivery.accepted",
        "review.started",
        "review.fetched",
        "review.analysed",
        "finding.posted",
        "review.finished",
    ]


def test_no_secret_reaches_the_disk_or_the_log(server, scenes):
    secret = re.compile(
        rb"ghs_\w{36}|PRIVATE KEY|" + server.github.world.app.webhook_secret.encode()
    )
    files = [file for file in server.folder.rglob("*") if file.is_file()]
    assert {"server.log", "locksight.sqlite"} <= {file.name for file in files}
    assert [file for file in files if secret.search(file.read_bytes())] == []


def test_the_comment_links_what_bears_on_it_and_nothing_else(scenes):
    (comment,) = scenes[1].comments
    assert re.findall(r"\[(SHIP-\d+)\]\(.* \((.*)\)", comment.body) == [
        ("SHIP-42", "In Progress; in the title"),
        ("SHIP-30", "Open; epic of SHIP-42"),
        ("SHIP-38", "Open; names `Order.ship`"),
        ("SHIP-7", "Closed; first took the lock here"),
    ]
