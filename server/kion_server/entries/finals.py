"""Which entries count on the private board: picking them, and filling the free places."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import Row

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_server.accounts import teams
from kion_server.contest import Contest, State
from kion_server.entries import entries
from kion_server.messages.outcomes import Outcome
from kion_server.policy import rules
from kion_server.policy.rules import Scored
from kion_server.storage.schema import Account, Entry

COLUMNS = (
    *(Entry.id, Entry.team_id, Entry.received_at),
    *(Entry.public_score, Entry.predictions, Entry.picked),
)
"""What the functions below read of an entry, for a query that need not load it whole."""


def public_scores(eligible: Iterable[Entry | Row], state: State) -> list[Scored]:
    """The scores that choose automatic finals, and from which a team's move is counted."""
    places = state.finals_rounding
    return [
        Scored(
            entry.id,
            entry.team_id,
            entry.received_at,
            entry.public_score if places is None else round(entry.public_score, places),
        )
        for entry in eligible
    ]


def among(eligible: Sequence[Entry | Row], state: State) -> set[int]:
    """The ids of the finals of every team that has one of these entries."""
    picked = {entry.id for entry in eligible if entry.picked}
    # The rules that rounded scores also let two copies of one file both be finals.
    copies_count = state.finals_rounding is not None
    predictions = {entry.id: entry.id if copies_count else entry.predictions for entry in eligible}
    by_team = defaultdict(list)
    for entry in public_scores(eligible, state):
        by_team[entry.team_id].append(entry)
    return {id_ for own in by_team.values() for id_ in rules.finals(own, picked, predictions)}


def _set_picks(own: list[Entry], entry_ids: set[int]) -> None:
    if len(entry_ids) > rules.FINALS:
        raise KionError(_("Pick at most %(finals)s finals.", finals=rules.FINALS))
    predictions = {entry.id: entry.predictions for entry in own if entry.eligible}
    if unknown := entry_ids - predictions.keys():
        raise KionError(
            _("Entry %(entry_id)s is off the boards or not your team's.", entry_id=min(unknown))
        )
    if len({predictions[id_] for id_ in entry_ids}) < len(entry_ids):
        raise KionError(
            _(
                "Entries %(entries)s have the same predictions. Pick only one of them.",
                entries=_listed(entry_ids),
            )
        )
    for entry in own:
        entry.picked = entry.id in entry_ids


def _listed(entry_ids: set[int]) -> str:
    return _(" and ").join(map(str, sorted(entry_ids)))


def replace_picks(contest: Contest, account: Account, entry_ids: set[int]) -> None:
    with contest.database.write() as session:
        team = teams.changeable_team(contest, session, account)
        _set_picks(entries.of_team(session, team), entry_ids)


def set_picked(contest: Contest, account: Account, entry_id: int, picked: bool) -> Outcome:
    """Change one pick and leave the other, which a teammate may have made meanwhile."""
    with contest.database.write() as session:
        own = entries.of_team(session, teams.changeable_team(contest, session, account))
        before = {entry.id for entry in own if entry.picked and entry.eligible}
        after = before | {entry_id} if picked else before - {entry_id}
        if after == before:
            if picked:
                return Outcome.unchanged(
                    _("Entry %(entry_id)s is picked already.", entry_id=entry_id)
                )
            return Outcome.unchanged(_("Entry %(entry_id)s is not picked.", entry_id=entry_id))
        if len(after) > rules.FINALS:
            raise KionError(
                _(
                    "Your team has picked entries %(entries)s. Untick one first.",
                    entries=_listed(before),
                )
            )
        _set_picks(own, after)
    if picked:
        return Outcome(_("Saved. Entry %(entry_id)s is picked as a final.", entry_id=entry_id))
    return Outcome(
        _("Saved. Entry %(entry_id)s is no longer picked as a final.", entry_id=entry_id)
    )
