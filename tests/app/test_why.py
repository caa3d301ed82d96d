import pytest

from tests.support import CLEAN_GO, SLEEPY_GO, SLEEPY_LINE, open_pull, push


@pytest.fixture
def pull(repo):
    base = {"box/a.go": CLEAN_GO, "old/b.go": SLEEPY_GO}
    return open_pull(repo, base, {"box/a.go": SLEEPY_GO})


def test_anyone_gets_an_answer_about_the_head_and_it_is_audited(server, visitor, pull):
    asked = f"/locksight why is `a.go:{SLEEPY_LINE}` bad?\n/locksight why old/b.go:{SLEEPY_LINE}"
    assert visitor.say(pull, "anyone", asked).reactions == ["+1"]
    [reply] = visitor.replies(pull)
    new, _, old = reply.partition("[`b.go:")
    assert f"/blob/{pull.head}/box/a.go#L{SLEEPY_LINE}), in `Box.Add`" in new
    assert "- `box.Box.mu` is held: `b.mu` is taken on [`a.go:21`](" in new
    assert "- Warning, `blocking-under-lock`" in new
    assert ["does not bring it" in part for part in (new, old)] == [False, True]
    entries = server.audit_entries(repo_id=pull.repo.id, action="command.allowed")
    assert {(entry["actor"], entry["details"]["reason"]) for entry in entries} == {
        ("anyone", f"{path}:{SLEEPY_LINE} at {pull.head[:8]}") for path in ("box/a.go", "old/b.go")
    }
    assert pull.repo.check_runs == []


def test_in_a_thread_it_follows_the_finding_and_knows_of_its_dismissal(visitor, pull):
    visitor.review(pull, "opened")
    [thread] = pull.comments
    push(pull, {"box/a.go": "// Moved down.\n" + SLEEPY_GO})
    visitor.say(pull, "lead", "/locksight ignore it is meant", thread=thread, until="review")
    visitor.say(pull, "anyone", "/locksight why", thread=thread)
    reply = visitor.replies(pull)[-1]
    assert reply.startswith(f"[`a.go:{SLEEPY_LINE + 1}`]")
    assert "`lead` has dismissed it." in reply


@pytest.mark.parametrize(
    ("argument", "reply"),
    [
        ("", "Name the line, as in"),
        ("`../../@all/*a*.go:1`", "There is no Go file `../../@\u200ball/*a*.go`."),
    ],
)
def test_a_question_about_no_line_is_refused(server, visitor, pull, argument, reply):
    assert visitor.say(pull, "anyone", f"/locksight why {argument}").reactions == ["confused"]
    assert [text[: len(reply)] for text in visitor.replies(pull)] == [reply]
    assert len(server.audit_entries(repo_id=pull.repo.id, action="command.refused")) == 1
