"""Faults whose obvious mend would do harm, or leave the fault in place."""

import pytest

from tests.rules.harness import as_if_new, comments, review, scan
from tests.rules.samples import HEAD, locked, method

FIELDS = "n int\n\tseen map[int]bool\n\tlist []int\n\taux sync.Mutex"
BOX = HEAD.replace("n  int", FIELDS).replace('"time"', '"fmt"\n\t"io"\n\t"os"\n\t"time"')
BOX += locked("b.seen[1] = true", "b.list = append(b.list, 1)", "b.n++", name="Add")
BOX += locked("println(b.seen[1], b.list[0], b.n)", name="Show")
SWEEP = method("if b.seen[0] {", "delete(b.seen, 1)", "}", name="sweep") + locked(
    "b.sweep()", name="Tidy"
)
READ_LOCK = "b.mu.RLock()", "defer b.mu.RUnlock()"


def only_comment(added, base=BOX):
    [found] = comments(review(base, base + added))
    return found


def line(number, base=BOX):
    """Of a statement of the method that is added."""
    return base.count("\n") + 2 + number


def returning(result, *statements):
    return method(*statements).replace("Run()", f"Run() {result}")


@pytest.mark.parametrize(
    ("statement", "verb"),
    [
        ("go b.sweep()", "Start"),
        ("time.AfterFunc(time.Hour, b.sweep)", "Pass"),
        ("defer b.sweep()", "Defer"),
    ],
)
def test_a_call_that_runs_later_needs_a_hold_of_its_own(statement, verb):
    found = only_comment(method(statement), BOX + SWEEP)
    assert found.advice == f"{verb} a function that holds `Box.mu` while it calls `Box.sweep`."


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            method("println(b.seen[2])", "for range b.seen {", "}", "for range b.seen {", "}"),
            f"Hold `Box.mu` from line {line(1)} to line {line(5)}.",
        ),
        (
            returning("int", "b.mu.Lock()", "b.n++", "b.mu.Unlock()", "return b.n"),
            f"Make the uses on lines {line(2)} and {line(4)} in one hold of `Box.mu`, in place "
            f"of taking it on line {line(1)}.",
        ),
        (
            method("if !b.seen[1] {", "b.Add()", "}"),
            f"Make the test and the call on line {line(2)} in one hold of `Box.mu`, with a "
            "variant of `b.Add` that does not lock.",
        ),
        (returning("map[int]bool", "return b.seen"), "Return a copy that is made under `Box.mu`."),
        (
            method("fmt.Fprintln(os.Stdout, b.seen)"),
            "Copy it under `Box.mu` first, and make the call with the copy.",
        ),
        (
            method("fmt.Fprintln(os.Stdout, b.seen[1])"),
            f"Hold `Box.mu` just for the read on line {line(1)}.",
        ),
        # What is added during the loop would be lost.
        (
            method(
                "for key := range b.seen {",
                "fmt.Fprintln(os.Stdout, key)",
                "}",
                "b.mu.Lock()",
                "clear(b.seen)",
                "b.mu.Unlock()",
            ),
            "",
        ),
        (method("if b == nil || b.seen[1] {", "println()", "}"), ""),
    ],
)
def test_a_missing_hold_covers_all_that_belongs_together(code, expected):
    assert only_comment(code).advice == expected


def test_no_lock_for_a_goroutine_whose_starter_reads_its_output_under_that_lock():
    fill = "func (b *Box) fill(w io.Writer) {\n\tn := len(b.seen)\n\tb.seen[n] = true\n}\n"
    found = only_comment(fill + locked("r, w := io.Pipe()", "go b.fill(w)", "io.ReadAll(r)"))
    assert (found.advice, found.mend) == ("", None)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            returning(
                "int", "b.mu.Lock()", "if b.n > 0 {", "return b.n", "}", "b.mu.Unlock()", "return 0"
            ),
            "Defer `Unlock` before the `return`, whose results need the lock.",
        ),
        (
            method("b.mu.RLock()", "if b.n > 0 {", "return", "}", "b.mu.RUnlock()"),
            "Call `RUnlock` before the `return`.",
        ),
        (
            method("for {", "b.mu.Lock()", "if b.n > 0 { break }", "b.mu.Unlock()", "}", "b.n = 0"),
            "",
        ),
        (method("b.mu.RLock()", "defer b.mu.Lock()", "println(b.n)"), "Defer `RUnlock`."),
        (
            locked("if b.n > 0 {", "b.mu.Unlock()", "return", "}"),
            f"Remove the unlock on line {line(4)}.",
        ),
        (
            method("b.mu.RLock()", "defer b.mu.Unlock()", "b.n++"),
            f"Take the write lock on line {line(1)}.",
        ),
        (
            method(*READ_LOCK, "b.n++"),
            f"Take the write lock on line {line(1)}, and release it with `Unlock` on line "
            f"{line(2)}.",
        ),
        (method(*READ_LOCK, "b.n++", 'os.Remove("x")'), ""),
        (
            method("b.mu.Lock()", 'os.Remove("x")', "b.mu.Lock()", "b.n++", "b.mu.Unlock()"),
            f"An unlock seems to be missing before line {line(2)}.",
        ),
        (method(*READ_LOCK, 'os.Remove("x")', "b.mu.Lock()", "b.mu.Unlock()"), ""),
        # The update would be lost.
        (method(*READ_LOCK, "next := b.n + 1", "b.Set(next)"), ""),
    ],
)
def test_advice_on_a_pair_of_calls_keeps_the_rest_of_the_function_right(code, expected):
    assert only_comment(code).advice == expected


