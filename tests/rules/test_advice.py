import pytest

from tests.rules.harness import as_if_new, comments, review, scan
from tests.rules.samples import HEAD, locked, method


def advice(source, rule):
    return [finding.advice for finding in comments(as_if_new(scan(source))) if finding.rule == rule]


def test_a_lock_that_came_with_its_release_is_released_by_that():
    source = HEAD + method("b.mu.Lock()", "b.n++", "return func() { b.mu.Unlock() }", name="Hold")
    source = source.replace("Hold()", "Hold() func()", 1)
    source += method("done := b.Hold()", "if b.n > 1 {", "return", "}", "done()")
    assert advice(source, "lock-leak") == ["Call `done` before the `return`."]


def test_no_advice_to_hold_a_lock_that_a_callee_on_that_line_takes():
    base = HEAD + locked("b.n++", name="Wait")
    lines = "b.n++", "b.n += b.Wait()"
    safe, mixed = (comments(review(base, base + method(line)))[0] for line in lines)
    assert (safe.advice[:4], mixed.advice[:26]) == ("Hold", "Get the value into a local")


@pytest.mark.parametrize(("work", "is_given"), [("println(key)", True), ("b.Set(key)", False)])
def test_no_advice_to_hold_a_lock_around_a_loop_that_takes_it(work, is_given):
    head = HEAD.replace("n  int", "n int\n\tseen map[int]bool") + locked(
        "b.seen[1] = true", name="Add"
    )
    [given] = advice(head + method("for key := range b.seen {", work, "}"), "unguarded-access")
    assert given.startswith("Hold") == is_given


@pytest.mark.parametrize(
    ("end", "start"), [("b.n = 0", "Copy what"), ("close(b.out)", "Don't just")]
)
def test_no_advice_to_send_unlocked_on_a_channel_that_is_closed_under_the_lock(end, start):
    head = HEAD.replace("n  int", "n int\n\tout chan int") + locked("b.out <- 1")
    head += "func (b *Box) Out() <-chan int { return b.out }\n"
    [given] = advice(head + locked(end, name="End"), "blocking-under-lock")
    assert given.startswith(start)


@pytest.mark.parametrize(("others", "is_offered"), [(0, True), (1, False)])
def test_an_order_is_turned_round_only_if_nobody_else_keeps_to_it(others, is_offered):
    head = HEAD.replace("n  int", "n int\n\taux sync.Mutex")
    head += "".join(
        locked("b.aux.Lock()", "b.aux.Unlock()", name=f"A{n}") for n in range(1 + others)
    )
    back = "b.aux.Lock()", "b.mu.Lock()", "b.mu.Unlock()", "b.aux.Unlock()"
    head += "".join(method(*back, name=f"B{n}") for n in range(3))
    [given] = advice(head, "lock-order")
    assert (given == "Take `Box.aux` before `Box.mu`.") == is_offered


def test_no_advice_to_lock_first_what_is_looked_up_under_the_other_lock():
    head = HEAD.replace("n  int", "n int\n\tlids []*Lid") + "type Lid struct{ mu sync.Mutex }\n"
    head += locked("lid := b.lids[0]", "lid.mu.Lock()", "lid.mu.Unlock()")
    back = "b.lids[1].mu.Lock()", "b.Set(1)", "b.lids[1].mu.Unlock()"
    head += "".join(method(*back, name=f"B{n}") for n in range(3))
    assert advice(head, "lock-order") == ["Release `Box.mu` before line 25."]


@pytest.mark.parametrize(("later", "start"), [("println()", "Release"), ("b.n++", "Take these")])
def test_no_advice_to_release_a_lock_whose_state_is_still_needed(later, start):
    head = HEAD.replace("n  int", "n int\n\taux sync.Mutex")
    head += method("b.aux.Lock()", "b.aux.Unlock()", name="log") + locked("b.log()", later)
    back = "b.aux.Lock()", "b.mu.Lock()", "b.mu.Unlock()", "b.aux.Unlock()"
    head += "".join(method(*back, name=f"B{n}") for n in range(3))
    [given] = advice(head, "lock-order")
    assert given.startswith(start)


