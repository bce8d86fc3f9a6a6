"""Which hidden events are labels."""

import polars as pl

from kion_kit.ids import ITEM, USER
from kion_kit.manifest import Manifest
from kion_kit.parsing import conditions

RATING = "rating"

HiddenEvents = dict[str, pl.DataFrame]
"""By board: every hidden event, whether or not it counts as a hit."""
Labels = dict[str, pl.DataFrame]
"""By board: distinct `user_id`, `item_id` pairs, and their `rating` where the log has ratings."""


def counts_as_hit(events: pl.DataFrame, manifest: Manifest) -> pl.Series:
    """Which events would be labels. A rule on a column that `events` lacks is ignored."""
    rules = [pl.repeat(True, pl.len())]
    if manifest.label_where is not None and conditions.has_columns_for(
        events, manifest.label_where
    ):
        rules.append(pl.lit(conditions.matches(events, manifest.label_where)))
    if manifest.relevant_from is not None and manifest.columns.rating is not None:
        rules.append(pl.col(manifest.columns.rating) >= manifest.relevant_from)
    return events.select(pl.all_horizontal(rules).fill_null(False)).to_series()


def labels_of(hidden: HiddenEvents, manifest: Manifest) -> Labels:
    rating = manifest.columns.rating
    grade = [pl.max(rating).alias(RATING)] if rating else []
    return {
        board: events.filter(counts_as_hit(events, manifest))
        .group_by(USER, ITEM)
        .agg(grade)
        .sort(USER, ITEM)
        for board, events in hidden.items()
    }
