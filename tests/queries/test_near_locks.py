"""What is suggested for a name that no lock has."""

import re

import pytest

from tests.rules.harness import scan
from tests.support import run_cli

SOURCE = """package shop

import "sync"

type Task struct{ lock sync.Mutex }
type Queue struct{ mu sync.Mutex }
type Item struct{ mu, priceMu sync.Mutex }
type NodeManager struct{ sync.RWMutex; nodes int }
type SchedulerCache struct{ lock sync.Mutex }

var registryMu sync.Mutex

func Register() {
	registryMu.Lock()
	defer registryMu.Unlock()
}
"""


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("Pool.lock", []),
        ("Mask.lock", []),
        ("User.mu", []),
        ("PodManager.RWMutex", []),
        ("SchedulerState.lock", []),
        ("configMu", []),
        ("e", []),
        ("Tsak.lock", ["Task.lock"]),
        ("Tasks.mu", ["Task.lock"]),
        ("task.mutex", ["Task.lock"]),
        ("(*Task).lock", ["Task.lock"]),
        ("t.lock.Lock()", ["Task.lock"]),
        ("other/pkg.Task.lock", ["Task.lock"]),
        ("shop.Queu", ["Queue.mu"]),
        ("NodeManger.mu", ["NodeManager.RWMutex"]),
        ("Cache.lock", ["SchedulerCache.lock"]),
        ("sc.lock", ["SchedulerCache.lock"]),
        ("Item.pricMu", ["Item.priceMu", "Item.mu"]),
        ("Product.priceMu", ["Item.priceMu"]),
        ("registyMu", ["registryMu"]),
        ("registry", ["registryMu"]),
    ],
)
def test_only_related_locks_are_suggested(tmp_path, name, meant):
    [unmatched] = scan(SOURCE, lock_order=((name, "Queue.mu"),)).unmatched
    assert unmatched.suggestion == next(iter(meant), None)
    (tmp_path / "a.go").write_text(SOURCE)
    result = run_cli("locks", tmp_path, "--lock", name)
    hint = result.stderr.partition("Did you mean")[2]
    assert (result.exit_code, re.findall("`(.*?)`", hint)) == (2, meant)


def test_a_misspelt_package_picks_the_nearer_of_two_twins():
    order = (("biling.Task.lock", "wharehouse.Task.lock"),)
    report = scan({"billing/a.go": SOURCE, "warehouse/a.go": SOURCE}, lock_order=order)
    meant = [each.suggestion for each in report.unmatched]
    assert meant == ["billing.Task.lock", "warehouse.Task.lock"]