@pytest.mark.parametrize(("later", "is_warned"), [("println()", False), ("b.n = 0", True)])
def test_advice_to_wait_unlocked_names_what_must_be_checked_again(later, is_warned):
    head = HEAD.replace("n  int", "n int\n\tdone chan int") + locked("<-b.done", later)
    [given] = advice(head + locked("b.done <- 1", name="End"), "blocking-under-lock")[:1]
    assert given.endswith("before writing `b.n`.") == is_warned


GETTER = "func (b *Box) Get() int {\n\tb.mu.RLock()\n\tdefer b.mu.RUnlock()\n\treturn b.n\n}\n"
READ_LOCK = "b.mu.RLock()", "defer b.mu.RUnlock()"
RELAY = method("b.Set(1)", name="relay")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (locked("b.Set(1)"), "In `Box.Run`, use a variant of `Box.Set` that does not lock."),
        # The variant would write under a read lock.
        (method(*READ_LOCK, "b.Set(1)"), "Call `b.Set` after unlocking."),
        (method(*READ_LOCK, "b.Set(1)", "println(b.n)"), ""),
        # The variant would run unlocked for the helper's other caller.
        (RELAY + locked("b.relay()") + method("b.relay()", name="Free"), "Call `b.relay` after"),
        (RELAY + locked("b.relay()", "b.n++") + method("b.relay()", name="Free"), ""),
        # The variant would take the lock all the same.
        (
            method("b.mu.Lock()", "b.mu.Unlock()", "b.Set(1)", name="twice")
            + locked("b.twice()", "b.n++"),
            "",
        ),
    ],
)
def test_a_double_lock_gets_the_one_mend_that_is_safe(code, expected):
    given = advice(HEAD + code, "double-lock")[0]
    assert (given[: len(expected)], bool(given)) == (expected, bool(expected))


@pytest.mark.parametrize(("first", "is_given"), [("Lock", True), ("RLock", False)])
def test_a_second_acquisition_is_spare_only_if_the_first_is_as_strong(first, is_given):
    inner = "b.mu.Lock()", "b.n++", "b.mu.Unlock()"
    code = method(f"b.mu.{first}()", f"defer b.mu.{first.replace('Lock', 'Unlock')}()", *inner)
    [given] = advice(HEAD + code, "double-lock")
    assert given.startswith("Remove") == is_given


@pytest.mark.parametrize(("work", "is_given"), [("println()", True), ("time.Sleep(1)", False)])
def test_no_write_lock_is_proposed_for_a_hold_that_waits(work, is_given):
    [found] = comments(scan(HEAD + method(*READ_LOCK, "b.n++", work)))
    assert (found.advice.startswith("Take the write"), bool(found.mend)) == (is_given, is_given)


def test_no_advice_to_hold_a_lock_that_another_package_keeps_to_itself():
    own = HEAD.replace("n  int", "n int\n\tSeen map[int]bool") + locked("b.Seen[1] = true")
    user = 'package user\nimport "example.com/app"\nfunc Add(b *app.Box) { b.Seen[2] = true }\n'
    [given] = advice({"a.go": own, "user/a.go": user}, "unguarded-access")
    assert given.startswith("`Box.mu` can't be named here")


@pytest.mark.parametrize("is_tested_first", [True, False])
def test_no_lock_is_proposed_ahead_of_the_nil_check_of_its_object(is_tested_first):
    base = (
        HEAD + "func (b *Box) size() int {\n\tif b == nil {\n\t\treturn 0\n\t}\n\treturn b.n\n}\n"
    )
    base += "".join(locked("b.n += b.size()", name=f"Add{n}") for n in range(6))
    lines = ["\tif b == nil {\n\t\treturn\n\t}\n", "\tprintln(b.size())\n"]
    body = "".join(lines if is_tested_first else lines[::-1])
    [found] = comments(review(base, f"{base}func Show(b *Box) {{\n{body}}}\n"))
    assert (bool(found.advice), bool(found.mend)) == (is_tested_first, is_tested_first)


