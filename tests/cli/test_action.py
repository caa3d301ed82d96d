"""The shipped action's own Review step, run by bash against the GitHub stand-in."""

import json
import math
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from bot.config import CONFIG_PATH
from bot.demo.github.webhooks import merge_group_event, pull_request_event
from bot.demo.github.world import Token
from bot.review.result import Result
from bot.review.text.summary import render_markdown
from rules import Report
from tests.support import CLEAN_GO, SLEEPY_GO, SLEEPY_LINE, finding, open_pull, push, run_cli

ACTION = yaml.safe_load((Path(__file__).parents[2] / "deploy/action/action.yml").read_text())
(STEP,) = (step for step in ACTION["runs"]["steps"] if step.get("id") == "review")
WARNING = f"::warning file=box.go,line={SLEEPY_LINE},"
READ = {"contents": "read", "metadata": "read"}


@dataclass
class Job:
    status: int
    log: str
    summary: str
    outputs: dict


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "empty").mkdir()
    return tmp_path / "empty"


@pytest.fixture
def run(stage, repo, tmp_path, workspace):
    def run(event, inputs=(), pull_requests=None, cwd=workspace):
        permissions = READ | ({"pull_requests": pull_requests} if pull_requests else {})
        token = Token("github-actions[bot]", frozenset({repo.id}), permissions, math.inf)
        stage.github.world.tokens[f"t{repo.id}"] = token
        given = {name: each["default"] for name, each in ACTION["inputs"].items()}
        given |= {"token": f"t{repo.id}", **dict(inputs)}
        context = {f"inputs.{name}": value for name, value in given.items()} | {
            "runner.temp": str(tmp_path),
            "steps.install.outputs.program": str(Path(sys.executable).with_name("locksight")),
        }
        files = {n: tmp_path / n for n in ("EVENT_PATH", "STEP_SUMMARY", "OUTPUT")}
        for name, file in files.items():
            file.write_bytes(event if name == "EVENT_PATH" else b"")
        environment = {
            **os.environ,
            **{f"GITHUB_{name}": str(file) for name, file in files.items()},
            **{
                k: re.sub(r"\${{ (\S+) }}", lambda m: context[m[1]], v)
                for k, v in STEP["env"].items()
            },
            "GITHUB_ACTIONS": "true",
            "GITHUB_REPOSITORY": repo.full_name,
            "GITHUB_SERVER_URL": stage.github.url,
        }
        command = ["bash", "-eo", "pipefail", "-c", STEP["run"]]
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        outputs = dict(line.split("=") for line in files["OUTPUT"].read_text().split())
        summary = files["STEP_SUMMARY"].read_text()
        return Job(done.returncode, done.stdout + done.stderr, summary, outputs)

    return run


def opened(pull):
    return pull_request_event(pull, "opened").body


@pytest.mark.parametrize("pull_requests", [None, "read"])
def test_a_read_only_token_gets_annotations_a_summary_and_sarif(
    repo, run, workspace, pull_requests
):
    pull = open_pull(repo, {"box.go": CLEAN_GO}, {"box.go": SLEEPY_GO})
    pull.from_fork = True
    job = run(opened(pull), {"sarif-file": "out dir/locks.sarif"}, pull_requests)

    assert (job.status, job.log.startswith(WARNING), pull.comments) == (0, True, [])
    assert f"/blob/{pull.head}/box.go#L{SLEEPY_LINE}" in job.summary
    assert "cannot write to this pull request" in job.summary
    assert job.outputs == {"analysed": "true", "errors": "0", "warnings": "1"}
    sarif = json.loads((workspace / "out dir/locks.sarif").read_text())
    assert [result["ruleId"] for result in sarif["runs"][0]["results"]] == ["blocking-under-lock"]


def test_a_token_that_may_write_posts_a_thread_unless_told_not_to(repo, run):
    pull = open_pull(repo, {"box.go": CLEAN_GO}, {"box.go": SLEEPY_GO})
    assert run(opened(pull), {"comments": "false", "fail-on": "warning"}, "write").status == 1
    assert pull.comments == []
    assert run(opened(pull), pull_requests="write").status == 0
    assert [comment.line for comment in pull.comments] == [SLEEPY_LINE]


def test_the_events_commit_is_judged_by_the_bases_gate_though_the_branch_moved_on(repo, run):
    config = "fail_on: warning\nlock_types: [example.com/latch.Gate]\n"
    change = {"box.go": SLEEPY_GO, CONFIG_PATH: "fail_on: never"}
    pull = open_pull(repo, {"box.go": CLEAN_GO, CONFIG_PATH: config}, change)
    event = opened(pull)
    push(pull, {"box.go": CLEAN_GO})
    job = run(event, pull_requests="write")
    assert (job.status, "has moved on" in job.summary, pull.comments) == (1, True, [])
    assert "::warning title=Locksight::`example.com/latch.Gate` in `lock_types`" in job.log


def test_a_fault_in_an_untouched_file_is_marked_where_the_change_causes_it(repo, run):
    caller = CLEAN_GO.replace("\tb.n++", "\tpause()\n\tb.n++")
    quick = 'package box\n\nimport "time"\n\nvar _ time.Time\n\nfunc pause() {\n}\n'
    slow = quick.replace("{\n}", "{\n\ttime.Sleep(time.Minute)\n}")
    pull = open_pull(repo, {"box.go": caller, "pause.go": quick}, {"pause.go": slow})
    first = run(opened(pull)).log.splitlines()[0]
    assert first.startswith("::warning file=pause.go,line=8,") and "box.go:23" in first


def test_a_merge_group_is_reviewed(repo, run):
    pull = open_pull(repo, {"box.go": CLEAN_GO}, {"a.go": "package box\n"})
    branch = f"gh-readonly-queue/main/pr-{pull.number}-{pull.base_commit()}"
    repo.git.set_branch(branch, repo.git.commit({"box.go": SLEEPY_GO}, "Queue", parent=pull.head))
    job = run(merge_group_event(repo, branch).body, {"fail-on": "warning"})
    assert (job.status, job.log.startswith(WARNING)) == (1, True)


def test_any_other_event_scans_the_checkout(run, work_tree):
    work_tree.commit({"go.mod": "module m\n", "pkg/old/box.go": SLEEPY_GO})
    run_cli("scan", work_tree.root, "--write-baseline", work_tree.root / "old.json")
    work_tree.commit({"pkg/new/box.go": SLEEPY_GO, "cmd/box.go": SLEEPY_GO})
    job = run(b"{}", {"path": "pkg", "baseline": "old.json"}, cwd=work_tree.root)
    assert re.findall("file=(.*?),", job.log) == ["pkg/new/box.go"]
    assert "1 warning; 1 in the baseline." in job.summary

    without_checkout = run(b"{}")
    assert (without_checkout.status, "actions/checkout" in without_checkout.log) == (2, True)


def test_a_long_summary_keeps_the_worst_and_counts_the_rest():
    report = Report(tuple(finding(line=line) for line in range(1, 101)))
    text = render_markdown(Result(report), max_bytes=2000)
    assert len(text.encode()) < 2200 and "`a.go:1`" in text
    assert text.endswith(f"no room here for {100 - text.count('At `a.go')} more.")
