"""History names the commit that introduced a line, not the last one that touched it."""

from dataclasses import replace

import pytest

from bot.review.links import Forge
from rules.report import Step
from tests.support import finding

UNLOCKED = """package box

func (b *Box) Add(amount int) {
	b.total += amount
	b.calls++
}
"""
LOCKED = UNLOCKED.replace("\tb.total", "\tb.mu.Lock()\n\tdefer b.mu.Unlock()\n\tb.total")
OTHER = "\nfunc (b *Box) Reset() {\n\tb.mu.Lock()\n\tdefer b.mu.Unlock()\n\tclear(b.seen)\n}\n"
RETRY = "package box\n\nfunc upload() {\n\tretry.OnError(patience, always, send)\n}\n"


def fault_in(path, source, **fields):
    line = source[: source.rindex("Lock()")].count("\n") + 1
    return finding(path=path, acquired=Step(path, line, ""), **fields)


def reasons(result):
    return [(link.key, link.reason) for link in result.issues_of(result.report.findings[0])]


@pytest.fixture
def locked(past):
    past.commit("SHIP-1 Start", {"box/a.go": UNLOCKED})
    past.commit("SHIP-2 Guard the total", {"box/a.go": LOCKED})
    return past


def test_moves_reformatting_and_renamings_do_not_count(locked, jira, linked):
    source = LOCKED.replace("\t", "    ")
    locked.commit("SHIP-3 Reformat", {"box/a.go": source})
    source = source.replace("(b ", "(box ").replace("b.", "box.").replace(".mu.", ".lock.")
    locked.commit("SHIP-4 Rename the receiver and the lock", {"box/a.go": source})
    locked.commit("SHIP-5 Move the package", {"box/a.go": None, "pkg/é x/a.go": source})
    source = source.replace("Add", "Deposit")
    locked.commit("SHIP-6 Split", {"pkg/é x/a.go": "package box\n", "pkg/é x/b.go": source})
    locked.commit("SHIP-7 Move it again", {"pkg/é x/b.go": None, "c.go": source})
    result = linked(jira, fault_in("c.go", source), checkout=locked.checkout())
    assert reasons(result) == [("SHIP-2", "first took the lock here")]


def test_a_copy_of_a_lock_call_is_a_new_acquisition(locked, jira, linked):
    locked.commit("SHIP-3 Add Reset", {"box/a.go": LOCKED + OTHER})
    result = linked(jira, fault_in("box/a.go", LOCKED + OTHER), checkout=locked.checkout())
    assert reasons(result) == [("SHIP-3", "first took the lock here")]


def test_a_second_hold_in_one_function_is_a_new_acquisition(locked, jira, linked):
    source = LOCKED.replace("{\n", "{\n\tb.mu.Lock()\n\tclear(b.seen)\n\tb.mu.Unlock()\n\tlog()\n")
    locked.commit("SHIP-3 Forget first", {"box/a.go": source})
    first = finding(path="box/a.go", acquired=Step("box/a.go", 4, ""))
    for fault, key in ((first, "SHIP-3"), (fault_in("box/a.go", source), "SHIP-2")):
        assert reasons(linked(jira, fault, checkout=locked.checkout()))[0][0] == key


def test_the_change_under_review_is_not_history(locked, jira, linked):
    base = locked.tip
    locked.commit("SHIP-3 Unlock", {"box/a.go": UNLOCKED})
    locked.commit("SHIP-4 Lock again, and add Reset", {"box/a.go": LOCKED + OTHER})
    checkout = locked.checkout(base)
    assert reasons(linked(jira, fault_in("box/a.go", LOCKED + OTHER), checkout=checkout)) == []
    assert reasons(linked(jira, fault_in("box/a.go", LOCKED), checkout=checkout)) == [
        ("SHIP-2", "first took the lock here")
    ]


def test_a_lock_that_is_removed_links_why_it_was_there(locked, jira, linked):
    base = locked.tip
    locked.commit("Go faster", {"box/a.go": UNLOCKED})
    fault = finding(rule="lock-removed", path="box/a.go", function="Box.Add", lock="Box.mu")
    assert reasons(linked(jira, fault, checkout=locked.checkout(base))) == [
        ("SHIP-2", "first took the lock here")
    ]


def test_a_sweeping_commit_says_nothing_about_one_lock(past, jira, linked):
    past.commit("SHIP-1 Start", {"go.mod": "module box\n"})
    past.commit("SHIP-2 Import", {"a.go": LOCKED} | {f"{n}.go": "" for n in range(25)})
    assert reasons(linked(jira, fault_in("a.go", LOCKED), checkout=past.checkout())) == []


def test_the_first_use_of_the_call_in_the_package_counts(past, jira, linked):
    past.commit("SHIP-1 Start", {"other/a.go": RETRY})
    past.commit("SHIP-2 Test", {"old/a_test.go": RETRY})
    past.commit("SHIP-3 Retry uploads", {"old/a.go": RETRY})
    past.commit("SHIP-4 Move", {"old/a.go": None, "box/a.go": RETRY})
    past.commit("SHIP-5 Retry more", {"box/b.go": RETRY})
    fault = finding(path="box/c.go", call="retry.OnError")
    assert reasons(linked(jira, fault, checkout=past.checkout())) == [
        ("SHIP-3", "first used `retry.OnError` in this package")
    ]
    past.commit("SHIP-6 Retry everywhere", {"box/b.go": RETRY * 9})
    assert reasons(linked(jira, fault, checkout=past.checkout())) == []


def test_without_jira_github_is_linked_through_squashes_and_merges(past, linked):
    start = past.commit("Start", {"box/a.go": UNLOCKED})
    side = past.commit("Guard the total\n\nFixes #3", {"box/a.go": LOCKED})
    merge = ("commit-tree", f"{side}^{{tree}}", "-p", start, "-p", side)
    message = b"Merge pull request #4 from dev/guard\n\nMend a race"
    past.tip = past.git.run(*merge, stdin=message).decode().strip()
    past.commit("Retry uploads (#9)", {"box/b.go": RETRY})
    fault = fault_in("box/a.go", LOCKED, call="retry.OnError")
    forge = Forge("https://github.com/o/r", lambda link: replace(link, title=link.title or "Race"))
    links = linked(None, fault, checkout=past.checkout(), forge=forge).issues_of(fault)
    assert [(link.key, link.title, link.url) for link in links] == [
        ("#4", "Mend a race", "https://redirect.github.com/o/r/pull/4"),
        ("#3", "Race", "https://redirect.github.com/o/r/issues/3"),
        ("#9", "Retry uploads", "https://redirect.github.com/o/r/pull/9"),
    ]


def test_a_project_that_never_names_the_servers_jira_gets_github_links(past, jira, linked):
    past.commit("Start", {"box/a.go": UNLOCKED})
    past.commit("Guard the total (#2)", {"box/a.go": LOCKED})
    fault, forge = fault_in("box/a.go", LOCKED), Forge("https://github.com/o/r")
    assert reasons(linked(jira, fault, checkout=past.checkout(), forge=forge))[0][0] == "#2"
    past.commit("SHIP-1 Move to Jira", {"b.go": ""})
    assert reasons(linked(jira, fault, checkout=past.checkout(), forge=forge)) == []


def test_the_edge_of_a_shallow_clone_is_no_origin(locked, jira, linked):
    tip = locked.commit("SHIP-3 Unrelated", {"b.go": ""})
    (locked.git.path / "shallow").write_text(f"{tip}\n")
    assert reasons(linked(jira, fault_in("box/a.go", LOCKED), checkout=locked.checkout())) == []