def test_a_call_that_was_moved_out_of_the_lock_is_not_put_back():
    head = HEAD.replace("n  int", "n int\n\tcalls int\n\ttell func(int)")
    first = "b.mu.Lock()", "b.calls++"
    before, after = ("b.tell(b.n)", "b.mu.Unlock()"), ("b.mu.Unlock()", "b.tell(b.n)")
    [found] = comments(review(head + method(*first, *before), head + method(*first, *after)))
    assert (found.advice[:25], found.mend) == ("Hold `Box.mu` just for th", None)


def test_a_comment_that_stands_on_another_line_names_the_line_of_its_fault():
    head = HEAD.replace("n  int", "n int\n\tseen map[int]bool") + method("println(b.seen[1])")
    [found] = comments(review(head, head + locked("b.seen[1] = true", name="Add")))
    fault = head.count("\n") - 1
    assert found.line > fault
    lead = f"That is in `Box.Run`, on line {fault}, and this changed line races with it."
    assert found.detail.startswith(lead)
    assert found.advice == f"Hold `Box.mu` just for the read on line {fault}."


def test_a_lock_that_is_taken_away_is_not_blamed_on_a_writer_that_also_changes():
    head = HEAD.replace("n  int", "n int\n\tseen map[int]bool")
    base = head + locked("println(b.seen[1])") + locked("b.seen[1] = true", name="Add")
    head += method("println(b.seen[1])") + locked("b.seen[2] = true", name="Add")
    [found] = comments(review(base, head))
    assert "b.seen[1]" in head.splitlines()[found.line - 1]


def test_a_read_beside_a_call_that_locks_is_to_be_made_first():
    head = HEAD.replace("n  int", "n int\n\tseen map[int]bool")
    head += locked("b.seen[1] = true", name="Add")
    head += "func (b *Box) Size() int { b.mu.Lock(); defer b.mu.Unlock(); return len(b.seen) }\n"
    [found] = comments(scan(head + method("println(b.seen[1], b.Size())")))
    assert found.advice.startswith("Copy what is needed under `Box.mu` first")


def test_an_asserted_value_goes_by_its_own_name():
    head = HEAD.replace("n  int", "n int\n\tseen map[int]bool") + locked("b.seen[1] = true")
    head += "func Fill(item any) {\n\tbox := item.(*Box)\n\tbox.seen[2] = true\n}\n"
    [found] = scan(head).findings
    assert found.message.startswith("`box.seen` is written")


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("func (b Box) Size() int { return 1 }", "Use a pointer receiver."),
        ("func (b Box) Add() { b.mu.Lock(); b.n++; b.mu.Unlock() }", "Use a pointer receiver."),
        ("func (b Box) With(n int) *Box { b.n = n; return &b }", "If a copy is meant"),
        ("func Clone(b *Box) *Box { c := *b; return &c }", "If a copy is meant"),
        ("func Use(b *Box) { mu := b.mu; mu.Lock(); mu.Unlock() }", "Use a pointer."),
    ],
)
def test_no_advice_to_share_what_is_copied_on_purpose(code, start):
    [given] = advice(f"{HEAD}{code}\n", "lock-copy")
    assert given.startswith(start)


def test_advice_to_wait_unlocked_minds_the_rest_of_the_hold():
    head = HEAD.replace("n  int", "n int\n\tconf Conf")
    head += "type Conf struct{ N int }\n" + GETTER
    code = locked("time.Sleep(time.Minute)", "println(b.conf.N)")
    [given] = advice(head + code, "blocking-under-lock")
    assert given.endswith("still holds before going on.")


def test_a_function_that_only_closes_the_channel_is_not_said_to_end_the_send():
    head = HEAD.replace("n  int", "n int\n\tout chan int") + locked("b.out <- 1")
    head += "func (b *Box) Out() <-chan int { return b.out }\n" + locked("close(b.out)", name="End")
    [found] = comments(as_if_new(scan(head)))
    assert found.message.endswith("and closing the channel needs that lock.")


