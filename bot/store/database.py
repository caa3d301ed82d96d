"""The database that the audit log and the job queue share."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from bot.errors import LocksightError, TemporaryError

metadata = sa.MetaData()
Connection = sa.Connection

_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
}
_WRITE_LOCK = int.from_bytes(b"locksigh")


class Database:
    def __init__(self, url: str) -> None:
        try:
            parsed = sa.make_url(url)
            self._url = parsed.set(drivername=_DRIVERS[parsed.get_backend_name()])
        except (ArgumentError, KeyError, ValueError):
            raise LocksightError(
                "LOCKSIGHT_DATABASE_URL must be like sqlite:///FILE or postgresql://USER@HOST/NAME."
            ) from None
        self._is_sqlite = self._url.drivername == "sqlite"
        self.engine = sa.create_engine(self._url, pool_pre_ping=not self._is_sqlite)
        if self._is_sqlite:
            sa.event.listen(self.engine, "connect", _configure_sqlite)

    @property
    def url(self) -> str:
        """With its password."""
        return self._url.render_as_string(hide_password=False)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise TemporaryError(f"The database at {self._url} failed: {cause}") from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction. They run one at a time across all processes, as the hash chain needs."""
        with self.reading() as connection, connection.begin():
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITE_LOCK)))
            yield connection

    def migrate(self) -> None:
        from alembic import command, config, util

        if self._is_sqlite and self._url.database:
            Path(self._url.database).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        alembic = config.Config()
        alembic.set_main_option("script_location", "bot.store:migrations")
        with self.writing() as connection:
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, "heads")
            except util.CommandError as error:
                raise LocksightError(
                    f"The database at {self._url} is from a newer Locksight: {error}"
                ) from None

    def close(self) -> None:
        """Drop the open connections, as before a fork. Later use opens new ones."""
        self.engine.dispose()


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA busy_timeout = 30000")
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")
