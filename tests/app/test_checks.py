"""The check run, as advice and as a gate."""

import re

import pytest

from bot.config import CONFIG_PATH, CONFIG_PATHS
from bot.demo.github.interception import failure
from bot.demo.github.webhooks import merge_group_event, pull_request_event, rerun_event
from bot.demo.github.world import CheckRun
from bot.github.pulls import MAX_LISTED_FILES, PullFile, may_touch
from bot.store.audit import AuditTrail, Subject
from rules import is_source
from tests.support import CLEAN_GO, SLEEPY_GO, open_pull, push

GATE = {CONFIG_PATH: "fail_on: warning\n", "box.go": CLEAN_GO}
IGNORED_GO = SLEEPY_GO.replace(
    "(30 * time.Second)", "(30 * time.Second) //locksight:ignore blocking-under-lock it is fine"
)


def test_only_a_dismissal_opens_the_gate_and_the_merge_queue_inherits_it(server, visitor, repo):
    pull = open_pull(repo, GATE, {"box.go": SLEEPY_GO, CONFIG_PATH: "fail_on: never\n"})
    assert visitor.review(pull).conclusion == "failure"
    (thread,) = pull.comments
    thread.resolved_by = "dev"
    visitor.say(pull, "dev", "/locksight ignore trust me", thread=thread)
    visitor.say(pull, "dev", "/locksight rerun", until="review")
    assert visitor.check(pull).conclusion == "failure"

    behind = repo.open_pull("Docs", repo.git.commit({"A": ""}, "A", parent=repo.git.branch("main")))
    first, second = (f"gh-readonly-queue/main/pr-{n}-{pull.head}" for n in (1, behind.number))
    for branch, parent in ((first, pull.head), (second, first)):
        repo.git.set_branch(branch, repo.git.commit({"A": branch}, "Queued", parent=parent))
    server.deliver(merge_group_event(repo, second))
    group_run = repo.check_runs[-1]
    assert (group_run.head, group_run.conclusion) == (repo.git.branch(second), "failure")

    visitor.say(pull, "lead", "/locksight ignore runs once", thread=thread, until="review")
    check = visitor.check(pull)
    assert (check.conclusion, check.title) == ("success", "1 dismissed")
    assert "by lead: runs once" in check.summary
    assert thread.body.startswith("**Dismissed by lead:** runs once")
    (entry,) = server.audit_entries(repo_id=repo.id, action="finding.dismissed")
    assert (entry["actor"], entry["details"]["path"]) == ("lead", "box.go")

    server.deliver(rerun_event(repo, group_run))
    assert (repo.check_runs[-1].head, repo.check_runs[-1].conclusion) == (group_run.head, "success")


def test_a_new_ignore_and_an_unreadable_file_gate_until_dismissed(visitor, repo):
    pull = open_pull(repo, GATE, {"box.go": IGNORED_GO, "x/odd.go": "package x\nfunc ( {"})
    check = visitor.review(pull)
    assert check.title == "1 hidden by new ignores; 1 file not fully analysed"
    assert (check.conclusion, check.summary[:12]) == ("failure", "**2 findings")
    assert ("it is fine" in check.summary, pull.comments) == (True, [])

    ids = " ".join(re.findall(r"ID `(\w+)`", check.summary))
    visitor.say(pull, "lead", f"/locksight ignore {ids} agreed", until="review")
    check = visitor.check(pull)
    assert (check.conclusion, check.title[:11]) == ("neutral", "2 dismissed")


def test_a_quiet_trial_reports_in_the_check_alone(visitor, repo):
    pull = open_pull(repo, GATE | {CONFIG_PATH: "comments: false"}, {"box.go": SLEEPY_GO})
    check = visitor.review(pull)
    assert (check.conclusion, check.title, pull.reviews) == ("neutral", "1 warning", [])
    assert [note["path"] for note in check.annotations] == ["box.go"]
    assert "How it gets here" in check.summary


def test_a_change_whose_diff_github_will_not_list_is_reviewed(server, visitor, repo):
    pull = open_pull(repo, {"box.go": CLEAN_GO}, {"box.go": SLEEPY_GO})
    server.github.traffic.before_next(f"{repo.full_name}/pulls/1/files", failure(422))
    assert visitor.review(pull).title == "1 warning"
    assert "blocking-under-lock" in pull.reviews[0].body


