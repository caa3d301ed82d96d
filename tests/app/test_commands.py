import pytest

from bot.commands.parsing import Command, find_commands
from bot.demo.github.interception import failure
from bot.demo.github.webhooks import comment_event
from bot.demo.github.world import Comment, Remark
from bot.review.text.marker import with_markers
from tests.support import finding, open_pull


@pytest.fixture
def pull(repo):
    return open_pull(repo, {"README.md": "1"}, {"README.md": "2"})


@pytest.mark.parametrize(
    "body",
    [
        "/locksight ignore runs `once`",
        "  /LockSight \t IGNORE\N{NO-BREAK SPACE} runs  `once`  \r\n",
        "Thanks!\r\n/locksight ignore runs `once`\r\nBye",
        "> /locksight rerun\n\n/locksight ignore runs `once`",
        "<!-- a template -->\n/locksight ignore runs `once`<!-- really -->",
        "```\ncode\n```\n/locksight ignore runs `once`\n\n/locksight ignore runs `once`",
        "- a list\n/locksight ignore runs `once`",
        "/locksight ignore runs `once`\n---\nSent from my phone",
    ],
)
def test_a_command_is_found_however_it_is_typed(body):
    assert find_commands(body) == [Command("ignore", "runs `once`")]


@pytest.mark.parametrize(
    "body",
    [
        "try /locksight rerun",
        "/locksighted rerun",
        "> /locksight rerun",
        "> quoted\n/locksight rerun",
        "`/locksight rerun`",
        "`code\n/locksight rerun\nends`",
        "```\n/locksight rerun",
        "~~~go\n/locksight rerun\n~~~",
        "    /locksight rerun",
        "<!--\n\n/locksight rerun\n\n-->",
        "text <!--\n/locksight rerun\n-->",
        "<div><!--\n\n/locksight rerun\n\n--></div>",
        "<blockquote>\n\n/locksight rerun\n\n</blockquote>",
        "<code>/locksight rerun</code>",
        "| /locksight rerun |\n| --- |",
    ],
)
def test_quoted_text_runs_nothing(body):
    assert find_commands(body) == []


def test_edits_and_bots_run_nothing(server, pull):
    for author, action in (("lead", "edited"), ("lead", "deleted"), ("helper[bot]", "created")):
        delivery = comment_event(pull, Remark(author, "/locksight help"), action)
        assert delivery.send(server.github.world.app) == 200
    assert server.audit_entries(repo_id=pull.repo.id) == []


@pytest.mark.parametrize(
    ("author", "command", "reply"),
    [
        ("helper", "rerun", "Only the author or someone with write access"),
        ("dev", "ignore mine", "Only someone with write access"),
        ("lead", "ignore fine", "Reply in the finding's thread"),
        ("lead", "ignore 0123abcd", "Please say why"),
        ("lead", "ignore 0123abcd fine", "No finding has the ID `0123abcd`"),
        ("dev", "restore 0123abcd", "Only someone with write access"),
        ("lead", "restore", "Reply in the finding's thread"),
        ("lead", "restore 0123abcd", "No finding has the ID `0123abcd`"),
        ("dev", "retun", "`retun` is not a command. Did you mean `/locksight rerun`?"),
        ("dev", "explain lock-leek", "`lock-leek` is not a rule. Did you mean `lock-leak`?"),
    ],
)
def test_a_refusal_gets_one_short_reply_and_an_entry(server, visitor, pull, author, command, reply):
    assert visitor.say(pull, author, f"/locksight {command}").reactions == ["confused"]
    assert [text[: len(reply)] for text in visitor.replies(pull)] == [reply]
    (entry,) = server.audit_entries(repo_id=pull.repo.id, action="command.refused")
    assert (entry["actor"], entry["details"]["command"]) == (author, command.split()[0])
    assert pull.repo.check_runs == []


def test_explain_knows_its_thread_and_a_pasted_marker_is_no_finding(visitor, pull):
    own, pasted = (
        Comment(author, pull.head, "a.go", 10, with_markers("Held", [finding()]), review_id=1)
        for author in ("locksight[bot]", "dev")
    )
    pull.comments += [own, pasted]
    assert visitor.say(pull, "anyone", "/locksight explain", thread=own).reactions == ["+1"]
    assert pull.comments[-1].in_reply_to == own.id
    assert pull.comments[-1].body.startswith("**`blocking-under-lock`**")
    refused = visitor.say(pull, "lead", "/locksight ignore fine", thread=pasted)
    assert refused.reactions == ["confused"]


def test_repeats_are_limited_and_all_audited(server, visitor, pull):
    for _ in range(4):
        visitor.say(pull, "anyone", "/locksight help")
    visitor.say(pull, "anyone", "/locksight help", until="command.refused")
    visitor.say(pull, "dev", "/locksight")
    starts = [reply[:9] for reply in visitor.replies(pull)]
    assert starts == [*["| Command"] * 3, "That is t", "| Command"]
    assert len(server.audit_entries(repo_id=pull.repo.id, action="command.refused")) == 2


def test_a_reply_whose_receipt_was_lost_is_not_repeated(server, visitor, pull):
    server.github.traffic.after_next(f"POST .*{pull.repo.full_name}/issues/1/", failure(502))
    visitor.say(pull, "dev", "/locksight help")
    assert len(visitor.replies(pull)) == 1
    assert len(server.audit_entries(repo_id=pull.repo.id, action="command.allowed")) == 1


def test_someone_elses_copy_of_a_marker_does_not_stand_for_the_reply(server, visitor, pull):
    visitor.say(pull, "dev", "/locksight help")
    command, answer = pull.conversation
    pull.conversation[1] = Remark("dev", answer.body)
    command.reactions.clear()
    assert comment_event(pull, command).send(server.github.world.app) == 202
    server.wait_for(lambda: command.reactions, "a reaction")
    assert len(visitor.replies(pull)) == 1
