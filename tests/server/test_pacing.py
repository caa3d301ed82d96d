"""Who goes next: between installations, and when GitHub asks for a pause."""

import pytest

from bot.demo.github.deliveries import Attempt
from bot.demo.github.interception import failure, submitted_too_quickly
from bot.demo.github.webhooks import Delivery
from bot.errors import TemporaryError
from bot.jobs.attempts import Again, attempt
from bot.jobs.queue import lane
from bot.jobs.redelivery import ask_for_missed_deliveries
from bot.store import pauses
from bot.store.database import Database
from tests.faults import Case, job_for


@pytest.mark.slow
def test_a_check_shows_at_once_and_a_free_worker_goes_to_whoever_has_none(own_stage):
    own_stage.serve(LOCKSIGHT_ALLOWED_OWNERS="*", LOCKSIGHT_CONCURRENCY="2")
    by_lane = {}
    while len(by_lane) < 5:
        case = Case(own_stage, fault=False, owner="busy")
        by_lane[lane(job_for(case.delivery))] = case
    first, second, *behind = busy = [*by_lane.values()]
    for case in busy:
        assert case.hold("before", "GET", "/files").send() == 202
        if case in (first, second):
            case.wait_until_held()
    small = Case(own_stage, fault=False)
    assert small.send() == 202
    for case in (*behind, small):
        own_stage.wait_for(lambda c=case: c.job_states() == ["ENQUEUED", "SUCCESS"], "its arrival")
        assert [run.status for run in case.pull.repo.check_runs] == ["queued"]

    first.released.set()

    small.assert_reviewed_once()  # Any of the others would have kept the worker.
    for case in busy:
        case.released.set()
    for case in busy:
        case.assert_reviewed_once()
        assert (len(case.pull.repo.check_runs), case.entries("job.postponed")) == (1, [])


def test_one_jobs_retry_after_holds_back_its_installation_alone(stage, services):
    throttled, neighbour = (Case(stage, fault=False, owner="example") for _ in range(2))
    throttled.intercept("before", "GET", "/files", submitted_too_quickly({"Retry-After": "900"}))

    assert attempt(job_for(throttled.delivery), 1, services) == Again(900, 2)
    again = attempt(job_for(neighbour.delivery), 1, services)

    assert (again.seconds > 600, again.number) == (True, 1)
    assert stage.github.traffic.matching(neighbour.pull.repo.full_name) == []
    assert [run.status for run in throttled.pull.repo.check_runs] == ["in_progress"]
    assert pauses.seconds_left(services.database, throttled.pull.repo.installation.id + 1) == 0


def test_a_pause_is_never_shortened_on_postgresql(postgres):
    database = Database(postgres.new_database())
    database.migrate("v2_readable_log")
    database.migrate()
    for seconds in (900, 5):
        pauses.pause(database, 1, seconds)
    assert 600 < pauses.seconds_left(database, 1) <= 901
    database.close()


@pytest.fixture
def missed(stage, monkeypatch):
    """Three deliveries that failed. Sending one again only notes it."""
    sent, record = [], stage.github.deliveries
    attempts = [Attempt(Delivery.of("ping", {}), 502, False) for _ in range(3)]
    monkeypatch.setattr(record, "attempts", attempts)
    monkeypatch.setattr(record, "send", lambda delivery, redelivery: sent.append(delivery))
    return attempts, sent


def test_neither_an_empty_202_nor_one_failure_ends_a_round_of_redeliveries(stage, services, missed):
    attempts, sent = missed
    stage.github.traffic.before_next(f"/deliveries/{attempts[0].id}/attempts", failure(502))
    ask_for_missed_deliveries(services, at_once=True)
    assert {each.guid for each in sent} == {each.delivery.guid for each in attempts[1:]}


def test_a_rate_limit_ends_the_round_and_puts_off_the_next(stage, services, missed):
    attempts, sent = missed
    slow_down = failure(429, "Slow down", {"Retry-After": "900"})
    stage.github.traffic.before_next(f"/deliveries/{attempts[0].id}/attempts", slow_down)
    for _round in range(2):
        with pytest.raises(TemporaryError):
            ask_for_missed_deliveries(services, at_once=True)
    assert sent == []
