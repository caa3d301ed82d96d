"""The database that the audit log and the job queue share."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolExhausted

from bot.errors import DatabaseError, LocksightError

metadata = sa.MetaData()
Connection = sa.Connection

_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
}
# The first with RETURNING, which the job queue uses.
_OLDEST_SQLITE = (3, 35)
_SQLITE_HEADER = b"SQLite format 3\0"
_CHAIN = "audit chain"
# A server that has vanished sends no error, and GitHub waits ten seconds for its answer.
_POSTGRES_PATIENCE = {"connect_timeout": "5", "tcp_user_timeout": "8000", "keepalives_idle": "20"}


class Database:
    def __init__(self, url: str) -> None:
        try:
            parsed = sa.make_url(url)
            self._url = parsed.set(drivername=_DRIVERS[parsed.get_backend_name()])
            if parsed.database in (None, "", ":memory:"):
                raise ValueError
        except (ArgumentError, KeyError, ValueError):
            raise LocksightError(
                "LOCKSIGHT_DATABASE_URL must be like sqlite:///FILE or postgresql://USER@HOST/NAME."
            ) from None
        self._is_sqlite = self._url.drivername == "sqlite"
        patience = {k: v for k, v in _POSTGRES_PATIENCE.items() if k not in self._url.query}
        self.engine = sa.create_engine(
            self._url,
            pool_pre_ping=not self._is_sqlite,
            pool_size=10,
            pool_timeout=8,
            connect_args={} if self._is_sqlite else patience,
        )
        configure = _configure_sqlite if self._is_sqlite else _configure_postgres
        sa.event.listen(self.engine, "connect", configure)

    @property
    def url(self) -> str:
        """With its password."""
        return self._url.render_as_string(hide_password=False)

    @property
    def _place(self) -> str:
        """For messages: a file's path as it is typed, or a URL without its password."""
        return str(self._url.database if self._is_sqlite else self._url)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise DatabaseError(f"The database at {self._place} failed: {cause}") from error
        except PoolExhausted:
            raise DatabaseError(f"The database at {self._place} is overloaded.") from None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """For writes that add nothing to the audit log, or that call `lock_chain` first."""
        with self.reading() as connection, connection.begin():
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction. They run one at a time across all processes, as the hash chain needs."""
        with self.transaction() as connection:
            lock_chain(connection)
            yield connection

    def require_supported(self) -> None:
        if self._is_sqlite and sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            found, oldest = (
                ".".join(map(str, each)) for each in (sqlite3.sqlite_version_info, _OLDEST_SQLITE)
            )
            raise LocksightError(
                f"This Python has SQLite {found}, and the job queue needs {oldest} or newer."
                " Use a Python with a newer one, or set LOCKSIGHT_DATABASE_URL to a PostgreSQL."
            )

    def require_existing(self) -> None:
        """For readers, who would else take a mistyped address for an empty log."""
        if not self._is_sqlite or Path(self._url.database or "").is_file():
            with self.reading() as connection:
                if sa.inspect(connection).has_table("audit_log"):
                    return
        raise LocksightError(
            f"There is no audit log at {self._place}. Set LOCKSIGHT_DATA_DIR or"
            " LOCKSIGHT_DATABASE_URL as the server has it."
        )

    def migrate(self, revision: str = "heads") -> None:
        from alembic import command, config, util

        if self._is_sqlite and self._url.database:
            Path(self._url.database).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        alembic = config.Config()
        alembic.set_main_option("script_location", "bot.store:migrations")
        with self.writing() as connection:
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, revision)
            except util.CommandError as error:
                raise LocksightError(
                    f"The database at {self._place} is from a newer Locksight: {error}"
                ) from None

    def close(self) -> None:
        """Drop the open connections, as before a fork. Later use opens new ones."""
        self.engine.dispose()


def url_in(data_dir: Path) -> str:
    """Of the SQLite file that serves when no other database is named."""
    file = data_dir / "locksight.sqlite"
    try:
        url = _url_of(file)
    except UnicodeEncodeError:
        raise LocksightError("LOCKSIGHT_DATA_DIR must be a path in UTF-8.") from None
    # Earlier releases read the bare path as a URL, which ends at `?` and decodes `%41`.
    former = Path(sa.make_url(f"sqlite:///{file}").database or file)
    return _url_of(former) if _is_sqlite_file(former) and not _is_sqlite_file(file) else url


def _url_of(file: Path) -> str:
    return sa.URL.create("sqlite", database=str(file)).render_as_string()


def _is_sqlite_file(file: Path) -> bool:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def lock(connection: Connection, name: str) -> None:
    """Until the transaction ends. On SQLite, a transaction excludes all others anyway."""
    if connection.dialect.name != "sqlite":
        key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(%s)", (key,))


def lock_chain(connection: Connection) -> None:
    lock(connection, _CHAIN)


def now(connection: Connection) -> datetime:
    """The one clock on which all machines agree."""
    moment: datetime = connection.execute(sa.select(sa.func.now())).scalar_one()
    return as_utc(moment)


def as_utc(moment: datetime) -> datetime:
    """SQLite returns times without their zone."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _configure_postgres(connection: Any, _record: object) -> None:
    # A process that freezes while it holds the chain's lock would else stop every other.
    connection.execute("SET idle_in_transaction_session_timeout = '20s'")
    connection.commit()


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA busy_timeout = 30000")
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")
