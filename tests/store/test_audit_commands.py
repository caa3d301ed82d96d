"""`locksight audit`, on both kinds of database."""

import csv
import io
import json

import pytest
from sqlalchemy import text

from bot.errors import TemporaryError
from bot.store import audit, audit_search
from bot.store.audit import AuditTrail, Subject
from tests.support import run_cli


@pytest.fixture
def log(database, monkeypatch):
    monkeypatch.setenv("LOCKSIGHT_DATABASE_URL", database.url)
    monkeypatch.setattr(audit_search, "_BATCH", 2)
    monkeypatch.setattr(audit_search, "SEARCHED_PER_PAGE", 2)
    for actor, repo, pull, action, details in [
        ("dev", "example/Shop", 1, "finding.posted", {"path": "größe.go"}),
        ("dev", "example/Shop", 2, "review.finished", {}),
        ("Admin", "example/Shop", 1, "finding.dismissed", {"reason": "100% sure;=1+1\x1b[2J"}),
        ("=HYPERLINK(1)", "example/other", 1, "command.refused", {"reason": "100 times"}),
        (None, None, None, "installation.created", {}),
    ]:
        AuditTrail(database, Subject(actor=actor, repo=repo, pull=pull)).record(action, **details)
    return database


def tamper(database, statement, **values):
    with database.writing() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("DROP TRIGGER IF EXISTS audit_log_no_update")
            connection.exec_driver_sql("DROP TRIGGER IF EXISTS audit_log_no_delete")
        else:
            connection.exec_driver_sql("ALTER TABLE audit_log DISABLE TRIGGER USER")
        connection.execute(text(statement), values)


def listed(*options):
    return json.loads(run_cli("audit", "list", "--format=json", *options).stdout)


def verdict(*options):
    result = run_cli("audit", "verify", *options)
    return result.exit_code, result.stdout.splitlines()[0]


def test_list_filters(log):
    third = listed()[2]["time"]
    for options, ids in {
        (): [1, 2, 3, 4, 5],
        ("--limit=2",): [4, 5],
        ("--repo=EXAMPLE/shop", "--pull=1"): [1, 3],
        ("--actor=admin",): [3],
        ("--action=finding",): [1, 3],
        ("--action=finding.posted",): [1],
        ("--action=find",): [],
        (f"--since={third}",): [3, 4, 5],
        (f"--until={third}",): [1, 2],
        (f"--until={listed()[-1]['time'][:10]}", "--since=7d"): [1, 2, 3, 4, 5],
        ("--since=2999-01-01",): [],
        ("--search=100%",): [3],
        ("--search=größe SHOP",): [1],
        ("--repo=' OR 1=1 --",): [],
    }.items():
        assert [entry["id"] for entry in listed(*options)] == ids, options
    printed = run_cli("audit", "list").stdout
    assert ("example/Shop#2" in printed, "\x1b" in printed) == (True, False)


def test_exports_are_whole_and_inert_in_a_spreadsheet(log):
    lines = run_cli("audit", "export").stdout.splitlines()
    assert list(map(json.loads, lines)) == listed()

    table = run_cli("audit", "export", "--format=csv").stdout
    rows = list(csv.DictReader(io.StringIO(table)))
    assert [json.loads(row["details"]) for row in rows] == [each["details"] for each in listed()]
    assert (rows[3]["actor"], ";" in table) == ("'=HYPERLINK(1)", False)
    assert (rows[0]["path"], rows[2]["reason"]) == ("größe.go", "100% sure,=1+1 [2J")


