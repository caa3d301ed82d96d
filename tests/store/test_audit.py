from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pkgutil import iter_modules

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import bot.store
from bot.errors import LocksightError
from bot.store import audit
from bot.store.audit import AuditTrail, Subject
from bot.store.database import Database, metadata


def stored_rows(database):
    with database.reading() as connection:
        return list(connection.execute(audit.audit_log.select().order_by("id")).mappings())


def test_the_chain_holds_with_several_writers(database):
    trail = AuditTrail(database, Subject(actor="dev", repo="example/é", pull=7))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: trail.record("tested", n=n), range(40)))

    rows = stored_rows(database)
    previous = [audit.FIRST_PREVIOUS_HASH, *(row["hash"] for row in rows[:-1])]
    assert [row["id"] for row in rows] == list(range(1, 41))
    assert [row["hash"] for row in rows] == list(map(audit.chain_hash, previous, rows))


def test_the_hash_covers_every_column(database):
    AuditTrail(database, Subject()).record("tested")
    (row,) = stored_rows(database)
    for column in set(row) - {"hash"}:
        assert audit.chain_hash(audit.FIRST_PREVIOUS_HASH, {**row, column: "x"}) != row["hash"]


def test_an_entry_goes_with_its_transaction(database):
    with pytest.raises(KeyError), database.writing() as connection:
        audit.append(connection, "tested", Subject(), {})
        raise KeyError
    assert stored_rows(database) == []


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_migrations_build_the_declared_tables_and_can_be_repeated(database):
    database.migrate()
    for module in iter_modules(bot.store.__path__, "bot.store."):
        import_module(module.name)
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_from_a_later_release_is_refused(database):
    with database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(LocksightError, match="newer Locksight"):
        database.migrate()


@pytest.mark.parametrize("url", ["nonsense", "mysql://user:secret@127.0.0.1/db"])
def test_an_unusable_address_names_its_setting(url):
    with pytest.raises(LocksightError, match="LOCKSIGHT_DATABASE_URL must be"):
        Database(url)
