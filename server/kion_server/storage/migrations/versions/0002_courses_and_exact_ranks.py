"""Courses, rosters, extensions, code, exact ranks, form receipts, and entries without a file."""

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
    _add_course()
    _move_people_out_of_invitations()
    _add_extensions_and_solutions()


def _add_course() -> None:
    """An existing contest becomes a course of one."""
    op.create_table(
        "course",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("identity", sa.Text, nullable=False),
        sa.Column("settings", sa.JSON, nullable=False),
    )
    op.create_table(
        "openings",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("identity", sa.Text, nullable=False, unique=True),
    )
    op.add_column("contest", sa.Column("course", sa.Text, nullable=False, server_default=""))
    op.execute("UPDATE contest SET course = identity")
    op.execute("INSERT INTO course (identity, settings) SELECT identity, '{}' FROM contest")
    op.add_column(
        "accounts", sa.Column("baseline", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.execute(
        "UPDATE accounts SET baseline = true WHERE team_id IN (SELECT id FROM teams WHERE baseline)"
    )


def _move_people_out_of_invitations() -> None:
    """Format 1 kept a roster's row in its invitation, and only the audit log told of revoking."""
    connection = op.get_bind()
    old = sa.Table("invitations", sa.MetaData(), autoload_with=connection)
    rows = connection.execute(old.select().order_by(old.c.id)).all()
    revoking = sa.text("SELECT detail FROM audit WHERE action = 'revoke invitation'")
    revoked = set(connection.scalars(revoking))
    op.drop_table("invitations")
    people = op.create_table(
        "people",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("fields", sa.JSON, nullable=False),
        sa.Column("account_id", sa.Integer, sa.ForeignKey("accounts.id"), unique=True),
        sa.Column("gone", sa.Boolean, nullable=False),
    )
    invitations = op.create_table(
        "invitations",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("code", sa.Text, nullable=False, unique=True),
        sa.Column("uses_left", sa.Integer),
        sa.Column("revoked", sa.Boolean, nullable=False),
        sa.Column("person_id", sa.Integer, sa.ForeignKey("people.id"), index=True),
    )
    for row in rows:
        person_id = None
        if row.person:
            person = people.insert().values(
                fields=row.person, account_id=row.account_id, gone=False
            )
            person_id = connection.scalar(person.returning(people.c.id))
        connection.execute(
            invitations.insert().values(
                code=row.code,
                uses_left=row.uses_left,
                revoked=row.code in revoked,
                person_id=person_id,
            )
        )


def _add_extensions_and_solutions() -> None:
    op.add_column("contest", sa.Column("extended_until", sa.DateTime))
    op.add_column("teams", sa.Column("deadline", sa.DateTime))
    op.create_table(
        "solutions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("team_id", sa.Integer, sa.ForeignKey("teams.id"), nullable=False, unique=True),
        sa.Column("sent_by", sa.Text, nullable=False),
        sa.Column("received_at", sa.DateTime, nullable=False),
        sa.Column("stored_as", sa.Text),
        sa.Column("file_name", sa.Text),
        sa.Column("link", sa.Text),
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
