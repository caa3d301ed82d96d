"""Until when GitHub wants no request from an installation, by the database's clock."""

from __future__ import annotations

from datetime import timedelta

import sqlalchemy as sa

from bot.store.database import Database, as_utc, lock, metadata, now

THE_APP = 0
"""In place of an installation's id: the requests that the App makes as itself."""

pauses = sa.Table(
    "pauses",
    metadata,
    sa.Column("installation", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("until", sa.DateTime(timezone=True), nullable=False),
)


def pause(database: Database, installation: int, seconds: float) -> None:
    """Never shortens one."""
    with database.transaction() as connection:
        lock(connection, f"pause {installation}")
        # One more, because SQLite's clock counts whole seconds.
        until = now(connection) + timedelta(seconds=seconds + 1)
        earlier = connection.scalar(sa.select(pauses.c.until).filter_by(installation=installation))
        if earlier is None:
            connection.execute(pauses.insert().values(installation=installation, until=until))
        elif as_utc(earlier) < until:
            renewal = pauses.update().filter_by(installation=installation).values(until=until)
            connection.execute(renewal)


def seconds_left(database: Database, installation: int) -> float:
    with database.reading() as connection:
        until = connection.scalar(sa.select(pauses.c.until).filter_by(installation=installation))
        return max((as_utc(until) - now(connection)).total_seconds(), 0) if until else 0
