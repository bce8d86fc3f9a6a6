"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _table(
    name: str, /, *columns: sa.schema.SchemaItem, **required: type[sa.types.TypeEngine]
) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.Integer, primary_key=True),
        *columns,
        *(sa.Column(column, kind, nullable=False) for column, kind in required.items()),
    )


def _unique(name: str, kind: type[sa.types.TypeEngine] = sa.Text) -> sa.Column:
    return sa.Column(name, kind, nullable=False, unique=True)


def _reference(name: str, table: str, *, nullable: bool, index: bool = True) -> sa.Column:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id"), nullable=nullable, index=index)


def upgrade() -> None:
    _table(
        "contest",
        sa.Column("revealed_at", sa.DateTime),
        sa.Column("correction", sa.Text),
        identity=sa.Text,
        version=sa.Integer,
        settings=sa.JSON,
        scoring=sa.JSON,
    )
    _table(
        "teams",
        _unique("name_key"),
        _unique("join_code"),
        name=sa.Text,
        baseline=sa.Boolean,
        disqualified=sa.Boolean,
        extra_attempts=sa.Integer,
    )
    _table(
        "accounts",
        _unique("name_key"),
        _reference("team_id", "teams", nullable=True),
        sa.Column("password_hash", sa.Text),
        name=sa.Text,
        organiser=sa.Boolean,
    )
    _table(
        "credentials",
        _unique("digest"),
        _reference("account_id", "accounts", nullable=False),
        sa.Column("expires_at", sa.DateTime),
        kind=sa.Text,
        label=sa.Text,
        created_at=sa.DateTime,
    )
    _table(
        "invitations",
        _unique("code"),
        _reference("account_id", "accounts", nullable=True, index=False),
        sa.Column("uses_left", sa.Integer),
        person=sa.JSON,
    )
    _table(
        "entries",
        _unique("stored_as"),
        _reference("team_id", "teams", nullable=False, index=False),
        sa.Index("ix_entries_board", "team_id", "sandbox", "public_score", "void", "received_at"),
        sa.Column("predictions", sa.Text, nullable=False, index=True),
        sent_by=sa.Text,
        received_at=sa.DateTime,
        sandbox=sa.Boolean,
        granted=sa.Boolean,
        file_name=sa.Text,
        note=sa.Text,
        notices=sa.JSON,
        scored_with=sa.Text,
        public_score=sa.Double,
        private_score=sa.Double,
        groups=sa.JSON,
        picked=sa.Boolean,
        void=sa.Boolean,
    )
    _table(
        "revisions",
        _unique("number", sa.Integer),
        created_at=sa.DateTime,
        reason=sa.Text,
        scored_with=sa.Text,
        rows=sa.JSON,
    )
    _table("audit", at=sa.DateTime, actor=sa.Text, action=sa.Text, detail=sa.Text)
    _table(
        "strikes",
        sa.Column("key", sa.Text, nullable=False, index=True),
        sa.Column("at", sa.DateTime, nullable=False, index=True),
    )
