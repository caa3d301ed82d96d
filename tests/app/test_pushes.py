"""Seven pushes that get a retry wrong in two ways, and an eighth that repairs it."""

import pytest

from bot.demo.github.webhooks import pull_request_event
from bot.demo.story import BASE, PUSHES, project_files
from bot.review.text.marker import read_markers

REMOVED, AROUND, REPAIRED = PUSHES
STORY = [*[REMOVED] * 4, *[AROUND] * 3, REPAIRED]


def pushes(repo):
    """Each moves the code down a line. The third and the sixth are rebased force-pushes."""
    base = head = repo.git.commit(project_files(BASE), "Start")
    repo.git.set_branch("main", base)
    pull = None
    for number, version in enumerate(STORY, 1):
        if number in (3, 6):
            head = base = repo.git.commit({"NEWS": str(number)}, "Meanwhile", parent=base)
            repo.git.set_branch("main", base)
        files = project_files(REMOVED) | project_files(version)
        files["orders/ship.go"] = b"\n" * number + files["orders/ship.go"]
        head = repo.git.commit(files, f"Push {number}", parent=head)
        pull = pull or repo.open_pull("Retry", head)
        pull.from_fork = True
        pull.push(head)
        yield pull


def threads(pull):
    markers = ((read_markers(c.body)[0], c) for c in pull.comments)
    return [(marker.rule, marker.state, bool(c.resolved_by)) for marker, c in markers]


def test_in_order_each_problem_has_one_thread(visitor, repo, monkeypatch):
    monkeypatch.setitem(repo.installation.permissions, "contents", "write")
    seen, heads = [], []
    for pull in pushes(repo):
        visitor.review(pull)
        seen.append(threads(pull))
        heads.append(pull.head)

    removed_fixed = ("lock-removed", "fixed", True)
    assert seen[:4] == [[("lock-removed", "open", False)]] * 4
    assert seen[4:7] == [[removed_fixed, ("blocking-under-lock", "open", False)]] * 3
    assert seen[7] == [removed_fixed, ("blocking-under-lock", "fixed", True)]
    for comment, fix in zip(pull.comments, (heads[4], heads[7]), strict=True):
        assert comment.body.startswith(f"**Fixed in [{fix[:7]}]")
    assert len(pull.reviews) == 2
    assert [run.head for run in repo.check_runs] == heads
    assert [run.conclusion for run in repo.check_runs] == [*["neutral"] * 7, "success"]
    assert repo.check_runs[-1].summary.count("Fixed in") == 2
    assert "### Lock regions" in repo.check_runs[0].summary


@pytest.mark.slow
def test_out_of_order_only_the_present_head_counts(server, repo):
    deliveries, heads = [], []
    late = {4: [4, 2], 7: [3, 7, 1, 6, 5]}  # After which push each event arrives.
    for number, pull in zip(range(1, 8), pushes(repo), strict=False):
        deliveries.append(pull_request_event(pull, "synchronize" if number > 1 else "opened"))
        heads.append(pull.head)
        for arriving in late.get(number, ()):
            server.deliver(deliveries[arriving - 1])

    assert threads(pull) == [
        ("lock-removed", "fixed", False),
        ("blocking-under-lock", "open", False),
    ]
    assert [review.commit for review in pull.reviews] == [heads[3], heads[6]]
    assert {run.status for run in repo.check_runs} == {"completed"}
