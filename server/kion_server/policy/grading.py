"""A contest's grading rule: points for passing thresholds, and points for rank."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

_NUMBER = r"\d{1,6}(?:[.,]\d+)?|[.,]\d+"
_THRESHOLDS_EXAMPLE = "popular: 4; blend: 3; 0.12: 3"
_RANKS_EXAMPLE = "1: 3; 2-3: 2; 4-10: 1"


@dataclass(frozen=True)
class Threshold:
    target: str | float
    """A baseline's name, or a score."""
    points: float

    @property
    def baseline(self) -> str | None:
        return self.target if isinstance(self.target, str) else None

    def score_to_pass(self, baselines: Mapping[str, float]) -> float | None:
        """None if the baseline is not on the board."""
        return baselines.get(self.target) if isinstance(self.target, str) else self.target

    def is_passed(self, score: float, baselines: Mapping[str, float]) -> bool:
        """A baseline must be beaten, so a copy of it earns nothing. A score must be reached."""
        needed = self.score_to_pass(baselines)
        return needed is not None and (score > needed if self.baseline else score >= needed)


@dataclass(frozen=True)
class RankBand:
    first: int
    last: int
    points: float

    def holds(self, rank: int) -> bool:
        return self.first <= rank <= self.last


@dataclass(frozen=True)
class GradingRule:
    thresholds: list[Threshold]
    rank_bands: list[RankBand]

    def __bool__(self) -> bool:
        return bool(self.thresholds or self.rank_bands)

    @property
    def baselines(self) -> list[str]:
        return [each.baseline for each in self.thresholds if each.baseline]

    @property
    def most_points(self) -> float:
        for_rank = max((band.points for band in self.rank_bands), default=0)
        return add_points(*(each.points for each in self.thresholds), for_rank)

    def points(self, score: float, rank: int, baselines: Mapping[str, float]) -> float:
        """The points of every threshold that the score passes, and those of the rank's band."""
        return add_points(
            *(each.points for each in self.thresholds if each.is_passed(score, baselines)),
            *(band.points for band in self.rank_bands if band.holds(rank)),
        )


def add_points(*points: float) -> float:
    """Rounded, so that 0.1 and 0.2 make 0.3."""
    return round(float(sum(points)), 6)


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _clauses(text: str, example: str) -> Iterator[tuple[str, float]]:
    for clause in filter(None, map(str.strip, text.split(";"))):
        subject, _, points = map(str.strip, clause.rpartition(":"))
        if not (subject and re.fullmatch(_NUMBER, points)):
            raise ValueError(
                f"{clause!r} does not end in a colon and points. Write it like {example}"
            )
        yield subject, _number(points)


def parse_thresholds(text: str) -> list[Threshold]:
    thresholds = [
        Threshold(_number(subject) if re.fullmatch(_NUMBER, subject) else subject, points)
        for subject, points in _clauses(text, _THRESHOLDS_EXAMPLE)
    ]
    if any(not isinstance(each.target, str) and each.target > 1 for each in thresholds):
        raise ValueError(f"no score is above 1. Write it like {_THRESHOLDS_EXAMPLE}")
    if len({str(each.target).casefold() for each in thresholds}) < len(thresholds):
        raise ValueError("it names the same baseline or score twice")
    return thresholds


def parse_rank_bands(text: str) -> list[RankBand]:
    bands = []
    for subject, points in _clauses(text, _RANKS_EXAMPLE):
        found = re.fullmatch(r"(\d{1,6})(?: *[-–] *(\d{1,6}))?", subject)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= first <= last:
            raise ValueError(
                f"{subject!r} is not a rank or a range. Write it like {_RANKS_EXAMPLE}"
            )
        bands.append(RankBand(first, last, points))
    bands.sort(key=lambda band: band.first)
    if any(above.last >= below.first for above, below in pairwise(bands)):
        raise ValueError("two of the ranges overlap")
    return bands
