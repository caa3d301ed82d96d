"""Which issues are linked, in which order, and which are left out."""

import pytest

from bot.config import Config, Jira, Pin
from bot.jira.tracker import Tracker
from bot.review.links import Description
from bot.review.result import IssueLink
from bot.review.text.related import render_related
from rules.report import Step, Suppression
from tests.support import finding

FAULT = finding(function="Order.bookCourier", lock="Order.mu", call="retry.OnError")


def reasons(result):
    return [(link.key, link.reason) for link in result.issues_of(result.report.findings[0])]


def keys(result):
    return [key for key, _ in reasons(result)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[SHIP-42] Use SHA-256 and UTF-8", ["SHIP-42"]),
        ("fix_ship-7_and-SHIP-7, SHIP-8", ["SHIP-7", "SHIP-8"]),
        ("WARSHIP-1 SHIP-0 SHIP-12a SHIP-XXXX", []),
    ],
)
def test_only_configured_projects_have_keys(text, expected):
    assert Tracker("http://127.0.0.1", ("ship",)).keys_in(text) == expected


def test_each_link_has_its_title_status_and_reason(either_jira, linked):
    either_jira.add("SHIP-1", "Survive outages")
    either_jira.add("SHIP-2", "Retry", status="In Progress", epic="SHIP-1")
    either_jira.add("SHIP-3", "Page hangs", comments=["See\n\n{{Order.bookCourier}}."])
    result = linked(either_jira, FAULT, description=Description("[SHIP-2] Retry"))
    browse = f"{either_jira.url}/browse"
    assert result.issues_of(FAULT) == (
        IssueLink("SHIP-2", f"{browse}/SHIP-2", "in the title", "Retry", "In Progress"),
        IssueLink("SHIP-1", f"{browse}/SHIP-1", "epic of SHIP-2", "Survive outages", "Open"),
        IssueLink("SHIP-3", f"{browse}/SHIP-3", "names `bookCourier`", "Page hangs", "Open"),
    )
    assert result.tracker_trouble is None
    assert {request.method for request in either_jira.requests} == {"GET"}


def test_the_best_five_are_kept(jira, linked):
    for number in range(1, 5):
        jira.add(f"SHIP-{number}", "Named", parent="SHIP-4" if number == 1 else None)
    jira.add("SHIP-5", "bookCourier is slow")
    jira.add("SHIP-6", "Deadlock in bookCourier", status="Closed")
    pins = (Pin("SHIP-1", paths=("*.go",)), Pin("SHIP-9", rules=("lock-leak",)))
    fault = finding(function=FAULT.function, comments=("SHIP-2: the lock keeps the state",))
    config, description = Config(jira=Jira(pinned=pins)), Description("SHIP-3")
    assert reasons(linked(jira, fault, config=config, description=description)) == [
        ("SHIP-1", "pinned in the config"),
        ("SHIP-2", "named in a comment here"),
        ("SHIP-3", "in the title"),
        ("SHIP-4", "parent of SHIP-1"),
        ("SHIP-5", "names `bookCourier`"),
    ]


def test_causes_and_duplicates_count_but_loose_relations_do_not(jira, linked):
    links = [("is caused by", "SHIP-2"), ("is duplicated by", "SHIP-3"), ("relates to", "SHIP-4")]
    jira.add("SHIP-1", "Own", links=[*links, ("causes", "SECRET-1")])
    for key in ("SHIP-2", "SHIP-3", "SHIP-4", "SECRET-1"):
        jira.add(key, "Other")
    assert reasons(linked(jira, FAULT, description=Description("SHIP-1"))) == [
        ("SHIP-1", "in the title"),
        ("SHIP-2", "caused SHIP-1"),
        ("SHIP-3", "duplicates SHIP-1"),
    ]


def test_branch_body_and_commits_count_but_a_template_does_not(jira, linked, past):
    template = "Name the ticket, as in [SHIP-9] Title"
    base = past.commit("Start", {".github/PULL_REQUEST_TEMPLATE.md": template})
    past.commit("SHIP-2 Retry\n\nFollows SHIP-4.", {"a.go": ""})
    description = Description("Retry", "ship-1-retry", f"{template}\nSHIP-3 <!-- SHIP-8 -->")
    assert reasons(linked(jira, FAULT, description=description, checkout=past.checkout(base))) == [
        ("SHIP-1", "in the branch's name"),
        ("SHIP-2", "in a commit's subject"),
        ("SHIP-3", "in the description"),
        ("SHIP-4", "in a commit message"),
    ]


