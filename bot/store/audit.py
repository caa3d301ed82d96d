"""The audit log: append-only, each entry's hash covering the entry and the hash before it.

Entries stay for good, so neither secrets nor code belong in them.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from bot.store.database import Connection, Database, metadata

FIRST_PREVIOUS_HASH = "0" * 64

audit_log = sa.Table(
    "audit_log",
    metadata,
    sa.Column(
        "id",
        sa.BigInteger().with_variant(sa.Integer, "sqlite"),
        primary_key=True,
        autoincrement=False,
    ),
    # Time and details are text, so that every database returns the very bytes that were hashed.
    sa.Column("time", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("actor", sa.Text),
    sa.Column("installation", sa.BigInteger),
    sa.Column("repo_id", sa.BigInteger),
    sa.Column("repo", sa.Text),
    sa.Column("pull", sa.Integer),
    sa.Column("delivery", sa.Text),
    sa.Column("details", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Index("audit_log_by_delivery", "delivery"),
    sa.Index("audit_log_by_pull", "repo", "pull", "id"),
)

# Changing this list would break the chain of every existing log.
_HASHED = (
    *("id", "time", "action", "actor", "installation"),
    *("repo_id", "repo", "pull", "delivery", "details"),
)


@dataclass(frozen=True)
class Subject:
    """What an entry is about, and whose event led to it."""

    actor: str | None = None
    installation: int | None = None
    repo_id: int | None = None
    repo: str | None = None
    pull: int | None = None
    delivery: str | None = None


@dataclass(frozen=True)
class AuditTrail:
    """Writes the entries about one subject, each in a transaction of its own."""

    database: Database
    subject: Subject

    def record(self, action: str, /, **details: Any) -> None:
        with self.database.writing() as connection:
            append(connection, action, self.subject, details)


def append(
    connection: Connection, action: str, subject: Subject, details: Mapping[str, Any]
) -> None:
    """`connection` must come from `Database.writing`."""
    newest = sa.select(audit_log.c.id, audit_log.c.hash).order_by(audit_log.c.id.desc()).limit(1)
    last_id, last_hash = connection.execute(newest).first() or (0, FIRST_PREVIOUS_HASH)
    row = asdict(subject) | {
        "id": last_id + 1,
        "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "action": action,
        "details": json.dumps(details, sort_keys=True),
    }
    connection.execute(audit_log.insert(), row | {"hash": chain_hash(last_hash, row)})


def chain_hash(previous_hash: str, row: Mapping[Any, Any]) -> str:
    """Takes a row as it is stored, with its details still text."""
    content = json.dumps([previous_hash, *(row[name] for name in _HASHED)], separators=(",", ":"))
    return hashlib.sha256(content.encode()).hexdigest()


def entries(connection: Connection, **equal: str | int) -> Iterator[dict[str, Any]]:
    """Oldest first, those whose columns have the given values."""
    query = sa.select(audit_log).filter_by(**equal).order_by(audit_log.c.id)
    for row in connection.execute(query).mappings():
        yield {**row, "details": json.loads(row["details"])}
