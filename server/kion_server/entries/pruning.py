"""Freeing the files of entries that cannot decide a rank. Their rows, and so their scores, stay."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from kion_server.contest import Contest, State
from kion_server.entries import finals
from kion_server.policy import rules
from kion_server.policy.rules import Scored
from kion_server.storage.schema import Entry


@dataclass(frozen=True)
class Pruned:
    files: int
    size: int
    """In bytes."""
    still_pickable: int
    """Files that were kept only because their teams may yet pick them."""


def deciding(entries: Sequence[Entry], state: State) -> set[int]:
    """Each team's finals and best public and sandbox entries, in case it is reinstated too.

    No private score of the contest is read, so the files that remain tell a team nothing.
    """
    eligible = [entry for entry in entries if entry.eligible]
    public = [Scored(e.id, e.team_id, e.received_at, e.public_score) for e in eligible]
    sandbox = [
        Scored(e.id, e.team_id, e.received_at, e.private_score)
        for e in entries
        if e.sandbox and not (e.void or e.outdated)
    ]
    best = {entry.id for board in (public, sandbox) for entry in rules.standings(board)}
    return best | finals.among(eligible, state)


def prune(contest: Contest, unpicked: bool) -> Pruned:
    """`unpicked` also frees the files that a team could still pick as finals."""
    with contest.lock("labels"):
        with contest.database.read() as session:
            state, entries = State.read(session), session.scalars(select(Entry)).all()
        needed = deciding(entries, state)
        spare = [e for e in entries if e.id not in needed and contest.file_of(e).is_file()]
        phase = state.for_last_team.phase(contest.now())
        protect_picks = rules.teams_may_change(phase) and not unpicked
        paths = [contest.file_of(e) for e in spare if not (protect_picks and e.eligible)]
        size = sum(path.stat().st_size for path in paths)
        for path in paths:
            path.unlink()
    return Pruned(len(paths), size, len(spare) - len(paths))
