"""GitHub's API is behind the webhook that it has just sent."""

import pytest

from bot.config import CONFIG_PATH
from bot.demo.github.hosting import Submodule
from bot.demo.github.interception import failure
from bot.demo.github.webhooks import pull_request_event
from bot.errors import Lagging
from bot.github.lag import Expected, require_caught_up
from bot.github.pulls import get_pull
from bot.jobs.attempts import LAG_ATTEMPTS, Again, announce, attempt
from bot.jobs.job import Job
from tests.faults import job_for
from tests.support import CLEAN_GO, SLEEPY_GO, numbered, open_pull, push


@pytest.fixture
def pull(repo):
    return open_pull(repo, {"box.go": CLEAN_GO}, {"README.md": "1"})


def runs(pull):
    return [(run.head, run.conclusion) for run in pull.repo.check_runs]


@pytest.mark.parametrize("resource", ["pull", "files"])
def test_a_404_after_opening_is_waited_out_under_one_check(server, visitor, pull, resource):
    pull.lag(is_unknown=True, **{resource: 1})
    visitor.review(pull, "opened")
    assert runs(pull) == [(pull.head, "success")]
    assert len(server.audit_entries(repo_id=pull.repo.id, action="job.postponed")) == 1


@pytest.mark.parametrize("resource", ["pull", "files"])
def test_a_push_that_the_api_does_not_show_yet_gets_its_comment(visitor, pull, resource):
    pull.lag(**{resource: 1})
    push(pull, {"box.go": SLEEPY_GO})
    visitor.review(pull)
    assert runs(pull) == [(pull.head, "neutral")]
    assert [(comment.path, comment.subject_type) for comment in pull.comments] == [
        ("box.go", "line")
    ]


def test_a_stale_answer_in_mid_review_does_not_cancel_it(server, visitor, pull):
    pull.lag(pull=1)
    stale = pull.stale_answers.pop("pull")
    push(pull, {"README.md": "2"})
    server.github.traffic.after_next(
        f"{pull.repo.full_name}.*/files", lambda: pull.stale_answers.update(pull=stale)
    )
    visitor.review(pull)
    assert runs(pull) == [(pull.head, "success")]


def test_a_stale_list_hides_no_broken_config_and_no_submodule(services, pull):
    for files, title in (
        ({"lib": Submodule(pull.head)}, "1 file not fully analysed"),
        ({"lib": None, CONFIG_PATH: "failon: error"}, f"{CONFIG_PATH} is not valid"),
    ):
        pull.lag(files=9)
        push(pull, files)
        assert attempt(job_for(pull_request_event(pull, "synchronize")), 1, services) is None
        assert pull.repo.check_runs[-1].title == title


def test_a_branch_that_is_not_found_is_no_branch_without_a_config(stage, services, pull):
    unknown = failure(404, "No commit found for the ref refs/heads/main")
    stage.github.traffic.before_next(f"{pull.repo.full_name}/contents", unknown)
    assert attempt(job_for(pull_request_event(pull, "opened")), 1, services) == Again(1, 2)
    assert runs(pull) == [(pull.head, None)]


@pytest.mark.parametrize(
    ("action", "field", "before", "after", "more"),
    [
        ("reopened", "state", "closed", "open", {}),
        ("ready_for_review", "draft", True, False, {}),
        ("edited", "base", "old", "main", {"changes": {"base": {}}}),
        ("stacked", "stack_base", None, "trunk", {}),
    ],
)
def test_each_event_waits_for_what_it_is_about(access, pull, action, field, before, after, more):
    pull.repo.git.set_branch("old", pull.base_commit())
    setattr(pull, field, before)
    pull.lag(pull=1)
    setattr(pull, field, after)
    expected = job_for(pull_request_event(pull, action, **more)).expected
    with pytest.raises(Lagging):
        require_caught_up(access, get_pull(access, 1), expected)
    setattr(pull, field, before)  # Someone has undone it since, which is no lag.
    require_caught_up(access, get_pull(access, 1), expected)


def test_a_head_two_pushes_behind_lags_although_its_time_is_later(access, pull):
    stale = get_pull(access, 1)
    for text in "23":
        push(pull, {"README.md": text})
    with pytest.raises(Lagging):
        require_caught_up(access, stale, Expected.no_earlier_than(pull.head))
    require_caught_up(access, get_pull(access, 1), Expected.no_earlier_than(stale.head.sha))


def test_a_pull_request_that_never_shows_ends_its_queued_check_as_its_config_says(services, pull):
    job = job_for(pull_request_event(pull, "opened"))
    announce(job, services)
    pull.lag(is_unknown=True, pull=99)
    assert attempt(job, LAG_ATTEMPTS, services).number == LAG_ATTEMPTS + 1
    assert [run.status for run in pull.repo.check_runs] == ["queued"]
    assert attempt(job, LAG_ATTEMPTS + 1, services) is None
    assert runs(pull) == [(pull.head, "neutral")]


def test_a_job_that_the_first_release_stored_still_runs(services, pull):
    stored = {
        "delivery": f"old-{pull.id}",
        "actor": "dev",
        "installation": pull.repo.installation.id,
        "repository": {"id": pull.repo.id, "full_name": pull.repo.full_name},
        "number": 1,
        "asked": False,
    }
    assert attempt(Job.kinds["review-pull"].model_validate(stored), 1, services) is None
    assert runs(pull) == [(pull.head, "success")]


def test_go_beyond_the_files_that_a_comparison_lists_is_found(stage, services, pull, monkeypatch):
    for module in ("bot.demo.github.pulls", "bot.github.comparing"):
        monkeypatch.setattr(f"{module}._MAX_COMPARED_FILES", 2)
    pull.lag(files=9)
    push(pull, {"a.md": "", "z.go": numbered(1)})
    assert attempt(job_for(pull_request_event(pull, "synchronize")), 1, services) == Again(1, 2)
    assert stage.github.traffic.matching(f"{pull.repo.full_name}.git")
