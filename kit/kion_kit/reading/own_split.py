"""`--test FILE`: the events that the organiser has held out already."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER, among, restore_text_ids
from kion_kit.manifest import Columns
from kion_kit.options import SourceOptions
from kion_kit.parsing.formats.item_lists import holds_item_lists, read_item_lists
from kion_kit.parsing.formats.tables import Table, read_table
from kion_kit.reading.events import Events, read_events
from kion_kit.reading.source_files import sole_table

Options = TypeVar("Options", bound=SourceOptions)

_SAME_SHARE = 0.95
"""A file contains another if it has this share of the other's events."""


def for_test(options: Options, item_lists: bool) -> Options:
    """The options for a test file, which is in lists if the training file is."""
    return options.model_copy(update={"item_lists": "unordered"}) if item_lists else options


def read_test_events(path: str | Path, options: SourceOptions) -> Events:
    """A test file may have one row for each user, so its ids are not judged as a log's are."""
    with tempfile.TemporaryDirectory(prefix="kion-") as scratch:
        table = _read_test_table(Path(path), Path(scratch), options)
    try:
        return read_events(table, options.model_copy(update={"holdout": True}), check_ids=False)
    except KionError as error:
        raise KionError(f"The test file {path}: {error}") from error


def _read_test_table(path: Path, scratch: Path, options: SourceOptions) -> Table:
    file = sole_table(path, scratch)
    if not holds_item_lists(file, options.model_copy(update={"item_lists": None})):
        table = read_table(file, options)
        # Lists that all have one length look like a table with no header.
        if table.has_header or options.item_lists is None:
            return table
    return read_item_lists([file], options.model_copy(update={"item_lists": "unordered"}))


def with_role_names(test: Events, columns: Columns) -> pl.DataFrame:
    """The test rows, in which a column has the name that its role has in training."""
    own = dict(test.columns)
    renames = {own[role]: name for role, name in columns if name and own[role]}
    return test.rows.drop(set(columns.types()) - set(renames), strict=False).rename(renames)


def matched_to_training(test: Events, train: Events) -> tuple[Events, pl.DataFrame]:
    """The training events and the test rows, with the same column names and types of ids."""
    if test.columns.rating is None:  # The labels have no grades, so local labels have none.
        train = replace(
            train,
            columns=train.columns.model_copy(update={"rating": None}),
            role_columns=[column for column in train.role_columns if column.role != "rating"],
        )
    rows = with_role_names(test, train.columns)
    rows = rows.drop(set(rows.columns) - set(train.rows.columns))
    for key in (USER, ITEM):
        rows = rows.with_columns(restore_text_ids(rows[key], train.rows[key]))
        train = replace(train, rows=train.rows.cast({key: rows[key].dtype}))
    if not among(rows[ITEM], train.rows[ITEM]).any():
        raise KionError(
            f"No item of the test file, such as {rows[ITEM][0]!r}, is in the training file. "
            "Check that both files have the same ids and the same order of columns."
        )
    return train, rows


def is_training_event(test: pl.DataFrame, train: pl.DataFrame, time: str | None) -> pl.Series:
    """Which test rows are copies of training events. Without times, none can be shown to be.

    A file that contains the other is refused, since the release would then hold the answers.
    """
    keys = [USER, ITEM, time] if time and time in test.columns else [USER, ITEM]
    known = train.select(keys).cast(test[keys].schema, strict=False).unique()
    copies = test[keys].join(known.with_columns(copy=True), keys, "left", maintain_order="left")
    is_copy = copies["copy"].is_not_null()
    has_training = copies.drop_nulls("copy").n_unique() >= _SAME_SHARE * known.height
    if is_copy.sum() >= _SAME_SHARE * test.height or has_training:
        raise KionError(
            f"{is_copy.sum():,} of the test file's {test.height:,} events are also among the "
            f"{train.height:,} training events. Neither file may contain the other."
        )
    return is_copy & (time in keys)