def test_a_changelog_is_about_none_of_its_keys(jira, linked):
    description = Description("Release", body="SHIP-1 SHIP-2 SHIP-3 SHIP-4")
    assert keys(linked(jira, FAULT, description=description)) == []


def test_keys_at_a_callers_lock_and_in_markers_on_the_way_count(jira, linked, past):
    past.commit("Start", {"b.go": "// SHIP-9\n\n// SHIP-1: why\n// it is held\nb.mu.Lock()\n"})
    fault = finding(acquired=Step("b.go", 5, ""), trace=(Step("c.go", 7, ""),))
    markers = [
        Suppression("c.go", 7, "f", "+checklocksignore", (), "SHIP-2: old"),
        Suppression("c.go", 30, "g", "+checklocksignore", (), "SHIP-3: elsewhere"),
    ]
    assert keys(linked(jira, fault, markers=markers, checkout=past.checkout())) == [
        "SHIP-2",
        "SHIP-1",
    ]


def test_matches_rank_by_how_specific_they_are_and_weak_ones_are_left_out(jira, linked):
    jira.add("SHIP-1", "Stalls", description="o.bookCourier holds order.mu in retry.OnError")
    jira.add("SHIP-2", "Log less in bookCourier")
    jira.add("SHIP-3", "Slow", description="retry.OnError runs under Order.mu")
    jira.add("SHIP-4", "Race", status="Closed", description="orders.(*Order).bookCourier(0x1)")
    jira.add("SHIP-5", "Rename bookCourier", status="Closed")
    jira.add("SHIP-6", "Deadlock in Parcel.bookCourier")
    jira.add("SHIP-7", "Lock the order", description="The lock of an order, a retry, a task.")
    jira.add("SHIP-8", "Use retry.OnError for uploads", description="They need no lock.")
    jira.add("OTHER-1", "Deadlock in Order.bookCourier")
    assert keys(linked(jira, FAULT)) == ["SHIP-1", "SHIP-2", "SHIP-3", "SHIP-4"]


def test_a_common_word_matches_only_with_its_type(jira, linked):
    jira.add("SHIP-1", "Deadlock: handle the task lock with care")
    jira.add("SHIP-2", "Task.handle blocks")
    fault = finding(function="Task.handle", lock="Task.lock")
    assert reasons(linked(jira, fault)) == [("SHIP-2", "names `Task.handle`")]


def test_a_function_in_every_stack_trace_needs_an_issue_about_locking(either_jira, linked):
    either_jira.page_limit = 3
    either_jira.add("SHIP-1", "Deadlock on shutdown", description="at bookCourier")
    for number in range(2, 10):
        either_jira.add(f"SHIP-{number}", "Wrong price", description="at bookCourier")
    assert keys(linked(either_jira, FAULT)) == ["SHIP-1"]


def test_a_name_cannot_change_the_query(jira, linked):
    jira.add("SHIP-1", "Anything")
    fault = finding(function='x") OR text ~ "anyThing', lock="AND.OR", call="<-ch[0]")
    result = linked(jira, fault)
    assert (keys(result), result.tracker_trouble) == ([], None)


def test_a_moved_issue_is_linked_once_under_its_present_key(jira, linked):
    jira.issues["SHIP-1"] = jira.add("SHIP-2", "bookCourier hangs")
    assert reasons(linked(jira, FAULT, description=Description("SHIP-1"))) == [
        ("SHIP-2", "in the title")
    ]


def test_a_key_that_does_not_exist_is_shown_only_if_it_is_the_changes_own(jira, linked):
    jira.add("SHIP-1", "Any")
    result = linked(jira, FAULT, description=Description("SHIP-8", body="See SHIP-9"))
    assert [(link.key, link.status) for link in result.issues_of(FAULT)] == [
        ("SHIP-8", "Not found")
    ]


def test_a_title_stays_text():
    title = "@admin [x](http://a) <!-- locksight --> `a\n# b #1"
    text = render_related([IssueLink("SHIP-1", "http://j/SHIP-1", "in the title", title, "<b>")])
    assert text.startswith("Related: [SHIP-1](http://j/SHIP-1) @")
    assert not [markup for markup in ("@admin", "[x]", "<", "`", "\n", "#1") if markup in text]
