"""`--diff`, `--fix`, and mends in the reports."""

import json
import stat
import subprocess
from pathlib import Path

import pytest

from tests.rules.samples import DRAIN, HEAD, locked, method
from tests.support import run_cli

BROKEN = HEAD + method("b.mu.RLock()", "defer b.mu.RUnlock()", "b.n++")
MENDED = HEAD + locked("b.n++")


def crlf(text):
    return text.replace("\n", "\r\n")


def save(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode())
    return file


def test_fix_writes_the_mend_and_reports_what_remains(tmp_path):
    file = save(tmp_path / "a.go", crlf(BROKEN + DRAIN))
    file.chmod(0o640)
    result = run_cli("scan", tmp_path, "--fix", "--format=json")
    assert file.read_bytes().decode() == crlf(MENDED + DRAIN)
    assert (stat.S_IMODE(file.stat().st_mode), [*tmp_path.iterdir()]) == (0o640, [file])
    assert result.stderr == "a.go:20: Take `b.mu` for writing.\nMended 1 of 2 findings.\n"
    assert [f["rule"] for f in json.loads(result.stdout)["findings"]] == ["blocking-under-lock"]
    assert result.exit_code == 1


@pytest.mark.parametrize("name", ["a.go", "sub dir/é.go"])
@pytest.mark.parametrize("saved", [str, crlf, str.rstrip])
def test_diff_prints_a_patch_that_git_applies(work_tree, name, saved):
    work_tree.commit({"go.mod": "module a\n"})
    file = save(work_tree.root / name, saved(BROKEN))
    result = run_cli("scan", file, "--diff")
    assert (result.exit_code, file.read_bytes().decode()) == (1, saved(BROKEN))
    subprocess.run(["git", "apply"], cwd=work_tree.root, input=result.stdout_bytes, check=True)
    assert file.read_bytes().decode() == saved(MENDED)


def latin_1(text, place):
    return text.replace(place, f"/* déjà */ {place}").encode("latin-1")


@pytest.mark.parametrize("place", ["package", "b.n++"])
@pytest.mark.parametrize("command", [["scan"], ["review", "--repo"]], ids=" ".join)
def test_bytes_that_are_not_utf_8_survive_a_mend(work_tree, command, place):
    work_tree.commit({"go.mod": "module a\n"})
    file = work_tree.root / "a.go"
    file.write_bytes(latin_1(BROKEN, place))
    patch = run_cli(*command, work_tree.root, "--diff").stdout_bytes
    assert run_cli(*command, work_tree.root, "--fix").exit_code == 0
    assert file.read_bytes() == latin_1(MENDED, place)
    subprocess.run(["git", "apply", "--reverse"], cwd=work_tree.root, input=patch, check=True)
    assert file.read_bytes() == latin_1(BROKEN, place)


def test_a_mend_finds_its_column_behind_such_bytes(tmp_path):
    def source(unlock):
        body = method("b.mu.RLock()", f"defer /* é\udce9\udce2\udc82 */ b.mu.{unlock}()")
        return (HEAD + body).encode(errors="surrogateescape")

    (tmp_path / "a.go").write_bytes(source("Unlock"))
    run_cli("scan", tmp_path, "--fix")
    assert (tmp_path / "a.go").read_bytes() == source("RUnlock")


@pytest.mark.parametrize(("place", "is_carried"), [("b.n++", True), ("RUnlock()", False)])
def test_a_report_carries_a_mend_in_utf_8_or_says_why_not(tmp_path, place, is_carried):
    (tmp_path / "a.go").write_bytes(BROKEN.replace(place, f"{place} // é").encode("latin-1"))
    [finding] = json.loads(run_cli("scan", tmp_path, "--format=json").stdout)["findings"]
    [result] = json.loads(run_cli("scan", tmp_path, "--format=sarif").stdout)["runs"][0]["results"]
    assert (bool(finding["mend"]), "fixes" in result) == (is_carried, is_carried)
    for text in (finding["advice"], result["message"]["text"]):
        assert ("not valid UTF-8" not in text) == is_carried
    assert "\n+\tb.mu.Lock()\n" in run_cli("scan", tmp_path, "--format=markdown").stdout


def test_source_in_a_diff_is_no_workflow_command(tmp_path):
    save(tmp_path / "a.go", BROKEN.replace("b.n++", "b.n++ // ##[error]x"))
    assert "##\\[error]" in run_cli("scan", tmp_path, "--diff").stdout


