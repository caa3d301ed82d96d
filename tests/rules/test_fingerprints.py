import pytest

from tests.rules.harness import comments, review, scan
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
