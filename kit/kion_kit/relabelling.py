"""A competition's labels, rebuilt from a corrected log."""

from pathlib import Path

import polars as pl

from kion_kit import hidden
from kion_kit.errors import KionError
from kion_kit.hidden import BOARD
from kion_kit.ids import ITEM, USER, IdIndex, restore_text_ids
from kion_kit.manifest import BOARDS, Manifest
from kion_kit.options import SplitOptions
from kion_kit.reading.log_source import PathOrFrame, as_path
from kion_kit.reading.own_split import is_training_event, read_test_events, with_role_names
from kion_kit.reading.source import read_log
from kion_kit.release import Release
from kion_kit.release.labels import RATING, Labels, counts_as_hit, labels_of, with_eligibility
from kion_kit.splitting.pseudonyms import SOURCE, renamed, with_unpublished
from kion_kit.splitting.publishing import published_labels, refuse_empty, with_label_items


def relabel(competition: str | Path, source: PathOrFrame) -> Labels:
    """The labels that a corrected log gives under the same secret, ids and options.

    The release stays as it is, so its targets and their boards do too: users who are not
    targets get no labels. Nothing is written. After a split with `--test`, the log is the
    corrected test file.
    """
    key = hidden.read_key(competition)
    # The targets say who is in the part, even if the corrected log writes their ids differently.
    options = SplitOptions.model_validate_json(key.options).model_copy(update={"user_part": None})
    release = Release.load(competition)
    manifest = release.manifest
    with as_path(source) as path:
        if options.test:
            test = read_test_events(path, options)
            if manifest.columns.rating and not test.columns.rating:
                raise KionError("The labels have ratings, but the corrected test file has none.")
            events = with_role_names(test, manifest.columns)
            rules = options.applied_to(manifest, manifest.columns)
        else:
            log = read_log(path, options).release
            events, rules = log.interactions, log.manifest
    events = events.with_columns(
        restore_text_ids(events[USER], key.users[SOURCE]),
        restore_text_ids(events[ITEM], key.items[SOURCE]),
    )
    users = key.users.drop(BOARD)
    targets = key.users.filter(IdIndex(release.targets).has(users[USER]))
    events = events.filter(IdIndex(targets[SOURCE]).has(events[USER]))
    item_secret = key.secret if options.hide_item_ids else None
    published = renamed(
        renamed(events, users), with_unpublished(key.items, events[ITEM], item_secret)
    )
    marked = with_eligibility(published[[USER, ITEM]], release.interactions, manifest)
    events = events.hstack(marked.drop(USER, ITEM))
    if options.test:
        copies = is_training_event(published, release.interactions, manifest.columns.time)
        events = events.filter(~copies)
    elif manifest.holdout is not None:
        original = pl.concat(hidden.read_original_labels(competition).values())
        events = events.filter(
            _is_hidden(published, counts_as_hit(events, rules), rules, release, original)
        )
    boards = {}
    for board in BOARDS:
        inside = events
        if manifest.boards == "users":
            on_board = IdIndex(targets.filter(pl.col(BOARD) == board)[SOURCE])
            inside = inside.filter(on_board.has(inside[USER]))
        if not options.test and (period := manifest.periods.get(board)):
            time = pl.col(str(rules.columns.time))
            inside = inside.filter(time >= period.start, time < period.end)
        boards[board] = inside
    labels = labels_of(boards, rules)
    refuse_empty(labels)
    return published_labels(labels, users, with_label_items(key.items, labels, item_secret))


def _is_hidden(
    events: pl.DataFrame,
    is_hit: pl.Series,
    manifest: Manifest,
    release: Release,
    labels: pl.DataFrame,
) -> pl.Series:
    """Which events a holdout hid: of each (user, item) pair, as many as training lacks.

    Where a pair occurs several times, the release may not show which occurrences it holds. Then
    those are taken as hidden that keep the pair's original label, so that only a real
    correction changes a label.
    """
    pair = [USER, ITEM]
    visible = [*pair, *filter(None, [manifest.columns.time, manifest.columns.rating])]
    as_logged = events[visible].schema
    train = release.interactions[visible].cast(as_logged)
    # An event's grade is what it would make its label: its rating or 1, and null if it is no hit.
    grade = pl.col(manifest.columns.rating) if manifest.columns.rating else pl.lit(1.0)
    label_grade = pl.col(RATING) if RATING in labels.columns else pl.lit(1.0)
    earlier = labels.select(USER, ITEM, _label=label_grade).cast(events[pair].schema)
    occurrence = pl.int_range(pl.len())
    return (
        events.select(*visible, _grade=pl.when(is_hit).then(grade))
        .with_row_index("_row")
        .join(earlier, pair, "left")
        .join(train.group_by(pair).len("_pair_count"), pair, "left")
        .join(train.group_by(visible).len("_row_count"), visible, "left")
        .with_columns(pl.col("_pair_count", "_row_count").fill_null(0))
        # The occurrences that are likeliest to be in training come first: those that would change
        # the label, and above all those that look like a row of the release.
        .sort(pl.col("_grade").eq_missing(pl.col("_label")), -pl.col("_grade"), nulls_last=True)
        .sort(occurrence.over(visible) >= pl.col("_row_count"), maintain_order=True)
        .with_columns(_is_hidden=occurrence.over(pair) >= pl.col("_pair_count"))
        .sort("_row")["_is_hidden"]
    )
