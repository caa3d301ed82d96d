import pytest

from tests.diagnosis.recorded import DEPOT, diagnosed, dump, parties

CYCLE = {("Shelf.Count", "Shelf.mu", "Ledger.mu"), ("Ledger.Record", "Ledger.mu", "Shelf.mu")}
CHANNEL = {("Dock.Load", None, "Dock.mu"), ("Dock.count", "Dock.mu")}
ACCOUNTS = {("Account.Deposit", "Account.mu", "Account.mu")}
EXPORT = {("Prices.Export", None, "Prices.mu")}
TIMEOUT = {("TestAuditOfLockedShelf", None, "Shelf.mu"), ("Shelf.Count", "Shelf.mu", "Ledger.mu")}
HANGS = {
    "cycle": ("deadlock", CYCLE),
    "cycle-debug1": ("deadlock", CYCLE),
    "cycle-debug2": ("deadlock", CYCLE),
    "cycle-sigquit": ("deadlock", CYCLE),
    "cycle-trimpath": ("deadlock", CYCLE),
    "channel": ("deadlock", CHANNEL),
    "channel-debug1": ("deadlock", CHANNEL),
    "accounts": ("deadlock", ACCOUNTS),
    "accounts-debug1": ("deadlock", ACCOUNTS),
    "test-timeout": ("deadlock", TIMEOUT),
    "test-timeout-json": ("deadlock", TIMEOUT),
    "deferred": ("deadlock", {("Ledger.Record", "Ledger.mu", "Ledger.mu")}),
    "generic": ("deadlock", {("Bin.Put", "Bin.mu", "Bin.mu")}),
    "iterator": ("deadlock", {("Bin.Put", "Bin.mu", "Bin.mu")}),
    "once": ("deadlock", {("Dock.Open", "Dock.open", "Dock.open")}),
    "reader": ("deadlock", {("Prices.Of", "Prices.mu", "Prices.mu"), ("Prices.Set", "Prices.mu")}),
    "export": ("holder", EXPORT),
    "export-debug1": ("holder", EXPORT),
    "gate": ("holder", {("Gate.Jam", None, "Gate.mu")}),
    "docks-unoptimised": ("holder", {("Dock.Inspect", None, "Dock.mu")}),
    "leak": ("no-holder", {("Ledger.Record", "Ledger.mu")}),
    "go-deadlock-recursive": ("deadlock", {("Yard.Enter", "Yard.mu", "Yard.mu")}),
    "go-deadlock-timeout": ("holder", {("Yard.Await", None, "Yard.mu")}),
    "go-deadlock-gone": ("no-holder", {("Yard.Enter", "Yard.mu")}),
    "go-deadlock-order": (
        "lock-order",
        {("Yard.Unload", "Crane.mu", "Yard.mu"), ("Yard.Enter", "Yard.mu", "Crane.mu")},
    ),
}


@pytest.mark.parametrize("name", HANGS)
def test_a_hang_names_who_holds_and_who_wants(name):
    diagnosis = diagnosed(dump(name))
    [problem] = diagnosis.problems
    assert (problem.kind, parties(problem)) == HANGS[name]
    assert diagnosis.mismatches == ()


def test_a_cycle_has_its_finding_and_folds_those_behind_it():
    [problem] = diagnosed(dump("cycle")).problems
    assert problem.cycle == (6, 7)
    assert [finding.rule for finding in problem.findings] == ["lock-order"]
    assert [(len(each.alike), each.held_by) for each in problem.waiters] == [(4, (6,))]


def test_readers_are_stuck_behind_the_waiting_writer():
    [problem] = diagnosed(dump("export")).problems
    assert {each.function: each.behind for each in problem.waiters} == {
        "Prices.Of": 7,
        "Prices.Set": None,
    }


def test_a_lock_that_nobody_holds_is_traced_to_its_leak():
    [problem] = diagnosed(dump("leak")).problems
    assert {stop.function for stop in problem.left_locked} == {"Ledger.Withdraw"}
    assert [finding.rule for finding in problem.findings] == ["lock-leak"]


def test_a_holder_that_the_dump_leaves_open_is_not_guessed():
    [problem] = diagnosed(dump("docks")).problems
    assert not problem.is_certain
    assert "goroutine 18 or 19" in problem.message


