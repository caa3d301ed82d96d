import json

from rules import RULES
from tests.support import CLEAN_GO, SLEEPY_GO, run_cli


def paths_found(*args):
    report = json.loads(run_cli("scan", *args, "--format=json").stdout)
    return [found["path"] for found in report["findings"]]


def test_a_plain_folder_needs_neither_git_nor_a_module(tmp_path):
    (tmp_path / "box.go").write_text(SLEEPY_GO)
    assert paths_found(tmp_path) == ["box.go"]


def test_a_revision_is_scanned_from_the_folder_given(work_tree):
    work_tree.commit({"box/box.go": SLEEPY_GO})
    work_tree.write({"box/box.go": CLEAN_GO})
    assert paths_found(work_tree.root) == []
    assert paths_found(work_tree.root, "--rev=HEAD") == ["box/box.go"]
    assert paths_found(work_tree.root / "box", "--rev=HEAD") == ["box.go"]


def test_a_folder_without_go_says_so(tmp_path):
    result = run_cli("scan", tmp_path)
    assert (result.exit_code, "no Go files" in result.stderr) == (0, True)


def test_source_text_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "box.go").write_text(SLEEPY_GO.replace("b.n++", "b.n++ // \x1b]0;title\x07"))
    shown = run_cli("scan", tmp_path).stdout
    assert "b.n++ // \ufffd]0;title\ufffd" in shown


def test_every_rule_is_listed_and_explained():
    assert [line.split()[0] for line in run_cli("rules").stdout.splitlines()] == list(RULES)
    for name, rule in RULES.items():
        explanation = " ".join(run_cli("explain", name).stdout.split())
        assert " ".join(rule.bad.split()) in explanation
        assert " ".join(rule.good.split()) in explanation


def test_an_unknown_rule_is_refused():
    result = run_cli("explain", "zzz")
    assert (result.exit_code, "`locksight rules` lists them" in result.stderr) == (2, True)
