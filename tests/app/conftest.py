import pytest

from bot.demo.github.webhooks import comment_event, pull_request_event
from bot.demo.github.world import Remark


class Visitor:
    """Does on the stand-in what people do on GitHub, and waits for the server's answer."""

    def __init__(self, server):
        self.server = server

    def review(self, pull, action="synchronize", **more):
        self.server.deliver(pull_request_event(pull, action, **more))
        return self.check(pull)

    def check(self, pull):
        return next(run for run in reversed(pull.repo.check_runs) if run.head == pull.head)

    def say(self, pull, author, body, *, thread=None, until="reaction"):
        """`until` is the reaction, the end of a review, or an audit entry's action."""
        if thread:
            comment = pull.reply(thread, author, body)
        else:
            pull.conversation.append(comment := Remark(author, body))
        delivery = comment_event(pull, comment)
        assert delivery.send(self.server.github.world.app) == 202
        if until == "review":
            assert self.server.outcome_of(delivery)["action"] == "review.finished"
        elif until == "reaction":
            self.server.wait_for(lambda: comment.reactions, "a reaction")
        else:
            self.await_entry(until, delivery=delivery.guid)
        return comment

    def await_entry(self, action, **equal):
        return self.server.wait_for(
            lambda: self.server.audit_entries(action=action, **equal), action
        )

    def replies(self, pull):
        in_threads = [comment for comment in pull.comments if comment.in_reply_to]
        own = (c for c in (*pull.conversation, *in_threads) if c.author == "locksight[bot]")
        return [comment.body.partition("\n\n<!--")[0] for comment in own]


@pytest.fixture
def visitor(server, repo):
    repo.roles.update(lead="maintain", helper="triage")
    return Visitor(server)
