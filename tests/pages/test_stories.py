"""Pull requests go through the real server, and an auditor reads up on them in Chromium."""

import csv
import re

import pytest

from bot.demo.github.webhooks import comment_event
from bot.review.text.marker import read_markers
from bot.store.audit import AuditTrail, Subject
from tests.app.conftest import Visitor
from tests.support import CLEAN_GO, open_pull, push

CONFIG = ".github/locksight.yml"


def box(*sleepers):
    method = (
        "\nfunc (b *Box) {}() {{\n\tb.mu.Lock()\n\tdefer b.mu.Unlock()\n"
        "\ttime.Sleep(30 * time.Second)\n\tb.n++\n}}\n"
    )
    return {"box.go": CLEAN_GO + "".join(map(method.format, sleepers))}


class Story:
    def __init__(self, server, repo, page, url):
        self.server, self.repo, self.page, self.url = server, repo, page, url
        self.visitor = Visitor(server)

    def open(self, files, config=""):
        base = box() | ({CONFIG: config} if config else {})
        self.pull = open_pull(self.repo, base, files, "Refresh <b>slowly</b>")
        return self.visitor.review(self.pull, "opened")

    def push(self, files):
        push(self.pull, files)
        return self.visitor.review(self.pull)

    def say(self, author, command, thread=None):
        self.visitor.say(self.pull, author, f"/locksight {command}", thread=thread, until="review")
        return self.visitor.check(self.pull)

    def findings(self):
        self.page.goto(f"{self.url}/audit/{self.repo.full_name}/pull/1")
        rows = self.page.locator(".findings li").all_inner_texts()
        return [re.sub(r" blocking-under-lock at box.go:\d+", "", words(row)) for row in rows]

    def overview(self):
        self.page.goto(f"{self.url}/audit/overview?repo={self.repo.full_name}")
        return words(self.page.locator(".chart").inner_text()).removeprefix("blocking-under-lock ")

    def threads(self):
        firsts = (comment for comment in self.pull.comments if not comment.in_reply_to)
        return [(read_markers(c.body)[0].state, bool(c.resolved_by)) for c in firsts]


def words(text):
    return " ".join(text.split())


def ids(check):
    return re.findall(r"ID `(\w{8})`", check.summary)


@pytest.fixture(scope="module")
def url(site, server):
    return site.serve(LOCKSIGHT_DATABASE_URL=server.database.url, LOCKSIGHT_AUDIT_OPEN="true")


@pytest.fixture
def story(server, repo, page, url, monkeypatch):
    monkeypatch.setitem(repo.installation.permissions, "contents", "write")
    repo.roles.update(lead="maintain", owner="admin")
    return Story(server, repo, page, url)


def test_dismissed_renamed_restored_fixed_and_reverted(story, page):
    story.open(box("Load"), "fail_on: warning")
    (thread,) = story.pull.comments
    assert story.say("lead", "ignore runs once", thread).conclusion == "success"
    assert story.push(box("Reload")).conclusion == "success"
    assert story.findings() == ["dismissed in Box.Reload by lead: runs once"]
    assert page.locator("h1").inner_text().startswith("Refresh <b>slowly</b>")
    headings = [text.partition(" 2")[0] for text in page.locator("h3").all_inner_texts()]
    assert headings == ["Opened by dev", "Command in a thread by lead", "Pushed by dev"]

    assert story.say("owner", "restore it runs hourly", thread).conclusion == "failure"
    assert (story.findings(), story.threads()) == (["open in Box.Reload"], [("open", False)])
    assert "Dismissed" not in thread.body
    story.visitor.say(story.pull, "owner", "/locksight restore", thread=thread)
    assert story.visitor.replies(story.pull) == ["This finding is not dismissed."]

    story.push(box())
    assert story.findings() == ["fixed in Box.Reload"]
    page.get_by_role("link", name="Posted blocking-under-lock").click()
    assert page.locator(".tools .badge").inner_text() == "fixed"
    history = [
        text.removeprefix("finding.") for text in page.locator("ol .badge").all_inner_texts()
    ]
    assert history == ["posted", "dismissed", "renamed", "restored", "fixed"]
    assert "Box) Reload()" in page.locator(".code").inner_text()

    story.push(box("Load"))
    assert story.overview() == "1 found, 1 posted None decided yet 1 open 0 fixed 0 dismissed"


