"""From findings to what stands on the GitHub stand-in."""

import pytest

from bot.config import Config
from bot.demo.github.interception import failure, submitted_too_quickly
from bot.demo.github.world import Comment, Review
from bot.errors import TemporaryError
from bot.github.pulls import get_pull, list_files
from bot.review.comments.anchors import Diff
from bot.review.comments.posting import Outdated
from bot.review.comments.reconcile import reconcile
from bot.review.result import Permalinks, Result
from bot.review.text.marker import Marker, read_markers, with_markers
from bot.review.verdict import Dismissal, Verdict
from rules.report import Report, Skipped, Suppressed, Suppression
from tests.support import finding, mend, numbered, open_pull, push


class Notes(list):
    def record(self, action, /, **details):
        self.append((action, details))


@pytest.fixture
def pull(repo):
    base = {"a.go": numbered(60), "other.go": numbered(5)}
    return open_pull(repo, base, {"a.go": numbered(60, changed=[10, 30])})


@pytest.fixture
def publish(access, pull):
    def publish(*findings, config=None, dismissals=(), **report):
        seen, notes = get_pull(access, pull.number), Notes()
        result = Result(Report(findings, **report), {}, Permalinks(access.web_url, seen.head.sha))
        verdict = Verdict.of(result, config or Config(), dismissals)
        reconcile(access, seen, Diff(list_files(access, pull.number)), verdict, notes)
        return notes

    return publish


def marked(posts):
    return [marker.fingerprint for post in posts for marker in read_markers(post.body)]


def test_faults_arrive_in_one_review_and_notes_do_not(pull, publish):
    publish(finding(line=10, severity="error"), finding(line=30), finding(line=11, severity="note"))
    (review,) = pull.reviews
    assert (review.commit, review.body) == (pull.head, "Lock safety: 1 error, 1 warning.")
    assert [(c.path, c.line) for c in pull.comments] == [("a.go", 10), ("a.go", 30)]


def test_a_mend_of_several_lines_is_suggested_on_just_those(repo, pull, publish):
    publish(finding(mend=mend(9, 11, "one", "two")))
    (comment,) = pull.comments
    assert (comment.start_line, comment.line) == (9, 11)
    publish(finding(mend=mend(9, 11, "one", "two")))
    assert "```suggestion\none\ntwo\n```" in comment.body

    publish(finding(mend=mend(10, 11, "two")))
    assert "```diff\n@@ line 10 @@\n-old\n-old\n+two\n```" in comment.body
    assert "suggestion" not in comment.body


def test_a_mend_with_a_byte_that_is_not_utf_8_is_a_diff_to_read(pull, publish):
    publish(finding(mend=mend(10, 10, "// caf\udce9")))
    (comment,) = pull.comments
    assert "```diff\n@@ line 10 @@\n-old\n+// caf\ufffd\n```" in comment.body


def test_a_mend_across_two_hunks_is_a_diff_to_read(pull, publish):
    publish(finding(mend=mend(10, 30, "one")))
    (comment,) = pull.comments
    assert (comment.start_line, comment.line, "```diff" in comment.body) == (None, 10, True)


def test_a_clean_pull_request_gets_nothing(stage, access, publish):
    assert publish() == []
    assert stage.github.traffic.matching(f"^(?!GET).*{access.name}") == []


def test_no_finding_is_lost_or_doubled_wherever_it_sits(stage, access, pull, publish):
    findings = (finding(line=10), finding(line=55), finding(path="other.go", line=2))
    placements = {details["fingerprint"]: details["placement"] for _, details in publish(*findings)}
    assert placements == {"a.go:10": "line", "a.go:55": "file", "other.go:2": "summary"}

    writes = stage.github.traffic.matching(f"^(?!GET).*{access.name}")
    assert publish(*findings) == []
    assert stage.github.traffic.matching(f"^(?!GET).*{access.name}") == writes
    assert sorted(marked([*pull.comments, *pull.reviews])) == sorted(placements)


def test_a_refused_line_sends_the_findings_to_the_summary(stage, access, pull, publish):
    for resource in ("reviews", "comments", "reviews"):
        stage.github.traffic.before_next(f"POST .*{access.name}.*/{resource}", failure(422))
    publish(finding(line=10), finding(line=55))
    assert (marked(pull.comments), marked(pull.reviews)) == ([], ["a.go:10", "a.go:55"])


