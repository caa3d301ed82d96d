"""Which workers are alive, by the database's clock."""

from __future__ import annotations

from datetime import timedelta

import sqlalchemy as sa

from bot.store.database import Database, metadata

heartbeats = sa.Table(
    "worker_heartbeats",
    metadata,
    sa.Column("worker", sa.Text, primary_key=True),
    sa.Column("seen", sa.DateTime(timezone=True), nullable=False),
)


def beat(database: Database, worker: str) -> None:
    with database.writing() as connection:
        connection.execute(heartbeats.delete().filter_by(worker=worker))
        connection.execute(heartbeats.insert().values(worker=worker, seen=sa.func.now()))


def silent_workers(database: Database, longer_than: timedelta) -> list[str]:
    with database.reading() as connection:
        rows = connection.execute(sa.select(heartbeats, sa.func.now()))
        return [worker for worker, seen, now in rows if now - seen > longer_than]


def forget(database: Database, workers: list[str]) -> None:
    with database.writing() as connection:
        connection.execute(heartbeats.delete().where(heartbeats.c.worker.in_(workers)))