@pytest.mark.parametrize(
    ("locker", "name"), [("&g.mu", "Gate.mu"), ("new(sync.Mutex)", "Gate.c.L")]
)
def test_a_cond_is_not_called_a_lock(locker, name):
    code = f"""package app
import "sync"
type Gate struct {{ mu sync.Mutex; c *sync.Cond }}
func (g *Gate) Open() {{ g.c = sync.NewCond({locker}) }}
func (g *Gate) cond() *sync.Cond {{ return g.c }}
func (g *Gate) Pass() {{ g.cond().Wait() }}
"""
    assert advice(code, "cond-misuse") == [f"Hold `{name}` around the wait."]


def test_each_call_that_locks_again_is_told_with_its_own_callee():
    [found] = comments(scan(HEAD + GETTER + locked("b.Set(1)", "b.Get()")))
    assert "through `Box.Set`. The same happens on line 28." in found.detail
    assert found.advice.endswith("variants of `Box.Set` and `Box.Get` that do not lock.")


def test_no_advice_to_turn_a_deadlock_into_endless_recursion():
    assert advice(HEAD + locked("b.Run()"), "double-lock") == [""]


@pytest.mark.parametrize(("later", "is_given"), [("println()", True), ("b.save()", False)])
def test_no_advice_to_unlock_ahead_of_more_work(later, is_given):
    code = method("println()", name="save") + method(*READ_LOCK, "b.Set(1)", later)
    assert advice(HEAD + code, "double-lock") == ["Call `b.Set` after unlocking." * is_given]


def test_an_unlock_that_stands_for_a_lock_is_not_to_be_dropped():
    [given, *_] = advice(HEAD + method("b.mu.Unlock()", "b.n++", "b.mu.Unlock()"), "bad-unlock")
    assert given.endswith("may be meant to lock it.")


@pytest.mark.parametrize(
    ("work", "start"),
    [("b.log(key)", "Hold"), ("b.store.Put(b.ctx, key)", "Copy"), ("os.Remove(key)", "Copy")],
)
def test_a_loop_that_calls_out_is_not_put_under_the_lock(work, start):
    fields = "n int\n\tseen map[int]bool\n\tstore Store\n\tctx context.Context"
    head = HEAD.replace("n  int", fields).replace('"time"', '"context"\n\t"os"')
    head += "type Store interface{ Put(context.Context, int) }\nfunc (b *Box) log(int) {}\n"
    head += locked("b.seen[1] = true", name="Add")
    [found] = comments(scan(head + method("for key := range b.seen {", work, "}")))
    assert (found.advice[: len(start)], bool(found.mend)) == (start, start == "Hold")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["for b.n > 0 {", "time.Sleep(1)", "}"], "just for the read on line 21."),
        (["if b.n > 0 {", "time.Sleep(1)", "b.Set(0)", "}"], "just for the read on line 21."),
        (
            ["switch time.Now().Day() {", "case 1: b.n = 1", "default: b.n = 2", "}"],
            "on lines 22 and 23.",
        ),
    ],
)
def test_advice_says_how_far_to_hold_the_lock(lines, expected):
    base = HEAD + "\n"
    [found] = comments(
        review(base + locked(*lines), base + method(*lines), disabled={"lock-removed"})
    )
    assert found.advice == f"Hold `Box.mu` {expected}"


@pytest.mark.parametrize(
    "code",
    [
        # The helper also runs on an object that is not locked.
        RELAY + locked("b.relay()", "b.n++", "new(Box).relay()"),
        # The variant would send under the lock.
        method("b.mu.Lock()", "b.mu.Unlock()", "make(chan int) <- 1", name="tell")
        + locked("b.tell()", "b.n++"),
        # The call rests on a test that the lock keeps true.
        method(*READ_LOCK, "if b.n < 10 {", "b.Set(10)", "}"),
    ],
)
def test_a_double_lock_with_no_safe_mend_gets_no_advice(code):
    assert advice(HEAD + code, "double-lock") == [""]