def test_comments_on_a_file_without_a_patch_share_one_review(repo, pull, publish):
    push(pull, {"big.go": numbered(4000)})
    publish(finding(line=10), *(finding(path="big.go", line=n) for n in (1, 2, 3)))
    (review,) = pull.reviews
    assert (review.state, review.body) == ("COMMENTED", "Lock safety: 4 warnings.")
    assert [(c.subject_type, c.review_id) for c in pull.comments] == [
        (subject, review.id) for subject in ("line", "file", "file", "file")
    ]


def test_without_graphql_a_comment_on_a_file_still_gets_its_thread(stage, pull, publish):
    stage.github.traffic.before_next("graphql", failure(404))
    publish(finding(line=10), finding(line=55))
    assert sorted(marked(pull.comments)) == ["a.go:10", "a.go:55"]
    assert {review.state for review in pull.reviews} == {"COMMENTED"}


@pytest.mark.parametrize(("line", "request_"), [(10, "/reviews$"), (55, "/events$")])
def test_throttling_by_422_costs_no_thread(stage, access, pull, publish, line, request_):
    stage.github.traffic.before_next(f"POST .*{access.name}.*{request_}", submitted_too_quickly())
    with pytest.raises(TemporaryError) as refusal:
        publish(finding(line=line))
    assert (refusal.value.retry_after, pull.reviews) == (60, [])
    publish(finding(line=line))
    assert marked(pull.comments) == [f"a.go:{line}"]


def test_a_summary_too_long_for_one_review_is_split(pull, publish):
    findings = [finding(path="other.go", line=n, detail="x" * 1900) for n in range(40)]
    publish(*findings, config=Config(max_comments=50))
    assert len(pull.reviews) > 1
    assert marked(pull.reviews) == [fault.fingerprint for fault in findings]


def test_a_review_whose_reply_was_lost_is_not_posted_again(stage, access, pull, publish):
    stage.github.traffic.after_next(f"POST .*{access.name}.*/reviews", failure(502))
    with pytest.raises(TemporaryError):
        publish(finding())
    publish(finding())
    assert (len(pull.reviews), len(pull.comments)) == (1, 1)


def test_a_later_push_edits_a_comment_only_if_its_facts_changed(pull, publish):
    publish(finding(line=55))
    push(pull, {"README.md": "new"})
    assert publish(finding(line=55)) == []

    notes = publish(finding(line=55, message="Now for 60 s."))
    (comment,) = pull.comments
    assert [action for action, _ in notes] == ["finding.updated"]
    assert comment.body.startswith("**Now for 60 s.**")


def test_a_thread_follows_its_finding_by_alias_but_a_twin_is_new(pull, publish):
    publish(finding(fingerprint="old-name", aliases=("shape",)))
    twin = finding(line=30, fingerprint="twin", aliases=("shape",))
    publish(twin, finding(fingerprint="old-name", aliases=("shape",)))
    publish(finding(fingerprint="new-name", aliases=("shape",)), twin)
    assert [(c.line, *marked([c])) for c in pull.comments] == [(10, "new-name"), (30, "twin")]


def test_a_marker_pasted_by_someone_else_silences_nothing(pull, publish):
    pasted = with_markers("Seen", [finding()])
    pull.comments.append(Comment("dev", pull.head, "a.go", 10, pasted, review_id=1))
    pull.reviews.append(Review("dev", pull.head, "COMMENTED", pasted))
    publish(finding())
    assert [comment.author for comment in pull.comments] == ["dev", "locksight[bot]"]


def test_a_leftover_pending_review_does_not_block_the_next(pull, publish):
    pull.reviews.append(Review("locksight[bot]", pull.head, "PENDING", ""))
    publish(finding())
    assert [review.state for review in pull.reviews] == ["COMMENTED"]


def test_a_result_for_a_head_that_has_moved_is_not_posted(stage, access, pull, publish):
    stage.github.traffic.after_next(f"{access.name}.*/files", lambda: push(pull, {"b.go": ""}))
    with pytest.raises(Outdated):
        publish(finding())
    assert pull.reviews == []


