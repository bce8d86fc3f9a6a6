"""A worked example of the contest's metric on two made-up users, scored by the real scorer."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from kion_kit.ids import ITEM, USER
from kion_kit.manifest import Manifest
from kion_kit.release.labels import RATING
from kion_kit.release.roster import Roster
from kion_scorer import Evaluator
from kion_scorer.metrics import POOLED

_LISTS = {1: "ABCDE", 2: "BACED"}
_RELEVANT = {1: {"A": 0, "D": 1, "F": 0}, 2: {"C": 0}}
"""Each user's relevant items, and how far each one's rating is above the lowest."""
_LOWEST_RATING = 4.0
_DECIMALS = 4


@dataclass(frozen=True)
class ExampleUser:
    id: int
    recommended: list[str]
    gains: dict[str, float]
    """The relevant items, each with its rating where ratings count, and otherwise with 1."""

    @property
    def hit_ranks(self) -> list[int]:
        return [rank for rank, item in enumerate(self.recommended, 1) if item in self.gains]


@dataclass(frozen=True)
class Example:
    users: list[ExampleUser]
    graded: bool
    """Whether ratings change the score."""
    user_calculations: dict[int, str]
    """By user. A pooled metric has none, because it is not a mean over users."""
    calculation: str


def _sum(terms: list[str]) -> str:
    return f"({' + '.join(terms)})" if len(terms) > 1 else "".join(terms) or "0"


def _dcg(gains_by_rank: dict[int, float]) -> str:
    return _sum([f"{gain:g}/log₂{rank + 1}" for rank, gain in gains_by_rank.items()])


def _arithmetic(user: ExampleUser, manifest: Manifest) -> str:
    """The metric's formula with this user's numbers in it."""
    ranks, relevant, k = user.hit_ranks, len(user.gains), manifest.k
    if not ranks:
        return ""
    match manifest.metric:
        case "map":
            precisions = " + ".join(f"{hits}/{rank}" for hits, rank in enumerate(ranks, 1))
            divisor = f"min({relevant}, {k})" if manifest.denominator == "min" else relevant
            return f"({precisions}) / {divisor}"
        case "ndcg":
            actual = _dcg({rank: user.gains[user.recommended[rank - 1]] for rank in ranks})
            ideal = _dcg(dict(enumerate(sorted(user.gains.values(), reverse=True)[:k], 1)))
            return " / ".join(each if each[0] == "(" else f"({each})" for each in (actual, ideal))
        case "recall":
            return f"{len(ranks)} / {relevant}"
        case "precision":
            return f"{len(ranks)} / {k}"
        case "mrr":
            return f"1 / {ranks[0]}"
    return ""


def _number(value: float) -> str:
    return f"{round(value, _DECIMALS):g}"


def _equation(arithmetic: str, value: float) -> str:
    return f"{arithmetic} = {_number(value)}" if arithmetic else _number(value)


def _score(users: list[ExampleUser], manifest: Manifest) -> tuple[list[float], float]:
    """Each user's value and the board's score."""
    labels = pl.DataFrame(
        [(user.id, item, gain) for user in users for item, gain in user.gains.items()],
        schema=[USER, ITEM, RATING],
        orient="row",
    )
    lists = pl.DataFrame({USER: [u.id for u in users], ITEM: [u.recommended for u in users]})
    items = pl.DataFrame({ITEM: sorted(set("".join(_LISTS.values()))), "count": 1})
    roster = Roster(manifest, lists[USER], np.ones(len(users), dtype=bool), items)
    evaluator = Evaluator(roster, {"public": labels})
    score = evaluator.score(lists)["public"]["all"][manifest.metric_label]
    assert score is not None
    return evaluator.lead_values(lists).tolist(), score


def worked_example(manifest: Manifest) -> Example:
    graded = manifest.metric == "ndcg" and manifest.columns.rating is not None
    lowest_rating = max(manifest.relevant_from or 0, _LOWEST_RATING) if graded else None
    scoring = Manifest(k=manifest.k, metric=manifest.metric, denominator=manifest.denominator)
    return _worked_example(scoring.model_dump_json(), lowest_rating)


@lru_cache(maxsize=128)
def _worked_example(manifest_json: str, lowest_rating: float | None) -> Example:
    manifest = Manifest.model_validate_json(manifest_json)
    users = [
        ExampleUser(
            user,
            list(_LISTS[user][: manifest.k]),
            {item: lowest_rating + above if lowest_rating else 1.0 for item, above in own.items()},
        )
        for user, own in _RELEVANT.items()
    ]
    values, score = _score(users, manifest)
    if manifest.metric in POOLED:
        hits = _sum([str(len(user.hit_ranks)) for user in users])
        relevant = _sum([str(len(user.gains)) for user in users])
        return Example(users, False, {}, _equation(f"{hits} / {relevant}", score))
    calculations = {
        user.id: _equation(_arithmetic(user, manifest), value)
        for user, value in zip(users, values, strict=True)
    }
    mean = f"{_sum([_number(value) for value in values])} / {len(users)}"
    return Example(users, lowest_rating is not None, calculations, _equation(mean, score))
