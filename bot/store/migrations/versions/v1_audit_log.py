"""The audit log and the workers' heartbeats."""

import sqlalchemy as sa
from alembic import op

revision = "v1_audit_log"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "audit_log",
        sa.Column(
            "id",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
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
    )
    op.create_index("audit_log_by_delivery", "audit_log", ["delivery"])
    op.create_index("audit_log_by_pull", "audit_log", ["repo", "pull", "id"])
    op.create_table(
        "worker_heartbeats",
        sa.Column("worker", sa.Text, primary_key=True),
        sa.Column("seen", sa.DateTime(timezone=True), nullable=False),
    )
