from pathlib import Path

import pytest

from tests.rules.harness import comments, review, scan, sides
from tests.rules.samples import DRAIN, HEAD, SLEEPY, locked, method

SLEEP = "time.Sleep(time.Minute)"
MOVES = {
    "lines": {"a.go": HEAD + method("println()") + DRAIN},
    "file": {"b.go": SLEEPY},
    "package": {"sub/a.go": SLEEPY},
    "receiver": {"a.go": SLEEPY.replace("b.", "box.").replace("(b ", "(box ")},
    "wait into a helper": {
        "a.go": HEAD + locked("b.nap()", name="Drain") + method(SLEEP, name="nap")
    },
}
RENAMES = {
    "renamed": SLEEPY.replace("Drain", "Empty"),
    "extracted": HEAD + method("b.empty()", name="Drain") + DRAIN.replace("Drain", "empty"),
}
HERE = Path(__file__).parent
# As format version 1 wrote them into posted comments.
RELEASED = [
    ("bad_unlock.go", "bad-unlock", "be94e3255cdd3ac1"),
    ("blocking_by_design.go", "blocking-under-lock", "21e78fadf07d4954"),
    ("blocking_in_clients.go", "double-lock", "3961be140a5b48a5"),
    ("cond_misuse.go", "cond-misuse", "8f04e3fadf0bc88e"),
    ("guarded_escape.go", "guarded-escape", "29995d8945f00bd8"),
    ("guarded_escape.go", "unguarded-access", "06ed6a10111380e1"),
    ("leak_after_relock.go", "lock-leak", "bf0672ece009fcff"),
    ("lock_contract.go", "lock-contract", "ea7a150e547625c6"),
    ("lock_copy.go", "lock-copy", "21cf3ae37a70c0e6"),
    ("lock_order.go", "lock-order", "c95460614e2dc243"),
    ("stale_check.go", "stale-check", "0619aaf8bbd153de"),
    ("suppression.go", "suppression", "82c1577f933afd8b"),
    ("write_under_read_lock.go", "write-under-read-lock", "b4eadfb014886207"),
]


def only(sources):
    [finding] = comments(scan(sources))
    return finding


@pytest.mark.parametrize("head", MOVES.values(), ids=MOVES)
def test_a_move_keeps_the_fingerprint(head):
    assert only(head).fingerprint == only(SLEEPY).fingerprint


@pytest.mark.parametrize("head", RENAMES.values(), ids=RENAMES)
def test_another_function_name_keeps_the_best_alias(head):
    assert only(head).aliases[0] == only(SLEEPY).aliases[0]


@pytest.mark.parametrize("head", (MOVES | RENAMES).values(), ids=MOVES | RENAMES)
def test_a_moved_fault_is_neither_new_nor_fixed(head):
    report = review(SLEEPY, head)
    assert (comments(report), report.fixed) == ([], ())


@pytest.mark.parametrize("caller", ["", method("b.reset()")], ids=["renamed", "extracted"])
def test_a_double_lock_under_another_name_is_neither_new_nor_fixed(caller):
    base = HEAD + locked("b.Set(0)")
    report = review(base, HEAD + caller + locked("b.Set(0)", name="reset"))
    assert only(base).rule == "double-lock"
    assert (comments(report), report.fixed) == ([], ())


def test_twins_in_two_packages_have_their_own_fingerprints():
    first, second = scan({"a/a.go": SLEEPY, "b/a.go": SLEEPY}).findings
    assert first.fingerprint != second.fingerprint


def test_a_mended_fault_is_listed_as_fixed():
    assert [f.fingerprint for f in review(SLEEPY, HEAD).fixed] == [only(SLEEPY).fingerprint]


@pytest.mark.parametrize(("fixture", "rule", "fingerprint"), RELEASED)
def test_a_released_fingerprint_still_names_its_finding(fixture, rule, fingerprint):
    found = scan((HERE / "fixtures" / fixture).read_text()).findings
    assert [f.rule for f in found if f.fingerprint == fingerprint] == [rule]


def test_a_wait_in_a_callback_keeps_its_released_alias():
    [finding] = comments(review(*sides((HERE / "reviews/second_callback_waits.diff").read_text())))
    assert finding.aliases[0] == "d646a592987348f1"
