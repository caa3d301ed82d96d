import json
from dataclasses import replace

import pytest

from bot.config import CONFIG_PATH
from bot.review.baseline import Entry, subtract
from tests.support import CLEAN_GO, SLEEPY_GO, finding, run_cli


@pytest.fixture
def project(work_tree, monkeypatch):
    """Two packages with the same fault, both in the baseline."""
    work_tree.commit({"go.mod": "module m\n", "m/box.go": SLEEPY_GO, "z/box.go": SLEEPY_GO})
    monkeypatch.chdir(work_tree.root)
    written = run_cli("scan", "--write-baseline", "old.json")
    assert (written.exit_code, written.stderr) == (0, "Wrote 2 findings to old.json.\n")
    return work_tree


def gate(*args):
    result = run_cli("scan", "--baseline", "old.json", "--format=json", *args)
    return result, json.loads(result.stdout)


def test_edits_elsewhere_change_neither_the_verdict_nor_the_file(project):
    before = (project.root / "old.json").read_bytes()
    project.write({"m/box.go": SLEEPY_GO.replace("type Box", "func more() {}\n\ntype Box")})
    result = run_cli("scan", "--baseline", "old.json")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == "No new lock problems found; 2 in the baseline.\n"
    run_cli("scan", "--write-baseline", "old.json")
    assert (project.root / "old.json").read_bytes() == before


def test_a_missing_folder_is_made_for_the_file(project):
    assert run_cli("scan", "--write-baseline", "ci/locks/baseline.json").exit_code == 0
    assert run_cli("scan", "--baseline", "ci/locks/baseline.json").exit_code == 0


def test_a_new_twin_of_an_old_finding_is_the_one_reported(project):
    project.write({"a/box.go": SLEEPY_GO})
    result, report = gate()
    assert (result.exit_code, [f["path"] for f in report["findings"]]) == (1, ["a/box.go"])


def test_a_moved_file_keeps_its_entry(project):
    project.write({"m/box.go": None, "m/crate.go": SLEEPY_GO})
    assert gate()[1]["baseline"] == {"known": 2, "stale": []}


def test_an_entry_that_no_longer_matches_is_named(project):
    project.write({"m/box.go": CLEAN_GO})
    result, report = gate()
    assert (result.exit_code, [e["path"] for e in report["baseline"]["stale"]]) == (0, ["m/box.go"])
    assert "no longer found: m/box.go: blocking-under-lock in Box.Add" in result.stderr
    assert gate("--disable=blocking-under-lock")[1]["baseline"]["stale"] == []


def test_a_scan_of_one_folder_leaves_the_other_entries_alone(project):
    assert gate("z")[1]["baseline"] == {"known": 1, "stale": []}
    project.write({"z/box.go": CLEAN_GO})
    run_cli("scan", "z", "--write-baseline", "old.json")
    assert gate()[1]["baseline"] == {"known": 1, "stale": []}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_saved_on_windows_reads_the_same(project, encoding):
    text = (project.root / "old.json").read_text()
    project.write({"old.json": text.replace("\n", "\r\n").encode(encoding)})
    assert gate()[1]["baseline"] == {"known": 2, "stale": []}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"baseline": [\n<<<<<<< HEAD\n', "old.json:2: This is not a baseline: it has an unres"),
        ('{"schema": 1, "findings": []}', "missing required field `baseline`"),
        ("", "old.json:1: "),
    ],
)
def test_a_broken_baseline_is_refused(tmp_path, text, complaint):
    (tmp_path / "old.json").write_text(text)
    result = run_cli("scan", tmp_path, "--baseline", tmp_path / "old.json")
    assert (result.exit_code, complaint in result.stderr) == (2, True)


def test_an_entry_excuses_one_finding_and_a_note_excuses_no_fault():
    first, second = finding(), finding(line=20, message="Another.")
    assert subtract([second, first], [Entry.of(first)]) == ((second,), [])
    note = Entry.of(replace(first, severity="note"))
    assert subtract([first], [note]) == ((first,), [note])


@pytest.mark.parametrize(
    ("severity", "statuses"), [("error", [1, 1, 0]), ("warning", [1, 0, 0]), ("note", [0, 0, 0])]
)
def test_fail_on_sets_the_threshold(work_tree, monkeypatch, severity, statuses):
    work_tree.commit(
        {"box.go": CLEAN_GO, CONFIG_PATH: f"rules: {{blocking-under-lock: {severity}}}"}
    )
    work_tree.write({"box.go": SLEEPY_GO})
    monkeypatch.chdir(work_tree.root)
    for command in ("scan", "review"):
        levels = ([], ["--fail-on=error"], ["--fail-on=never"])
        assert [run_cli(command, *level).exit_code for level in levels] == statuses
