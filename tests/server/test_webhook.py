"""From a delivery to the audit log, through the real server."""

import socket
import uuid
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
import requests

from bot.demo.github.interception import failure
from bot.demo.github.webhooks import Delivery, pull_request_event
from bot.web.server import listen
from tests.support import open_pull


@pytest.fixture
def pull(repo):
    return open_pull(repo, {"README.md": "1"}, {"README.md": "2"})


def post(server, delivery, **headers):
    app = server.github.world.app
    headers = delivery.headers(app.webhook_secret) | headers
    return requests.post(app.webhook_url, delivery.body, headers=headers, timeout=60)


def actions(server, delivery):
    return [entry["action"] for entry in server.audit_entries(delivery=delivery.guid)]


def test_the_server_is_alive(server):
    assert requests.get(f"{server.server_url}/healthz", timeout=60).json() == {"status": "ok"}


def test_a_connection_made_during_the_start_sends_without_delay():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.parametrize("signature", [None, "", f"sha256={'0' * 64}", "sha256=é"])
def test_a_wrong_signature_gets_401_and_no_work(server, pull, signature):
    delivery = pull_request_event(pull, "opened")
    assert post(server, delivery, **{"X-Hub-Signature-256": signature}).status_code == 401
    assert actions(server, delivery) == []


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"\xff", b"[" * 10**5, b'{"action": "opened"}'], ids=range(5)
)
def test_a_malformed_body_gets_400_and_no_work(server, body):
    delivery = Delivery("pull_request", body)
    assert post(server, delivery).status_code == 400
    assert actions(server, delivery) == []


def test_an_oversized_body_gets_413_before_it_is_read(server):
    connection = HTTPConnection(urlsplit(server.server_url).netloc, timeout=60)
    connection.request("POST", "/webhook", headers={"Content-Length": str(26 * 2**20)})
    assert connection.getresponse().status == 413
    connection.close()


def test_a_delivery_needs_its_id(server, pull):
    reply = post(server, pull_request_event(pull, "opened"), **{"X-GitHub-Delivery": None})
    assert (reply.status_code, "X-GitHub-Delivery" in reply.json()["error"]) == (400, True)


def test_events_that_change_nothing_are_ignored(server, pull):
    for delivery in (
        Delivery.of("ping", {"zen": "Keep it simple."}),
        pull_request_event(pull, "labeled"),
        pull_request_event(pull, "edited", changes={"body": {"from": ""}}),
    ):
        assert post(server, delivery).json() == {"status": "ignored"}
        assert actions(server, delivery) == []


def test_an_edited_description_is_reviewed_again_only_for_other_keys(server, pull):
    pull.body = "Mends SHIP-42."
    for before, status in ((None, "queued"), ("SHIP-4", "queued"), ("For ship-42", "ignored")):
        delivery = pull_request_event(pull, "edited", changes={"body": {"from": before}})
        assert post(server, delivery).json() == {"status": status}


def test_a_change_without_go_is_neither_fetched_nor_commented_on(server, pull):
    delivery = pull_request_event(pull, "edited", changes={"base": {"ref": {"from": "old"}}})
    ending = server.deliver(delivery)

    assert actions(server, delivery) == ["delivery.accepted", "review.started", "review.finished"]
    assert (ending["actor"], ending["repo"], ending["pull"]) == ("dev", pull.repo.full_name, 1)
    assert ending["details"]["outcome"] == "clean"
    assert server.github.traffic.matching(f"{pull.repo.full_name}.git") == []
    assert pull.reviews == []


def test_a_repeated_delivery_is_not_worked_on_again(server, pull):
    delivery = pull_request_event(pull, "opened")
    server.deliver(delivery)
    before = actions(server, delivery)
    assert post(server, delivery).json() == {"status": "repeated"}
    assert actions(server, delivery) == before


def test_a_pull_request_closed_meanwhile_is_left_alone(server, pull):
    delivery = pull_request_event(pull, "synchronize")
    pull.state = "closed"
    assert server.deliver(delivery)["details"]["reason"] == "the pull request is closed"


def test_a_job_outlasts_an_outage(server, pull):
    server.github.traffic.before_next(f"{pull.repo.full_name}/pulls/1$", failure(503))
    delivery = pull_request_event(pull, "opened")
    server.deliver(delivery)
    assert actions(server, delivery)[1:] == ["job.postponed", "review.started", "review.finished"]


def test_a_failed_job_names_its_cause_and_can_be_redelivered(server, pull):
    cause = f"Refused {uuid.uuid4()}"
    server.github.traffic.before_next(f"{pull.repo.full_name}/pulls/1$", failure(403, cause))
    delivery = pull_request_event(pull, "opened")
    assert cause in server.deliver(delivery)["details"]["cause"]
    assert server.deliver(delivery)["action"] == "review.finished"
