import pytest

from tests.rules.harness import as_if_new, comments, review, scan
from tests.rules.samples import HEAD, locked, method


def advice(source, rule):
    return [finding.advice for finding in comments(as_if_new(scan(source))) if finding.rule == rule]


def test_no_advice_to_hold_a_lock_that_a_callee_on_that_line_takes():
    base = HEAD + locked("b.n++", name="Wait")
    lines = "println(b.n)", "b.Wait(); println(b.n)"
    safe, harmful = (comments(review(base, base + method(line)))[0] for line in lines)
    assert (safe.advice.startswith("Hold"), harmful.advice) == (True, "")


@pytest.mark.parametrize(("work", "is_given"), [("println(key)", True), ("b.Set(key)", False)])
def test_no_advice_to_hold_a_lock_around_a_loop_that_takes_it(work, is_given):
    head = HEAD.replace("n  int", "n int\n\tseen map[int]bool") + locked(
        "b.seen[1] = true", name="Add"
    )
    [given] = advice(head + method("for key := range b.seen {", work, "}"), "unguarded-access")
    assert given.startswith("Hold") == is_given


@pytest.mark.parametrize(("end", "start"), [("b.n = 0", "Unlock first"), ("close(b.out)", "Give")])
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
    assert advice(head, "lock-order") == ["Release `Box.mu` before `Lid.mu` is taken."]


@pytest.mark.parametrize(("later", "start"), [("println()", "Release"), ("b.n++", "Take the two")])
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
