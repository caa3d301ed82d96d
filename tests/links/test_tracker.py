"""A tracker that is slow, refuses or holds secrets."""

import socket
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from flask import Response, redirect

from bot.config import Config, Jira
from bot.demo.jira import JiraStandIn
from bot.errors import LocksightError
from bot.jira import transport
from bot.jira.issue import plain_text, read_issue
from bot.jira.tracker import Tracker
from bot.review.links import Description
from tests.support import finding

FAULT = finding(function="Order.bookCourier")
CHANGE = Description("SHIP-1")


def shown(result):
    return [(link.key, link.title) for link in result.issues_of(FAULT)]


def signed_in(site):
    return Tracker.named_by(site.environment(signed_in=True))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1_800_000_000)
    monkeypatch.setattr(transport, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


def test_answers_are_cached_and_old_ones_serve_in_an_outage(jira, linked, clock):
    issue = jira.add("SHIP-1", "First")
    linked(jira, FAULT, description=CHANGE)
    issue.summary, asked = "Second", len(jira.requests)
    assert shown(linked(jira, FAULT, description=CHANGE)) == [("SHIP-1", "First")]
    assert len(jira.requests) == asked
    clock.now += transport.FRESH_SECONDS
    assert shown(linked(jira, FAULT, description=CHANGE)) == [("SHIP-1", "Second")]
    clock.now += transport.FRESH_SECONDS
    jira.interference = lambda: Response(status=502)
    assert shown(linked(jira, FAULT, description=CHANGE)) == [("SHIP-1", "Second")]


@pytest.mark.parametrize(
    ("retry_after", "seconds"),
    [("300", 300), ("Fri, 15 Jan 2027 08:10:00 GMT", 600), ("", 120), ("soon", 120)],
)
def test_a_429_silences_every_run_until_its_time_is_up(jira, linked, clock, retry_after, seconds):
    jira.add("SHIP-1", "Title")
    jira.interference = lambda: Response("Slow down", 429, {"Retry-After": retry_after})
    assert shown(linked(jira, FAULT, description=CHANGE)) == [("SHIP-1", "")]
    jira.interference = None
    clock.now += seconds - 1
    result = linked(signed_in(jira), FAULT, description=CHANGE, refresh=True)
    assert (len(jira.requests), result.tracker_trouble) == (1, "asked for a pause (429)")
    clock.now += 2
    assert shown(linked(jira, FAULT, description=CHANGE)) == [("SHIP-1", "Title")]


@pytest.mark.parametrize(
    ("reply", "trouble"),
    [
        (lambda: Response(status=500), "answered 500"),
        (lambda: Response(status=403), "does not show SHIP-1 (403)"),
        (lambda: Response("<html>Sign in</html>"), "answered with a page instead of JSON"),
        (lambda: Response('[{"key": 1}]'), "does not show SHIP-1"),
    ],
)
def test_a_refusal_leaves_the_keys_bare(jira, linked, reply, trouble):
    jira.interference = reply
    result = linked(jira, FAULT, description=CHANGE)
    assert shown(result) == [("SHIP-1", "")]
    assert result.tracker_trouble.startswith(trouble)


def test_an_absent_tracker_leaves_the_keys_bare(linked):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        tracker = Tracker(f"http://127.0.0.1:{not_listening.getsockname()[1]}", ("SHIP",))
        result = linked(tracker, FAULT, description=CHANGE)
    assert shown(result) == [("SHIP-1", "")]
    assert result.tracker_trouble.startswith("cannot be reached")


def test_a_reply_that_never_ends_is_given_up(jira, linked):
    over = threading.Event()

    def trickle():
        while not over.wait(0.02):
            yield b" "

    jira.interference = lambda: Response(trickle())
    tracker = replace(Tracker.named_by(jira.environment()), seconds=0.2)
    try:
        result = linked(tracker, FAULT, description=CHANGE)
    finally:
        over.set()
    assert (shown(result), result.tracker_trouble) == ([("SHIP-1", "")], "did not answer in time")


def test_the_token_follows_no_redirect(jira, linked):
    with JiraStandIn("SHIP") as elsewhere:
        jira.interference = lambda: redirect(f"{elsewhere.url}/rest/api/2/serverInfo")
        result = linked(signed_in(jira), FAULT, description=CHANGE)
    assert (elsewhere.requests, result.tracker_trouble) == ([], "redirects elsewhere (302)")


def test_a_wrong_token_is_named_as_the_cause(either_jira, linked):
    either_jira.add("SHIP-1", "Title", needs_token=True)
    result = linked(replace(signed_in(either_jira), token="wrong"), FAULT, description=CHANGE)
    assert (shown(result), result.tracker_trouble) == ([("SHIP-1", "")], "refused the token")


def test_what_the_token_read_is_shown_only_where_it_is_allowed(either_jira, linked):
    either_jira.add("SHIP-1", "Secret", needs_token=True)
    either_jira.add("SHIP-2", "bookCourier is secret too", needs_token=True)
    either_jira.add("SHIP-3", "bookCourier is embargoed", security_level="Security team")
    tracker = replace(signed_in(either_jira), quote_in=("Partner", "other/one"))
    everything = [("SHIP-1", "Secret"), ("SHIP-2", "bookCourier is secret too")]
    for name, trusted, expected in (
        ("own/private", True, everything),
        ("partner/any", False, everything),
        ("other/one", False, everything),
        ("other/two", False, [("SHIP-1", "")]),
    ):
        result = linked(tracker.shown_in(name, trusted=trusted), FAULT, description=CHANGE)
        assert shown(result) == expected


def test_a_repository_cannot_take_the_token_to_other_projects(jira, linked):
    jira.add("HR-1", "Salaries", needs_token=True)
    config = Config(jira=Jira(projects=("HR",)))
    assert (
        shown(linked(signed_in(jira), FAULT, config=config, description=Description("HR-1"))) == []
    )


def test_a_word_survives_both_text_formats():
    words = [{"type": "text", "text": "book"}, {"type": "text", "text": "Courier"}]
    document = {"type": "doc", "content": [{"type": "paragraph", "content": words}] * 2}
    assert plain_text(document).split() == ["bookCourier", "bookCourier"]
    assert plain_text("{color:#1d1c1d}{{Order.mu}}{color} {code:go}x{code}") == "Order.mu x"


def test_a_restricted_comment_is_not_read():
    comments = [{"body": "public"}, {"body": "staff", "visibility": {"type": "role"}}, None]
    fields = {"summary": "Title", "status": None, "comment": {"comments": comments}}
    assert read_issue({"key": "SHIP-1", "fields": fields}).text.split() == ["public"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("URL", "jira.example", "must start with https://"),
        ("URL", "http://me:secret@127.0.0.1", "must not hold a user name"),
        ("PROJECTS", "SHIP-42", "is not a project key"),
        ("TOKEN", "two words", "holds a space"),
        ("SECONDS", "soon", "must be a number"),
    ],
)
def test_a_bad_setting_is_named(jira, name, value, message):
    with pytest.raises(LocksightError, match=f"LOCKSIGHT_JIRA_{name}.* {message}"):
        Tracker.named_by(jira.environment() | {f"LOCKSIGHT_JIRA_{name}": value})
