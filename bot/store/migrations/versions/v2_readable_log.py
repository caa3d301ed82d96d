"""Indexes and a guard for the audit log; excerpts, sessions and chores."""

import sqlalchemy as sa
from alembic import op

revision = "v2_readable_log"
down_revision = "v1_audit_log"

_INDEXES = {
    "repo": "lower(repo), id",
    "pull": "lower(repo), pull, id",
    "actor": "lower(actor), id",
    "repo_id": "repo_id, id",
    "number": "pull, repo_id, id",
    "action": "action, id",
    "time": "time, id",
}


def upgrade() -> None:
    op.drop_index("audit_log_by_pull")
    for name, columns in _INDEXES.items():
        op.execute(f"CREATE INDEX audit_log_by_{name} ON audit_log ({columns})")
    _refuse_changes_to_the_log()
    op.create_table(
        "finding_excerpts",
        sa.Column("repo_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("pull", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("fingerprint", sa.Text, primary_key=True),
        sa.Column("installation", sa.BigInteger, nullable=False),
        sa.Column("stored", sa.DateTime(timezone=True), nullable=False),
        sa.Column("content", sa.Text, nullable=False),
    )
    op.create_index("finding_excerpts_by_age", "finding_excerpts", ["stored"])
    op.create_table(
        "audit_sessions",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("login", sa.Text),
        sa.Column("repo_ids", sa.Text, nullable=False),
        sa.Column("expires", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "chores",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("started", sa.DateTime(timezone=True), nullable=False),
        sa.Column("done_until", sa.DateTime(timezone=True)),
    )


def _refuse_changes_to_the_log() -> None:
    if op.get_bind().dialect.name == "sqlite":
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER audit_log_no_{change} BEFORE {change} ON audit_log"
                " BEGIN SELECT RAISE(ABORT, 'audit_log is append-only'); END"
            )
        return
    op.execute(
        "CREATE FUNCTION audit_log_refuse() RETURNS trigger LANGUAGE plpgsql"
        " AS $$ BEGIN RAISE EXCEPTION 'audit_log is append-only'; END $$"
    )
    op.execute(
        "CREATE TRIGGER audit_log_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_log"
        " FOR EACH STATEMENT EXECUTE FUNCTION audit_log_refuse()"
    )
