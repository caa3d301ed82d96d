"""Ignore markers and their tickets."""

import json

import pytest
from flask import Response

from bot.config import Config, Jira
from bot.jira.tracker import Tracker
from bot.review.links import Description
from rules.report import Suppression
from tests.support import SLEEPY_GO, run_cli

SLEEP = "\ttime.Sleep(30 * time.Second)"


def marker(reason, line=1, added=False):
    return Suppression("a.go", line, "f", "+checklocksignore", (), reason, added)


def messages(result):
    return [finding.message for finding in result.report.findings]


def ignored(comment):
    return SLEEPY_GO.replace(SLEEP, f"\t// {comment}\n{SLEEP} // +lockblockingignore")


@pytest.fixture
def jira(jira, monkeypatch):
    jira.add("SHIP-1", "Still to do")
    jira.add("SHIP-2", "Mended", status="Resolved")
    for name, value in jira.environment().items():
        monkeypatch.setenv(name, value)
    return jira


def test_a_scan_reports_each_dead_ticket_once(jira, linked):
    reasons = (
        "SHIP-1: since SHIP-2",
        "see SHIP-2 and SHIP-1",
        "SHIP-2: unlike SHIP-1",
        "SHIP-2",
        "SHIP-9",
        "SHIP-XXXX: like SHIP-1",
        "safe, as UTF-8 is",
    )
    result = linked(jira, markers=[marker(reason, 9 * n) for n, reason in enumerate(reasons)])
    assert messages(result) == [
        "2 ignores wait for SHIP-2, which is resolved.",
        "This ignore waits for SHIP-9, which does not exist, or is hidden.",
        "This ignore waits for SHIP-XXXX, which does not exist, or is hidden.",
    ]
    assert [step.line for step in result.report.findings[0].trace] == [18, 27]


def test_a_review_answers_for_new_markers_and_for_its_own_tickets(jira, linked):
    markers = [marker("SHIP-1"), marker("SHIP-2", 5), marker("SHIP-9", 9, added=True)]
    missing = "This ignore waits for SHIP-9, which does not exist, or is hidden."
    mention = Description("[SHIP-5] Tidy", body="Prepares SHIP-1")
    assert messages(linked(jira, markers=markers, description=mention)) == [missing]
    assert messages(linked(jira, markers=markers, description=Description("[SHIP-1] Mend"))) == [
        missing,
        "This change is for SHIP-1, but leaves an ignore that waits for that ticket.",
    ]


def test_the_config_decides_on_the_rule(jira, linked):
    for level, expected in (("off", []), ("error", ["error"])):
        config = Config(rules={"suppression": level})
        findings = linked(jira, markers=[marker("SHIP-2")], config=config).report.findings
        assert [finding.severity for finding in findings] == expected


def test_a_ticket_that_cannot_be_read_is_not_called_missing(jira, linked):
    unseen_project = Config(jira=Jira(projects=("HR",)))
    assert messages(linked(jira, markers=[marker("HR-1")], config=unseen_project)) == []
    withheld = Tracker.named_by(jira.environment(signed_in=True)).shown_in("o/r", trusted=False)
    assert messages(linked(withheld, markers=[marker("SHIP-9")])) == []
    jira.interference = lambda: Response(status=503)
    assert messages(linked(jira, markers=[marker("SHIP-8")])) == []


def test_scan_lists_markers_with_their_tickets(jira, work_tree):
    comments = {"a": "SHIP-1: later", "b": "SHIP-2: later", "c": "it is safe"}
    work_tree.write({f"{name}/box.go": ignored(text) for name, text in comments.items()})
    listed = run_cli("scan", work_tree.root, "--suppressions")
    assert listed.exit_code == 1
    assert "a/box.go:24: +lockblockingignore in Box.Add\n  SHIP-1: later\n" in listed.stdout
    assert f"SHIP-2 [Resolved] Mended {jira.url}/browse/SHIP-2" in listed.stdout
    assert listed.stdout.endswith(
        "3 ignore markers: 1 with an open ticket, 1 with a resolved ticket, 1 without a ticket.\n"
    )
    as_json = run_cli("scan", work_tree.root, "--suppressions", "--format", "json").stdout
    rows = json.loads(as_json)["suppressions"]
    assert [[t["state"] for t in row["issues"]] for row in rows] == [["open"], ["resolved"], []]
    as_markdown = run_cli("scan", work_tree.root, "--suppressions", "--format", "markdown").stdout
    assert "/browse/SHIP-2) | Resolved | SHIP-2: later |" in as_markdown
    scanned = run_cli("scan", work_tree.root)
    assert "b/box.go:24: warning[suppression] This ignore waits for SHIP-2" in scanned.stdout


def test_review_takes_the_ticket_from_the_branch(jira, work_tree):
    work_tree.commit({"box.go": ignored("SHIP-1: later")})
    work_tree.git("switch", "--create", "ship-1-mend")
    work_tree.commit({"more.go": "package box\n"})
    reviewed = run_cli("review", "--repo", work_tree.root)
    assert reviewed.exit_code == 1
    assert "This change is for SHIP-1, but leaves an ignore" in reviewed.stdout
    assert "Related: SHIP-1 Still to do (Open; " in reviewed.stdout
