"""Exact ranks, ids that are never reused, form receipts, and entries without a file."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        for name in ("teams", "credentials"):
            _rebuild_with_autoincrement(name)
    _move_decimals()
    _link_sessions_to_tokens()
    op.add_column(
        "entries", sa.Column("outdated", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.drop_index("ix_entries_board", "entries")
    op.create_index(
        "ix_entries_board",
        "entries",
        ["team_id", "sandbox", "public_score", "void", "outdated", "received_at"],
    )
    op.create_table(
        "form_receipts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False, unique=True),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
        sa.Column("answer", sa.LargeBinary, nullable=False),
    )


def _rebuild_with_autoincrement(name: str) -> None:
    """Alembic's batch mode needs foreign keys switched off, which a transaction cannot do."""
    connection = op.get_bind()
    connection.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
    table = sa.Table(name, sa.MetaData(), autoload_with=connection, sqlite_autoincrement=True)
    rows = [dict(row) for row in connection.execute(table.select()).mappings()]
    table.drop(connection)
    table.create(connection)
    if rows:
        connection.execute(table.insert(), rows)


def _move_decimals() -> None:
    """Only a contest that is revealed already keeps the rounding that chose its finals."""
    op.add_column("contest", sa.Column("finals_rounding", sa.Integer))
    connection = op.get_bind()
    contest = sa.Table("contest", sa.MetaData(), autoload_with=connection)
    if row := connection.execute(contest.select()).first():
        scoring = dict(row.scoring)
        decimals = scoring.pop("decimals")["public"]
        rounding = decimals if row.revealed_at else None
        connection.execute(contest.update().values(scoring=scoring, finals_rounding=rounding))


def _link_sessions_to_tokens() -> None:
    """An account with no password signs in with the token that the organiser gave it: its first."""
    op.add_column("credentials", sa.Column("token_id", sa.Integer))
    op.execute(
        """
        UPDATE credentials SET token_id = (
            SELECT min(token.id) FROM credentials AS token
            WHERE token.account_id = credentials.account_id AND token.kind = 'token'
              AND token.id < credentials.id
        )
        WHERE kind = 'session'
          AND account_id IN (SELECT id FROM accounts WHERE password_hash IS NULL)
        """
    )
