"""The organiser's tables."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import polars as pl
from sqlalchemy import Select, func, select

from kion_kit.hidden import read_key
from kion_kit.ids import ITEM, USER
from kion_kit.splitting.pseudonyms import SOURCE
from kion_server.boards import boards
from kion_server.boards.boards import BoardName, Row
from kion_server.contest import Contest
from kion_server.storage.schema import Account, AuditEvent, Entry, Invitation, Revision, Team

_RESULTS = [f"{board}_{field}" for board in ("public", "private") for field in ("rank", "score")]


def _frame(rows: list[dict[str, Any]], columns: list[str]) -> pl.DataFrame:
    def cell(value: object) -> object:
        return value.isoformat(" ", "seconds") if isinstance(value, datetime) else value

    return pl.DataFrame({column: [cell(row.get(column)) for row in rows] for column in columns})


def _query(contest: Contest, query: Select) -> pl.DataFrame:
    with contest.database.read() as session:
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


def teams(contest: Contest) -> pl.DataFrame:
    people = select(func.aggregate_strings(Account.name, ", ")).where(Account.team_id == Team.id)
    sent = select(func.count()).where(Entry.team_id == Team.id)
    query = select(
        Team.name.label("team"),
        people.scalar_subquery().label("members"),
        sent.scalar_subquery().label("entries"),
        Team.extra_attempts,
        Team.baseline,
        Team.disqualified,
    )
    return _query(contest, query.order_by(Team.id))


def _with_roster_columns(
    rows: list[tuple[dict[str, str], dict[str, Any]]], ours: list[str]
) -> pl.DataFrame:
    """The roster's own columns first; one that has a name of ours gets a prefix."""
    people = [
        {f"roster_{key}" if key in ours else key: text for key, text in person.items()} | fields
        for person, fields in rows
    ]
    theirs = dict.fromkeys(key for person in people for key in person if key not in ours)
    return _frame(people, [*theirs, *ours])


def invitations(contest: Contest) -> pl.DataFrame:
    with contest.database.read() as session:
        found = session.scalars(select(Invitation).order_by(Invitation.id))
        rows = [(i.person, {"code": i.code, "uses_left": i.uses_left}) for i in found]
    return _with_roster_columns(rows, ["code", "uses_left"])


def people(contest: Contest) -> pl.DataFrame:
    """A row for each person on the roster, joined or not, then for every other participant."""
    results: dict[int, dict[str, Any]] = {}
    for name in (BoardName.PUBLIC, BoardName.PRIVATE):
        for row in boards.derive(contest, name).rows:
            scores = {"entries": row.entries, f"{name}_rank": row.rank, f"{name}_score": row.score}
            results.setdefault(row.team_id, {}).update(scores)
    with contest.database.read() as session:
        invited = [
            i for i in session.scalars(select(Invitation).order_by(Invitation.id)) if i.person
        ]
        accounts: dict[int | None, dict[str, Any]] = {
            account.id: {"account": account.name, "team": team.name, "entries": 0}
            | {"disqualified": team.disqualified, **results.get(team.id, {})}
            for account in session.scalars(select(Account).order_by(Account.id))
            if (team := account.team) and not team.baseline
        }
    rows = [(i.person, accounts.pop(i.account_id, {})) for i in invited]
    rows += [({}, fields) for fields in accounts.values()]
    return _with_roster_columns(rows, ["account", "team", "entries", *_RESULTS, "disqualified"])


def revisions(contest: Contest) -> pl.DataFrame:
    query = select(Revision.number, Revision.created_at, Revision.reason)
    return _query(contest, query.order_by(Revision.number))


def audit(contest: Contest) -> pl.DataFrame:
    query = select(AuditEvent.at, AuditEvent.actor, AuditEvent.action, AuditEvent.detail)
    return _query(contest, query.order_by(AuditEvent.id))


TABLES: dict[str, Callable[[Contest], pl.DataFrame]] = {
    "public": lambda contest: board(contest, BoardName.PUBLIC),
    "private": lambda contest: board(contest, BoardName.PRIVATE),
    "sandbox": lambda contest: board(contest, BoardName.SANDBOX),
    "teams": teams,
    "entries": entries,
    "people": people,
    "invitations": invitations,
    "identical": identical,
    "revisions": revisions,
    "audit": audit,
    "user-ids": lambda contest: read_key(contest.folder).users.select(SOURCE, USER),
    "item-ids": lambda contest: read_key(contest.folder).items.select(SOURCE, ITEM),
}