def test_a_draft_waits_unless_asked_and_passes_no_gate(visitor, repo):
    pull = open_pull(repo, GATE, {"README.md": ""})
    pull.draft = True
    assert visitor.review(pull).conclusion == "action_required"
    visitor.say(pull, "dev", "/locksight rerun", until="review")
    assert visitor.review(pull, "edited", changes={"title": {}}).conclusion == "success"
    push(pull, {"README.md": "more"})
    assert visitor.review(pull).conclusion == "action_required"
    pull.draft = False
    assert visitor.review(pull, "ready_for_review").conclusion == "success"


def test_both_rerun_buttons_find_a_forks_pull_request(server, visitor, repo):
    pull = open_pull(repo, {"README.md": "1"}, {"README.md": "2"})
    pull.from_fork = True
    run = visitor.review(pull)
    for whole_suite in (False, True):
        assert server.deliver(rerun_event(repo, run, whole_suite=whole_suite))["pull"] == 1
    assert [each.conclusion for each in repo.check_runs] == ["success"] * 3


@pytest.mark.parametrize("path", CONFIG_PATHS)
def test_a_mistake_in_the_config_fails_the_change_that_makes_it(visitor, repo, path):
    pull = open_pull(repo, {"README.md": ""}, {path: "tests: true\nfailon: error\n"})
    check = visitor.review(pull)
    assert check.conclusion == "failure"
    assert "Line 2: `failon` is not a setting. Did you mean `fail_on`?" in check.summary
    assert [(note["path"], note["start_line"]) for note in check.annotations] == [(path, 2)]


def test_a_broken_config_on_the_base_passes_only_the_change_that_mends_it(visitor, repo):
    pull = open_pull(repo, {CONFIG_PATH: "failon: error"}, {"README.md": ""})
    assert visitor.review(pull).conclusion == "failure"
    push(pull, {CONFIG_PATH: "fail_on: error"})
    assert visitor.review(pull).conclusion == "success"


def test_a_review_that_fails_says_why_and_passes_no_gate(server, visitor, repo):
    for base, conclusion in ((GATE, "failure"), ({"A": ""}, "neutral")):
        pull = open_pull(repo, base, {"README.md": ""})
        server.github.traffic.before_next(f"{repo.full_name}/.*/reviews", failure(403, "No entry"))
        check = visitor.review(pull)
        assert (check.conclusion, "No entry" in check.summary) == (conclusion, True)


def test_no_run_is_left_in_progress(server, visitor, repo):
    pull = open_pull(repo, {"README.md": "1"}, {"README.md": "2"})
    killed = AuditTrail(server.database, Subject(repo_id=repo.id, pull=1))
    killed.record("review.started", head=pull.head)
    repo.check_runs.append(CheckRun("Locksight", pull.head, "in_progress", "1"))
    push(pull, {"README.md": "3"})
    server.github.traffic.after_next(f"{repo.full_name}.*/files", lambda: push(pull, {"B": ""}))
    server.deliver(rerun_event(repo, repo.check_runs[0]))
    assert [run.conclusion for run in repo.check_runs] == ["cancelled", "cancelled"]


def test_a_list_of_files_that_github_cut_short_rules_nothing_out():
    listed = [PullFile(filename="a.md", status="added")]
    assert not may_touch(listed, is_source)
    assert may_touch(listed * MAX_LISTED_FILES, is_source)


def test_a_huge_repository_is_refused_unfetched(server, visitor, repo):
    repo.size_kib = 11 * 2**20
    check = visitor.review(open_pull(repo, GATE, {"box.go": SLEEPY_GO}))
    assert (check.conclusion, "larger than 10 GiB" in check.summary) == ("failure", True)
    assert server.github.traffic.matching(f"{repo.full_name}.git") == []


def test_a_badly_broken_file_crowds_no_other_off_the_lists(server, repo):
    wreck = "package box\n" + "".join(f"\nfunc f{n}() {{ x := }}\n" for n in range(150))
    pull = open_pull(repo, GATE, {"a.go": wreck, "z.go": "package box\n\nfunc z() { x := }\n"})
    server.deliver(pull_request_event(pull, "opened"))
    listed = re.findall(r"^- `(\w\.go)`: .* ID ", repo.check_runs[-1].summary, re.MULTILINE)
    (analysed,) = server.audit_entries(repo_id=repo.id, action="review.analysed")
    assert listed == [each["path"] for each in analysed["details"]["skipped"]] == ["a.go", "z.go"]
