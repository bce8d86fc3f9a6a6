"""A seeded log in Kion's format, shaped by the statistics that its authors published.

Items sit in niches within genres, and some form series of sequels. Each user has a favourite
niche, drawn by their age, sex and children. A view follows the day's popularity over the whole
catalogue, the user's genre or their niche, or else continues the series they last watched.
"""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER
from kion_kit.reading.source_files import SIMULATED
from kion_kit.simulate.world import DAYS, MAX_TASTE_WEIGHT, Audience, Catalogue, daily_shares
from kion_kit.support.files import refuse_existing, staged
from kion_kit.support.progress import progress

EVENTS, VIEWERS, ITEMS = 5_476_251, 962_179, 15_963
FIRST_DAY = date(2021, 3, 13)
MIN_SCALE, MAX_SCALE = 0.0001, 30
MIN_ITEMS, MAX_ITEMS = 200, 5_000_000
_GLOBAL_SHARE, _GENRE_SHARE = 0.38, 0.1
_SEQUEL_CHANCE = 0.3
# Log-normal views per user, set so that distinct views have Kion's quartiles of 1, 2 and 6.
_VIEWS_MEDIAN, _VIEWS_SIGMA, _MOST_VIEWS = 2.45, 1.64, 6000
# How far a user's views lie from their centre, as a share of the log. It sets the cold share.
_SPREAD = 0.014


def simulate(out: str | Path, scale: float = 1, seed: int = 0, items: int | None = None) -> None:
    """Write interactions.csv, users.csv and items.csv with `scale` times Kion's events.

    Unless `items` says otherwise, the catalogue grows with the square root of the scale.
    """
    if not MIN_SCALE <= scale <= MAX_SCALE:
        raise KionError(f"The scale must be from {MIN_SCALE:g} to {MAX_SCALE}.")
    if items is not None and not MIN_ITEMS <= items <= MAX_ITEMS:
        raise KionError(f"The catalogue must have from {MIN_ITEMS} to {MAX_ITEMS:,} items.")
    refuse_existing(Path(out))
    random = np.random.default_rng(seed)
    with staged(Path(out)) as draft, progress("Simulating a log"):
        draft.mkdir()
        catalogue = Catalogue.draw(items or max(MIN_ITEMS, round(ITEMS * scale**0.5)), random)
        audience = Audience.draw(round(VIEWERS * scale), catalogue, random)
        views = _last_views(_views(audience, catalogue, random), round(EVENTS * scale), random)
        with (draft / "interactions.csv").open("wb") as file:
            for start in range(0, len(views), 1 << 20):
                rows = _rows(views[start : start + (1 << 20)], audience, catalogue, random)
                rows.write_csv(file, include_header=start == 0)
        audience.table(random).write_csv(draft / "users.csv")
        catalogue.table(random).write_csv(draft / "items.csv")
        note = f"Simulated by `kion simulate`, scale {scale:g}, seed {seed}. No user is real.\n"
        (draft / SIMULATED).write_text(note, encoding="utf-8")


def _visits(viewers: int, random: Generator) -> list[NDArray[np.int32]]:
    """For each day, the user of each of its views."""
    drawn = random.lognormal(np.log(_VIEWS_MEDIAN), _VIEWS_SIGMA, viewers)
    counts = drawn.round().clip(1, _MOST_VIEWS).astype(np.int32)
    users = np.repeat(np.arange(viewers, dtype=np.int32), counts)
    # Places are uniform from 0 to 1, also once folded back at the ends, so days keep their shares.
    place = random.standard_normal(len(users), dtype=np.float32)
    place *= (_SPREAD * counts**0.6).astype(np.float32)[users]
    place += random.random(viewers, dtype=np.float32)[users]
    place = np.abs((place + 1) % 2 - 1)
    day_of_slot = np.cumsum(daily_shares()).searchsorted(np.arange(1 << 16) / (1 << 16))
    days = day_of_slot.astype(np.uint8)[(place * 65535).astype(np.uint16)]
    ends = np.bincount(days, minlength=DAYS).cumsum()
    return np.split(users[days.argsort(kind="stable")], ends[:-1])


def _views(audience: Audience, catalogue: Catalogue, random: Generator) -> NDArray[np.int64]:
    """Every view, packed as user, item and day from the high bits down."""
    last = np.full(len(audience.niche), -1)
    packed = []
    for day, users in enumerate(_visits(len(audience.niche), random)):
        weights = catalogue.weights_on(day)
        niche, mood = audience.niche[users], random.random(len(users))
        genre, by_genre = catalogue.niche_genre[niche], mood > 1 - _GENRE_SHARE
        first = np.where(by_genre, catalogue.genre_starts[genre], catalogue.niche_starts[niche])
        stop = np.where(
            by_genre, catalogue.genre_starts[genre + 1], catalogue.niche_starts[niche + 1]
        )
        items = _draw(weights.clip(max=MAX_TASTE_WEIGHT), first, stop, random)
        fashionable = mood < _GLOBAL_SHARE
        items[fashionable] = random.choice(
            catalogue.size, fashionable.sum(), p=weights / weights.sum()
        )
        sequel = np.where(last[users] < 0, -1, catalogue.sequel[last[users]])
        continues = (sequel >= 0) & (weights[sequel] > 0)
        continues &= random.random(len(users)) < _SEQUEL_CHANCE
        last[users] = items = np.where(continues, sequel, items)
        packed.append(users.astype(np.int64) << 32 | items << 8 | day)
    return np.concatenate(packed)


def _draw(
    weights: NDArray[np.float64],
    first: NDArray[np.int64],
    stop: NDArray[np.int64],
    random: Generator,
) -> NDArray[np.int64]:
    """One item by weight from each range."""
    below = np.append(0, weights.cumsum())
    return (below.searchsorted(random.uniform(below[first], below[stop])) - 1).clip(first, stop - 1)


def _last_views(views: NDArray[np.int64], most: int, random: Generator) -> NDArray[np.int64]:
    """As in Kion: only the last view of each pair, and rows in no order."""
    views.sort()
    views = views[np.append(views[1:] >> 8 != views[:-1] >> 8, True)]
    random.shuffle(views)
    return views[:most]


def _rows(
    views: NDArray[np.int64], audience: Audience, catalogue: Catalogue, random: Generator
) -> pl.DataFrame:
    users, items, days = views >> 32, views >> 8 & 0xFFFFFF, views & 0xFF
    liked = catalogue.genre[items] == catalogue.niche_genre[audience.niche[users]]
    finished = random.random(len(views)) < np.where(liked, 0.38, 0.16)
    watched = np.where(finished, 1, random.random(len(views)) ** 3)
    seconds = 1 + watched * catalogue.seconds[items] * random.uniform(0.9, 1.2, len(views))
    percent = pl.Series((watched * 100).round()).set(
        pl.Series(random.random(len(views)) < 828 / EVENTS), None
    )
    return pl.DataFrame(
        {
            USER: audience.ids[users],
            ITEM: catalogue.ids[items],
            "last_watch_dt": np.datetime64(FIRST_DAY) + days,
            "total_dur": seconds.astype(np.int64),
            "watched_pct": percent,
        }
    )
