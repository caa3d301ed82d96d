"""Who is signed in to the audit pages. GitHub's token for them is never kept."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from bot.store.database import Database, metadata

sessions = sa.Table(
    "audit_sessions",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("login", sa.Text),
    sa.Column("repo_ids", sa.Text, nullable=False),
    sa.Column("expires", sa.DateTime(timezone=True), nullable=False),
)


@dataclass(frozen=True)
class Viewer:
    login: str | None
    """None for the holder of the admin token."""
    repo_ids: frozenset[int] | None
    """None for the whole log."""


def begin(database: Database, key: str, viewer: Viewer, lifetime: timedelta) -> None:
    repo_ids = None if viewer.repo_ids is None else sorted(viewer.repo_ids)
    moment = datetime.now(UTC)
    row = {"key": key, "login": viewer.login, "repo_ids": json.dumps(repo_ids)}
    with database.transaction() as connection:
        connection.execute(sessions.delete().where(sessions.c.expires < moment))
        connection.execute(sessions.insert().values(**row, expires=moment + lifetime))


def find(database: Database, key: str) -> Viewer | None:
    query = sessions.select().filter_by(key=key).where(sessions.c.expires > datetime.now(UTC))
    with database.reading() as connection:
        row = connection.execute(query).first()
    if row is None:
        return None
    repo_ids = json.loads(row.repo_ids)
    return Viewer(row.login, None if repo_ids is None else frozenset(repo_ids))


def end(database: Database, key: str) -> None:
    with database.transaction() as connection:
        connection.execute(sessions.delete().filter_by(key=key))
