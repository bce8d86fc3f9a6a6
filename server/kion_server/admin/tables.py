"""The organiser's tables."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, fields
from datetime import datetime
from typing import Any

import polars as pl
from sqlalchemy import Select, func, select

from kion_kit.hidden import read_key
from kion_kit.ids import ITEM, USER
from kion_kit.splitting.pseudonyms import SOURCE
from kion_server.accounts import people
from kion_server.boards import boards, gradebook
from kion_server.boards.boards import BoardName, Row
from kion_server.contest import Contest, course_of
from kion_server.course import Course
from kion_server.messages.errors import NotFound
from kion_server.policy import rules
from kion_server.storage.schema import (
    Account,
    AuditEvent,
    Entry,
    Invitation,
    Person,
    Revision,
    Solution,
    Team,
)
from kion_server.storage.store import Store

Cells = dict[str, Any]

TIME_COLUMNS = ("at", "created_at", "received_at", "extended_until")
ENTRY_COLUMNS = ("id", "entry_id", "other_entry_id", "same_as")
WITH_ROSTER_COLUMNS = ("grades", "roster", "invitations", "people")
"""In these tables a column can have any name."""
_GRADE_COLUMNS = ("total", "remarks")
_RESULTS = [f"{board}_{field}" for board in ("public", "private") for field in ("rank", "score")]


def _frame(rows: list[dict[str, Any]], columns: list[str]) -> pl.DataFrame:
    def cell(value: object) -> object:
        return value.isoformat(" ", "seconds") if isinstance(value, datetime) else value

    return pl.DataFrame({column: [cell(row.get(column)) for row in rows] for column in columns})


def _query(store: Store, query: Select) -> pl.DataFrame:
    with store.database.read() as session:
        found = session.execute(query)
        return _frame([dict(row) for row in found.mappings()], list(found.keys()))


def board(contest: Contest, name: BoardName) -> pl.DataFrame:
    rows = [row.model_dump() for row in boards.derive(contest, name).rows]
    return _frame(rows, list(rows[0] if rows else Row.model_fields))


_ENTRIES = select(Entry.id, Team.name.label("team"), Entry.sent_by, Entry.received_at).join(Team)


def entries(contest: Contest) -> pl.DataFrame:
    scores = Entry.public_score, Entry.private_score
    rest = Entry.sandbox, Entry.picked, Entry.void, Entry.file_name, Entry.note, Entry.outdated
    return _query(contest, _ENTRIES.add_columns(*scores, *rest).order_by(Entry.id))


def identical(contest: Contest) -> pl.DataFrame:
    """Entries whose predictions more than one team sent, with a number for each such group."""
    shared = (
        select(Entry.predictions, func.min(Entry.id).label("same_as"))
        .group_by(Entry.predictions)
        .having(func.count(Entry.team_id.distinct()) > 1)
        .subquery()
    )
    query = _ENTRIES.join(shared, shared.c.predictions == Entry.predictions)
    query = query.add_columns(shared.c.same_as, Team.baseline, Entry.sandbox)
    return _query(contest, query.order_by(shared.c.same_as, Entry.id))


_MEMBERS = (
    select(func.aggregate_strings(Account.name, ", "))
    .where(Account.team_id == Team.id)
    .scalar_subquery()
    .label("members")
)


def teams(contest: Contest) -> pl.DataFrame:
    sent = select(func.count()).where(Entry.team_id == Team.id)
    query = select(
        Team.name.label("team"),
        _MEMBERS,
        sent.scalar_subquery().label("entries"),
        Team.extra_attempts,
        Team.baseline,
        Team.disqualified,
        Team.deadline.label("extended_until"),
    )
    return _query(contest, query.order_by(Team.id))


def _with_roster_columns(
    rows: list[tuple[dict[str, str], dict[str, Any]]], ours: list[str]
) -> pl.DataFrame:
    """The roster's own columns first; one that has a name of ours gets a prefix."""
    taken = {name.lower() for name in ours}
    merged = [
        {f"roster_{key}" if key in taken else key: text for key, text in person.items()} | cells
        for person, cells in rows
    ]
    theirs = dict.fromkeys(key for person in merged for key in person if key not in ours)
    return _frame(merged, [*theirs, *ours])


def invitations(course: Course) -> pl.DataFrame:
    """Every code that was ever issued."""
    query = select(Invitation, Person.fields).outerjoin(Person).order_by(Invitation.id)
    with course.database.read() as session:
        rows = [
            (
                cells or {},
                {
                    "code": each.code,
                    "uses_left": 0 if each.revoked else each.uses_left,
                    "status": each.status,
                },
            )
            for each, cells in session.execute(query)
        ]
    return _with_roster_columns(rows, ["code", "uses_left", "status"])


def _people_table(
    course: Course, columns: list[str], cells: Callable[[Person | None, Account | None], Cells]
) -> pl.DataFrame:
    """A row for each person on the roster, joined or not, then for every other participant."""
    with course.database.read() as session:
        everyone = people.with_accounts(session)
    rows = [
        (
            person.fields if person else {},
            {"account": account and account.name} | cells(person, account),
        )
        for person, account in everyone
    ]
    return _with_roster_columns(rows, ["account", *columns])


