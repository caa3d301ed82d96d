import pytest

from bot.config import ConfigError, load_config
from rules import Unmatched
from tests.rules.harness import comments, review, scan
from tests.support import run_cli

TYPES = """package shop

import "sync"

type Shop struct{ mu sync.Mutex }
type Order struct{ mu sync.Mutex }
type Item struct{ mu, priceMu sync.Mutex }
"""
ORDER = (("Shop.mu", "Order.mu", "Item.mu"),)


def nests(function, outer, inner):
    return f"""
func {function}(a *{outer}, b *{inner}) {{
	a.mu.Lock()
	defer a.mu.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
}}
"""


def blamed(report):
    return [(f.function, f.severity) for f in report.findings if f.rule == "lock-order"]


def test_going_against_the_order_is_reported_before_there_is_a_cycle():
    source = TYPES + nests("Up", "Item", "Shop") + nests("Down", "Order", "Item")
    assert blamed(scan(source)) == []
    [found] = scan(source, lock_order=ORDER).findings
    assert (found.function, found.severity, found.cycle) == ("Up", "warning", ())
    assert found.message.endswith("while `Item.mu` is held, against the declared order.")
    assert found.detail.endswith("`lock_order` puts `Shop.mu` before `Item.mu`.")


def test_in_a_cycle_the_declared_direction_is_right_however_rare():
    ups = nests("Up", "Order", "Shop") + nests("UpAgain", "Order", "Shop")
    source = TYPES + nests("Down", "Shop", "Order") + ups
    assert blamed(scan(source)) == [("Down", "error")]
    assert blamed(scan(source, lock_order=ORDER)) == [("Up", "error")]


@pytest.mark.parametrize("order", [ORDER, (("Shop", "Item.mu"),), (("Shop", "Gone", "Item.mu"),)])
def test_a_cycle_of_three_is_blamed_on_the_step_against_the_order(order):
    steps = nests("A", "Shop", "Order") + nests("B", "Order", "Item") + nests("C", "Item", "Shop")
    [found] = scan(TYPES + steps, lock_order=order).findings
    assert [function for _, _, function in found.cycle] == ["C", "A", "B"]


def test_an_old_violation_is_new_again_once_a_change_makes_a_cycle_of_it():
    base = TYPES + nests("Up", "Order", "Shop")
    assert comments(review(base, base + nests("B", "Order", "Item"), lock_order=ORDER)) == []
    report = review(base, base + nests("Down", "Shop", "Order"), lock_order=ORDER)
    [found] = comments(report)
    assert "can deadlock" in found.message
    assert report.fixed == ()


def test_a_package_in_front_picks_one_of_two_locks_with_one_name():
    source = TYPES + nests("Up", "Order", "Shop")
    sources = {"a/a.go": source, "b/b.go": source}
    both, one = (("Shop.mu", "Order.mu"),), (("b.Shop.mu", "Order.mu"),)
    assert [f.path for f in scan(sources, lock_order=both).findings] == ["a/a.go", "b/b.go"]
    assert [f.path for f in scan(sources, lock_order=one).findings] == ["b/b.go"]


def test_names_that_match_no_single_lock_are_told():
    report = scan(TYPES, lock_order=(("Shop", "Ordr.mu", "Item", "zzz"),))
    assert report.unmatched == (
        Unmatched("lock_order", "Ordr.mu", "Order.mu"),
        Unmatched("lock_order", "Item", "Item.mu"),
        Unmatched("lock_order", "zzz", None),
    )


def test_the_cache_tells_one_order_from_another(work_tree):
    base = TYPES + nests("Up", "Order", "Shop")
    work_tree.commit({"a.go": base})
    work_tree.write({"a.go": base + "\nfunc f() {}\n", "order.yml": "lock_order: [Shop, Order]"})
    command = "review", "--repo", work_tree.root, "--base", "main"
    assert run_cli(*command).exit_code == 0
    assert run_cli(*command, "--config", work_tree.root / "order.yml").exit_code == 0
    assert run_cli("scan", work_tree.root, "--config", work_tree.root / "order.yml").exit_code == 1


@pytest.mark.parametrize(
    ("text", "chains"),
    [
        ("[A.mu, B.mu, c]", (("A.mu", "B.mu", "c"),)),
        ("\n  - A.mu < B.mu<c\n  - d -> A.mu->e", (("A.mu", "B.mu", "c"), ("d", "A.mu", "e"))),
        ("", ()),
    ],
)
def test_the_setting_is_a_list_of_names_or_of_chains(text, chains):
    assert load_config(f"lock_order: {text}".encode()).options().lock_order == chains


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[A, B, A]", "goes round in a circle: `A < B < A`"),
        ("[A < B, B < A]", "goes round in a circle"),
        ("[A < B, C]", "`C` stands alone"),
        ("[A > B]", "must be like `Shop.mu < Order.mu`, not `A > B`"),
        ("[[A, B]]", "must be like `Shop.mu < Order.mu`"),
        ("A < B", "must be a list"),
    ],
)
def test_an_unclear_order_is_refused(text, problem):
    with pytest.raises(ConfigError, match=problem):
        load_config(f"lock_order: {text}".encode())
