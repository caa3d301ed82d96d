import json
from dataclasses import replace

import pytest

import rules
from bot.review.result import Permalinks
from bot.review.text.answer import answer_lines, answer_markdown
from tests.queries.shop import SHOP, line_of
from tests.rules.harness import Tree
from tests.rules.samples import HEAD, method
from tests.support import run_cli


def why(remark, source=SHOP, **options):
    return rules.why(Tree(source), "a.go", line_of(remark, source), rules.Options(**options))


@pytest.mark.parametrize(
    ("remark", "held"),
    [
        ("add locks", []),
        ("guarded write", [("Shop.mu", "write", "function", True)]),
        ("on some paths", [("Shop.mu", "write", "function", False)]),
        ("a comment", [("Shop.mu", "write", "function", True)]),
        ("sweep unlocks", [("Shop.mu", "write", "function", True)]),
        ("after the unlock", []),
        ("in a goroutine", []),
        ("the end", []),
        ("held by contract", [("Shop.mu", "write", "contract", True)]),
        (
            "held by callers",
            [("Shop.mu", "read", "caller", True), ("Order.mu", "write", "caller", True)],
        ),
    ],
)
def test_what_is_held(remark, held):
    answer = why(remark)
    assert [(each.lock, each.mode, each.by, each.always) for each in answer.held] == held
    assert answer.is_followed


@pytest.mark.parametrize(
    ("remark", "sentence"),
    [
        ("two locks", "`Shop.mu` is held by some callers: `Shop.Add` takes `s.mu` (line 35) and"),
        ("two locks", "`Order.Roll` takes `o.mu`"),
        ("guarded write", "writes `Shop.orders` under its guard, `Shop.mu`."),
        ("charges", "The line takes `Order.mu`."),
        ("sweep unlocks", "The line releases `Shop.mu`."),
        ("a comment", f"they are told as on line {line_of('sweep unlocks')}."),
        ("sleeps", "It runs on the one goroutine that `New` starts for `Shop.sweep` (line 30)."),
        ("in a goroutine", "It runs on each goroutine that `Shop.Maybe` starts (line 88)."),
        ("bare read", "whichever goroutine calls `Shop.Peek` from outside the tree."),
        ("bare read", "Warning, `unguarded-access`: `s.orders` is read without `Shop.mu`"),
        ("sweep locks", f"a warning of `blocking-under-lock` (line {line_of('sleeps')})"),
        ("nobody else has it", "Cleared: a sleep under `Order.mu`. No other goroutine"),
        ("still private", "Cleared: `s.orders` written without a lock. No other goroutine"),
        ("never written", "Cleared: `s.name` read without a lock. Nothing writes it once"),
        ("no guard", "Unknown: No write of `Shop.visits` holds a lock"),
        ("unresolved", "Unknown: Where `s.hook` goes could not be resolved"),
        ("foreign", "Unknown: `mailer.Send` goes into a dependency"),
        ("the shop's lock", "It declares the lock `Shop.mu`"),
        ("the orders", "It declares `Shop.orders`, which is guarded by `Shop.mu`."),
        ("the name", "which nothing is seen to write once it is shared."),
    ],
)
def test_the_answer_says(remark, sentence):
    lines = answer_lines(why(remark))
    assert sentence in "\n".join(lines)
    assert len(lines) <= 10


def test_its_findings_are_those_of_a_scan():
    found = rules.scan(Tree(SHOP)).findings
    assert len(found) >= 3
    for finding in found:
        assert rules.why(Tree(SHOP), "a.go", finding.line).findings[0] == replace(
            finding, mend=None, suggestion=None
        )


def test_a_goroutine_that_main_starts_once_is_the_only_one():
    source = "package main\nfunc work() {\n\tprintln() // here\n}\nfunc main() { go work() }\n"
    told = "It runs on the one goroutine that `main` starts for `work` (line 5)."
    assert told in answer_lines(why("here", source))


def test_a_caller_whose_arguments_rule_the_line_out_holds_nothing_there():
    source = """package p
import "sync"
var mu sync.Mutex
func work(kind int) {
	if kind == 1 {
		println() // here
	}
}
func Locked() { mu.Lock(); work(2); mu.Unlock() }
func Bare() { work(1) }
"""
    assert why("here", source).held == ()
    assert [each.holder for each in why("here", source.replace("(2)", "(1)")).held] == ["Locked"]


