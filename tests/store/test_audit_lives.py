"""Identity and state, from entries as every release has written them."""

from datetime import datetime

from bot.store import audit, audit_search
from bot.store.audit import AuditTrail, Subject
from bot.store.audit_lives import lives_of, named
from bot.store.audit_search import Filter
from bot.store.audit_tally import RuleTally, tally_by_rule


def record(database, story, repo_id=1, repo="example/shop"):
    """A step is `ACTOR ACTION FINGERPRINT [WAS]`."""
    for step in story.split(","):
        actor, action, name, *was = step.split()
        trail = AuditTrail(database, Subject(actor, repo_id=repo_id, repo=repo, pull=1))
        facts = {"was": was[0]} if was else {"rule": "lock-leak"}
        trail.record(f"finding.{action}", fingerprint=name, **facts)
    with database.reading() as connection:
        return list(audit.entries(connection))


def test_a_name_that_was_given_up_can_start_another_life(database):
    story = "dev posted a, lead dismissed a, dev renamed b a, dev posted a, dev renamed c b"
    first, second = lives = lives_of(record(database, story))
    assert (first.names, first.dismissal["actor"]) == (["a", "b", "c"], "lead")
    assert (second.state, named(lives, "a"), named(lives, "b")) == ("open", second, first)


def test_a_thread_that_passed_to_a_dismissed_finding_keeps_the_dismissal(database):
    (life,) = lives_of(record(database, "dev posted a, lead dismissed b, dev renamed b a"))
    assert (life.fingerprint, life.state, life.is_posted) == ("b", "dismissed", True)


def test_the_overview_counts_a_finding_once_as_it_stood(database):
    story = "dev posted a, dev fixed a, dev renamed b a, dev reopened b, dev fixed b, dev found c"
    times = [datetime.fromisoformat(entry["time"]) for entry in record(database, story)]

    def tally(**wanted):
        return tally_by_rule(database, Filter(**wanted))

    assert tally() == [RuleTally("lock-leak", found=2, posted=1, fixed=1, open=1)]
    assert tally(until=times[4]) == [RuleTally("lock-leak", found=1, posted=1, open=1)]
    assert tally(since=times[4], until=times[5]) == [
        RuleTally("lock-leak", found=1, posted=1, fixed=1)
    ]


def test_a_name_finds_its_repository_under_every_name(database):
    for repo_id, name in ((1, "new"), (2, "old"), (2, "new"), (3, "other")):
        record(database, "dev posted a", repo_id, f"example/{name}")
    for name, ids in (("old", [2, 3]), ("NEW", [1, 2, 3]), ("none", [])):
        found = audit_search.stream(database, Filter(repo=f"example/{name}"))
        assert [entry["id"] for entry in found] == ids