def test_a_search_finds_what_the_page_shows(database, monkeypatch):
    monkeypatch.setenv("LOCKSIGHT_DATABASE_URL", database.url)
    for actor, pull, line, reason in [
        ("lead", 1, 8, "Überprüft: runs only\N{NO-BREAK SPACE}once"),
        ("dev", 12, 80, "only runs at the Straße, once"),
    ]:
        trail = AuditTrail(database, Subject(actor, repo="example/shop", pull=pull))
        place = {"rule": "lock-leak", "path": "store/refresh.go", "line": line}
        trail.record("finding.dismissed", **place, reason=reason)
    AuditTrail(database, Subject()).record("job.failed", cause="No disk")
    AuditTrail(database, Subject()).record("job.postponed", cause="Busy", seconds=59.7)
    for words, ids in {
        "store/refresh.go:8": [1],
        "example/shop#1": [1],
        "@lead": [1],
        "runs only once": [1, 2],
        '"runs only once"': [1],
        "\N{LEFT DOUBLE QUOTATION MARK}only runs\N{RIGHT DOUBLE QUOTATION MARK} leak": [2],
        '"dismissed lock-leak at': [1, 2],
        "überprüft": [1],
        "u\N{COMBINING DIAERESIS}berpr": [1],
        "STRASSE": [2],
        '"gave up"': [3],
        "u00dc": [],
        "shop#12": [2],
        "#3": [3],
        '"in 60 s"': [4],
    }.items():
        assert [entry["id"] for entry in listed("--search", words)] == ids, words
        exported = run_cli("audit", "export", "--search", words).stdout.splitlines()
        assert [json.loads(line)["id"] for line in exported] == ids, words


def test_the_database_refuses_changes_and_verify_names_the_first_one_forced_on_it(log):
    for statement in ("UPDATE audit_log SET actor = 'x'", "DELETE FROM audit_log"):
        with pytest.raises(TemporaryError, match="append-only"), log.writing() as connection:
            connection.exec_driver_sql(statement)
    assert verdict() == (0, "The chain is intact. Entries: 5.")

    tamper(log, "UPDATE audit_log SET details = 'broken' WHERE id >= 4")
    assert verdict() == (1, "Entry 4 was altered.")
    assert listed()[3]["details"] == {"unreadable": "broken"}
    tamper(log, "DELETE FROM audit_log WHERE id = 3")
    assert verdict() == (1, "Entry 3 was removed.")
    tamper(log, "DELETE FROM audit_log WHERE id = 1")
    assert verdict() == (1, "Entry 1 was removed.")


def test_a_kept_head_exposes_a_cut_tail_and_a_rewritten_chain(log):
    head = run_cli("audit", "verify").stdout.split()[-1]
    AuditTrail(log, Subject()).record("later")
    assert verdict("--head", head)[0] == 0

    tamper(log, "DELETE FROM audit_log WHERE id >= 5")
    assert (verdict()[0], verdict("--head", head)[0]) == (0, 1)
    for _ in range(3):
        AuditTrail(log, Subject()).record("forged")
    assert (verdict()[0], verdict("--head", head)[0]) == (0, 1)


def test_a_database_of_the_first_version_opens_whole(empty_database, monkeypatch):
    empty_database.migrate("v1_audit_log")
    row = {"id": 1, "time": "2025-01-02T03:04:05.000006Z", "action": "review.started"}
    row |= {"actor": "dev", "installation": 2, "repo_id": 3, "repo": "example/shop", "pull": 4}
    row |= {"delivery": "guid", "details": '{"head": "abc"}'}
    row["hash"] = "f142040da92c2fbcc806920b893faeec7c0fbcf309f70c85843d5aa612eb64eb"
    with empty_database.writing() as connection:
        connection.execute(audit.audit_log.insert(), row)

    empty_database.migrate()
    AuditTrail(empty_database, Subject()).record("later")

    monkeypatch.setenv("LOCKSIGHT_DATABASE_URL", empty_database.url)
    assert listed("--repo=example/shop") == [row | {"details": {"head": "abc"}}]
    assert verdict() == (0, "The chain is intact. Entries: 2.")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("verify",), "There is no audit log at"),
        (("verify", "--head=abc"), "64 hexadecimal digits"),
        (("list", "--since=soon"), "'soon' is not a time"),
    ],
)
def test_a_mistake_gets_one_message(command, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCKSIGHT_DATA_DIR", str(tmp_path))
    result = run_cli("audit", *command)
    assert (result.exit_code, cause in result.stderr, list(tmp_path.iterdir())) == (2, True, [])
