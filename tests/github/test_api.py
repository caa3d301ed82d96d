import time

import pytest
from flask import jsonify

from bot.demo.github.interception import failure
from bot.demo.github.world import Comment
from bot.errors import LocksightError, TemporaryError
from bot.github.api import GitHubError
from bot.github.app import RepositoryName
from bot.github.pulls import get_pull, list_files
from bot.github.reviews import LineComment, list_comments, post_review
from tests.support import numbered, open_pull


@pytest.fixture
def pull(repo):
    return open_pull(repo, {"a.go": numbered(40)}, {"a.go": numbered(40, changed=[10])})


def test_a_failed_post_is_sent_once(stage, access, pull):
    request = f"POST .*/{access.name}/pulls/1/reviews"
    stage.github.traffic.before_next(request, failure(502))
    with pytest.raises(TemporaryError, match="502"):
        post_review(access, get_pull(access, 1), "text", [])
    assert len(stage.github.traffic.matching(request)) == 1


@pytest.mark.parametrize(
    ("status", "message", "headers", "wait"),
    [
        (429, "Slow down", {"Retry-After": "17"}, 17),
        (429, "Slow down", {}, 60),
        (403, "You have exceeded a secondary rate limit.", {}, 60),
        (403, "Wait", {"Retry-After": "5"}, 5),
        (403, "API rate limit already exceeded", {}, 60),
        (403, "Reworded", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}, 1),
        (422, "was submitted too quickly", {}, 60),
        (422, "An internal error occurred, please try again.", {}, None),
        (503, "Unavailable", {"Retry-After": "9"}, 9),
        (401, "Bad credentials", {}, None),
    ],
)
def test_a_refusal_that_passes_says_how_long_to_wait(stage, access, status, message, headers, wait):
    stage.github.traffic.before_next(access.name, failure(status, message, headers))
    with pytest.raises(TemporaryError) as refusal:
        get_pull(access, 1)
    assert refusal.value.retry_after == wait


def test_an_exhausted_rate_limit_is_waited_out(stage, access):
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 3000)}
    stage.github.traffic.before_next(access.name, failure(403, "API rate limit exceeded", headers))
    with pytest.raises(TemporaryError) as refusal:
        get_pull(access, 1)
    assert 2000 < refusal.value.retry_after <= 3001


@pytest.mark.parametrize(("kind", "remaining"), [("RATE_LIMITED", "1"), ("REWORDED", "0")])
def test_graphqls_rate_limit_is_waited_out_despite_its_200(stage, access, kind, remaining):
    def exhausted():
        return jsonify(errors=[{"type": kind}]), 200, {"X-RateLimit-Remaining": remaining}

    stage.github.traffic.before_next("graphql", exhausted)
    with pytest.raises(TemporaryError) as refusal:
        access.api.graphql("query Viewer { viewer { login } }")
    assert refusal.value.retry_after == 60


def test_a_redirected_write_is_not_taken_for_done(stage, access, pull):
    moved = failure(307, "Moved Permanently", {"Location": f"{stage.github.url}/api/v3/moved"})
    stage.github.traffic.before_next(f"POST .*/{access.name}/pulls/1/reviews", moved)
    with pytest.raises(TemporaryError):
        post_review(access, get_pull(access, 1), "text", [])


def test_a_github_that_knows_itself_by_another_address_names_the_setting(stage, access, pull):
    def linked():
        return jsonify([]), 200, {"Link": f'<{stage.jira.url}/next>; rel="next"'}

    redirected = failure(301, "Moved", {"Location": stage.jira.url.replace("http:", "https:")})
    for reply in (linked, redirected):
        stage.github.traffic.before_next(access.name, reply)
        with pytest.raises(LocksightError, match="LOCKSIGHT_GITHUB_API_URL"):
            list_comments(access, 1)


def test_every_page_is_read(access, pull):
    pull.comments.extend(Comment("dev", pull.head, "a.go", 10, str(n), 1) for n in range(205))
    assert [comment.body for comment in list_comments(access, 1)] == list(map(str, range(205)))


def test_a_renamed_repository_is_found_by_its_id(github_app, repo, pull):
    as_in_the_event = RepositoryName(id=repo.id, full_name="example/former-name")
    with github_app.access(repo.installation.id, as_in_the_event) as access:
        assert [file.filename for file in list_files(access, 1)] == ["a.go"]


def test_the_stand_in_refuses_a_whole_review_for_one_line_outside_the_diff(access, pull):
    comments = [LineComment("a.go", 13, "context"), LineComment("a.go", 14, "outside")]
    with pytest.raises(GitHubError, match=r"422.*Line could not be resolved"):
        post_review(access, get_pull(access, 1), "text", comments)
    assert (pull.reviews, pull.comments) == ([], [])


def test_the_stand_in_checks_tokens(stage, access, repo, pull):
    tokens = stage.github.world.tokens.values()
    (token,) = (token for token in tokens if token.repository_ids == {repo.id})
    token.permissions["pull_requests"] = "read"
    with pytest.raises(GitHubError, match="403"):
        post_review(access, get_pull(access, 1), "text", [])
    token.repository_ids = frozenset()
    with pytest.raises(GitHubError, match="404"):
        get_pull(access, 1)
    token.expires = 0
    with pytest.raises(TemporaryError, match="401"):
        get_pull(access, 1)
