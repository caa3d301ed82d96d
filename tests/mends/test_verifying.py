"""A mend is offered only once it has been tried, and trying costs as little as it can."""

from collections import Counter
from dataclasses import replace

import pytest

import rules
from rules.changes import mending
from rules.mends.verifying import Case, Standing, Verifier
from tests.mends.applying import TOGETHER
from tests.rules.harness import Tree, comments, scan
from tests.rules.samples import HEAD, SLEEPY, method
from tests.rules.test_caching import Memory
from tests.support import mend

UPGRADE = method("b.mu.RLock()", "defer b.mu.RUnlock()", "b.n++")
WRONG_MODE = ("b.mu.RLock()", "defer b.mu.Unlock()")
INVERTS = """package app

import "sync"

type Pair struct {
	a, b  sync.Mutex
	items map[int]int
}

func (p *Pair) Put() {
	p.a.Lock()
	defer p.a.Unlock()
	p.items[0]++
	p.b.Lock()
	p.b.Unlock()
}

func (p *Pair) Drop() {
	p.b.Lock()
	defer p.b.Unlock()
	delete(p.items, 0)
}

func (p *Pair) Clear() {
	p.a.Lock()
	defer p.a.Unlock()
	delete(p.items, 1)
}
"""
NESTED = """package app

import "sync"

type Table struct {
	mu         sync.Mutex
	rows, keys map[int]int
}

func (t *Table) Put() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rows[0]++
	t.keys[0]++
}

func (t *Table) DropRow() {
	delete(t.rows, 0)
}

func (t *Table) DropKey() {
	delete(t.keys, 0)
	t.DropRow()
}
"""


@pytest.fixture
def trials(monkeypatch):
    """The trees that are analysed for the sake of mends."""
    seen, analyse = [], mending._analyse
    monkeypatch.setattr(mending, "_analyse", lambda tried: seen.append(tried) or analyse(tried))
    return seen


def offered(report):
    return [finding.function for finding in report.findings if finding.mend]


@pytest.mark.parametrize("disabled", [frozenset(), frozenset({"lock-order"})])
def test_a_mend_that_would_deadlock_is_tried_and_withheld(disabled, trials):
    [finding] = comments(scan(INVERTS, disabled=disabled))
    assert (finding.function, finding.mend, len(trials)) == ("Pair.Drop", None, 1)
    harmless = INVERTS.replace("\tp.b.Lock()\n\tp.b.Unlock()\n", "")
    assert offered(scan(harmless, disabled=disabled)) == ["Pair.Drop"]


def test_a_bad_mend_does_not_cost_its_batch_theirs():
    assert offered(scan({"a.go": INVERTS, "b/b.go": HEAD + UPGRADE})) == ["Box.Run"]


def test_mends_that_clash_are_not_both_applied():
    assert offered(scan(NESTED)) == ["Table.DropRow", "Table.DropKey"]
    assert offered(rules.scan(Tree(NESTED), TOGETHER)) == ["Table.DropRow"]


def test_nothing_is_tried_without_a_mendable_finding(trials):
    assert comments(scan(SLEEPY))
    assert comments(scan(HEAD + UPGRADE, mending=rules.Mending(select=lambda findings: ())))
    assert trials == []


def test_mends_of_different_locks_share_one_trial(trials):
    sources = {f"p{n}/a.go": HEAD + UPGRADE for n in range(5)}
    assert len(offered(rules.scan(Tree(sources), TOGETHER))) == 5
    assert len(trials) == 1


def test_mends_of_one_lock_are_tried_apart_and_only_so_many(trials):
    source = HEAD + "".join(method(*WRONG_MODE, name=f"Run{n}") for n in range(17))
    assert len(offered(scan(source))) == len(trials) == 16


def test_a_trial_is_cached(trials):
    cache, tree = Memory(), Tree(HEAD + UPGRADE)
    assert rules.scan(tree, cache=cache) == rules.scan(tree, cache=cache) == rules.scan(tree)
    assert len(trials) == 2


def test_a_trial_in_another_process_gives_the_same(monkeypatch):
    expected = scan(HEAD + UPGRADE)
    monkeypatch.setattr(mending, "_FUNCTIONS_WORTH_A_FORK", 0)
    monkeypatch.setattr(mending, "usable_cores", lambda: 2)
    assert scan(HEAD + UPGRADE) == expected


def test_a_trial_that_runs_out_of_memory_costs_only_the_mend(monkeypatch):
    def exhausted(tried):
        raise MemoryError

    [expected] = scan(HEAD + UPGRADE).findings
    monkeypatch.setattr(mending, "_analyse", exhausted)
    assert scan(HEAD + UPGRADE).findings == (replace(expected, mend=None),) != (expected,)


def test_two_findings_that_share_a_bad_mend_both_go_without():
    faults = [Standing("r", "T.mu", unit, "", "", 1, True, (unit,)) for unit in ("T.a", "T.b")]
    worse = Standing("other", "T.mu", "T.a", "", "", 0, True, ("T.a",))
    cases = [Case(Counter([fault.subject]), [mend(1, 1, "new")]) for fault in faults]
    assert Verifier(lambda _: [worse], faults, []).each_alone(cases, 4) == []


def test_a_function_whose_caller_must_hold_the_lock_is_not_made_to_take_it():
    source = """package app
import ("sync"; "time")
type Fuse struct {
	mu sync.Mutex
	// +checklocks:mu
	blown bool
}
// +checklocks:f.mu
func (f *Fuse) reset() {
	f.blown = false
}
func (f *Fuse) Blow() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.blown = true
	time.AfterFunc(time.Second, f.reset)
}
"""
    found = comments(scan(source))
    assert "unguarded-access" in [finding.rule for finding in found]
    assert not any(finding.mend for finding in found)