@pytest.fixture
def may_resolve(repo, monkeypatch):
    monkeypatch.setitem(repo.installation.permissions, "contents", "write")


def test_a_thread_is_resolved_by_its_fix_and_opened_by_a_relapse(may_resolve, pull, publish):
    publish(finding())
    (comment,) = pull.comments
    first = comment.body
    ((action, details),) = publish()
    assert (action, details["rule"], details["line"]) == ("finding.fixed", finding().rule, 10)
    assert comment.body.startswith(f"**Fixed in [{pull.head[:7]}](")
    assert first.partition("<!--")[0] in comment.body
    assert comment.resolved_by == "locksight[bot]"

    fixed = comment.body
    push(pull, {"README.md": "later"})
    assert (publish(), comment.body) == ([], fixed)

    assert [action for action, _ in publish(finding())] == ["finding.reopened"]
    assert (pull.comments, comment.body, comment.resolved_by) == ([comment], first, None)


def test_without_contents_write_a_fix_is_only_noted(pull, publish):
    publish(finding())
    publish()
    assert (pull.comments[0].body[:10], pull.comments[0].resolved_by) == ("**Fixed in", None)


def test_a_thread_that_a_person_resolved_stays_so(may_resolve, pull, publish):
    publish(finding())
    pull.comments[0].resolved_by = "maintainer"
    for findings in ([finding()], [], [finding()]):
        publish(*findings)
        assert [comment.resolved_by for comment in pull.comments] == ["maintainer"]


def test_a_dismissed_thread_stays_so(pull, publish):
    publish(finding())
    dismissals = [Dismissal(Marker.of(finding()), "lead", "Ask @all <!-- x -->")]
    for findings in ([finding()], [], [finding()]):
        publish(*findings, dismissals=dismissals)
        (comment,) = pull.comments
        assert comment.body.startswith("**Dismissed by lead:** Ask @\u200ball &lt;!--")
        assert ("@all" not in comment.body, comment.body.count("<!--")) == (True, 1)


IGNORE = Suppression("a.go", 9, "Box.Add", "locksight:ignore", (), "fine", added=True)


@pytest.mark.parametrize(
    ("findings", "more", "start"),
    [
        ([finding(severity="note")], {}, "**Only a note since"),
        ([], {"suppressed": (Suppressed(finding(), IGNORE),)}, "**Ignored in the source"),
        ([], {"config": Config(rules={finding().rule: "off"})}, "**Switched off"),
        ([], {"skipped": (Skipped("a.go", "syntax error"),)}, "**`b.mu` is held"),
    ],
)
def test_only_a_fix_is_called_a_fix(pull, publish, findings, more, start):
    publish(finding())
    publish(*findings, **more)
    assert pull.comments[0].body.startswith(start)


def test_a_changed_base_keeps_one_thread_and_fixes_none(repo, pull, publish):
    publish(finding(line=10), finding(line=30))
    repo.git.set_branch("release", repo.git.branch("main"))
    pull.base = "release"
    publish(finding(line=10))
    assert [read_markers(c.body)[0].state for c in pull.comments] == ["open", "withdrawn"]


def test_findings_in_a_summary_are_marked_fixed_one_by_one(pull, publish):
    findings = [finding(path="other.go", line=line) for line in (1, 2, 3)]
    publish(*findings)
    (review,) = pull.reviews
    first = review.body
    publish(findings[1])
    assert review.body.partition("\n")[0].count("Fixed in") == 2
    assert publish(findings[1]) == []
    publish(*findings)
    assert (pull.reviews, review.body) == ([review], first)


def test_the_worst_ten_get_comments_however_often_the_job_runs(pull, publish):
    lines = [*range(7, 14), *range(27, 32)]
    findings = [finding(line=line) for line in lines]
    for _ in range(2):
        publish(*findings)
    assert [comment.line for comment in pull.comments] == lines[:10]
    assert pull.reviews[0].body == "Lock safety: 10 warnings. 2 more in the check."
    publish(*findings[1:])
    assert [comment.line for comment in pull.comments] == lines[:11]
