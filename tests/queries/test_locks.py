import json
import re

import pytest

import rules
from bot.cli.locks_drawing import Drawing, as_dot, as_mermaid
from tests.queries.shop import SHOP, line_of
from tests.rules.harness import Tree
from tests.support import run_cli


@pytest.fixture(scope="module")
def shop():
    return rules.map_locks(Tree(SHOP))


@pytest.fixture
def folder(work_tree):
    work_tree.commit({"go.mod": "module example.com/app\n", "shop/a.go": SHOP})
    return work_tree.root


def nesting(*steps, **options):
    """The map of a program with one function for each step, such as "a b"."""
    names = sorted({name for step in steps for name in step.split()})
    source = f'package p\nimport "sync"\nvar {", ".join(names)} sync.Mutex\n'
    for number, step in enumerate(steps):
        calls = "".join(f"{name}.Lock(); defer {name}.Unlock(); " for name in step.split())
        source += f"func F{number}() {{ {calls}}}\n"
    return rules.map_locks(Tree(source), rules.Options(**options))


def arrows(found, **how):
    drawing = Drawing.of(found, **{"focus": (), "everything": False} | how)
    boxes = ["+".join(box) for box in drawing.boxes]
    return {f"{boxes[a.start]} {boxes[a.end]}{'!' * a.is_red}" for a in drawing.arrows}


def test_a_lock_is_told_with_all_that_bears_on_it(shop):
    assert [lock.name for lock in shop.locks] == ["Order.mu", "Shop.mu", "Shop.idle"]
    order, lock, idle = shop.locks
    assert (lock.path, lock.line) == ("a.go", line_of("the shop's lock"))
    [orders] = lock.guards
    assert (orders.field, orders.locked, orders.uses) == ("Shop.orders", 4, 5)
    assert [(use.function, use.line) for use in orders.without] == [
        ("Shop.Peek", line_of("bare read"))
    ]
    assert [(taker.function, taker.mode) for taker in lock.takers] == [
        ("Shop.Add", "write"),
        ("Shop.Count", "read"),
        ("Shop.sweep", "write"),
        ("Shop.Maybe", "write"),
    ]
    [wait] = lock.waits
    assert (wait.line, wait.seconds, wait.holders) == (line_of("sleeps"), 30, ("Shop.sweep",))
    expecters = [(each.function, each.basis) for each in lock.expected_by]
    assert expecters == [("Shop.count", "callers"), ("Shop.drop", "comment")]
    assert (lock.nested, order.nested[-1].note) == ((), "another `Order.mu` is then taken here")
    assert (idle.takers, idle.guards) == ((), ())


def test_each_step_has_a_witness_and_the_rare_one_closes_the_cycle(shop):
    rare, usual = shop.order
    assert (rare.held, rare.taken, rare.backward) == ("Order.mu", "Shop.mu", True)
    assert (usual.functions, usual.backward, usual.in_cycle) == (2, False, True)
    assert [step.line for step in usual.trace][:2] == [line_of("add locks"), line_of("charges")]
    [cycle] = shop.cycles
    assert (cycle.locks, cycle.standing) == (("Order.mu", "Shop.mu"), "likely")


def test_a_caller_of_a_locking_helper_is_a_taker_and_a_wrapper_is_no_lock():
    source = """package p
import "sync"
type Mutex struct{ inner sync.Mutex }
func (m *Mutex) Lock() { m.inner.Lock() }
func (m *Mutex) Unlock() { m.inner.Unlock() }
type Box struct{ mu Mutex }
func (b *Box) enter() { println("enter"); b.mu.Lock() }
func (b *Box) leave() { b.mu.Unlock() }
func (b *Box) Use() { b.enter(); b.leave() }
"""
    [lock] = rules.map_locks(Tree(source)).locks
    takers = [(taker.function, taker.through) for taker in lock.takers]
    assert takers == [("Box.enter", None), ("Box.Use", "b.enter")]
    assert [(each.function, each.basis) for each in lock.expected_by] == [("Box.leave", "releases")]


def test_a_cycle_says_what_the_rule_made_of_it():
    [gated] = nesting("gate a b", "gate b a").cycles
    assert (gated.standing, gated.reasons[0].code) == ("ruled out", "common-lock")
    [long] = nesting("a b", "b c", "c d", "d a").cycles
    assert (long.standing, sorted(long.locks)) == ("not judged", ["a", "b", "c", "d"])


