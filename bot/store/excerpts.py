"""Each finding's code, trace and issues. Unlike the audit log's entries, these can be deleted."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from bot.store.database import Connection, Database, lock, metadata, now
from bot.store.redaction import redacted

_MOST_LISTED = 200

excerpts = sa.Table(
    "finding_excerpts",
    metadata,
    sa.Column("repo_id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("pull", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("fingerprint", sa.Text, primary_key=True),
    sa.Column("installation", sa.BigInteger, nullable=False),
    sa.Column("stored", sa.DateTime(timezone=True), nullable=False),
    sa.Column("content", sa.Text, nullable=False),
    sa.Index("finding_excerpts_by_age", "stored"),
)


def keep(
    database: Database,
    installation: int,
    repo_id: int,
    pull: int,
    by_fingerprint: Mapping[str, Mapping[str, Any]],
) -> None:
    """Replaces what an earlier review stored for the same findings."""
    place = {"repo_id": repo_id, "pull": pull}
    with database.transaction() as connection:
        lock(connection, f"excerpts {repo_id} {pull}")
        shared = place | {"installation": installation, "stored": now(connection)}
        replaced = excerpts.c.fingerprint.in_(by_fingerprint)
        connection.execute(excerpts.delete().filter_by(**place).where(replaced))
        rows = [
            shared | {"fingerprint": fingerprint, "content": json.dumps(redacted(content))}
            for fingerprint, content in by_fingerprint.items()
        ]
        connection.execute(excerpts.insert(), rows)


def find(
    connection: Connection, repo_id: int, pull: int, fingerprint: str
) -> dict[str, Any] | None:
    place = {"repo_id": repo_id, "pull": pull, "fingerprint": fingerprint}
    content = connection.scalar(sa.select(excerpts.c.content).filter_by(**place))
    return json.loads(content) if content else None


def of_pull(connection: Connection, repo_id: int, pull: int) -> dict[str, dict[str, Any]]:
    """By fingerprint, newest first."""
    query = excerpts.select().filter_by(repo_id=repo_id, pull=pull)
    rows = connection.execute(query.order_by(excerpts.c.stored.desc()).limit(_MOST_LISTED))
    return {row.fingerprint: json.loads(row.content) for row in rows}


def installations(database: Database) -> set[int]:
    with database.reading() as connection:
        return set(connection.scalars(sa.select(excerpts.c.installation).distinct()))


def repository_ids(database: Database) -> set[int]:
    with database.reading() as connection:
        return set(connection.scalars(sa.select(excerpts.c.repo_id).distinct()))


def expire(database: Database, older_than: timedelta) -> int:
    with database.transaction() as connection:
        old = excerpts.c.stored < now(connection) - older_than
        return connection.execute(excerpts.delete().where(old)).rowcount


def forget(database: Database, installation: int, repo_ids: Collection[int] | None = None) -> None:
    """All of an installation's, or those of some of its repositories."""
    gone = excerpts.delete().filter_by(installation=installation)
    with database.transaction() as connection:
        connection.execute(
            gone if repo_ids is None else gone.where(excerpts.c.repo_id.in_(repo_ids))
        )
