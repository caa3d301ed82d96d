import pytest

from rules.checks.wording import duration
from tests.rules.harness import comments, scan
from tests.rules.samples import HEAD, locked, method


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (1e-9, "1 ns"),
        (2.5e-5, "25 µs"),
        (0.001, "1 ms"),
        (0.9996, "1,000 ms"),
        (31, "31 s"),
        (299, "299 s"),
        (450, "7.5 min"),
        (3600 * 24 * 365, "8,760 h"),
    ],
)
def test_a_duration_is_told_without_an_exponent(seconds, text):
    assert duration(seconds) == text


def test_the_count_of_uses_includes_unlocked_ones_that_do_not_race():
    head = HEAD.replace("n  int", "n int\n\tset chan int").replace("= n", "= n\n\tclose(b.set)")
    head += "".join(locked("println(b.n)", name=f"Show{n}") for n in range(5))
    head += "\nfunc (b *Box) Get() int { return b.n }\n"
    cleared = method("<-b.set", "println(b.n)", name="Await")
    [finding] = comments(scan(head + cleared))
    assert "6 of its 8 uses hold the lock" in finding.detail


def test_an_atomic_write_is_called_atomic():
    head = HEAD.replace("n  int", "n int64").replace('"time"', '"sync/atomic"')
    head = head.replace("Set(n int)", "Set(n int64)")
    [finding] = comments(scan(head + method("atomic.AddInt64(&b.n, 1)")))
    assert finding.message == (
        "`b.n` is written atomically but without `Box.mu`, which guards its plain uses."
    )


def test_a_select_is_named_by_what_it_is_there_to_await():
    head = HEAD.replace("n  int", "n int\n\tready chan struct{}").replace('"time"', '"context"')
    cases = (f"case <-{channel}:" for channel in ("ctx.Done()", "quit", "b.ready"))
    waiter = locked("select {", *cases, "}").replace(
        "Run()", "Run(ctx context.Context, quit chan struct{})"
    )
    [finding] = scan(head + waiter).findings
    assert "waits for `b.ready`" in finding.detail


def test_a_call_that_both_waits_and_leads_to_a_wait_is_told_with_its_line():
    source = HEAD.replace('"time"', '"net"').replace("n  int", "n int\n\tconn net.Conn")
    source += "type Relay struct{ net.Conn }\n"
    source += "func (r *Relay) Write(p []byte) (int, error) { return r.Conn.Write(p) }\n"
    source += "func Wrap(b *Box, conn net.Conn) { b.conn = &Relay{conn} }\n"
    source += locked("b.conn.Write(nil)")
    [finding] = (found for found in scan(source).findings if found.rule == "blocking-under-lock")
    assert f"line {finding.line}" in finding.detail


def test_the_guard_is_named_where_another_lock_is_held():
    head = HEAD.replace("n  int", "n int\n\taux sync.Mutex\n\tseen map[int]bool")
    head += locked("b.seen[1] = true", name="Add")
    [finding] = comments(
        scan(head + method("b.aux.Lock()", "println(b.seen[1])", "b.aux.Unlock()"))
    )
    assert "is not its guard. `Box.Add` changes it under `Box.mu`" in finding.detail


def test_a_use_that_only_some_callers_lock_for_is_not_counted_as_locked():
    source = (
        HEAD + method("b.n++", name="bump") + locked("b.bump()") + method("b.bump()", name="Go")
    )
    [finding] = scan(source).findings
    assert "always held in 1 of this state's 2 uses" in finding.reasons[0].text


def test_a_struct_that_is_returned_by_value_is_a_copy():
    head = HEAD.replace("n  int", "n int\n\tsize Size") + "type Size struct{ Width int }\n"
    head += locked("b.size.Width++", name="Grow")
    head += locked("return b.size").replace("Run()", "Size() Size")
    assert scan(head + method("println(b.Size().Width)")).findings == ()
