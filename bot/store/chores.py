"""Periodic work that any one worker may do for all."""

from __future__ import annotations

from datetime import datetime, timedelta

import sqlalchemy as sa

from bot.store.database import Database, as_utc, lock, metadata, now

chores = sa.Table(
    "chores",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("started", sa.DateTime(timezone=True), nullable=False),
    sa.Column("done_until", sa.DateTime(timezone=True)),
)


def claim(database: Database, name: str, every: timedelta) -> bool:
    """True for one caller in each period."""
    with database.transaction() as connection:
        lock(connection, f"chore {name}")
        moment = now(connection)
        started = connection.scalar(sa.select(chores.c.started).filter_by(name=name))
        if started is None:
            connection.execute(chores.insert().values(name=name, started=moment))
        elif moment - as_utc(started) >= every:
            connection.execute(chores.update().filter_by(name=name).values(started=moment))
        else:
            return False
    return True


def done_until(database: Database, name: str) -> datetime | None:
    with database.reading() as connection:
        moment = connection.scalar(sa.select(chores.c.done_until).filter_by(name=name))
    return as_utc(moment) if moment else None


def mark_done_until(database: Database, name: str, moment: datetime) -> None:
    with database.transaction() as connection:
        connection.execute(chores.update().filter_by(name=name).values(done_until=as_utc(moment)))
