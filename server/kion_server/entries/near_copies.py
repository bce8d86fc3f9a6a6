"""Pairs of teams whose finals recommend nearly the same items."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sqlalchemy import select

from kion_kit.support.progress import progress
from kion_scorer.reading.matrix import EMPTY
from kion_server.contest import Contest, State
from kion_server.entries import finals
from kion_server.entries.scoring import stored_submission
from kion_server.storage.schema import Entry, Team

MIN_OVERLAP = 0.9
SAMPLED_USERS = 1000
"""With this many users, an overlap near 0.9 has a standard error of 0.01 at most."""


@dataclass(frozen=True)
class NearCopy:
    team: str
    entry_id: int
    other_team: str
    other_entry_id: int
    """This entry came later."""
    overlap: float


def overlaps(lists: list[NDArray[np.int32]]) -> NDArray[np.float64]:
    """For each two users × k matrices, their shared (user, item) pairs over the larger count."""
    items = np.stack(lists).astype(np.int64)
    entry, user, _ = np.nonzero(filled := items != EMPTY)
    columns = np.unique(items[filled] * items.shape[1] + user, return_inverse=True)[1]
    shape = len(lists), columns.max(initial=0) + 1
    pairs = sparse.csr_array((np.ones(len(entry), np.int32), (entry, columns)), shape)
    shared = (pairs @ pairs.T).toarray()
    counts = shared.diagonal().clip(min=1)
    return shared / np.maximum.outer(counts, counts)


def find(contest: Contest) -> list[NearCopy]:
    """The closest pair of finals of each two teams, unless both are just a posted baseline."""
    with contest.database.read() as session:
        state = State.read(session)
        teams = {team.id: team for team in session.scalars(select(Team))}
        eligible = [e for e in session.scalars(select(Entry).order_by(Entry.id)) if e.eligible]
    chosen = finals.among(eligible, state)
    wanted = [entry for entry in eligible if entry.id in chosen or teams[entry.team_id].baseline]
    entries, lists = _sampled_lists(contest, state, wanted)
    if not entries:
        return []
    overlap = overlaps(lists)
    is_baseline = np.array([teams[entry.team_id].baseline for entry in entries])
    like_baseline = overlap[:, is_baseline] >= MIN_OVERLAP
    closest: dict[frozenset[int], NearCopy] = {}
    for i, j in sorted(
        np.argwhere(np.triu(overlap >= MIN_OVERLAP, 1)), key=lambda at: -overlap[*at]
    ):
        first, second = entries[i], entries[j]
        if first.team_id != second.team_id and not (like_baseline[i] & like_baseline[j]).any():
            names = teams[first.team_id].name, teams[second.team_id].name
            copy = NearCopy(names[0], first.id, names[1], second.id, float(overlap[i, j]))
            closest.setdefault(frozenset((first.team_id, second.team_id)), copy)
    return list(closest.values())


def _sampled_lists(
    contest: Contest, state: State, wanted: list[Entry]
) -> tuple[list[Entry], list[NDArray[np.int32]]]:
    """The entries that still have a file, and their lists for the same sample of users."""
    scorer, entries, lists = contest.scorer(state.scoring), [], []
    with progress("Reading finals", len(wanted)) as advance:
        for entry in wanted:
            if submission := stored_submission(contest, scorer, entry):
                # Participants do not know the seed, so they cannot alter just the sampled users.
                random = np.random.default_rng(list(contest.identity.encode()))
                users = random.permutation(len(submission.items))[:SAMPLED_USERS]
                entries.append(entry)
                lists.append(submission.items[users])
            advance(1)
    return entries, lists