def test_an_order_is_not_turned_round_past_a_nil_check():
    head = HEAD + "type Lid struct{ mu sync.Mutex }\n"
    inner = "if lid != nil { lid.mu.Lock(); b.n++; lid.mu.Unlock() }"
    head += f"func (b *Box) Shut(lid *Lid) {{ b.mu.Lock(); defer b.mu.Unlock()\n{inner} }}\n"
    for number in range(3):
        head += f"func (l *Lid) On{number}(b *Box) {{ l.mu.Lock(); b.Set(1); l.mu.Unlock() }}\n"
    assert advice(head, "lock-order") == ["Take these locks in one order everywhere."]


def test_a_local_closure_is_no_callback():
    code = GETTER + locked("nap := func() { time.Sleep(time.Minute) }", "nap()")
    assert advice(HEAD + code, "blocking-under-lock")[0].startswith("Copy what is needed")


@pytest.mark.parametrize(("after", "is_given"), [("println()", True), ("b.sent++", False)])
def test_no_advice_to_send_unlocked_ahead_of_its_bookkeeping(after, is_given):
    head = (
        HEAD.replace("n  int", "n, sent int\n\tout chan int") + GETTER + locked("b.out <- 1", after)
    )
    [given] = advice(head, "blocking-under-lock")
    assert bool(given) == is_given


def test_a_slow_hold_is_made_exclusive_again_only_if_it_was_before():
    work = "b.n++", "time.Sleep(1)"
    [found] = comments(review(HEAD + locked(*work), HEAD + method(*READ_LOCK, *work)))
    assert found.mend


def test_a_read_and_the_write_that_rests_on_it_go_into_one_hold():
    lines = "n := b.n", "b.n = n + 1"
    report = review(HEAD + locked(*lines), HEAD + method(*lines), disabled={"lock-removed"})
    assert comments(report)[0].advice == "Make the uses on lines 20 and 21 in one hold of `Box.mu`."


@pytest.mark.parametrize(("closing", "is_given"), [("println()", True), ("b.file.Close()", False)])
def test_no_advice_to_copy_a_handle_that_its_writer_closes(closing, is_given):
    head = HEAD.replace("n  int", "n int\n\tfile *os.File").replace('"time"', '"os"')
    head += locked(closing, "b.file = os.Stdout", name="Swap")
    [found] = comments(review(head + locked("b.file.Sync()"), head + method("b.file.Sync()")))
    assert bool(found.advice) == is_given


def test_no_advice_to_take_a_lock_that_the_starter_keeps():
    head = HEAD.replace("n  int", "n int\n\tseen map[int]bool") + locked(
        "b.seen[1] = true", name="Add"
    )
    assert advice(head + locked("go func() { b.seen[2] = true }()"), "unguarded-access") == [""]


@pytest.mark.parametrize(
    "lines",
    [
        ("for b.n < 3 {", "println()", "}"),
        ("b.mu.Unlock()", "b.n++", "b.mu.Unlock()"),
        ("fmt.Fprintln(os.Stdout, b.n)",),
    ],
)
def test_no_mend_that_would_hang_crash_or_write_out_under_the_lock(lines):
    head = HEAD.replace('"time"', '"fmt"\n\t"os"') + GETTER + locked("b.n++", name="Add")
    found = comments(review(head, head + method(*lines)))
    assert {finding.mend for finding in found} == {None}


@pytest.mark.parametrize(
    ("lines", "start"),
    [
        (("if b.n < 3 {", "b.mu.Lock()", "b.n++", "b.mu.Unlock()", "}"), "Make the uses on lines"),
        (("b.n = <-make(chan int)",), "Get the value into a local first"),
        ((*READ_LOCK, "b.mu.Lock()", "b.mu.Unlock()"), "Take the write lock on line"),
        (("b.mu.Lock()", "defer b.mu.Unlock()", "b.mu.Lock()"), "Remove the second acquisition."),
        (("defer b.mu.Unlock()", "println()"), "Take it before the `defer`."),
    ],
)
def test_the_advice_on_a_plain_fault(lines, start):
    head = HEAD + GETTER + locked("b.n++", name="Add")
    [found] = comments(review(head, head + method(*lines)))
    assert found.advice.startswith(start)


