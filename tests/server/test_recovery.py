"""A server is killed, and the next one finishes and tidies up what it left."""

import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from bot.jobs import redelivery
from bot.store import chores, excerpts
from bot.store.audit import AuditTrail, Subject
from bot.store.database import Database
from tests.faults import Case, on_jobs, silence_heartbeats

STEPS = [
    ("after", "POST", "/check-runs"),
    ("before", "POST", "/git-upload-pack"),
    ("after", "POST", "/reviews"),
]


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def stage(request, own_stage):
    if request.param == "postgresql":
        own_stage.database = Database(request.getfixturevalue("postgres").new_database())
    return own_stage


@pytest.mark.slow
def test_nothing_is_lost_or_doubled_by_kill_9(stage):
    first = stage.serve(LOCKSIGHT_CONCURRENCY="4", LOCKSIGHT_ALLOWED_OWNERS="*")
    finished = Case(stage, fault=False)
    assert finished.send() == 202
    stage.wait_for(lambda: finished.job_states() == ["SUCCESS"] * 2, "it")
    interrupted = [Case(stage, fault=step != STEPS[0]).hold(*step) for step in STEPS]
    deadly = Case(stage, fault=False).hold("before", "GET", "/files")
    for group in (interrupted, [deadly]):
        assert {case.send() for case in group} == {202}
        for case in group:
            case.wait_until_held()

    stage.kill(first)
    for case in (*interrupted, deadly):
        case.released.set()
    missed = Case(stage, fault=False)
    assert missed.send() == 0
    prolong_the_downtime(stage, days=6)  # The stand-in is addressed as an Enterprise Server.
    on_jobs(stage, "UPDATE JOBS SET recovery_attempts = 4", deadly)
    on_jobs(stage, "UPDATE JOBS SET completed_at = 1", finished)
    leftovers = leave_things_past_their_time(stage)
    silence_heartbeats(stage)
    has_moved = threading.Event()  # Redeliveries must go to the new server's port.
    stage.github.traffic.before_next("/hook/deliveries$", lambda: has_moved.wait(120) and None)
    stage.serve(LOCKSIGHT_ALLOWED_OWNERS="*")
    has_moved.set()

    for case in (*interrupted, missed):
        case.assert_reviewed_once()
    assert "worker that tried this job died" in deadly.wait_for("job.failed")[0]["details"]["cause"]
    assert [run.status for run in deadly.pull.repo.check_runs] == ["completed"]
    assert deadly.send() == 202
    deadly.assert_reviewed_once()

    stage.wait_for(lambda: not on_jobs(stage, "SELECT status FROM JOBS", finished), "pruning")
    assert finished.send() == 200
    stage.wait_for(lambda: not leftovers.exists(), "the removed installation's clone to go")
    assert excerpts.installations(stage.database) == {
        case.pull.repo.installation.id for case in interrupted if case.fault
    }


@pytest.mark.slow
def test_an_analysis_past_its_cap_ends_as_a_clear_check_result(own_stage):
    own_stage.serve(LOCKSIGHT_ANALYSIS_MEMORY_MIB="1")
    case = Case(own_stage, owner="example")
    assert case.send() == 202
    case.wait_for("job.failed")
    (run,) = case.pull.repo.check_runs
    assert (run.status, run.conclusion != "success") == ("completed", True)
    assert "memory" in run.summary


def prolong_the_downtime(stage, days):
    attempts, start = stage.github.deliveries.attempts, datetime.now(UTC) - timedelta(days=days)
    attempts[:] = [replace(attempt, time=start) for attempt in attempts]
    chores.mark_done_until(stage.database, redelivery.CHORE, start - timedelta(minutes=1))


def leave_things_past_their_time(stage):
    """An expired excerpt, and the excerpt and clone of an installation that is gone."""
    for installation in (1, 2):
        excerpts.keep(stage.database, installation, installation, 1, {"f": {}})
    with stage.database.transaction() as connection:
        aged = excerpts.excerpts.update().filter_by(installation=1)
        connection.execute(aged.values(stored=datetime(2020, 1, 1, tzinfo=UTC)))
    AuditTrail(stage.database, Subject(installation=2, repo_id=2)).record("review.started")
    AuditTrail(stage.database, Subject(installation=2)).record("installation.deleted")
    clone = stage.folder / "cache" / "clones" / "2.git"
    clone.mkdir()
    return clone
