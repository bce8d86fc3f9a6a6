"""The simulator's catalogue and audience. The figures are rounded from Kion's published ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

from kion_kit.ids import ITEM, USER

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

DAYS = 163
MAX_TASTE_WEIGHT = 6
"""An item's largest weight in a choice by taste. Popular items get the rest from trends."""
# Views in thousands, by day and by popularity rank.
_GROWTH = {0: 14, 30: 15, 50: 23, 85: 31, 110: 46, 140: 50, 162: 50}
_RANKED_VIEWS = {
    1: 700,
    3: 600,
    10: 150,
    100: 6.5,
    1000: 0.95,
    4000: 0.07,
    8000: 0.006,
    16000: 0.001,
}
_AGES = {"18_24": 15, "25_34": 28, "35_44": 25, "45_54": 17, "55_64": 9, "65_inf": 6}
_INCOMES = {"0_20": 3, "20_40": 57, "40_60": 30, "60_90": 8, "90_150": 1.8, "150_inf": 0.2}
_GENRES = 95
_NICHE_SIZE = 8
_THEMES = (
    *("drama", "comedy", "thriller", "adventure", "crime", "romance", "fantasy", "horror"),
    *("animation", "family", "history", "science", "war", "music", "sport", "mystery"),
    *("western", "nature", "travel"),
)
_STYLES = ("", "classic ", "indie ", "teen ", "dark ")
_ADJECTIVES = ("Silent", "Last", "Broken", "Golden", "Hidden", "Northern", "Wild", "Distant", "Red")
_NOUNS = ("Harbour", "Winter", "Signal", "Garden", "Frontier", "Letter", "Orbit", "River", "Tower")


def daily_shares() -> Floats:
    """Each day's share of the views: steady growth, and busier weekends. Day 0 is a Saturday."""
    days = np.arange(DAYS)
    views = np.interp(days, list(_GROWTH), list(_GROWTH.values())) * np.where(days % 7 < 2, 1.18, 1)
    return views / views.sum()


def _pick(shares: Floats | dict[str, int] | dict[str, float], size: int, random: Generator) -> Ints:
    weights = np.array(list(shares.values())) if isinstance(shares, dict) else shares
    return random.choice(len(weights), size, p=weights / weights.sum())


def _words(choices: list[str], picks: Ints) -> pl.Series:
    return pl.Series(choices).gather(picks)


def _with_gaps(values: pl.Series, share: float, random: Generator) -> pl.Series:
    return values.set(pl.Series(random.random(len(values)) < share), None)