def test_a_review_mends_only_what_the_change_brings(work_tree):
    work_tree.commit({"old/a.go": BROKEN, "a.go": MENDED})
    work_tree.write({"a.go": BROKEN})
    result = run_cli("review", "--repo", work_tree.root, "--fix")
    assert (result.exit_code, work_tree.git("status", "--short")) == (0, "")


def test_a_scan_mends_only_its_folder_and_not_its_baseline(work_tree, tmp_path):
    work_tree.commit({"go.mod": "module a\n", "a/known/a.go": BROKEN})
    run_cli("scan", work_tree.root, "--write-baseline", tmp_path / "known.json")
    work_tree.commit({"a/a.go": BROKEN.replace("Box", "Crate"), "b/a.go": BROKEN})
    run_cli("scan", work_tree.root / "a", "--fix", "--baseline", tmp_path / "known.json")
    assert work_tree.git("diff", "--name-only") == "a/a.go"


def test_a_staged_fault_is_mended_only_in_a_file_that_is_as_staged(work_tree):
    work_tree.commit({"go.mod": "module a\n"})
    work_tree.write({"a/a.go": BROKEN, "b/a.go": BROKEN})
    work_tree.git("add", "--all")
    edited = save(work_tree.root / "a/a.go", f"{BROKEN}// More.\n")
    result = run_cli("review", "--repo", work_tree.root, "--staged", "--fix")
    assert "a/a.go was left as it is: it differs from what was analysed" in result.stderr
    assert (result.exit_code, edited.read_text()) == (2, f"{BROKEN}// More.\n")
    assert (work_tree.root / "b/a.go").read_text() == MENDED
    assert work_tree.git("show", ":b/a.go") == BROKEN.strip()


def test_a_file_that_cannot_be_written_stays_whole(tmp_path, monkeypatch):
    def full(self, target):
        raise OSError(28, "No space left on device")

    file = save(tmp_path / "a.go", BROKEN)
    monkeypatch.setattr(Path, "replace", full)
    result = run_cli("scan", tmp_path, "--fix")
    assert "a.go was left as it is: No space left on device" in result.stderr
    assert (result.exit_code, file.read_text(), [*tmp_path.iterdir()]) == (2, BROKEN, [file])


def test_a_read_only_file_is_left(tmp_path):
    save(tmp_path / "a.go", BROKEN).chmod(0o444)
    assert "it is read-only" in run_cli("scan", tmp_path, "--fix").stderr
    assert (tmp_path / "a.go").read_text() == BROKEN


@pytest.mark.parametrize(
    "args",
    [
        ["scan", "--fix", "--diff"],
        ["scan", "--diff", "--format=json"],
        ["scan", "--fix", "--rev=HEAD"],
        ["scan", "--fix", "--suppressions"],
        ["review", "--fix", "--head=HEAD"],
    ],
    ids=" ".join,
)
def test_options_that_contradict_each_other_are_refused(work_tree, monkeypatch, args):
    work_tree.commit({"a.go": BROKEN})
    monkeypatch.chdir(work_tree.root)
    result = run_cli(*args)
    assert (result.exit_code, work_tree.git("status", "--short")) == (2, "")
    assert "--diff" in result.stderr


@pytest.mark.parametrize("saved", [str, crlf])
def test_a_sarif_fix_makes_the_mend(tmp_path, saved):
    save(tmp_path / "a.go", saved(BROKEN))
    [result] = json.loads(run_cli("scan", tmp_path, "--format=sarif").stdout)["runs"][0]["results"]
    [change] = result["fixes"][0]["artifactChanges"]
    [replacement] = change["replacements"]
    rows, region = saved(BROKEN).splitlines(keepends=True), replacement["deletedRegion"]
    assert (change["artifactLocation"]["uri"], region["startColumn"], region["endColumn"]) == (
        "a.go",
        1,
        1,
    )
    rows[region["startLine"] - 1 : region["endLine"] - 1] = replacement["insertedContent"]["text"]
    assert "".join(rows) == saved(MENDED)


def test_the_other_reports_show_the_mend(tmp_path):
    save(tmp_path / "a.go", BROKEN)
    [finding] = json.loads(run_cli("scan", tmp_path, "--format=json").stdout)["findings"]
    removed, added = (text.split("\n")[19:21] for text in (BROKEN, MENDED))
    edit = {"path": "a.go", "line": 20, "removed": removed, "added": added}
    assert finding["mend"] == {"title": "Take `b.mu` for writing", "edits": [edit], "newline": "\n"}
    assert "--fix): Take `b.mu` for writing." in run_cli("scan", tmp_path).stdout
    assert "\n+\tb.mu.Lock()\n" in run_cli("scan", tmp_path, "--format=markdown").stdout