def test_a_race_that_an_outer_lock_clears_names_that_proof():
    source = """package p
import "sync"
var outer sync.Mutex
type Box struct { mu sync.Mutex; n int }
func (b *Box) Set() { outer.Lock(); b.mu.Lock(); b.n++; b.mu.Unlock(); outer.Unlock() }
func (b *Box) Get() int {
	outer.Lock()
	defer outer.Unlock()
	return b.n // here
}
"""
    [cleared] = why("here", source).cleared
    assert (cleared.rule, cleared.suspicion) == ("unguarded-access", "`b.n` read without `Box.mu`")
    assert [(reason.code, reason.line) for reason in cleared.reasons] == [("common-lock", 5)]


def test_an_increment_under_a_read_lock_is_not_called_a_guarded_read():
    bump = method("b.mu.RLock()", "defer b.mu.RUnlock()", "b.n++ // here")
    answer = why("here", HEAD + bump)
    assert ([f.rule for f in answer.findings], answer.guarded) == (["write-under-read-lock"], ())


def test_silence_that_people_asked_for_is_explained():
    marked = SHOP.replace("\ttime.Sleep(30", "\t//locksight:ignore it is meant\n\ttime.Sleep(30")
    answer = why("sleeps", marked)
    [hidden] = answer.unreported
    assert (answer.findings, hidden.finding.rule) == ((), "blocking-under-lock")
    assert hidden.cause == f"`locksight:ignore` at `a.go:{line_of('sleeps')}` silences it."
    assert "`paths`" in why("sleeps", reports_on=lambda _: False).unreported[0].cause
    off = why("sleeps", disabled=frozenset({"blocking-under-lock"}))
    assert off.unknown == ("The config switches off `blocking-under-lock`.",)


@pytest.mark.parametrize("source", ["package p\nfunc f( { // here\n", "not Go // here\n"])
def test_code_that_was_not_analysed_is_never_called_clean(source):
    told = "\n".join(answer_lines(why("here", source)))
    assert "Unknown: Not analysed" in told
    assert "No lock" not in told and "No finding" not in told


def test_a_path_stays_text_in_a_comment():
    path = "@team/[x](y)`<b>.go"
    answer = rules.why(Tree({path: SHOP}), path, line_of("sleeps"))
    text = answer_markdown(answer, Permalinks("https://git.example/o/r", "c" * 40), {})
    assert text.startswith("[`` [x](y)`<b>.go:69 ``](https://git.example/o/r/blob/cccc")
    assert "@team" not in text


@pytest.fixture
def folder(work_tree):
    others = dict.fromkeys(("x/b.go", "y/b.go", "x/b_test.go", "vendor/v/v.go"), "package x\n")
    work_tree.commit({"go.mod": "module example.com/app\n", "shop/a.go": SHOP, **others})
    return work_tree.root


@pytest.mark.parametrize(
    "spelling",
    ["shop/a.go:69", "./shop/a.go:69:3:", "a.go:69", "shop\\a.go#L69", "{folder}/shop/a.go:69"],
)
def test_a_line_is_found_however_it_is_named(folder, spelling):
    result = run_cli("why", spelling.format(folder=folder), "--repo", folder)
    assert result.exit_code == 0
    assert result.stdout.startswith("shop/a.go:69, in `Shop.sweep`\n- `Shop.mu` is held")


def test_paths_start_where_the_command_runs_and_the_repositorys_config_applies(folder, monkeypatch):
    (folder / ".github").mkdir()
    (folder / ".github/locksight.yml").write_text("paths: {exclude: [/shop/a.go]}")
    monkeypatch.chdir(folder / "shop")
    document = json.loads(run_cli("why", "a.go:69", "--format", "json").stdout)
    assert document.keys() >= {"schema", "held", "findings", "cleared", "unknown"}
    assert document["held"][0]["trace"][0]["path"] == "a.go"
    assert (document["findings"], len(document["unreported"])) == ([], 1)


def test_a_revision_is_read_though_the_file_is_gone(folder):
    (folder / "shop/a.go").unlink()
    assert "Warning" in run_cli("why", "shop/a.go:69", "--repo", folder, "--rev", "HEAD").stdout


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("shop/a.go", "Name the line as `PATH:LINE`"),
        ("shop/a.go:0", "Name the line as `PATH:LINE`"),
        ("shop/a.go:999", "`shop/a.go` ends at line 117."),
        ("b.go:1", "`b.go` could be `x/b.go` or `y/b.go`."),
        ("shp/a.go:1", "There is no Go file `shp/a.go`. Did you mean `shop/a.go`?"),
        ("go.mod:1", "There is no Go file `go.mod`."),
        ("x/b_test.go:1", "is a test file"),
        ("v.go:1", "vendored code"),
    ],
)
def test_a_question_without_an_answer_gets_the_cause(folder, question, cause):
    result = run_cli("why", question, "--repo", folder)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_map_whose_entries_change_is_not_called_unwritten():
    assert "Nothing writes it" not in "\n".join(answer_lines(why("bare read")))
