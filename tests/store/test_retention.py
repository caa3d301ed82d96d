"""What must not be kept, or not for long."""

from datetime import UTC, datetime, timedelta

from bot.store import audit, chores, excerpts, sessions
from bot.store.audit import AuditTrail, Subject
from bot.store.sessions import Viewer


def test_credentials_that_someone_pasted_stay_out_of_the_log(database):
    pasted = [
        "ghp_" + "a" * 36,
        "ghs_123_" + ".".join(["eyJ" + "b" * 20] * 3),
        "-----BEGIN RSA PRIVATE KEY-----\nccc\n-----END RSA PRIVATE KEY-----",
    ]
    AuditTrail(database, Subject()).record(
        "tested", reasons=[f"see {each} now" for each in pasted], url="https://u:pw@127.0.0.1/a"
    )
    with database.reading() as connection:
        (entry,) = audit.entries(connection)
    assert entry["details"] == {
        "reasons": ["see [redacted] now"] * 3,
        "url": "https://[redacted]@127.0.0.1/a",
    }


def test_excerpts_are_replaced_expire_and_go_with_their_installation(database):
    def kept():
        with database.reading() as connection:
            return [n for n in range(1, 5) if excerpts.find(connection, n, 7, "f") == {"take": 2}]

    for installation, repo_id in ((10, 1), (10, 2), (10, 3), (20, 4)):
        for take in (1, 2):
            excerpts.keep(database, installation, repo_id, 7, {"f": {"take": take}})
    with database.transaction() as connection:
        aged = excerpts.excerpts.update().filter_by(repo_id=1)
        connection.execute(aged.values(stored=datetime.now(UTC) - timedelta(days=91)))

    excerpts.expire(database, timedelta(days=90))
    assert kept() == [2, 3, 4]
    excerpts.forget(database, 10, [2])
    assert kept() == [3, 4]
    excerpts.forget(database, 10)
    assert kept() == [4]


def test_a_session_ends_with_its_time_and_a_chore_goes_to_one_worker(database):
    viewer = Viewer("dev", frozenset({1}))
    sessions.begin(database, "live", viewer, timedelta(hours=1))
    sessions.begin(database, "past", viewer, timedelta(seconds=-1))
    assert [sessions.find(database, key) for key in ("live", "past")] == [viewer, None]
    assert [chores.claim(database, "sweep", timedelta(hours=1)) for _ in "12"] == [True, False]
