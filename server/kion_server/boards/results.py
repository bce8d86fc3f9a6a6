"""The reveal, and the numbered revisions of the final ranks."""

from typing import Any

from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_server.boards import boards
from kion_server.boards.boards import Row
from kion_server.contest import Contest, Scoring, State, contest_row
from kion_server.entries import intake
from kion_server.policy import rules
from kion_server.storage.schema import Entry, Revision


def _standings(session: Session) -> tuple[Scoring, list[dict[str, Any]]]:
    """The final rows, short of their statistics."""
    state = State.read(session)
    rows, public = boards.private_rows(session, state)

    def described(row: Row) -> dict[str, Any]:
        before = public[row.team_id]
        change = before - row.rank if before and row.rank else None
        groups = session.get_one(Entry, row.entry_id).groups["private"]
        return row.model_dump() | groups | {"rank_change": change}

    return state.scoring, [described(row) for row in rows]


def _require_closed(contest: Contest, state: State) -> None:
    phase = state.phase(contest.now())
    if phase is rules.Phase.REVEALED:
        raise KionError("The results are revealed already.")
    if phase is not rules.Phase.CLOSED:
        raise KionError(f"The contest is {phase}. Wait for the deadline, or close it first.")
    if (last := state.for_last_team).phase(contest.now()) is not rules.Phase.CLOSED:
        raise KionError(
            f"A team has an extension until {last.settings.as_typed()['deadline']}, and the reveal "
            "waits for it. The table `teams` shows every extension."
        )


def reveal(contest: Contest, actor: str) -> None:
    _require_closed(contest, contest.state())
    intake.wait_for_uploads(contest)
    _store_revision(contest, actor, revealing=True)


def store_correction(contest: Contest, actor: str) -> None:
    """If a correction is noted, store its revision, unless no row changed."""
    with contest.database.read() as session:
        if contest_row(session).correction is None:
            return
    _store_revision(contest, actor, revealing=False)


def add_missing_tests(contest: Contest) -> None:
    """Format 1 stored no tests against the winner. Add them, and leave the ranks as they are."""
    with contest.database.read() as session:
        scoring, last = State.read(session).scoring, boards.last_revision(session)
    if not last or all("tied_with_winner" in row for row in last.rows):
        return
    from kion_server.boards.uncertainty import Statistics  # Late, as in `organiser`.

    tested = Statistics(contest, scoring, last).complete(last.rows)
    rows = [new.model_dump(mode="json") | old for new, old in zip(tested, last.rows, strict=True)]
    with contest.change() as session:
        session.get_one(Revision, last.id).rows = rows


def _says_the_same(stored: list[dict[str, Any]], fresh: list[dict[str, Any]]) -> bool:
    """Fresh rows may have fields that an earlier format did not store."""
    return len(stored) == len(fresh) and all(
        old.items() <= new.items() for old, new in zip(stored, fresh, strict=True)
    )


def _store_revision(contest: Contest, actor: str, revealing: bool) -> None:
    """Statistics are slow, so they are computed unlocked and kept only if nothing moved."""
    from kion_server.boards.uncertainty import Statistics  # Late, as in `organiser`.

    statistics = None
    while True:
        with contest.database.read() as session:
            scoring, rows = _standings(session)
            if statistics is None or statistics.scoring != scoring:
                statistics = Statistics(contest, scoring, boards.last_revision(session))
        final = [row.model_dump(mode="json") for row in statistics.complete(rows)]
        with contest.change() as session:
            if _standings(session) != (scoring, rows):
                continue
            record, last = contest_row(session), boards.last_revision(session)
            reason, record.correction = record.correction or "reveal", None
            if revealing:
                _require_closed(contest, State.read(session))
                record.revealed_at = contest.now()
            elif last and _says_the_same(last.rows, final):
                return
            number = last.number + 1 if last else 1
            session.add(
                Revision(
                    number=number,
                    created_at=contest.now(),
                    reason=reason,
                    scored_with=scoring.fingerprint,
                    rows=final,
                )
            )
            action = "reveal" if revealing else "revise"
            contest.audit(session, actor, action, f"revision {number}: {reason}")
            return
