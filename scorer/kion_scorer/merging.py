"""Merge submissions by reciprocal rank fusion (Cormack, Clarke and Buettcher, SIGIR 2009).

score(user, item) = sum over the submissions that list it of weight / (60 + rank)
"""

import math
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER, typed_ids
from kion_kit.manifest import MAX_K
from kion_kit.submission.frames import SubmissionSource
from kion_scorer.checking import Checker
from kion_scorer.errors import SubmissionError
from kion_scorer.reading.ranked_items import RANK, read_ranked_items

RANK_OFFSET = 60
"""The paper's constant. It keeps one first place from outweighing agreement on a later one."""


def merge_submissions(
    submissions: Sequence[SubmissionSource],
    weights: Sequence[float] | None = None,
    k: int | None = None,
    release: str | Path | None = None,
) -> pl.DataFrame:
    """`user_id` and a list `item_id`, for the users of any of the paths or frames.

    `k` defaults to that of the release, or else to the longest list. Ties go to the item that an
    earlier submission ranks higher.

    >>> first = pl.DataFrame({"user_id": [1], "item_id": [[10, 20]]})
    >>> second = pl.DataFrame({"user_id": [1], "item_id": [[30, 20]]})
    >>> merge_submissions([first, second], k=3).rows()
    [(1, [20, 10, 30])]
    """
    weights = [1.0] * len(submissions) if weights is None else weights
    _check_arguments(len(submissions), weights, k)
    checker = None if release is None else Checker.load(release)
    tables: list[pl.DataFrame] = []
    for number, (source, weight) in enumerate(zip(submissions, weights, strict=True), 1):
        name = str(source) if isinstance(source, str | Path) else f"Submission {number}"
        try:
            table = read_ranked_items(source, (checker.users, checker.items) if checker else None)
        except SubmissionError as error:
            raise SubmissionError(f"{name}: {error}") from error
        if tables and table.join(tables[0], USER, "semi").is_empty():
            raise SubmissionError(f"{name} has none of the first submission's users.")
        tables.append(
            table.with_columns(
                source=number, score=weight / max(weights) / (RANK_OFFSET + pl.col(RANK))
            )
        )
    # A line such as `Total` reads as a user with no items, whom the other files do not have.
    is_in_all = pl.col("source").n_unique().over(USER) == len(tables)
    ranked = pl.concat(tables).filter(pl.col(ITEM).is_not_null() | is_in_all)
    ranked = ranked.with_columns(typed_ids(ranked[USER]), typed_ids(ranked[ITEM]))
    if ranked[ITEM].null_count() == ranked.height:
        raise SubmissionError("Every list of every submission is empty.")
    k = k or (checker.manifest.k if checker else ranked.select(pl.max(RANK)).item())
    return (
        ranked.group_by(USER, ITEM, maintain_order=True)
        # Rounding makes equal sums equal, in whichever order their terms were added.
        .agg(pl.sum("score").round(12))
        .sort(USER, "score", descending=[False, True], maintain_order=True)
        .group_by(USER, maintain_order=True)
        .agg(pl.col(ITEM).drop_nulls().head(k))
    )


def _check_arguments(count: int, weights: Sequence[float], k: int | None) -> None:
    if count < 2:
        raise KionError("Give at least two submissions to merge.")
    if len(weights) != count or not all(0 < weight < math.inf for weight in weights):
        raise KionError(f"Give one weight above zero for each of the {count} submissions.")
    if k is not None and not 1 <= k <= MAX_K:
        raise KionError(f"k must be from 1 to {MAX_K}.")
