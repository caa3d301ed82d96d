import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import CLEAN_GO, SLEEPY_GO, SLEEPY_LINE, run_cli

HOOKS = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())


def staged(work_tree, *args):
    return run_cli("review", "--repo", work_tree.root, "--staged", *args)


def stage_files(work_tree, files):
    work_tree.write(files)
    work_tree.git("add", "--all")


def test_a_staged_fault_is_found_though_the_working_file_is_clean(work_tree):
    work_tree.commit({"box.go": CLEAN_GO})
    stage_files(work_tree, {"box.go": SLEEPY_GO})
    work_tree.write({"box.go": CLEAN_GO})
    before = {file: file.stat().st_mtime_ns for file in work_tree.root.rglob("*")}

    result = staged(work_tree)

    assert result.exit_code == 1
    assert f"> {SLEEPY_LINE} |     time.Sleep(30 * time.Second)" in result.stdout
    assert {file: file.stat().st_mtime_ns for file in work_tree.root.rglob("*")} == before


def test_what_is_not_staged_is_not_blamed(work_tree):
    work_tree.commit({"box.go": CLEAN_GO})
    work_tree.write({"box.go": SLEEPY_GO, "a/box.go": SLEEPY_GO, "b/box.go": SLEEPY_GO})
    work_tree.git("add", "--intent-to-add", "a")
    assert staged(work_tree).stdout == "No lock problems found.\n"


def test_earlier_commits_count_only_with_a_base(work_tree):
    work_tree.commit({"box.go": CLEAN_GO})
    work_tree.git("switch", "--quiet", "--create", "change")
    work_tree.commit({"box.go": SLEEPY_GO})
    work_tree.git("mv", "box.go", "crate.go")
    assert (staged(work_tree).exit_code, staged(work_tree, "--base=main").exit_code) == (0, 1)


def test_the_first_commit_is_reviewed(work_tree, stage, monkeypatch):
    monkeypatch.setenv("LOCKSIGHT_GITHUB_URL", stage.github.url)
    work_tree.git("remote", "add", "origin", f"{stage.github.url}/example/box")
    stage_files(work_tree, {"box.go": SLEEPY_GO})
    assert staged(work_tree).exit_code == 1


def test_a_merge_answers_only_for_its_own_faults(work_tree):
    work_tree.commit({"box.go": CLEAN_GO})
    work_tree.git("branch", "change")
    work_tree.commit({"box.go": SLEEPY_GO})
    work_tree.git("switch", "--quiet", "change")
    work_tree.git("merge", "--no-commit", "--no-ff", "main")
    assert staged(work_tree).exit_code == 0
    stage_files(work_tree, {"crate/crate.go": SLEEPY_GO.replace("Box", "Crate")})
    (line,) = staged(work_tree, "--format=concise").stdout.splitlines()
    assert line.startswith(f"crate/crate.go:{SLEEPY_LINE}:2: warning: ")


def test_an_unresolved_conflict_is_named(work_tree):
    work_tree.commit({"box.go": "package box\n"})
    work_tree.git("branch", "change")
    work_tree.commit({"box.go": "package one\n"})
    work_tree.git("switch", "--quiet", "change")
    work_tree.commit({"box.go": "package two\n"})
    with pytest.raises(subprocess.CalledProcessError):
        work_tree.git("merge", "main")
    result = staged(work_tree)
    assert (result.exit_code, "box.go has an unresolved conflict" in result.stderr) == (2, True)


@pytest.mark.parametrize("selection", ["--all", "box.go"])
def test_the_shipped_hook_stops_a_commit_that_stages_as_it_goes(work_tree, selection):
    work_tree.commit({"box.go": CLEAN_GO})
    hook = work_tree.root / ".git/hooks/pre-commit"
    program = shlex.quote(str(Path(sys.executable).parent))
    work_tree.write({hook: f"#!/bin/sh\nexec {program}/{HOOKS[0]['entry']}\n", "box.go": SLEEPY_GO})
    hook.chmod(0o755)
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        work_tree.git("commit", "--message=Sleep", selection)
    assert f"box.go:{SLEEPY_LINE}: warning" in refusal.value.stderr
