import os
import zlib

import pytest

from bot.git.clones import Clones, Remote
from tests.support import open_pull, push


def loose_object(clone, name):
    object_id = clone.git("rev-parse", name).decode().strip()
    file = clone.root / "objects" / object_id[:2] / object_id[2:]
    file.unlink()
    return file


DAMAGE = {
    "a lock left by a killed fetch": lambda c, _: (c.root / "refs/locksight/1/head.lock").touch(),
    "a broken HEAD": lambda c, _: (c.root / "HEAD").write_text("nonsense"),
    "a broken configuration": lambda c, _: (c.root / "config").write_text("[[["),
    "a broken ref": lambda c, _: (c.root / "refs/locksight/1/base").write_text(""),
    "an empty commit": lambda c, head: loose_object(c, head).touch(),
    "a missing source": lambda c, head: loose_object(c, f"{head}:pkg/kept.go"),
    "an altered source": lambda c, head: loose_object(c, f"{head}:pkg/kept.go").write_bytes(
        zlib.compress(b"blob 4\0lost")
    ),
}


@pytest.fixture
def remote(access):
    return Remote(access.id, f"{access.web_url}.git", access.git_token())


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_clone_is_mended(repo, remote, tmp_path, damage):
    pull = open_pull(repo, {"a.go": "1", "pkg/kept.go": "kept"}, {"a.go": "2"})
    DAMAGE[damage](Clones(tmp_path).fetch_pull(remote, 1, "main", pull.head).repository, pull.head)
    push(pull, {"a.go": "3"})

    change = Clones(tmp_path).fetch_pull(remote, 1, "main", pull.head)

    assert change.repository.git("show", f"{pull.head}:pkg/kept.go") == b"kept"


def test_the_least_recently_used_clones_go_but_none_in_use(tmp_path):
    for name, last_used in (("1", 2000), ("2", 1000), ("3", None)):
        clone = tmp_path / f"{name}.git"
        clone.mkdir()
        (clone / "pack").write_bytes(os.urandom(2**18))
        os.utime(clone, last_used and (last_used, last_used))

    def after_trim(max_bytes):
        Clones(tmp_path).trim(max_bytes, in_use_seconds=3600)
        return sorted(clone.stem for clone in tmp_path.glob("*.git"))

    assert [after_trim(size) for size in (2**20, 600_000, 0)] == [
        ["1", "2", "3"],
        ["1", "3"],
        ["3"],
    ]
