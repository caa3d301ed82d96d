"""Whose rules decide a commit's check: in a stack, and between pull requests with one head."""

import threading

import pytest

from bot.config import CONFIG_PATH
from bot.demo.github.webhooks import pull_request_event
from bot.jobs.queue import lane
from tests.faults import job_for
from tests.support import CLEAN_GO, SLEEPY_GO, open_pull, push


@pytest.fixture
def pulls(repo):
    """To `main`, whose check fails, and with the same head to a branch that has no config."""
    start = repo.git.commit({"README.md": ""}, "Start")
    repo.git.set_branch("lax", start)
    repo.git.set_branch("main", repo.git.commit({CONFIG_PATH: "failon: x"}, "Break", parent=start))
    head = repo.git.commit({"README.md": "1"}, "Change", parent=start)
    return repo.open_pull("Strict", head), repo.open_pull("Lax", head, base="lax")


@pytest.mark.parametrize("leaves_by", ["closed", "synchronize"])
def test_the_strictest_counts_until_it_leaves(server, visitor, repo, pulls, leaves_by):
    strict, lax = pulls
    assert visitor.review(strict, "opened").conclusion == "failure"
    check = visitor.review(lax, "opened")
    assert (check.external_id, check.conclusion) == ("2", "failure")
    assert check.title == "No lock problems found; failure in #1, which has the same head"

    if leaves_by == "closed":
        strict.state = "closed"
    else:
        push(strict, {"README.md": "2"})
    assert pull_request_event(strict, leaves_by).send(server.github.world.app) == 202
    server.wait_for(lambda: visitor.check(lax).conclusion == "success", "the other's own result")


def test_a_borrowed_failure_is_not_lent_back(visitor, repo, pulls):
    strict, lax = pulls
    for pull in pulls:
        visitor.review(pull, "opened")
    mended = repo.git.commit({CONFIG_PATH: None}, "Mend", parent=repo.git.branch("main"))
    repo.git.set_branch("main", mended)
    assert visitor.review(strict, "reopened").conclusion == "success"
    assert visitor.check(lax).conclusion == "success"


def test_a_quick_lenient_review_does_not_pass_a_slow_strict_one(server, visitor, repo, pulls):
    released = threading.Event()
    traffic = server.github.traffic
    traffic.before_next(f"{repo.full_name}/contents", lambda: released.wait(120) and None)
    strict, lax = (pull_request_event(pull, "opened") for pull in pulls)
    strict.send(server.github.world.app)
    server.wait_for(lambda: traffic.matching(f"{repo.full_name}/contents"), "the first review")
    lax.send(server.github.world.app)
    server.wait_for(lambda: len(repo.check_runs) == 2, "the second check")
    if len({lane(job_for(each)) for each in (strict, lax)}) == 2:  # Or it waits in the queue.
        visitor.await_entry("job.postponed", delivery=lax.guid)
    released.set()
    server.outcome_of(lax)
    assert [run.conclusion for run in repo.check_runs] == ["failure", "failure"]


def test_closing_a_pull_request_that_shares_nothing_is_no_work(server, repo):
    pull = open_pull(repo, {"README.md": "1"}, {"README.md": "2"})
    pull.state = "closed"
    assert pull_request_event(pull, "closed").send(server.github.world.app) == 200


def test_a_stack_is_governed_by_the_branch_where_it_lands(visitor, repo):
    gate = {CONFIG_PATH: "fail_on: warning", "box.go": CLEAN_GO}
    below = open_pull(repo, gate, {CONFIG_PATH: "rules: {blocking-under-lock: off}"})
    repo.git.set_branch("below", below.head)
    head = repo.git.commit({"box.go": SLEEPY_GO}, "Sleep", parent=below.head)
    above = repo.open_pull("Sleep", head, base="below")
    above.stack_base = "main"
    check = visitor.review(above, "stacked")
    assert (check.conclusion, check.title) == ("failure", "1 warning")
    assert "edit to the configuration" not in check.summary
