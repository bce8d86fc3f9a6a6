"""Finding the contests of a course whose answers are in another contest's release.

A later release from the same log holds the events that an earlier contest hides. Pseudonyms do not
prevent the join, since the events that both releases publish tell which ids belong together.
"""

import math
from dataclasses import dataclass

import polars as pl

from kion_kit import hidden
from kion_kit.ids import ITEM, USER
from kion_kit.release import Release
from kion_kit.splitting.pseudonyms import SOURCE
from kion_server.contest import Contest, all_contests
from kion_server.policy import rules
from kion_server.policy.settings import ContestSettings

NOTICEABLE_SHARE = 0.01
"""A release leaks if it has this share of the labels, beyond those that chance would give it."""
_FEWEST_MATCHES = 5
_STANDARD_ERRORS = 5


@dataclass(frozen=True)
class Leak:
    source: Contest
    """The contest whose release holds the labels."""
    victim: Contest
    share: float

    def __str__(self) -> str:
        return (
            f"The release of {self.source.name} holds {self.share:.0%} of the answers to "
            f"{self.victim.name}, which is not closed by the time that release can be downloaded."
        )


def _source_pairs(pairs: pl.DataFrame, contest: Contest) -> pl.DataFrame:
    """The distinct pairs of a user and an item, under the log's own ids."""
    key, pairs = hidden.read_key(contest.folder), pairs.select(USER, ITEM).unique().cast(pl.String)
    for column, ids in ((USER, key.users), (ITEM, key.items)):
        pairs = pairs.join(ids.select(column, SOURCE).cast(pl.String), column)
        pairs = pairs.drop(column).rename({SOURCE: column})
    return pairs


def _exposed(contest: Contest, dates: ContestSettings) -> set[tuple[Contest, Contest]]:
    """The pairs of a source and a victim that would overlap in time, were this contest open."""
    now, pairs = contest.now(), set()
    for other in all_contests(contest.course):
        if other is contest:
            continue
        theirs = other.state().for_last_team.settings
        # A draft is protected too, since it could never be opened once its answers are out.
        if rules.data_comes_before_deadline(now, dates.opens_at, theirs.deadline):
            pairs.add((contest, other))
        if not other.is_draft and rules.data_comes_before_deadline(
            now, theirs.opens_at, dates.deadline
        ):
            pairs.add((other, contest))
    return pairs


def new_leaks(
    contest: Contest, dates: ContestSettings, before: ContestSettings | None
) -> list[Leak]:
    """What opening the contest would give away or, with `before`, what its new dates would."""
    pairs = _exposed(contest, dates) - (_exposed(contest, before) if before else set())
    return sorted(filter(None, (find_leak(*pair) for pair in pairs)), key=str)


def find_leak(source: Contest, victim: Contest) -> Leak | None:
    published = Release.load(source.folder)
    events, time = published.interactions, published.manifest.columns.time
    if time and (periods := victim.manifest.periods.values()):
        start, end = min(each.start for each in periods), max(each.end for each in periods)
        events = events.filter(pl.col(time).is_between(start, end, closed="left"))
    if events.is_empty():
        return None
    # A label that repeats one of the victim's own training events is in an earlier release too.
    known = _source_pairs(Release.load(victim.folder).interactions, victim)
    labels = _source_pairs(pl.concat(hidden.read_labels(victim.folder).values()), victim)
    labels = labels.join(known, [USER, ITEM], "anti").sort(USER, ITEM)
    pairs = _source_pairs(events, source)
    found = labels.join(pairs, [USER, ITEM], "semi").height
    # A permutation test: unrelated logs whose ids are small numbers also share some pairs.
    shuffled = labels.with_columns(pl.col(ITEM).shuffle(seed=0))
    shuffled = shuffled.join(known, [USER, ITEM], "anti")
    chance = shuffled.join(pairs, [USER, ITEM], "semi").height / max(1, shuffled.height)
    by_chance = chance * labels.height
    noise = _STANDARD_ERRORS * math.sqrt(2 * by_chance * (1 - chance))
    if found - by_chance < max(noise, NOTICEABLE_SHARE * labels.height, _FEWEST_MATCHES):
        return None
    return Leak(source, victim, found / labels.height)
