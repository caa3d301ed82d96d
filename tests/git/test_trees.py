import os

from bot.git import trees
from bot.git.repository import Repository
from bot.git.trees import FolderTree, RevisionTree

SOURCES = {
    "go.mod": b"module example.com/m\n",
    "a.go": b"package m\r\n// caf\xe9",
    "x b/é\t.go": b"package x\n",
    os.fsdecode(b"latin\xe9.go"): b"",
}


def test_a_revision_and_its_folder_hold_the_same_sources(work_tree):
    commit = work_tree.commit({**SOURCES, "README.md": "prose", "notgo.mod": "x"})
    folder = FolderTree(work_tree.root)
    with RevisionTree(Repository.containing(work_tree.root), commit) as revision:
        assert revision.files == folder.files
        assert {path: revision.read(path) for path in revision.files} == SOURCES
    assert {path: folder.read(path) for path in folder.files} == SOURCES


def test_links_and_submodules_are_not_sources(work_tree, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret.go").write_text("package secret")
    (work_tree.root / "link.go").symlink_to(outside / "secret.go")
    (work_tree.root / "linked").symlink_to(outside)
    first = work_tree.commit({"a.go": "package a"})
    work_tree.git("update-index", "--add", "--cacheinfo", f"160000,{first},module.go")
    work_tree.git("commit", "--message=Add a submodule")

    assert list(RevisionTree(Repository.containing(work_tree.root), "HEAD").files) == ["a.go"]
    assert list(FolderTree(work_tree.root).files) == ["a.go"]
    assert FolderTree(work_tree.root, ["linked/secret.go", "link.go", "gone.go"]).files == {}


def test_what_cannot_be_read_is_disclosed(work_tree, monkeypatch):
    monkeypatch.setattr(trees, "MAX_FILE_BYTES", 2**20)
    work_tree.commit({"a.go": "package a", "lost.go": "package lost", "huge.go": "x" * 2**21})
    blob = work_tree.git("rev-parse", "HEAD:lost.go")
    (work_tree.root / ".git/objects" / blob[:2] / blob[2:]).unlink()

    tree = RevisionTree(Repository.containing(work_tree.root), "HEAD")

    assert list(tree.files) == ["a.go"]
    assert tree.left_out == {
        "huge.go": "larger than 1 MiB",
        "lost.go": "its content is missing from this clone",
    }
    assert list(FolderTree(work_tree.root).left_out) == ["huge.go"]