def test_a_declared_order_decides_which_arrow_is_red():
    steps = "a b", "a b", "b a", "d c"
    assert arrows(nesting(*steps)) == {"a b", "b a!", "d c"}
    assert arrows(nesting(*steps, lock_order=(("b", "a"), ("c", "d")))) == {"a b!", "b a", "d c!"}


def test_two_locks_of_one_name_go_by_their_packages():
    found = rules.map_locks(Tree({"x/a.go": SHOP, "y/a.go": SHOP}))
    assert found.named("Shop.mu") == ["x.Shop.mu", "y.Shop.mu"]
    assert found.named("example.com/app/y.Shop.mu") == ["y.Shop.mu"]


def test_a_drawing_drops_implied_arrows_and_folds_locks_that_are_alike():
    found = nesting("a b c", "b d")
    assert arrows(found) == {"a b", "b c+d"}
    assert arrows(found, everything=True) == {"a b", "a c", "b c", "b d"}
    assert Drawing.of(found, focus=(), everything=False).caption[-1] == "Left out: 1 implied step."


def test_a_large_drawing_keeps_its_cycles_and_says_what_it_leaves_out():
    chain = [f"m{n} m{n + 1}" for n in range(60)]
    found = nesting(*chain, *chain, "x y", "y x")
    drawing = Drawing.of(found, focus=(), everything=False)
    assert len(drawing.boxes) <= 24
    assert {"x y", "y x!"} <= arrows(found)
    assert drawing.caption[-1].endswith(f" {63 - sum(map(len, drawing.boxes))} locks.")


def test_a_name_stays_text_in_a_drawing():
    drawing = Drawing([['a"]\n<b>&\\N_`x`']], [], [], [])
    assert 'n0["a#34;#93; #60;b#62;#38;#92;N#95;#96;x#96;"]' in as_mermaid(drawing)
    assert r'n0 [label="a\"] <b>&amp;\\N_`x`"]' in as_dot(drawing)


def test_the_command_prints_each_format(folder):
    text = run_cli("locks", folder).stdout
    assert re.search(r"Shop.mu  shop/a.go:11\n  guards +orders 4/5\n", text)
    assert re.search(r"Order.mu → Shop.mu +Order.Cancel +shop/a.go:\d+ +\[closes a cycle\]", text)
    assert "3 locks, 2 steps in their order, 1 cycle." in text
    document = json.loads(run_cli("locks", folder / "shop", "--format", "json").stdout)
    assert (document["schema"], document["locks"][0]["path"]) == (1, "a.go")
    assert document["order"][0].keys() >= {"held", "taken", "trace"}
    mermaid = run_cli("locks", folder, "--format", "mermaid").stdout
    assert '  n0["Shop.mu"]\n  n1["Order.mu"]\n  n0 --> n1\n  n1 --> n0\n  linkStyle 1 ' in mermaid
    assert mermaid.startswith("flowchart TD\n  n0[")
    assert "dir=back" in run_cli("locks", folder, "--format", "dot").stdout


def test_one_lock_is_shown_in_full_and_a_near_name_is_suggested(folder):
    text = run_cli("locks", folder, "--lock", "Shop.mu").stdout
    assert f"4 of 5 uses under it; not in Shop.Peek (shop/a.go:{line_of('bare read')})" in text
    assert "`Order.Cancel` calls `Shop.Count`" in text
    assert "Shop.idle" not in text
    assert run_cli("locks", folder, "--lock", "Order").stdout.startswith("Order.mu ")
    for name, hint in (("Shop", "`Shop.mu` or `Shop.idle`?"), ("order.lock", "`Order.mu`?")):
        result = run_cli("locks", folder, "--lock", name)
        assert (result.exit_code, result.stderr.strip()[-len(hint) :]) == (2, hint)


def test_a_revision_is_read_and_what_is_not_is_named(folder):
    (folder / "shop/a.go").write_text("package shop\nfunc broken( {\n")
    assert "3 locks" in run_cli("locks", folder, "--rev", "HEAD").stdout
    result = run_cli("locks", folder)
    assert result.stdout == "No locks were found.\n"
    assert "not analysed: shop/a.go" in result.stderr
