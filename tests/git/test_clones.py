import base64

import pytest

from bot.errors import TemporaryError
from bot.git.clones import Clones, Remote
from tests.support import open_pull, push


@pytest.fixture
def remote(access):
    return Remote(access.id, f"{access.web_url}.git", access.git_token())


def test_the_change_starts_at_the_merge_base_and_the_token_leaves_no_trace(repo, remote, tmp_path):
    pull = open_pull(repo, {"a.go": "1"}, {"a.go": "2"})
    fork_point = repo.git.branch("main")
    repo.git.set_branch("main", repo.git.commit({"b.go": "3"}, "Later", parent=fork_point))

    change = Clones(tmp_path).fetch_pull(remote, pull.number, "main", pull.head)

    assert (change.merge_base, change.base) == (fork_point, repo.git.branch("main"))
    on_disk = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert remote.token.encode() not in on_disk
    assert base64.b64encode(f"x-access-token:{remote.token}".encode()) not in on_disk


def test_git_gets_a_token_that_only_reads_this_repositorys_code(stage, repo, remote):
    token = stage.github.world.tokens[remote.token]
    assert (token.permissions, token.repository_ids) == ({"contents": "read"}, {repo.id})


def test_a_head_that_its_ref_lags_behind_is_fetched_by_id(repo, remote, tmp_path):
    pull = open_pull(repo, {"a.go": "1"}, {"a.go": "2"})
    earlier = pull.head
    push(pull, {"a.go": "3"})
    repo.git.set_ref("refs/pull/1/head", earlier)

    change = Clones(tmp_path).fetch_pull(remote, pull.number, "main", pull.head)

    assert change.repository.git("show", f"{pull.head}:a.go") == b"3"


def test_a_refused_fetch_can_be_retried_and_does_not_show_the_token(repo, remote, tmp_path):
    pull = open_pull(repo, {"a.go": "1"}, {"a.go": "2"})
    with pytest.raises(TemporaryError, match="git fetch failed") as failure:
        Clones(tmp_path).fetch_pull(
            Remote(remote.repository_id, remote.url, "ghs_wrong"), 1, "main", pull.head
        )
    assert "ghs_wrong" not in str(failure.value)
