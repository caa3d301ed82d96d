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

from bot.store import excerpts
from bot.store.database import Connection, Database, metadata
from bot.store.redaction import redacted

FIRST_PREVIOUS_HASH = "0" * 64
_BEFORE_THE_FIRST = (0, FIRST_PREVIOUS_HASH, "")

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
    sa.Index("audit_log_by_repo_id", "repo_id", "id"),
    sa.Index("audit_log_by_number", "pull", "repo_id", "id"),
    sa.Index("audit_log_by_action", "action", "id"),
    sa.Index("audit_log_by_time", "time", "id"),
)
# GitHub's names ignore letter case.
sa.Index("audit_log_by_repo", sa.func.lower(audit_log.c.repo), audit_log.c.id)
sa.Index("audit_log_by_pull", sa.func.lower(audit_log.c.repo), audit_log.c.pull, audit_log.c.id)
sa.Index("audit_log_by_actor", sa.func.lower(audit_log.c.actor), audit_log.c.id)

_NEWEST = (
    sa.select(audit_log.c.id, audit_log.c.hash, audit_log.c.time)
    .order_by(audit_log.c.id.desc())
    .limit(1)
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

    def keep_excerpts(self, by_fingerprint: Mapping[str, Mapping[str, Any]]) -> None:
        """Outside the chain, so that they can expire."""
        about = self.subject
        if by_fingerprint and about.installation and about.repo_id and about.pull:
            excerpts.keep(
                self.database, about.installation, about.repo_id, about.pull, by_fingerprint
            )


def append(
    connection: Connection, action: str, subject: Subject, details: Mapping[str, Any]
) -> None:
    """`connection` must hold the chain's lock, as one from `Database.writing` does."""
    stored_details = json.dumps(redacted(details), sort_keys=True)
    last_id, last_hash, last_time = connection.execute(_NEWEST).first() or _BEFORE_THE_FIRST
    row = asdict(subject) | {
        "id": last_id + 1,
        # Machines' clocks differ, and a search by time relies on times rising with ids.
        "time": max(stamp(datetime.now(UTC)), last_time),
        "action": action,
        "details": stored_details,
    }
    connection.execute(audit_log.insert(), row | {"hash": chain_hash(last_hash, row)})


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def chain_hash(previous_hash: str, row: Mapping[Any, Any]) -> str:
    """Takes a row as it is stored, with its details still text."""
    content = json.dumps([previous_hash, *(row[name] for name in _HASHED)], separators=(",", ":"))
    return hashlib.sha256(content.encode()).hexdigest()


def entries(connection: Connection, **equal: str | int) -> Iterator[dict[str, Any]]:
    """Oldest first, those whose columns have the given values."""
    query = sa.select(audit_log).filter_by(**equal).order_by(audit_log.c.id)
    for row in connection.execute(query).mappings():
        yield {**row, "details": json.loads(row["details"])}