def test_a_quiet_trial_in_a_repository_that_is_renamed(story, page, server):
    first = ids(story.open(box("Load", "Save", "Sync"), "comments: false"))[0]
    story.say("lead", f"ignore {first} only at start")
    story.push(box("Reload", "Store", "Sync"))
    assert first not in ids(story.push(box("Reload", "Store") | {"odd.go": "package box\nfunc ("}))
    assert story.findings() == [
        "dismissed in Box.Reload by lead: only at start check only",
        "open in Box.Store check only",
        "fixed in Box.Sync check only",
    ]
    assert page.locator(".unread code").first.inner_text() == "odd.go"
    assert story.pull.comments == []

    rows = len(server.audit_entries(repo_id=story.repo.id))
    story.repo.full_name += "-renamed"
    story.visitor.review(story.repo.open_pull("Other", story.pull.base_commit()), "opened")
    assert len(story.findings()) == 3
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    table = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert len(table) == rows
    assert ("blocking-under-lock", "box.go", "only at start") in {
        (row["rule"], row["path"], row["reason"]) for row in table
    }
    assert (
        story.overview() == "3 found, 0 posted Of 2 decided, 50% fixed 1 open 1 fixed 1 dismissed"
    )

    story.say("lead", f"restore {first}")
    assert story.findings()[0] == "open in Box.Reload check only"


@pytest.mark.slow
def test_a_finding_past_the_cap_takes_neither_the_thread_nor_the_dismissal_of_another(story):
    story.open(box("Load", "Save", "Sync"), "max_comments: 1\nfail_on: warning")
    story.push(box("Save", "Sync"))
    assert story.threads() == [("fixed", True), ("open", False)]
    story.say("lead", "ignore fine", story.pull.comments[1])
    assert story.push(box("Flush")).conclusion == "failure"
    assert story.findings() == [
        "fixed in Box.Load",
        "dismissed in Box.Save by lead: fine",
        "open in Box.Flush",
    ]


@pytest.mark.slow
def test_a_late_repeat_of_a_command_undoes_no_later_ruling(story, server):
    (name,) = ids(story.open(box("Load"), "fail_on: warning"))
    for command in ("ignore", "restore", "ignore"):
        story.say("lead", f"{command} {name} on reflection")
    ignore, restore, _ = story.pull.conversation
    server.deliver(comment_event(story.pull, restore))
    assert story.visitor.check(story.pull).conclusion == "success"
    story.say("lead", f"restore {name}")
    server.deliver(comment_event(story.pull, ignore))
    assert story.visitor.check(story.pull).conclusion == "failure"


def test_a_log_of_the_first_release_carries_on(story, page, server, monkeypatch):
    """It has no entry for a finding without a comment, and aliases only in a dismissal."""
    story.open(box("Load", "Save"), "max_comments: 1\nfail_on: warning")
    story.say("lead", "ignore runs once", story.pull.comments[0])
    entries = server.audit_entries(repo_id=story.repo.id)
    monkeypatch.setattr(story.repo, "id", story.repo.id + 10**6)
    for entry in entries:
        newer = {"title", "base", "comment", "position"} if entry["action"][0] == "f" else {"title"}
        newer |= set() if entry["action"] == "finding.dismissed" else {"aliases"}
        details = {key: value for key, value in entry["details"].items() if key not in newer}
        subject = Subject(entry["actor"], 1, story.repo.id, entry["repo"], 1)
        if entry["action"] != "finding.found":
            AuditTrail(server.database, subject).record(entry["action"], **details)

    assert story.push(box("Reload", "Store")).conclusion == "failure"
    assert story.threads() == [("dismissed", True), ("open", False)]
    assert story.findings() == ["dismissed in Box.Reload by lead: runs once", "open in Box.Store"]


def test_a_page_says_that_jira_was_down_and_not_that_it_knew_nothing(site, page):
    url = site.serve(LOCKSIGHT_AUDIT_OPEN="true")
    trail = AuditTrail(site.database, Subject("dev", 1, 99, "example/outage", 1))
    excerpt = {"rule": "lock-leak", "path": "a.go", "line": 1, "head": "b" * 40, "issues": []}
    trail.keep_excerpts({"leak": excerpt | {"message": "Leaks", "detail": ""}})
    trail.record("tracker.unavailable", head="b" * 40, cause="answered 503")
    page.goto(f"{url}/audit/example/outage/pull/1/finding/leak")
    assert page.locator(".notice").inner_text().endswith("may be missing: Jira answered 503")
    assert "No related issue" not in page.content()

    trail.record("review.analysed", head="b" * 40)
    trail.record("review.finished", head="c" * 40)
    page.reload()
    assert "No related issue was found" in page.content()
    assert page.locator(".tools .badge").inner_text() == "no longer found"
