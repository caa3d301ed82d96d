"""`serve --no-worker` and separate workers, on PostgreSQL."""

import json
import re
import signal
import time

import pytest
import requests
from flask import Response

from bot.demo.github.interception import failure
from bot.demo.stage import open_stage
from bot.jobs.queue import LANES_PER_INSTALLATION
from bot.store.audit_verify import verify
from bot.store.database import Database
from tests.faults import Case, on_jobs

SETTINGS = {
    "LOCKSIGHT_ALLOWED_OWNERS": "*",
    "LOCKSIGHT_CONCURRENCY": str(LANES_PER_INSTALLATION + 1),
}


@pytest.fixture(scope="module")
def cluster(postgres, tmp_path_factory):
    with open_stage(tmp_path_factory.mktemp("cluster"), "SHIP") as stage:
        stage.database = Database(postgres.new_database())
        stage.start("worker", **SETTINGS)
        stage.serve("--no-worker", **SETTINGS)
        yield stage
        assert verify(stage.database).problem is None


def get(cluster, path):
    return requests.get(cluster.server_url + path, timeout=120)


def workers(cluster):
    return [process for process in cluster.processes if "worker" in process.args]


def cut_off():
    return Response(b"{", headers={"Content-Length": "999"})


@pytest.mark.slow
def test_failures_of_github_cost_no_review_and_double_none(cluster):
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()))}
    slow_down = failure(403, "You have exceeded a secondary rate limit", {"retry-after": "2"})
    cases = [
        Case(cluster).intercept("after", "POST", "/reviews", cut_off),
        Case(cluster).intercept("before", "POST", "/reviews", slow_down),
        *(
            Case(cluster, fault=False).intercept("before", "GET", "/files", refusal)
            for refusal in (
                failure(502),
                failure(401, "Bad credentials"),
                failure(403, "API rate limit exceeded for installation", spent),
            )
        ),
    ]
    assert {case.send() for case in cases} == {202}
    for case in cases:
        case.assert_reviewed_once()
        assert case.entries("job.postponed")
    assert max(entry["details"]["seconds"] for entry in cases[1].entries("job.postponed")) >= 2

    lines = [json.loads(line) for line in cluster.log().splitlines() if line.endswith("}")]
    about_it = {line["event"] for line in lines if line.get("delivery") == cases[0].delivery.guid}
    assert {"delivery accepted", "job postponed"} <= about_it
    assert 'locksight_webhooks_total{status="202"}' in get(cluster, "/metrics").text


def test_a_busy_installation_leaves_room_for_the_others(cluster):
    busy = [Case(cluster, fault=False, owner="busy") for _ in range(LANES_PER_INSTALLATION + 2)]
    for case in busy:
        for _attempt in range(5):
            case.hold("before", "GET", "/pulls/1")
        assert case.send() == 202
    quiet = Case(cluster, fault=False)
    assert quiet.send() == 202

    quiet.assert_reviewed_once()

    assert not any(case.entries("review.started") for case in busy)
    lanes = {on_jobs(cluster, "SELECT queue_partition_key FROM JOBS", case)[0] for case in busy}
    assert len(lanes) <= LANES_PER_INSTALLATION
    gauges = re.findall(r"^locksight_jobs\S+ (\S+)", get(cluster, "/metrics").text, re.MULTILINE)
    assert sum(map(float, gauges)) >= len(busy)
    for case in busy:
        case.pull.state = "closed"
        case.released.set()
    for case in busy:
        case.wait_for("review.skipped")


def test_a_database_outage_is_answered_with_503_and_loses_no_running_job(cluster, postgres):
    running = Case(cluster, fault=False).hold("before", "GET", "/files")
    refused = Case(cluster, fault=False)
    assert running.send() == 202
    running.wait_until_held()
    earlier = len(cluster.log())

    with postgres.outage(cluster.database.url):
        running.released.set()
        assert refused.send() == 503
        assert [get(cluster, path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert "locksight_database_up 0.0" in get(cluster, "/metrics").text
        cluster.wait_for(lambda: "job postponed" in cluster.log()[earlier:], "the job to notice")

    running.assert_reviewed_once()
    told = "".join(run.summary for run in running.pull.repo.check_runs)
    assert ("database failed" in told, "127.0.0.1" in told) == (True, False)
    assert (get(cluster, "/readyz").status_code, refused.send()) == (200, 202)
    refused.assert_reviewed_once()


@pytest.mark.slow
def test_a_review_whose_reply_times_out_is_not_posted_again(cluster):
    case = Case(cluster).hold("after", "POST", "/reviews")
    assert case.send() == 202
    case.assert_reviewed_once()
    case.released.set()
    assert case.entries("finding.posted")[0]["details"]["late"]


@pytest.mark.slow
def test_a_worker_that_was_taken_for_dead_posts_nothing_when_it_wakes(cluster):
    (frozen,) = workers(cluster)
    case = Case(cluster).hold("after", "GET", "/comments")  # The last read before it posts.
    assert case.send() == 202
    case.wait_until_held()
    frozen.send_signal(signal.SIGSTOP)
    try:
        case.released.set()
        cluster.start("worker", **SETTINGS)
        case.assert_reviewed_once()
    finally:
        frozen.send_signal(signal.SIGCONT)

    case.wait_for("job.postponed")
    case.assert_reviewed_once()


def test_sigterm_lets_a_running_job_finish(cluster):
    case = Case(cluster, fault=False).hold("before", "GET", "/files")
    assert case.send() == 202
    case.wait_until_held()
    leaving = workers(cluster)
    for worker in leaving:
        cluster.processes.remove(worker)
        worker.terminate()
    cluster.wait_for(lambda: cluster.log().count("worker draining") == len(leaving), "the drain")

    case.released.set()

    assert {worker.wait(120) for worker in leaving} == {0}
    assert case.entries("review.finished")
