"""A change takes a lock away where something else keeps goroutines apart, however that is spelt."""

import pytest

from tests.rules.harness import comments, review

HEAD = """package app

import (
	"bufio"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

type Mill struct {
	mu     sync.Mutex
	sacks  []int
	ctx    context.Context
	lines  *bufio.Scanner
	quit   chan struct{}
	flag   bool
	atom   atomic.Bool
	number int32
}

func (m *Mill) named() *Mill { return m }

func (m *Mill) more() bool { return len(m.quit) == 0 }
"""
LOCK, UNLOCK = "m.mu.Lock()", "m.mu.Unlock()"


def is_commented(source):
    """`LOCK` and `UNLOCK` stand in the base only."""
    base = source.replace("UNLOCK", UNLOCK).replace("LOCK", LOCK)
    head = source.replace("UNLOCK", "").replace("LOCK", "")
    return bool(comments(review(HEAD + base, HEAD + head)))


def owned_by(start, run=""):
    return f"""
func New() *Mill {{ m := &Mill{{}}; {start}; return m }}
func (m *Mill) run() {{ {run} }}
func (m *Mill) grind() {{ LOCK
	m.sacks = append(m.sacks, 1)
	UNLOCK }}
"""


@pytest.mark.parametrize(
    "loop",
    [
        "for range time.NewTicker(time.Second).C",
        "for m.ctx.Err() == nil",
        "for !m.atom.Load()",
        "for m.lines.Scan()",
        "for m.more()",
    ],
)
@pytest.mark.parametrize(
    ("start", "races"),
    [("go m.run()", False), ("m.grind(); go m.run()", False), ("go m.run(); m.grind()", True)],
)
def test_one_lasting_goroutine_needs_no_lock(loop, start, races):
    assert is_commented(owned_by(start, f"{loop} {{ m.grind() }}")) == races


def test_a_goroutine_that_works_through_its_own_input_is_one_of_many():
    start = "func (m *Mill) Feed(in *bufio.Scanner) { go func() { for in.Scan() { m.grind() } }() }"
    assert is_commented(owned_by("") + start)


def test_an_atomic_flag_that_is_tested_before_locking_keeps_nobody_out():
    source = f"""
func (m *Mill) Add() {{ if atomic.LoadInt32(&m.number) == 1 {{ return }}
	{LOCK}; defer {UNLOCK}; m.sacks = append(m.sacks, 1) }}
func (m *Mill) Close() {{ atomic.StoreInt32(&m.number, 1)
	LOCK
	m.sacks = nil
	UNLOCK }}
"""
    assert is_commented(source)


@pytest.mark.parametrize(("around", "races"), [("{}", False), ("for range 2 {{ {} }}", True)])
def test_a_library_can_supply_the_loop(around, races):
    start = around.format("go wait.Until(m.grind, time.Second, m.quit)")
    assert is_commented(owned_by(start)) == races


@pytest.mark.parametrize(
    ("is_closed", "claim"),
    [
        ("m.flag", "was := m.flag; m.flag = true; if was {BAIL}"),
        ("m.atom.Load()", "if m.atom.Load() {BAIL}; m.atom.Store(true)"),
        ("m.atom.Load()", "if m.atom.Swap(true) {BAIL}"),
        ("m.atom.Load()", "if !m.atom.CompareAndSwap(false, true) {BAIL}"),
        (
            "atomic.LoadInt32(&m.number) != 0",
            "if !atomic.CompareAndSwapInt32(&m.number, 0, 1) {BAIL}",
        ),
    ],
)
@pytest.mark.parametrize("can_reopen", [False, True])
def test_whoever_closes_for_good_needs_no_lock_afterwards(is_closed, claim, can_reopen):
    reopen = "m.flag = false; m.atom.Store(false); atomic.StoreInt32(&m.number, 0)"
    source = f"""
func (m *Mill) Add() {{ {LOCK}; defer {UNLOCK}
	if {is_closed} {{ return }}
	m.sacks = append(m.sacks, 1) }}
func (m *Mill) Open() {{ {LOCK}; defer {UNLOCK}; {reopen * can_reopen} }}
func (m *Mill) Close() {{ {LOCK}
	{claim.replace("BAIL", f"{UNLOCK}; return")}
	{UNLOCK}
	LOCK
	m.sacks = nil
	UNLOCK }}
"""
    assert is_commented(source) == can_reopen


@pytest.mark.parametrize(("maker", "races"), [("new(Mill).named()", False), ("old.named()", True)])
def test_an_object_stays_new_through_a_method_that_returns_it(maker, races):
    source = f"""
func (m *Mill) Add() {{ {LOCK}; defer {UNLOCK}; m.sacks = append(m.sacks, 1) }}
func Make(old *Mill) {{ m := {maker}
	LOCK
	m.sacks = nil
	UNLOCK }}
"""
    assert is_commented(source) == races


def test_a_variable_can_pass_through_many_such_methods():
    source = f"""
func (m *Mill) Add() {{ {LOCK}; defer {UNLOCK}; m.sacks = append(m.sacks, 1) }}
func Make(m *Mill) {{ {"m = m.named(); " * 40}
	LOCK
	m.sacks = nil
	UNLOCK }}
"""
    assert is_commented(source)
