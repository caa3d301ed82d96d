"""Which workers are alive, by the database's clock."""

from __future__ import annotations

from datetime import timedelta

import sqlalchemy as sa

from bot.store.database import Database, metadata, now

SILENCE_OF_THE_DEAD = timedelta(seconds=10)

heartbeats = sa.Table(
    "worker_heartbeats",
    metadata,
    sa.Column("worker", sa.Text, primary_key=True),
    sa.Column("seen", sa.DateTime(timezone=True), nullable=False),
)


def beat(database: Database, worker: str) -> None:
    with database.transaction() as connection:
        renewal = heartbeats.update().filter_by(worker=worker).values(seen=sa.func.now())
        if not connection.execute(renewal).rowcount:
            connection.execute(heartbeats.insert().values(worker=worker, seen=sa.func.now()))


def living_workers(database: Database) -> set[str]:
    with database.reading() as connection:
        rows = connection.execute(sa.select(heartbeats, sa.func.now()))
        return {worker for worker, seen, moment in rows if moment - seen <= SILENCE_OF_THE_DEAD}


def forget_the_dead(database: Database) -> None:
    with database.transaction() as connection:
        long_ago = now(connection) - timedelta(hours=1)
        connection.execute(heartbeats.delete().where(heartbeats.c.seen < long_ago))
