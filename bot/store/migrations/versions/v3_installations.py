"""Installations' pauses, and the accounts behind the allowed owners' names."""

import sqlalchemy as sa
from alembic import op

revision = "v3_installations"
down_revision = "v2_readable_log"


def upgrade() -> None:
    op.create_table(
        "pauses",
        sa.Column("installation", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("until", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "known_owners",
        sa.Column("login", sa.Text, primary_key=True),
        sa.Column("account_id", sa.BigInteger, nullable=False),
    )
