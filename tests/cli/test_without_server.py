"""A pull request by its address, and the formats that workflows read."""

import json
import math
import os

import pytest

from bot.demo.github.world import Token
from bot.review.result import Result
from bot.review.text.sarif import render_sarif
from bot.review.text.workflow_commands import render_workflow_commands
from rules.report import Report, Skipped, Step
from tests.support import CLEAN_GO, SLEEPY_GO, SLEEPY_LINE, finding, open_pull, run_cli


@pytest.fixture
def pull(stage, repo, monkeypatch):
    permissions = {"contents": "read", "metadata": "read", "pull_requests": "write"}
    token = Token("github-actions[bot]", frozenset({repo.id}), permissions, math.inf)
    stage.github.world.tokens[f"t{repo.id}"] = token
    monkeypatch.setenv("GITHUB_TOKEN", f"t{repo.id}")
    monkeypatch.setenv("LOCKSIGHT_GITHUB_URL", stage.github.url)
    return open_pull(repo, {"box.go": CLEAN_GO}, {"box.go": SLEEPY_GO})


def test_post_comments_once(pull):
    for _ in range(2):
        result = run_cli("review", pull.web_url, "--post", "--format", "github")
        assert result.stdout.startswith(f"::warning file=box.go,line={SLEEPY_LINE},")
    (comment,) = pull.comments
    assert (comment.author, comment.line) == ("github-actions[bot]", SLEEPY_LINE)
    assert "/locksight" not in comment.body


def test_without_post_it_only_prints(stage, pull):
    result = run_cli("review", f"{pull.web_url}/files?w=1#top")
    assert (result.exit_code, f"> {SLEEPY_LINE} |" in result.stdout) == (1, True)
    assert stage.github.traffic.matching(f"^(?!GET).*/repos/{pull.repo.full_name}") == []


def test_a_merged_pull_request_is_not_taken_for_empty(pull):
    pull.merge()
    assert run_cli("review", pull.web_url, "--format", "json").exit_code == 1
    assert "is closed" in run_cli("review", pull.web_url, "--post").stderr


def test_a_wrong_address_is_named_and_the_token_stays_home(stage, pull):
    elsewhere = stage.jira.url.removesuffix("/jira")
    earlier = len(stage.jira.requests)
    for url, complaint in (
        (f"{elsewhere}/example/parcel/pull/1", "set LOCKSIGHT_GITHUB_URL"),
        ("pkg/cache", "use --repo"),
        (f"{pull.web_url}0", "GITHUB_TOKEN can read"),
    ):
        result = run_cli("review", url)
        assert (result.exit_code, complaint in result.stderr) == (2, True)
    assert len(stage.jira.requests) == earlier


@pytest.mark.parametrize(
    ("variable", "spoil", "complaint"),
    [
        ("LOCKSIGHT_GITHUB_URL", lambda url: url.removeprefix("http://"), "must start with"),
        ("GITHUB_TOKEN", "\u201c{}\u201d".format, "a character that no token has"),
        ("GITHUB_TOKEN", "{}-expired".format, "has not expired"),
    ],
)
def test_a_wrong_variable_is_named(pull, monkeypatch, variable, spoil, complaint):
    monkeypatch.setenv(variable, spoil(os.environ[variable]))
    result = run_cli("review", pull.web_url)
    assert (result.exit_code, variable in result.stderr) == (2, True)
    assert complaint in result.stderr


def test_sarif_holds_the_flow_and_what_was_skipped():
    trace = (Step("a b.go", 3, "locks [m](x)"), Step("a.go", 10, "sleeps"))
    report = Report((finding(trace=trace),), skipped=(Skipped("big.go", "too large"),))
    (run,) = json.loads(render_sarif(Result(report)))["runs"]
    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    first, _ = (step["location"] for step in result["codeFlows"][0]["threadFlows"][0]["locations"])
    assert first["physicalLocation"]["artifactLocation"]["uri"] == "a%20b.go"
    assert first["message"] == {"text": r"locks \[m\](x)"}
    assert run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"] == "too large"


def test_text_cannot_start_a_workflow_command():
    fault = finding(path="a,b::c.go", message="100%0A\n::add-mask::x", advice="Mend it.")
    assert render_workflow_commands(Result(Report((fault,)))).split("\n") == [
        "::warning file=a%2Cb%3A%3Ac.go,line=10,title=blocking-under-lock"
        "::100%250A ::add-mask::x%0A%0AMend it.",
        "1 warning.",
    ]
