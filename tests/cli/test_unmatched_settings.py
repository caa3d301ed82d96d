import json

import pytest

from bot.config import CONFIG_PATH, Config
from bot.review.comments.reconcile import Discussion
from bot.review.result import Result
from bot.review.text import check
from bot.review.verdict import Verdict
from rules import Report, Unmatched
from tests.support import run_cli

SHOP = {
    "go.mod": "module example.com/shop\n",
    "pkg/dispatcher/dispatcher.go": "package dispatcher\n\nfunc Dispatch() {}\n",
    "pkg/till/till.go": """package till

import (
	"example.com/latch"
	"example.com/rpc"
	"example.com/shop/pkg/dispatcher"
)

type Printer interface{ Print() }

type Till struct {
	gate   *latch.Gate
	client *rpc.Client
}

func (t *Till) Ring() {
	var spin latch.Spin
	spin.Lock()
	spin.Unlock()
	dispatcher.Dispatch()
	t.client.Call()
}
""",
}
DISPATCH = "example.com/shop/pkg/dispatcher.Dispatch"


def scan_with(work_tree, config):
    work_tree.write({**SHOP, CONFIG_PATH: config})
    result = run_cli("scan", work_tree.root, "--format=json")
    return result, json.loads(result.stdout)["unmatched"]


@pytest.mark.parametrize(
    ("setting", "value", "meant"),
    [
        ("blocking_calls", "dispatcher.Dispatch", DISPATCH),
        ("blocking_calls", "example.com/shop/pkg/dispatcher.Dispach", DISPATCH),
        ("blocking_calls", "rpc.Client.*", "example.com/rpc.Client.*"),
        ("blocking_calls", "Client.Call", "example.com/rpc.Client.Call"),
        ("blocking_calls", "example.com/rpc.Call", "example.com/rpc.Client.Call"),
        ("blocking_calls", "example.org/other.Thing", None),
        ("lock_types", "latch.Gate", "example.com/latch.Gate"),
        ("lock_types", "example.com/latch.Spinn", "example.com/latch.Spin"),
    ],
)
def test_a_name_that_matches_nothing_is_named_with_the_likely_one(work_tree, setting, value, meant):
    result, unmatched = scan_with(work_tree, f"{setting}: ['{value}']")
    assert unmatched == [{"setting": setting, "value": value, "suggestion": meant}]
    assert f"`{value}` in `{setting}` matches nothing" in result.stderr
    assert (result.exit_code, f"Did you mean `{meant}`?" in result.stderr) == (0, bool(meant))


def test_names_that_match_are_not_mentioned(work_tree):
    calls = [DISPATCH, "example.com/rpc.Client.*", "example.com/shop/pkg/till.Printer.Print"]
    types = ["example.com/latch.Gate", "example.com/latch.Spin"]
    result, unmatched = scan_with(work_tree, f"blocking_calls: {calls}\nlock_types: {types}")
    assert (unmatched, result.stderr) == ([], "")


def test_paths_that_leave_out_everything_are_named(work_tree):
    result, _ = scan_with(work_tree, "paths: {include: [pgk/]}")
    assert "`paths` leaves out every Go file" in result.stderr


def test_a_review_names_them_too(work_tree):
    work_tree.commit({**SHOP, CONFIG_PATH: "blocking_calls: [dispatcher.Dispatch]"})
    work_tree.write({"more.go": "package shop\n"})
    assert f"Did you mean `{DISPATCH}`?" in run_cli("review", "--repo", work_tree.root).stderr


def test_the_check_names_them_and_still_passes():
    report = Report(unmatched=(Unmatched("blocking_calls", "dispatcher.Dispatch", DISPATCH),))
    verdict = Verdict.of(Result(report), Config(fail_on="warning"))
    outcome = check.reviewed(verdict, Discussion(), check.ConfigTrouble(), "")
    assert (outcome.conclusion, f"mean `{DISPATCH}`?" in outcome.summary) == ("success", True)
