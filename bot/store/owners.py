"""The account behind each name in `ALLOWED_OWNERS`, which outlasts a change of that name."""

from __future__ import annotations

from dataclasses import dataclass

import sqlalchemy as sa

from bot.store.database import Database, lock, metadata

known_owners = sa.Table(
    "known_owners",
    metadata,
    sa.Column("login", sa.Text, primary_key=True),
    sa.Column("account_id", sa.BigInteger, nullable=False),
)


@dataclass(frozen=True)
class StoredOwners:
    database: Database

    def ids(self) -> dict[str, int]:
        with self.database.reading() as connection:
            return {row.login: row.account_id for row in connection.execute(known_owners.select())}

    def remember(self, login: str, account_id: int) -> None:
        """The first one stays: whoever takes over a name that was given up is a stranger."""
        with self.database.transaction() as connection:
            lock(connection, f"owner {login}")
            if not connection.execute(known_owners.select().filter_by(login=login)).first():
                connection.execute(known_owners.insert().values(login=login, account_id=account_id))
