import json
import subprocess
import sys

import pytest

from tests.support import CLEAN_GO, SLEEPY_GO, SLEEPY_LINE, run_cli


@pytest.fixture
def project(work_tree):
    """A clean `main`, with the branch `change` checked out."""
    work_tree.commit({"go.mod": "module example.com/box\n", "box/box.go": CLEAN_GO})
    work_tree.git("switch", "--quiet", "--create", "change")
    return work_tree


def review(project, *args):
    result = run_cli("review", "--repo", project.root, "--format", "json", *args)
    return result.exit_code, json.loads(result.stdout)


def snapshot(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


def test_the_json_report_has_the_published_shape(project):
    project.commit({"box/box.go": SLEEPY_GO})
    status, report = review(project, "--base", "main", "--head", "change")

    (found,) = report["findings"]
    assert (status, report["schema"], report["skipped"]) == (1, 1, [])
    assert (
        found.items()
        >= {
            "rule": "blocking-under-lock",
            "severity": "warning",
            "path": "box/box.go",
            "line": SLEEPY_LINE,
            "function": "Box.Add",
            "lock": "Box.mu",
            "wait_seconds": 30.0,
            "issues": [],
        }.items()
    )
    assert found["message"] and found["fingerprint"]
    assert set(found["trace"][0]) == {"path", "line", "note"}
    assert [waiter["function"] for waiter in found["waiters"]] == ["Box.Count"]


def test_without_arguments_the_working_tree_is_reviewed_and_not_written_to(project, monkeypatch):
    project.write({"box/box.go": SLEEPY_GO})
    monkeypatch.chdir(project.root / "box")
    before = snapshot(project.root)

    result = run_cli("review")

    assert result.exit_code == 1
    assert f"box/box.go:{SLEEPY_LINE}: warning[blocking-under-lock]" in result.stdout
    assert f"  > {SLEEPY_LINE} |     time.Sleep(30 * time.Second)" in result.stdout
    assert snapshot(project.root) == before


def test_a_bare_repository_is_reviewed_and_not_written_to(project, tmp_path):
    project.commit({"box/box.go": SLEEPY_GO})
    bare = tmp_path / "bare.git"
    project.git("clone", "--bare", ".", bare)
    before = snapshot(bare)

    result = run_cli("review", "--repo", bare, "--base=main", "--head=change", "--format=markdown")

    assert result.exit_code == 1
    assert f"At `box/box.go:{SLEEPY_LINE}`." in result.stdout
    assert snapshot(bare) == before
    assert "name a commit with --head" in run_cli("review", "--repo", bare).stderr


def test_what_the_base_mended_later_is_not_blamed_on_the_change(work_tree):
    work_tree.commit({"box.go": SLEEPY_GO})
    work_tree.git("branch", "change")
    work_tree.commit({"box.go": CLEAN_GO})
    work_tree.git("switch", "change")
    work_tree.commit({"more.go": "package box\n"})
    status, report = review(work_tree, "--head", "change")
    assert (status, report["findings"]) == (0, [])


def test_a_moved_file_brings_nothing_new(work_tree):
    work_tree.commit({"old/box.go": SLEEPY_GO})
    work_tree.write({"old/box.go": None, "new/box.go": SLEEPY_GO})
    assert review(work_tree)[1]["findings"] == []


def test_a_disabled_rule_is_silent(project):
    project.write({"box/box.go": SLEEPY_GO})
    status, report = review(project, "--disable", "blocking-under-lock", "--no-cache")
    assert (status, report["findings"]) == (0, [])


def test_a_file_missing_from_the_base_is_disclosed_not_blamed(work_tree):
    base = work_tree.commit({"box.go": SLEEPY_GO})
    head = work_tree.commit({"box.go": f"{SLEEPY_GO}\n// More.\n"})
    blob = work_tree.git("rev-parse", f"{base}:box.go")
    (work_tree.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    _, report = review(work_tree, "--base", base, "--head", head)
    assert (report["findings"], [s["path"] for s in report["skipped"]]) == ([], ["box.go"])


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--base", "nowhere"], "has no commit named 'nowhere'"),
        (["--head=--output=x"], "has no commit named '--output=x'"),
        (["--disable", "lock-remove"], "Did you mean lock-removed?"),
        (["--enable", "lock-leak", "--disable", "lock-leak"], "both --enable and --disable"),
        (["--enable", "lock-leak", "--disable", "lock-copy, lock-leak"], "lock-leak is named by"),
        (["--repo", "absent"], "absent is not a folder"),
        (["--repo", ".."], "is not in a git repository"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(project, monkeypatch, args, complaint):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(project.root.parents[1]))
    result = run_cli("review", *args)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert complaint in result.stderr


def test_before_the_first_commit_it_names_what_works(work_tree):
    result = run_cli("review", "--repo", work_tree.root)
    assert (result.exit_code, "`locksight review --staged`" in result.stderr) == (2, True)


def test_a_misspelt_command_gets_a_suggestion():
    result = run_cli("reveiw")
    assert (result.exit_code, "Did you mean 'review'?" in result.stderr) == (2, True)


def test_a_failure_of_the_system_is_told_without_its_number(work_tree):
    work_tree.write({"box.go": CLEAN_GO})
    result = run_cli("scan", work_tree.root, "--write-baseline", work_tree.root / "box.go/a/b")
    assert result.stderr == f"Error: {work_tree.root / 'box.go/a'}: Not a directory.\n"


def test_review_and_scan_load_none_of_the_servers_libraries(project):
    project.write({"box/box.go": SLEEPY_GO})
    heavy = {
        "alembic",
        "dbos",
        "flask",
        "github",
        "pydantic",
        "requests",
        "rich",
        "sqlalchemy",
        "yaml",
    }
    for command in ("review", "scan"):
        run = [sys.executable, "-X", "importtime", "-m", "bot", command]
        done = subprocess.run(run, cwd=project.root, capture_output=True, text=True)
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert (done.returncode, "click" in loaded, loaded & heavy) == (1, True, set())


def test_marking_a_file_as_generated_is_disclosed(work_tree):
    work_tree.commit({"box.go": CLEAN_GO})
    work_tree.write({"box.go": f"// Code generated by hand. DO NOT EDIT.\n\n{SLEEPY_GO}"})
    output = run_cli("review", "--repo", work_tree.root).stdout
    assert "not analysed: box.go: this change marks it as generated" in output


@pytest.mark.parametrize(
    ("path", "source", "reason"),
    [
        ("new/new.go", CLEAN_GO, "its lock calls change"),
        ("new/new.go", "package box\n", None),
        ("box.go", CLEAN_GO.replace("defer b.mu.Unlock()", "", 1), "its lock calls change"),
        ("box.go", f"{CLEAN_GO}\nconst Version = 2\n", None),
        ("new/new_test.go", "package box\n", None),
        ("vendor/x/x.go", "package x\n", None),
    ],
)
def test_generated_code_is_disclosed_if_its_locking_changes(work_tree, path, source, reason):
    header = "// Code generated by hand. DO NOT EDIT.\n\n"
    work_tree.commit({"box.go": header + CLEAN_GO})
    work_tree.write({path: header + source})
    output = run_cli("review", "--repo", work_tree.root).stdout
    assert reason in output if reason else "not analysed" not in output