def test_a_loop_that_tests_guarded_state_is_not_run_over_a_copy():
    head = HEAD.replace("n  int", "n int\n\tin chan int") + GETTER
    head += locked("for b.n == 0 {", "<-b.in", "}") + locked("b.in <- 1", name="Tell")
    assert advice(head, "blocking-under-lock")[0] == ""


def test_an_increment_that_lost_its_lock_is_told_as_a_write():
    [found] = comments(review(HEAD + locked("b.n++"), HEAD + method("b.n++")))
    assert found.message.startswith("`b.n` is now written")


@pytest.mark.parametrize("name", ["save", "flushBacklog", "writeLog"])
def test_a_helper_that_does_io_is_slow_whatever_it_is_called(name):
    head = HEAD.replace("n  int", "n int\n\tseen map[int]bool").replace('"time"', '"os"')
    head += locked("b.seen[1] = true", name="Add") + method('os.Remove("x")', name=name)
    [found] = comments(scan(head + method("for range b.seen {", f"b.{name}()", "}")))
    assert (found.advice[:4], found.mend) == ("Copy", None)


@pytest.mark.parametrize(
    ("lines", "start"),
    [
        (["b.mu.Lock()", "b.n++"], "Defer `Unlock`"),
        (["for range 3 {", "b.mu.Lock()", "b.n++", "}"], "Add the `Unlock`"),
        (["b.mu.Lock()", "b.n++", "time.Sleep(time.Minute)"], "Add the `Unlock`"),
    ],
)
def test_no_advice_to_defer_a_forgotten_unlock_in_a_loop_or_ahead_of_a_wait(lines, start):
    [given] = advice(HEAD + method(*lines), "lock-leak")
    assert given.startswith(start)


ONCE = HEAD.replace("n  int", "n int\n\tonce sync.Once\n\tout chan int")


def test_no_advice_to_release_a_once():
    head = ONCE + method("b.once.Do(func() { b.Set(0) })", name="End")
    head += "".join(locked("b.once.Do(func() {})", name=f"B{n}") for n in range(3))
    assert advice(head, "lock-order") == ["Take these locks in one order everywhere."]


def test_no_advice_to_take_a_once_first():
    head = ONCE + locked("b.once.Do(func() {})")
    head += "".join(method("b.once.Do(func() { b.Set(0) })", name=f"B{n}") for n in range(3))
    [given] = advice(head, "lock-order")
    assert not given.startswith("Take `Box.once`")


def test_no_advice_to_stretch_one_hold_over_two_loops():
    head = HEAD.replace("n  int", "n int\n\tseen map[int]bool")
    head += locked("b.seen[1] = true", name="Add")
    loop = "for i := 0; i < 3; i++ {", "b.seen[i] = true", "}"
    [given] = advice(head + method(*loop, "println()", *loop), "unguarded-access")
    assert given == "Hold `Box.mu` on lines 28 and 32."


def test_value_receivers_that_lock_must_all_change_together():
    source = HEAD + "".join(locked(name=name).replace("*Box", "Box") for name in ("One", "Two"))
    assert advice(source, "lock-copy") == [
        "Use a pointer receiver, here and in `Box.Two`.",
        "Use a pointer receiver, here and in `Box.One`.",
    ]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("b.jobs <- func() { println(b.n) }", "Copy it into a local before line 31, while"),
        ("go func() { println(b.n) }()", "Copy it into a local before line 31, while"),
        ("b.jobs <- func() { b.n++ }", ""),
        ("go func() { for b.n > 0 {} }()", ""),
    ],
)
def test_no_advice_to_lock_in_a_closure_that_is_handed_over_under_the_lock(statement, expected):
    head = HEAD.replace("n  int", "n int\n\tjobs chan func()")
    head += method("go func() {", "for job := range b.jobs {", "job()", "}", "}()", name="Start")
    [given] = advice(head + locked(statement), "unguarded-access")
    assert given.partition(" `")[0] == expected


def test_no_advice_to_copy_a_map_into_a_local():
    head = HEAD.replace("n  int", "n map[int]int").replace("n int)", "n map[int]int)")
    [given] = advice(head + locked("go func() { println(b.n) }()"), "unguarded-access")
    assert given == ""
