"""The tables. Boards and grades are derived from them; only final ranks are stored.

Every database has every table. A course's database fills those about people and signing in, a
contest's those about teams and entries, and that of a lone contest fills both.
"""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Text,
    TypeDecorator,
    false,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

REVISION = "0002"
"""The migration that builds the tables as they are here."""
MAX_ID = 2**31 - 1
_NEVER_REUSE_IDS = {"sqlite_autoincrement": True}
"""For a table whose rows are deleted while a page or a rate limit may still hold their ids."""


class UtcTime(TypeDecorator[datetime]):
    """SQLite keeps no zone, so both databases store plain UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        datetime: UtcTime,
        float: Double,
        str: Text,
        dict[str, Any]: JSON,
        list[Any]: JSON,
    }

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class CourseRow(Base):
    """The one row about the course as a whole."""

    __tablename__ = "course"

    identity: Mapped[str]
    """Also in the folder, so that a folder is never paired with another course's database."""
    settings: Mapped[dict[str, Any]]


class Opening(Base):
    """A contest of the course that is no longer a draft."""

    __tablename__ = "openings"

    identity: Mapped[str] = mapped_column(unique=True)


class ContestRow(Base):
    """The one row about the contest as a whole."""

    __tablename__ = "contest"

    identity: Mapped[str]
    """Also in the folder, so that a folder is never paired with another contest's database."""
    course: Mapped[str] = mapped_column(server_default="")
    """The identity of the course whose accounts it uses."""
    version: Mapped[int] = mapped_column(default=0)
    """Grows with every change that pages can show. Each process keys its caches on it."""
    settings: Mapped[dict[str, Any]]
    scoring: Mapped[dict[str, Any]]
    revealed_at: Mapped[datetime | None]
    correction: Mapped[str | None]
    """Why the final ranks are due a revision, until it is stored."""
    finals_rounding: Mapped[int | None]
    """Set only where format 1 revealed the results: the decimals that its finals were chosen by."""
    extended_until: Mapped[datetime | None]
    """The latest of the teams' own deadlines."""

    def note_correction(self, reason: str) -> None:
        if self.revealed_at:
            self.correction = "; ".join(filter(None, (self.correction, reason)))


class Team(Base):
    __tablename__ = "teams"
    __table_args__ = _NEVER_REUSE_IDS

    name: Mapped[str]
    name_key: Mapped[str] = mapped_column(unique=True)
    join_code: Mapped[str] = mapped_column(unique=True)
    baseline: Mapped[bool] = mapped_column(default=False)
    disqualified: Mapped[bool] = mapped_column(default=False)
    extra_attempts: Mapped[int] = mapped_column(default=0)
    deadline: Mapped[datetime | None]
    """An extension. It counts only while it is later than the contest's deadline."""


class Solution(Base):
    """The code behind a team's finals: a stored file or a link. It is never run."""

    __tablename__ = "solutions"

    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id"), unique=True)
    sent_by: Mapped[str]
    received_at: Mapped[datetime]
    stored_as: Mapped[str | None]
    file_name: Mapped[str | None]
    link: Mapped[str | None]


class Account(Base):
    """A participant, a baseline or an organiser. An organiser is in no team.

    When an account first takes part in a contest of a course, the contest's database gets a copy
    of its row, with the same id and no password. That copy holds the team.
    """

    __tablename__ = "accounts"

    name: Mapped[str]
    name_key: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str | None]
    organiser: Mapped[bool] = mapped_column(default=False)
    baseline: Mapped[bool] = mapped_column(server_default=false(), default=False)
    team_id: Mapped[int | None] = mapped_column(ForeignKey("teams.id"), index=True)
    team: Mapped[Team | None] = relationship(lazy="joined")


class Credential(Base):
    """The hash of a browser session, an API token or a one-time link."""

    __tablename__ = "credentials"
    __table_args__ = _NEVER_REUSE_IDS

    digest: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]
    label: Mapped[str]
    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"), index=True)
    created_at: Mapped[datetime]
    expires_at: Mapped[datetime | None]
    token_id: Mapped[int | None]
    """For a session, the token that opened it. Revoking the token ends the session."""


class Person(Base):
    """A row of the roster."""

    __tablename__ = "people"

    fields: Mapped[dict[str, Any]]
    """The filled cells, by column name."""
    account_id: Mapped[int | None] = mapped_column(ForeignKey("accounts.id"), unique=True)
    gone: Mapped[bool] = mapped_column(default=False)
    """Left off the last roster. The row is kept, so that they get their account back if listed."""


class Invitation(Base):
    __tablename__ = "invitations"

    code: Mapped[str] = mapped_column(unique=True)
    uses_left: Mapped[int | None]
    revoked: Mapped[bool] = mapped_column(default=False)
    person_id: Mapped[int | None] = mapped_column(ForeignKey("people.id"), index=True)
    """Set for a personal code."""

    @property
    def status(self) -> str:
        return "revoked" if self.revoked else "used" if self.uses_left == 0 else "live"


class Entry(Base):
    """A scored upload. Scores are exact here and rounded on the way out."""

    __tablename__ = "entries"
    # The public board is read from this index alone.
    __table_args__ = (
        Index(
            "ix_entries_board",
            "team_id",
            "sandbox",
            "public_score",
            "void",
            "outdated",
            "received_at",
        ),
    )

    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id"))
    sent_by: Mapped[str]
    received_at: Mapped[datetime]
    sandbox: Mapped[bool]
    granted: Mapped[bool]
    stored_as: Mapped[str] = mapped_column(unique=True)
    file_name: Mapped[str]
    note: Mapped[str]
    notices: Mapped[list[Any]]
    predictions: Mapped[str] = mapped_column(index=True)
    """The fingerprint of the predictions, whatever their spelling."""
    scored_with: Mapped[str]
    """The fingerprint of the labels and the metric."""
    public_score: Mapped[float]
    private_score: Mapped[float]
    groups: Mapped[dict[str, Any]]
    """By board, the scores of its hot and its cold users."""
    picked: Mapped[bool] = mapped_column(default=False)
    void: Mapped[bool] = mapped_column(default=False)
    outdated: Mapped[bool] = mapped_column(server_default=false(), default=False)
    """Its file was gone when the labels changed, so its scores cannot be compared with others."""

    @property
    def eligible(self) -> bool:
        """Whether it can be a final."""
        return not (self.sandbox or self.void or self.outdated)


class Revision(Base):
    """The final ranks: number 1 from the reveal, and one more for each correction."""

    __tablename__ = "revisions"

    number: Mapped[int] = mapped_column(unique=True)
    created_at: Mapped[datetime]
    reason: Mapped[str]
    scored_with: Mapped[str]
    rows: Mapped[list[Any]]


class AuditEvent(Base):
    __tablename__ = "audit"

    at: Mapped[datetime]
    actor: Mapped[str]
    action: Mapped[str]
    detail: Mapped[str]


class FormReceipt(Base):
    """The encrypted answer to a form, for the case that the form is sent again."""

    __tablename__ = "form_receipts"

    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(index=True)
    answer: Mapped[bytes]


class Strike(Base):
    """One event that counts towards a rate limit."""

    __tablename__ = "strikes"

    key: Mapped[str] = mapped_column(index=True)
    at: Mapped[datetime] = mapped_column(index=True)
