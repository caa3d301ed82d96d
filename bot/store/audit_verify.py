"""Walks the audit log's hash chain, in constant memory."""

from __future__ import annotations

from dataclasses import dataclass

from bot.store.audit import FIRST_PREVIOUS_HASH, chain_hash
from bot.store.audit_search import stored_rows
from bot.store.database import Database


@dataclass(frozen=True)
class Verdict:
    intact: int
    """How many entries, from the first on, fit the chain."""
    head: str
    """The hash of the last of those."""
    problem: str | None = None
    kept_head_at: int | None = None


def verify(database: Database, kept_head: str | None = None) -> Verdict:
    """`kept_head` is the head that an earlier run printed; the chain must still pass through it."""
    count, head = 0, FIRST_PREVIOUS_HASH
    kept_at = 0 if kept_head == head else None
    for row in stored_rows(database):
        if row["id"] > count + 1:
            return Verdict(count, head, f"Entry {count + 1} was removed.")
        try:
            fits = row["id"] == count + 1 and chain_hash(head, row) == row["hash"]
        except TypeError:  # SQLite lets any column hold bytes.
            fits = False
        if not fits:
            return Verdict(count, head, f"Entry {row['id']} was altered.")
        count, head = count + 1, row["hash"]
        if head == kept_head:
            kept_at = count
    if kept_head and kept_at is None:
        problem = "No entry has the kept head: the log's tail was cut, or its chain was rewritten."
        return Verdict(count, head, problem)
    return Verdict(count, head, kept_head_at=kept_at)
