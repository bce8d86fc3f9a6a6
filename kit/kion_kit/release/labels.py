"""Which hidden events are labels."""

import polars as pl

from kion_kit.ids import ITEM, USER, among
from kion_kit.manifest import Manifest
from kion_kit.parsing import conditions

RATING = "rating"
ELIGIBLE = "_eligible"
"""A column of hidden events, where the manifest has rules that compare them with training."""

HiddenEvents = dict[str, pl.DataFrame]
"""By board: every hidden event, whether or not it counts as a hit."""
Labels = dict[str, pl.DataFrame]
"""By board: distinct `user_id`, `item_id` pairs, and their `rating` where the log has ratings."""


def with_eligibility(hidden: pl.DataFrame, train: pl.DataFrame, manifest: Manifest) -> pl.DataFrame:
    """Mark the hidden events that cannot be labels: repeats, and those of left-out items.

    They are marked and not dropped, so that the list of targets tells nothing about them.
    """
    rules = []
    if manifest.new_items_only:
        seen = train.select(USER, ITEM).cast(hidden[[USER, ITEM]].schema, strict=False)
        repeats = hidden.select(USER, ITEM).with_row_index().join(seen, [USER, ITEM], "semi")
        rules.append(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(repeats["index"].implode()))
    if manifest.min_item_events:
        items = train[ITEM].cast(hidden[ITEM].dtype, strict=False)
        rules.append(pl.lit(pl.Series(among(hidden[ITEM], items))))
    return hidden.with_columns(pl.all_horizontal(rules).alias(ELIGIBLE)) if rules else hidden


def counts_as_hit(events: pl.DataFrame, manifest: Manifest) -> pl.Series:
    """Which events would be labels. A rule on a column that `events` lacks is ignored."""
    rules = [pl.col(ELIGIBLE) if ELIGIBLE in events.columns else pl.repeat(True, pl.len())]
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