def test_a_goroutine_that_waits_on_a_condition_holds_nothing():
    diagnosis = diagnosed(dump("idle"))
    assert (diagnosis.problems, diagnosis.blocked, diagnosis.goroutines) == ((), (), 2)


def test_a_race_names_the_field_its_guard_and_the_side_without_it():
    def told(race):
        lacking = {side.function for side in race.parties if side.goroutine in race.lacking}
        return race.field, race.guard, lacking

    assert [told(race) for race in diagnosed(dump("races") + dump("map-write")).problems] == [
        ("Prices.margin", "Prices.mu", {"Prices.Margin"}),
        ("Prices.hits", "Prices.mu", {"Prices.Hit"}),
        ("Prices.name", None, set()),
        ("Bin.items", "Bin.mu", {"Bin.Peek"}),
        ("seen", None, set()),
    ]


def test_an_ignore_marker_does_not_hide_what_really_happened():
    leak = "\tif n > l.total {\n\t\treturn false"
    marked = DEPOT["stock/ledger.go"].replace(leak, f"{leak} //locksight:ignore lock-leak is meant")
    [problem] = diagnosed(dump("leak"), DEPOT | {"stock/ledger.go": marked}).problems
    assert [finding.rule for finding in problem.findings] == ["lock-leak"]
    assert "hides its finding" in problem.detail


WRAPPED = """package main

import "sync"

type store struct{ mu sync.Mutex }

func (s *store) lock()   { s.mu.Lock() }
func (s *store) unlock() { s.mu.Unlock() }

func (s *store) Nap(c chan int) {
\ts.lock()
\tdefer s.unlock()
\t<-c
}

func (s *store) Touch() {
\ts.lock()
\ts.unlock()
}
"""
WRAPPED_DUMP = """goroutine 1 [sync.Mutex.Lock]:
sync.(*Mutex).Lock(...)
\t/go/src/sync/mutex.go:46
main.(*store).lock(...)
\t/src/a.go:7
main.(*store).Touch(0xc000010000)
\t/src/a.go:17 +0x4b

goroutine 5 [chan receive]:
main.(*store).Nap(0xc000010000, 0xc000020000)
\t/src/a.go:13 +0x7c
"""


def test_who_locks_through_a_wrapper_is_named_and_not_the_wrapper():
    [problem] = diagnosed(WRAPPED_DUMP, {"a.go": WRAPPED}).problems
    assert parties(problem) == {("store.Nap", None, "store.mu")}
    assert [each.function for each in problem.waiters] == ["store.Touch"]


IN_A_HELPER = """goroutine 7 [sync.Mutex.Lock]:
sync.(*Mutex).Lock(...)
\t/go/src/sync/mutex.go:46
example.com/depot/stock.locked(0x0?, 0x0?)
\t/depot/stock/bins.go:47 +0x7b
example.com/depot/stock.(*Account).Pay(...)
\t/depot/stock/bins.go:53
"""
IN_A_HELPER_BY_GO_DEADLOCK = """POTENTIAL DEADLOCK: Recursive locking:
current goroutine 1 lock 0x1de8a8fa6000
stock/bins.go:61 stock.(*Account).Deposit { a.mu.Lock() } <<<<<
stock/bins.go:56 stock.(*Account).Pay.func1 { to.Deposit(n) }
stock/bins.go:49 stock.locked { work() }
stock/bins.go:53 stock.(*Account).Pay { locked(&a.mu, func() { }

Previous place where the lock was grabbed (same goroutine)
stock/bins.go:47 stock.locked { mu.Lock() } <<<<<
stock/bins.go:53 stock.(*Account).Pay { locked(&a.mu, func() { }

"""


def test_a_goroutine_inside_a_locking_helper_wants_the_lock_that_its_caller_names():
    [problem] = diagnosed(f"{dump('accounts')}\n{IN_A_HELPER}").problems
    assert [(each.function, each.wants) for each in problem.waiters] == [("locked", "Account.mu")]


def test_go_deadlock_s_report_of_a_locking_helper_names_the_callers_lock():
    [problem] = diagnosed(IN_A_HELPER_BY_GO_DEADLOCK).problems
    assert parties(problem) == ACCOUNTS