def test_a_flag_that_guards_a_close_is_written_before_the_unlock():
    head = HEAD.replace("n  int", "n int\n\tisOpen bool\n\tstop, done chan int")
    head += method("defer close(b.done)", "<-b.stop", "b.Set(0)", name="serve")
    head += locked("b.isOpen = true", "go b.serve()", name="Open")
    head += locked("if !b.isOpen { return }", "close(b.stop)", "<-b.done", "b.isOpen = false")
    [found] = comments(as_if_new(scan(head)))
    assert found.advice.startswith("Write `b.isOpen` and copy what is needed while locked")


def test_a_waiter_that_tests_before_it_locks_must_change_too():
    source = """package app
import ("sync"; "sync/atomic")
type Bell struct { mu sync.Mutex; rung *sync.Cond; isOver atomic.Bool }
func New() *Bell { b := &Bell{}; b.rung = sync.NewCond(&b.mu); return b }
func (b *Bell) End() {
	b.isOver.Store(true)
	b.rung.Broadcast()
}
func (b *Bell) Await() {
	for !b.isOver.Load() {
		b.mu.Lock()
		b.rung.Wait()
		b.mu.Unlock()
	}
}
"""
    [found] = comments(scan(source))
    assert "have `Bell.Await` test its condition" in found.advice
    assert found.mend is None


def test_a_map_of_maps_needs_a_deep_copy_unless_a_caller_writes_to_it():
    head = HEAD.replace("n  int", "n int\n\trooms map[int]map[int]bool")
    head += locked("b.rooms[1] = map[int]bool{}", name="Add")
    head += locked("return b.rooms").replace("Run()", "All() map[int]map[int]bool")
    plain, written = (comments(scan(head + more)) for more in ("", method("b.All()[2] = nil")))
    assert [found.advice for found in plain] == ["Return a deep copy that is made under the lock."]
    assert [found.advice for found in written if found.rule == "guarded-escape"] == [""]


def test_no_mend_that_locks_in_a_goroutine_after_its_starter_has_cleared_the_field():
    found = only_comment(locked("go func() { println(b.seen[1]) }()", "b.seen = nil"))
    assert found.mend is None


def test_no_advice_to_release_ahead_of_a_line_that_also_reads_guarded_state():
    base = BOX + returning("int", "b.aux.Lock()", "defer b.aux.Unlock()", "return 1")
    back = "b.aux.Lock()", "b.Set(1)", "b.aux.Unlock()"
    base += "".join(method(*back, name=f"Back{n}") for n in range(3))
    alone, beside = (locked(f"println({n}, b.Run())", name="Tell") for n in ("1", "b.n"))
    assert only_comment(alone, base).advice.startswith("Release")
    assert not only_comment(beside, base).advice.startswith("Release")


def test_every_read_lock_that_shares_an_unlock_is_named():
    gap = "if b.n > 0 {", "b.n = 0", "b.mu.RUnlock()", "println()", "b.mu.RLock()", "}"
    found = only_comment(method("b.mu.RLock()", *gap, "b.mu.RUnlock()"))
    assert found.advice.startswith(f"Take the write lock on lines {line(1)} and {line(6)}, and")


@pytest.mark.parametrize(
    ("header", "start"),
    [("for {", "Take the lock inside the loop"), ("for range b.seen {", "Copy what the loop")],
)
def test_a_lock_moves_into_a_ticking_loop_only_if_the_loop_itself_does_not_need_it(header, start):
    code = locked("tick := time.NewTicker(time.Minute)", header, "<-tick.C", "}")
    [found] = comments(as_if_new(scan(BOX + code)))
    assert found.advice.startswith(start)
