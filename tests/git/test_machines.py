"""Git as other machines have it: with Git 3.0's defaults, partial clones, and a full disk."""

import json
import os
import shutil

import pytest

from bot.errors import TemporaryError
from bot.git.clones import Clones, Remote
from tests.support import CLEAN_GO, SLEEPY_GO, WorkTree, open_pull, run_cli


@pytest.fixture
def remote(access):
    return Remote(access.id, f"{access.web_url}.git", access.git_token())


@pytest.fixture
def git_3(tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[safe]\nbareRepository = explicit\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")


def reviewed(folder, *args):
    result = run_cli("review", "--repo", folder, "--format", "json", *args)
    assert result.exit_code != 2, result.stderr
    report = json.loads(result.stdout)
    return [[each["path"] for each in report[part]] for part in ("findings", "skipped")]


@pytest.mark.parametrize("has_wrong_clone", [False, True])
def test_fetching_works_with_git_3s_defaults(
    repo, remote, git_3, work_tree, tmp_path, has_wrong_clone
):
    pull = open_pull(repo, {"a.go": CLEAN_GO}, {"a.go": SLEEPY_GO})
    if has_wrong_clone:
        work_tree.git("init", "--bare", tmp_path / "clones" / f"{repo.id}.git")
    change = Clones(tmp_path / "clones").fetch_pull(remote, 1, "main", pull.head)
    ends = ("--base", change.base, "--head", change.head)
    assert reviewed(change.repository.root, *ends) == [["a.go"], []]


def test_a_sha256_working_tree_differs_only_where_it_was_edited(git_3, tmp_path):
    project = WorkTree(tmp_path / "project")
    project.commit({"box/box.go": CLEAN_GO, "odd/odd.go": "package odd\n("})
    project.write({"box/box.go": SLEEPY_GO})
    assert reviewed(project.root) == [["box/box.go"], []]


@pytest.mark.parametrize("layout", [(), ("--sparse",), ("--bare",)], ids=str)
def test_a_blobless_clone_is_read_as_far_as_it_goes_and_not_filled(work_tree, tmp_path, layout):
    work_tree.commit({"old/box.go": CLEAN_GO, "far/far.go": "package far\n"})
    work_tree.commit({"old/box.go": SLEEPY_GO, "box.go": SLEEPY_GO.replace("Box", "Bin")})
    work_tree.git("config", "uploadpack.allowFilter", "true")
    clone = tmp_path / "clone"
    work_tree.git("clone", "--filter=blob:none", *layout, work_tree.root.as_uri(), clone)
    before = sorted(clone.rglob("*"))
    is_bare = "--bare" in layout
    expected = [[], ["box.go", "old/box.go"]] if is_bare else [["box.go"], ["old/box.go"]]

    for head in (("--head", "HEAD"), *([] if is_bare else [()])):
        assert reviewed(clone, "--base", "HEAD^", *head) == expected
    assert sorted(clone.rglob("*")) == before


@pytest.mark.parametrize("step", ["init", "fetch"])
def test_a_full_disk_is_named_and_passes(repo, remote, tmp_path, monkeypatch, step):
    pull = open_pull(repo, {"a.go": "1"}, {"a.go": "2"})
    clones, git = Clones(tmp_path / "clones"), tmp_path / "git"
    complaint = "error: unable to write: No space left on device\nfatal: unpack-objects failed"
    git.write_text(
        f'#!/bin/sh\ncase " $* " in *" {step} "*) echo "{complaint}" >&2; exit 128;; esac\n'
        f'exec {shutil.which("git")} "$@"\n'
    )
    git.chmod(0o755)
    with monkeypatch.context() as full:
        full.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        with pytest.raises(TemporaryError, match=r"disk .* is full"):
            clones.fetch_pull(remote, 1, "main", pull.head)
    assert clones.fetch_pull(remote, 1, "main", pull.head).head == pull.head
