import threading
from datetime import UTC, datetime

from bot.demo.github.webhooks import pull_request_event
from bot.store.heartbeats import heartbeats
from tests.support import open_pull


def test_another_worker_finishes_the_job_of_one_that_was_killed(own_stage):
    stage = own_stage
    repo = stage.github.world.create_repo("example/parcel")
    pull = open_pull(repo, {"README.md": "1"}, {"README.md": "2"})
    reached, released = threading.Event(), threading.Event()

    def hold():
        reached.set()
        released.wait(120)

    stage.github.traffic.before_next("/files$", hold)
    first = stage.serve()
    delivery = pull_request_event(pull, "opened")
    assert delivery.send(stage.github.world.app) == 202
    stage.wait_for(reached.is_set, "the job to start")
    stage.kill(first)
    released.set()
    with stage.database.writing() as connection:  # Spares the test the ten seconds of silence.
        connection.execute(heartbeats.update().values(seen=datetime(2020, 1, 1, tzinfo=UTC)))

    second = stage.start("worker")

    assert stage.outcome_of(delivery)["action"] == "review.finished"
    second.terminate()
    assert second.wait(60) == 0
