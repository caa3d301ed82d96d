import pytest

from rules import grounds
from rules.verdicts import Ground
from tests.rules.harness import comments, drawn, review, scan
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


def visitors(count, last):
    kinds = "".join(
        f"type V{n} struct{{}}\nfunc (V{n}) Visit(b *Box) {{ {last * (n == count - 1)} }}\n"
        for n in range(count)
    )
    table = ", ".join(f"V{n}{{}}" for n in range(count))
    return f"type Visitor interface{{ Visit(*Box) }}\n{kinds}var all = []Visitor{{{table}}}\n"


@pytest.mark.parametrize(
    ("last", "rule"),
    [("b.Set(1)", "double-lock"), ("time.Sleep(time.Hour)", "blocking-under-lock")],
)
def test_a_call_with_too_many_targets_is_a_reason(last, rule):
    caller = HEAD + locked("for _, v := range all { v.Visit(b) }")
    [followed], [note] = (scan(caller + visitors(n, last)).findings for n in (16, 17))
    assert "many-targets" not in [reason.code for reason in followed.reasons]
    assert (note.rule, note.severity) == (rule, "note")
    assert [(reason.code, reason.kind) for reason in note.reasons] == [("many-targets", "budget")]
    assert "`V16.Visit`" in note.detail


def test_many_harmless_targets_draw_nothing():
    source = HEAD + locked("for _, v := range all { v.Visit(b) }") + visitors(17, "")
    assert scan(source).findings == ()


def test_a_helper_with_more_callers_than_are_told_apart_still_leaves_a_reason():
    helper = "func (b *Box) with(work func()) { b.mu.Lock(); work(); b.mu.Unlock() }\n"
    callers = "".join(method("b.with(func() { b.n++ })", name=f"Add{n}") for n in range(70))
    report = scan(HEAD + helper + callers + method("b.with(func() { b.Set(1) })"))
    assert [(f.rule, f.reasons[0].code) for f in report.findings] == [
        ("double-lock", "many-targets")
    ]


@pytest.mark.parametrize(
    ("work", "rule"), [("b.n++", "lock-contract"), ("b.hits++", "unguarded-access")]
)
def test_a_race_beside_a_broken_contract_draws_one_comment_in_a_scan(work, rule):
    callee = f"\n// bump must be called with b.mu held.\nfunc (b *Box) bump() {{ {work} }}\n"
    head = HEAD.replace("n  int", "n, hits int") + callee + locked("b.n++", name="Add")
    assert drawn(scan(head + method("b.n += 2", "b.bump()"))) == [rule]


def test_the_victim_is_named():
    [finding] = comments(scan(SLEEPY))
    assert "`Box.Set`" in finding.detail
    assert [waiter.function for waiter in finding.waiters] == ["Box.Set"]


def test_a_marker_on_a_mutex_covers_all_its_regions():
    marker = "mu sync.RWMutex //locksight:ignore blocking-under-lock drains take turns"
    report = scan((SLEEPY + locked("time.Sleep(time.Hour)")).replace("mu sync.RWMutex", marker))
    assert (report.findings, len(report.suppressed)) == ((), 2)


def test_a_wait_that_arrives_with_its_lock_is_a_note():
    head = HEAD + locked("if time.Now().IsZero() { time.Sleep(time.Minute) }")
    [note] = review("package app\n", head).findings
    assert (note.severity, note.reasons[-1].code) == ("note", "nothing-worsened")