@dataclass(frozen=True)
class Catalogue:
    """Items are in order of genre and niche, so that each of those is a range of them."""

    ids: Ints
    niche: Ints
    niche_starts: Ints
    niche_genre: Ints
    genre: Ints
    genre_starts: Ints
    sequel: Ints
    """The next part of the item's series, or -1."""
    appeal: Floats
    released: Ints
    fading_days: Floats
    is_series: NDArray[np.bool_]
    seconds: Floats

    @property
    def size(self) -> int:
        return len(self.ids)

    @classmethod
    def draw(cls, size: int, random: Generator) -> Self:
        niches = size // _NICHE_SIZE
        niche = np.arange(size) * niches // size
        niche_genre = np.sort(_pick(1 / np.arange(1, _GENRES + 1), niches, random))
        genre = niche_genre[niche]
        # The items of a niche are about equally well known, so one view points to several others.
        obscurity = random.normal(0, 1, niches)[niche] + random.normal(0, 0.3, size)
        rank = obscurity.argsort().argsort()
        # A small catalogue is the head of Kion's, and a large one is Kion's stretched.
        kion_rank = np.log(rank + 1) * min(1, np.log(max(_RANKED_VIEWS)) / np.log(size))
        appeal = np.exp(
            np.interp(kion_rank, np.log(list(_RANKED_VIEWS)), np.log(list(_RANKED_VIEWS.values())))
        )
        fresh = random.random(size) < np.where(rank < size / 100, 0.7, 0.25)
        # Every niche has an old item, so that no day finds it empty.
        starts = niche.searchsorted(np.arange(niches + 1))
        fresh[starts[:-1]] = False
        continued = (random.random(size) < 0.25) & (np.append(niche[1:], -1) == niche)
        # A sequel is nearly as well known as the part before it.
        appeal[1:] = np.where(
            continued[:-1], np.maximum(appeal[1:], 0.05 * appeal[:-1]), appeal[1:]
        )
        is_series = random.random(size) < 0.25
        return cls(
            ids=random.permutation(size),
            niche=niche,
            niche_starts=starts,
            niche_genre=niche_genre,
            genre=genre,
            genre_starts=genre.searchsorted(np.arange(_GENRES + 1)),
            sequel=np.where(continued, np.arange(size) + 1, -1),
            appeal=appeal,
            released=np.where(fresh, random.integers(0, DAYS, size), -1000),
            fading_days=random.uniform(7, 35, size),
            is_series=is_series,
            seconds=random.lognormal(np.log(np.where(is_series, 30_000, 6300)), 0.25),
        )

    def weights_on(self, day: int) -> Floats:
        """Nothing before an item's release, then a burst that fades to its lasting appeal."""
        age = day - self.released
        burst = 20 / self.fading_days * np.exp(-age.clip(0, 999) / self.fading_days)
        return self.appeal * np.where(self.released < 0, 1, (age >= 0) * (0.6 + burst))

    def table(self, random: Generator) -> pl.DataFrame:
        size = self.size
        place = np.arange(size)
        first = np.maximum.accumulate(np.where(np.append(-1, self.sequel[:-1]) < 0, place, 0))
        part = pl.Series(place - first + 1)
        names = [f"{adjective} {noun}" for adjective in _ADJECTIVES for noun in _NOUNS]
        title = _words(names, random.integers(0, len(names), size)[first])
        # A number keeps titles apart. It is not the id, or a split would withhold the titles.
        title += " " + pl.Series(size - self.ids[first]).cast(pl.String)
        title += (", part " + part.cast(pl.String)).set(part == 1, "")
        genre_names = [style + theme for style in _STYLES for theme in _THEMES]
        main = _words(genre_names, self.genre)
        others = [
            _words(genre_names, _pick(1 / np.arange(1, _GENRES + 1), size, random))
            for _ in range(2)
        ]
        others = [_with_gaps(each, 0.2, random) for each in others]
        genres = pl.concat_list(main, *others).list.drop_nulls().list.unique(maintain_order=True)
        niche = pl.Series(self.niche).cast(pl.String)
        kind = _words(["film", "series"], self.is_series.astype(np.int64))
        year = np.where(self.released < 0, 2020 - random.exponential(10, size).clip(0, 90), 2021)
        for_kids = main.str.contains("animation|family")
        actor = pl.Series(self.genre * 50 + random.integers(0, 50, size)).cast(pl.String)
        columns = {
            ITEM: self.ids,
            "content_type": kind,
            "title": title,
            "title_orig": _with_gaps(title, 0.3, random),
            "release_year": _with_gaps(pl.Series(year.round()), 0.006, random),
            "genres": pl.select(genres.list.join(", ")).to_series(),
            "countries": _words(
                ["Russia", "USA", "France", "UK"], _pick(np.array([3, 4, 1, 1]), size, random)
            ),
            "for_kids": _with_gaps(for_kids.cast(pl.Float64), 0.96, random),
            "age_rating": np.where(for_kids, 6.0, random.choice([12.0, 16.0, 18.0], size)),
            "studios": _with_gaps("Studio " + pl.Series(self.genre).cast(pl.String), 0.93, random),
            "directors": _with_gaps("Director " + niche, 0.09, random),
            "actors": _with_gaps("Lead " + niche + ", Actor " + actor, 0.16, random),
            "description": "A simulated " + main + " " + kind + " on theme " + niche + ".",
            "keywords": _with_gaps(main + ", theme " + niche, 0.03, random),
        }
        return pl.DataFrame(columns).sort(ITEM)


@dataclass(frozen=True)
class Audience:
    """The viewers. `ids` goes on past them, for people with a profile and no views."""

    ids: Ints
    segment: Ints
    """Age band × 4 + sex × 2 + children, for everybody in `ids`."""
    niche: Ints

    @classmethod
    def draw(cls, viewers: int, catalogue: Catalogue, random: Generator) -> Self:
        people = round(viewers * 1.1)
        segment = _pick(_AGES, people, random) * 4 + random.integers(0, 2, people) * 2
        segment += random.random(people) < 0.3
        by_age, by_sex, by_children = (
            random.normal(0, 0.55, (kinds, _GENRES)) for kinds in (len(_AGES), 2, 2)
        )
        groups = np.arange(4 * len(_AGES))
        liking = np.exp(by_age[groups // 4] + by_sex[groups // 2 % 2] + by_children[groups % 2])
        liking /= liking.mean(axis=0)
        niche_appeal = np.bincount(catalogue.niche, catalogue.appeal.clip(max=MAX_TASTE_WEIGHT))
        niche = np.empty(viewers, dtype=np.int64)
        for group in groups:
            members = np.flatnonzero(segment[:viewers] == group)
            shares = niche_appeal * liking[group, catalogue.niche_genre]
            niche[members] = _pick(shares, len(members), random)
        return cls(random.permutation(people), segment, niche)

    def table(self, random: Generator) -> pl.DataFrame:
        people = len(self.ids)
        answers = {
            "age": _words([f"age_{band}" for band in _AGES], self.segment // 4),
            "income": _words(
                [f"income_{band}" for band in _INCOMES], _pick(_INCOMES, people, random)
            ),
            "sex": _words(["М", "Ж"], self.segment // 2 % 2),
        }
        gaps = {name: _with_gaps(values, 0.017, random) for name, values in answers.items()}
        profiles = pl.DataFrame({USER: self.ids, **gaps, "kids_flg": self.segment % 2})
        listed = (random.random(people) < 0.774) | (np.arange(people) >= len(self.niche))
        return profiles.filter(listed).sort(USER)