def roster(course: Course) -> pl.DataFrame:
    live = select(Invitation.person_id, Invitation.code).filter_by(revoked=False, uses_left=1)
    with course.database.read() as session:
        codes = dict(session.execute(live).all())

    def cells(person: Person | None, account: Account | None) -> Cells:
        if person is None:
            return {"status": "not on the roster"}
        code = codes.get(person.id)
        return {"code": code, "status": "joined" if account else "invited" if code else "revoked"}

    return _people_table(course, ["code", "status"], cells)


def results_by_person(contest: Contest) -> pl.DataFrame:
    """Equal scores share a rank here, since grades are made from this table."""
    results: dict[int, Cells] = defaultdict(dict)
    for name in (BoardName.PUBLIC, BoardName.PRIVATE):
        final_or_live = boards.derive(contest, name)
        scores = {row.team_id: row.score for row in final_or_live.rows if not row.baseline}
        for team_id, rank in rules.shared_ranks(scores).items():
            results[team_id] |= {f"{name}_rank": rank, f"{name}_score": scores[team_id]}
    sent = select(func.count()).where(Entry.team_id == Team.id, ~Entry.sandbox, ~Entry.void)
    query = select(Account.id, Team, sent.scalar_subquery()).join(Team)
    with contest.database.read() as session:
        members = {
            account_id: {"team": team.name, "entries": count, "disqualified": team.disqualified}
            | results[team.id]
            for account_id, team, count in session.execute(query)
        }
    columns = ["team", "entries", *_RESULTS, "disqualified"]
    return _people_table(
        contest.course, columns, lambda _, account: members.get(account.id, {}) if account else {}
    )


def grades(course: Course) -> pl.DataFrame:
    contests = gradebook.grade_course(course)
    # A contest's folder may have the name of one of the other columns.
    columns = [
        f"{name} points" if (name := each.contest.name).lower() in _GRADE_COLUMNS else name
        for each in contests
    ]

    def cells(person: Person | None, account: Account | None) -> Cells:
        own = dict(zip(columns, (each.of(account) for each in contests), strict=True))
        remarks = [
            f"{name}: {grade.remark}"
            for name, grade in own.items()
            if grade.remark not in (None, gradebook.Remark.NOT_REVEALED)
        ]
        return {name: grade.points for name, grade in own.items()} | {
            "total": gradebook.total(list(own.values())),
            "remarks": "; ".join(remarks) or None,
        }

    return _people_table(course, [*columns, "total", "remarks"], cells)


def near_copies(contest: Contest) -> pl.DataFrame:
    from kion_server.entries.near_copies import NearCopy, find  # SciPy is slow to import.

    return _frame([asdict(each) for each in find(contest)], [f.name for f in fields(NearCopy)])


def code(contest: Contest) -> pl.DataFrame:
    """Every team, so that those who sent nothing stand out."""
    sent = Solution.sent_by, Solution.received_at, Solution.file_name, Solution.link
    query = select(Team.name.label("team"), _MEMBERS, *sent).outerjoin(Solution)
    return _query(contest, query.where(~Team.baseline).order_by(Team.id))


def revisions(contest: Contest) -> pl.DataFrame:
    query = select(Revision.number, Revision.created_at, Revision.reason)
    return _query(contest, query.order_by(Revision.number))


def audit(store: Store) -> pl.DataFrame:
    query = select(AuditEvent.at, AuditEvent.actor, AuditEvent.action, AuditEvent.detail)
    return _query(store, query.order_by(AuditEvent.id))


def _marked_if_provisional(contest: Contest, frame: pl.DataFrame) -> pl.DataFrame:
    """Until the reveal, private ranks can change with every upload and every pick."""
    if contest.state().revealed_at:
        return frame
    return frame.with_columns(provisional=pl.repeat(True, frame.height))


COURSE_TABLES: dict[str, Callable[[Course], pl.DataFrame]] = {
    "grades": grades,
    "roster": roster,
    "invitations": invitations,
}
CONTEST_TABLES: dict[str, Callable[[Contest], pl.DataFrame]] = {
    "public": lambda contest: board(contest, BoardName.PUBLIC),
    "private": lambda contest: _marked_if_provisional(contest, board(contest, BoardName.PRIVATE)),
    "sandbox": lambda contest: board(contest, BoardName.SANDBOX),
    "teams": teams,
    "entries": entries,
    "people": lambda contest: _marked_if_provisional(contest, results_by_person(contest)),
    "identical": identical,
    "near-copies": near_copies,
    "code": code,
    "revisions": revisions,
    "user-ids": lambda contest: read_key(contest.folder).users.select(SOURCE, USER),
    "item-ids": lambda contest: read_key(contest.folder).items.select(SOURCE, ITEM),
}


def names(store: Course | Contest) -> list[str]:
    return [*(CONTEST_TABLES if isinstance(store, Contest) else ()), *COURSE_TABLES, "audit"]


def build(store: Course | Contest, name: str) -> pl.DataFrame:
    if name == "audit":
        return audit(store)
    if name in COURSE_TABLES:
        return COURSE_TABLES[name](course_of(store))
    if name in CONTEST_TABLES and isinstance(store, Contest):
        return CONTEST_TABLES[name](store)
    if name in CONTEST_TABLES:
        raise NotFound(
            f"The table {name!r} belongs to a contest. Name one of the course's contests."
        )
    raise NotFound(f"There is no table {name!r}. Choose from {', '.join(names(store))}.")
