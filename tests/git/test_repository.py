import pytest

from bot.git.hunks import Hunks, parse_hunks
from bot.git.process import GitError
from bot.git.repository import Repository
from tests.support import numbered


def test_changed_sources_follow_renames_and_leave_out_other_files(work_tree):
    base = work_tree.commit({"old.go": numbered(30), "gone.go": "package gone", "doc.md": "1"})
    head = work_tree.commit(
        {
            "old.go": None,
            "sub/new.go": numbered(30, changed=[3]),
            "gone.go": None,
            "sub/go.mod": "module m",
            "doc.md": "2",
        }
    )
    changes = Repository.containing(work_tree.root / "sub").changed_sources(base, head)
    assert {(change.base_path, change.head_path) for change in changes} == {
        ("old.go", "sub/new.go"),
        ("gone.go", None),
        (None, "sub/go.mod"),
    }


def test_working_sources_include_untracked_but_not_ignored_files(work_tree):
    work_tree.commit({"a.go": "", ".gitignore": "build/\n"})
    work_tree.write({"new.go": "", "build/out.go": ""})
    assert Repository.containing(work_tree.root).working_sources() == ["a.go", "new.go"]


def test_a_hooks_environment_does_not_redirect_git(work_tree, tmp_path, monkeypatch):
    commit = work_tree.commit({"a.go": ""})
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    assert Repository.containing(work_tree.root).commit("HEAD") == commit


def test_a_shallow_clone_is_told_how_to_deepen(work_tree, tmp_path):
    first = work_tree.commit({"a.go": "1"})
    work_tree.commit({"a.go": "2"})
    work_tree.git("clone", "--depth=1", work_tree.root.as_uri(), tmp_path / "shallow")
    with pytest.raises(GitError, match="git fetch --unshallow"):
        Repository.containing(tmp_path / "shallow").commit(first)


def test_hunks_tell_changed_lines_from_their_context():
    patch = "@@ -1,5 +1,5 @@\n a\x0cb\n-c\n d\n+e\r\n f\n-g\n\\ No newline at end of file\n+h"
    assert parse_hunks(patch) == Hunks(
        added=frozenset({3, 5}),
        after_deletion=frozenset({2}),
        shown=frozenset({1, 2, 3, 4, 5}),
        spans=(range(1, 6),),
    )


@pytest.mark.parametrize(
    "patch",
    [None, "", "no diff", "@@ -1,9 +1,9 @@\n cut short", f"@@ -1 +{'9' * 5000} @@"],
    ids=range(5),
)
def test_an_unusable_patch_shows_no_lines(patch):
    assert parse_hunks(patch) == Hunks()
