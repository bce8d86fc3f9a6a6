"""The rules of a contest, as plain functions of data and a clock."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from enum import StrEnum
from typing import NamedTuple

from kion_kit.support.translation import _
from kion_server.policy.settings import ContestSettings

FINALS = 2
TIED_ABOVE_P = 0.05


class Phase(StrEnum):
    UPCOMING = "upcoming"
    RUNNING = "running"
    CLOSED = "closed"
    REVEALED = "revealed"


def phase_at(now: datetime, settings: ContestSettings, revealed_at: datetime | None) -> Phase:
    """Each phase includes its first instant, so an upload received at the deadline is late."""
    if revealed_at and now >= revealed_at:
        return Phase.REVEALED
    if settings.deadline and now >= settings.deadline:
        return Phase.CLOSED
    if settings.opens_at and now < settings.opens_at:
        return Phase.UPCOMING
    return Phase.RUNNING


def extended_deadline(deadline: datetime | None, extension: datetime) -> datetime | None:
    """An extension never shortens a contest, and a contest with no deadline needs none."""
    return deadline and max(deadline, extension)


def merged_extension(first: datetime | None, second: datetime | None) -> datetime | None:
    """Two teams that merge keep the earlier deadline, so that nobody can hand on an extension."""
    return first and second and min(first, second)


def data_comes_before_deadline(
    now: datetime, opens_at: datetime | None, deadline: datetime | None
) -> bool:
    """Whether one contest's data can be downloaded, from now on, before another's deadline."""
    return deadline is None or max(now, opens_at or now) < deadline


def teams_may_change(phase: Phase) -> bool:
    """Whether teams may still merge, take another name and pick finals."""
    return phase in (Phase.UPCOMING, Phase.RUNNING)


class Attempt(NamedTuple):
    received_at: datetime
    sandbox: bool
    granted: bool
    """Paid for by an extra attempt, and so outside the daily and total quotas."""


@dataclass(frozen=True)
class Quota:
    regular: int
    """What the daily and total quotas still allow today."""
    extra: int
    total_left: int | None
    resets_at: datetime

    @property
    def left(self) -> int:
        return self.regular + self.extra


def quota(
    attempts: Sequence[Attempt],
    extra_attempts: int,
    settings: ContestSettings,
    now: datetime,
    sandbox: bool,
) -> Quota:
    """What a team has left. The sandbox counts apart and has no total."""
    today = now.astimezone(settings.zone).date()
    start, end = (
        datetime.combine(day, time(), settings.zone).astimezone(UTC)
        for day in (today, today + timedelta(days=1))
    )
    charged = [a.received_at for a in attempts if a.sandbox == sandbox and not a.granted]
    regular = max(0, settings.daily_quota - sum(start <= at < end for at in charged))
    total_left = None
    if settings.total_quota is not None and not sandbox:
        total_left = max(0, settings.total_quota - len(charged))
        regular = min(regular, total_left)
    extra = max(0, extra_attempts - sum(a.granted for a in attempts))
    return Quota(regular, extra, total_left, end)


def merge_objection(members: int, attempts: Iterable[Attempt], settings: ContestSettings) -> str:
    """Why two teams with these people and entries between them cannot merge; empty if they can."""
    if members > settings.team_size:
        return _(
            "Together you are %(members)s people, and a team may have %(team_size)s.",
            members=members,
            team_size=settings.team_size,
        )
    used = sum(not a.granted for a in attempts)
    if settings.total_quota is not None and used > settings.total_quota:
        return _(
            "Together you have %(used)s entries, and a team may have %(total_quota)s.",
            used=used,
            total_quota=settings.total_quota,
        )
    return ""


class Scored(NamedTuple):
    """An entry with its score on one board."""

    id: int
    team_id: int
    received_at: datetime
    score: float


def _merit(entry: Scored) -> tuple[float, datetime, int]:
    return -entry.score, entry.received_at, entry.id


def standings(entries: Iterable[Scored]) -> list[Scored]:
    """Each team's best entry, best first. Ties go to the earlier entry."""
    best: dict[int, Scored] = {}
    for entry in entries:
        held = best.get(entry.team_id)
        if held is None or (entry.score >= held.score and _merit(entry) < _merit(held)):
            best[entry.team_id] = entry
    return sorted(best.values(), key=_merit)


def ranks(best: Iterable[Scored], baselines: Collection[int]) -> dict[int, int]:
    """Ranks by team. A baseline stands on the board but takes no team's place."""
    teams = (entry.team_id for entry in best if entry.team_id not in baselines)
    return {team_id: rank for rank, team_id in enumerate(teams, start=1)}


def shared_ranks(scores: Mapping[int, float]) -> dict[int, int]:
    """Standard competition ranking, as in 1, 2, 2, 4: equal scores share the better rank."""
    first_place: dict[float, int] = {}
    for place, score in enumerate(sorted(scores.values(), reverse=True), start=1):
        first_place.setdefault(score, place)
    return {team_id: first_place[score] for team_id, score in scores.items()}


def finals(
    public: Iterable[Scored], picked: Collection[int], predictions: Mapping[int, Hashable]
) -> list[int]:
    """The ids that count for one team: its picks, filled up with its best public entries."""
    order = sorted(public, key=lambda entry: (entry.id not in picked, _merit(entry)))
    return first_distinct((entry.id for entry in order), predictions)


def first_distinct(entry_ids: Iterable[int], predictions: Mapping[int, Hashable]) -> list[int]:
    """As many of these entries as a team has finals, no two with the same predictions."""
    first: dict[Hashable, int] = {}
    for entry_id in entry_ids:
        first.setdefault(predictions[entry_id], entry_id)
    return list(first.values())[:FINALS]


def records(entries: Iterable[Scored]) -> list[Scored]:
    """The entries that beat all before them, in order of time."""
    steps: list[Scored] = []
    for entry in sorted(entries, key=lambda entry: entry.received_at):
        if not steps or entry.score > steps[-1].score:
            steps.append(entry)
    return steps
