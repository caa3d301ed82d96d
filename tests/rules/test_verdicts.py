import pytest

from rules import grounds
from rules.verdicts import Ground
from tests.rules.harness import comments, review, scan
from tests.rules.samples import HEAD, SLEEPY, locked, method

GROUNDS = [value for value in vars(grounds).values() if isinstance(value, Ground)]


def test_only_a_proof_can_hide_a_fault():
    with pytest.raises(ValueError, match="without proving"):
        Ground("hunch", "statistic", None, "It looks fine.")


def test_each_code_has_one_meaning():
    assert len({ground.code for ground in GROUNDS}) == len(GROUNDS)


def test_a_note_says_why_it_is_one():
    [note] = scan(HEAD + locked("time.Sleep(time.Millisecond)")).findings
    assert (note.severity, note.reasons[-1].code) == ("note", "short-wait")


def test_a_scan_keeps_back_what_a_review_of_its_arrival_tells():
    head = HEAD + locked("if time.Now().IsZero() { time.Sleep(time.Minute) }")
    [old], [new] = scan(head).findings, review(HEAD, head).findings
    assert (old.severity, old.reasons[-1].code) == ("note", "long-standing")
    assert (new.severity, new.fingerprint) == ("warning", old.fingerprint)


def test_a_budget_is_a_reason():
    calls = "".join(method(f"b.step{n + 1}()", name=f"step{n}") for n in range(12))
    source = HEAD + locked("b.step0()") + calls + method("time.Sleep(time.Hour)", name="step12")
    [note] = scan(source).findings
    assert [(reason.code, reason.kind) for reason in note.reasons] == [("long-route", "budget")]


def test_the_victim_is_named():
    [finding] = comments(scan(SLEEPY))
    assert "`Box.Set`" in finding.detail
    assert [waiter.function for waiter in finding.waiters] == ["Box.Set"]


def test_a_marker_on_a_mutex_covers_all_its_regions():
    marker = "mu sync.RWMutex //locksight:ignore blocking-under-lock drains take turns"
    report = scan((SLEEPY + locked("time.Sleep(time.Hour)")).replace("mu sync.RWMutex", marker))
    assert (report.findings, len(report.suppressed)) == ((), 2)


def test_no_advice_to_hold_a_lock_that_a_callee_on_that_line_takes():
    base = HEAD + locked("b.n++", name="Wait")
    lines = "println(b.n)", "b.Wait(); println(b.n)"
    safe, harmful = (comments(review(base, base + method(line)))[0] for line in lines)
    assert (safe.advice.startswith("Hold"), harmful.advice) == (True, "")


def test_a_wait_that_arrives_with_its_lock_is_a_note():
    head = HEAD + locked("if time.Now().IsZero() { time.Sleep(time.Minute) }")
    [note] = review("package app\n", head).findings
    assert (note.severity, note.reasons[-1].code) == ("note", "nothing-worsened")
