"""Which columns participants may see.

A column that was computed on the whole log, such as an item's total views, tells which items are
in the hidden events. So does a copy of the real id, since ids often follow first appearance.
Only what cannot carry such a leak is published by default, and `--publish` names the rest.
"""

import re
from dataclasses import dataclass, replace

import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER
from kion_kit.parsing import conditions
from kion_kit.parsing.formats.columns import listed, plain_name, words
from kion_kit.parsing.samples import sample_of
from kion_kit.release import Release
from kion_kit.release.tables import TITLE

KION_USER_COLUMNS = ("age", "income", "sex", "kids_flg")

# Numbers that no event can change.
_FIXED_NUMBER = re.compile(
    r"((release|publication)_)?year|(duration|runtime)(_(ms|s|sec|seconds|min|minutes))?"
    r"|(unit_?)?price|for_kids|age_rating"
)
# Text that describes the item, even where it is written in codes such as `brand_17`.
_DESCRIPTIVE_TEXT = re.compile(
    r"content_type|title(_orig)?|description|genres|countries|studios|directors|actors|keywords"
    r"|artist|album|authors?|brand|(sub_?)?categor(y|ies)|tags"
)
# Words that sum up events, as a `popularity` of `high` or `low` does.
_ABOUT_EVENTS = re.compile(r"popular|trend|best_?sell|(^|_)(rank|views|sales|last|top)(_|$)")
_FLAGS = ["true", "false", "yes", "no", "y", "n", "t", "f"]
_SAMPLED_ROWS = 5000


@dataclass(frozen=True)
class PublicColumns:
    """For each table, the columns to publish, with the name that each has in the release."""

    events: dict[str, str]
    users: dict[str, str]
    items: dict[str, str]
    withheld: list[str]

    def select(self, release: Release) -> Release:
        """`release` with the public columns alone."""
        return replace(
            release,
            interactions=release.interactions[list(self.events)].rename(self.events),
            users=release.users[list(self.users)].rename(self.users),
            items=release.items[list(self.items)].rename(self.items),
        )


def event_columns(log: Release, publish: tuple[str, ...]) -> dict[str, str]:
    """The ids, the columns that have a role, and those that `--publish` names."""
    return _chosen(log.interactions, [USER, ITEM, *log.manifest.columns.types()], publish)


def with_needed_event_columns(log: Release, publish: tuple[str, ...]) -> Release:
    """`log` without the event columns that are neither published nor read by `--label-where`."""
    events, rule = log.interactions, log.manifest.label_where
    needed = {*event_columns(log, publish), *(conditions.columns_of(events, rule) if rule else ())}
    return replace(log, interactions=events.drop(set(events.columns) - needed))


def check_publish(log: Release, roles: dict[str, str], publish: tuple[str, ...]) -> None:
    """Refuse a `--publish` that names an id column, or a column that no table has."""
    names = [*log.interactions.columns, *log.users.columns[1:], *log.items.columns[1:]]
    for name in _asked(publish):
        if name in _source_ids(roles):
            raise KionError(f"--publish: {name!r} holds the ids, which are published already.")
        if name not in names:
            raise KionError(f"--publish: there is no column {name!r}. There are {listed(names)}.")


def public_columns(
    log: Release, release: Release, roles: dict[str, str], publish: tuple[str, ...]
) -> PublicColumns:
    """Choose among the columns of `log`.

    Values are read from the side tables of `release` alone, so that the choice cannot depend on
    a hidden event.
    """
    profile = [*KION_USER_COLUMNS, *([TITLE] if log.manifest.holdout else [])]
    users, items = (sample_of(table, _SAMPLED_ROWS) for table in (release.users, release.items))
    safe_of_users = [
        column.name for column in users if column.name in profile and not _copies_id(column, users)
    ]
    safe_of_items = [
        column.name
        for column in items.drop(ITEM)
        if _describes_the_item(column) and not _copies_id(column, items)
    ]
    chosen = (
        event_columns(log, publish),
        _chosen(users, [USER, *sorted(safe_of_users, key=profile.index)], publish),
        _chosen(items, [ITEM, *safe_of_items], publish),
    )
    tables = (log.interactions.drop(_source_ids(roles), strict=False), log.users, log.items)
    withheld = [
        name
        for table, public in zip(tables, chosen, strict=True)
        for name in table.columns
        if name not in public
    ]
    return PublicColumns(*chosen, withheld)


def as_published(log: Release, publish: tuple[str, ...] = ()) -> tuple[Release, list[str]]:
    """A raw log as a backtest's models may see it, and the columns that were withheld.

    The columns of `--label-where` stay, because each fold's labels are made from them.
    """
    check_publish(log, {}, publish)
    public = public_columns(log, log, {}, publish)
    events = with_needed_event_columns(log, publish).interactions
    return replace(public.select(log), interactions=events), public.withheld


def _asked(publish: tuple[str, ...]) -> dict[str, str]:
    """Each column that `--publish` names, with the letter case that it was given in."""
    names = (name.strip() for group in publish for name in group.split(","))
    return {plain_name(name): name for name in names if name}


def _chosen(table: pl.DataFrame, usual: list[str], publish: tuple[str, ...]) -> dict[str, str]:
    extra = {column: name for column, name in _asked(publish).items() if column not in usual}
    names = {name: name for name in usual} | extra
    return {column: name for column, name in names.items() if column in table.columns}


def _source_ids(roles: dict[str, str]) -> set[str]:
    return {roles.get("user", USER), roles.get("item", ITEM)} - {USER, ITEM}


def _describes_the_item(column: pl.Series) -> bool:
    """Whether the column is text or a fixed property, and so no count, score, date or code."""
    name = words(column.name)
    if _FIXED_NUMBER.fullmatch(name):
        return True
    if column.dtype != pl.String or _ABOUT_EVENTS.search(name):
        return False
    values = column.drop_nulls().unique().str.strip_chars().str.to_lowercase()
    if _DESCRIPTIVE_TEXT.fullmatch(name):
        return _share(~values.str.contains(r"\p{L}")) <= 0.5
    # A number or a date can be written as text: `1.2K`, `17 views`, `Mon, 5 Jan 2021`, `SKU-0042`.
    plain_words = values.str.replace_all(r"\S*\d\S*", "").str.count_matches(r"\S+")
    is_number = values.str.contains(r"\d") & (plain_words <= 3)
    # A column with no value in the sample is withheld, since nothing shows it to be safe.
    return len(values) > 0 and _share(is_number | values.is_in(_FLAGS)) < 0.5


def _copies_id(column: pl.Series, table: pl.DataFrame) -> bool:
    """Whether many values hold their own row's id, as `tt0054890` and `/items/54890.jpg` do."""
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        return False
    rows = pl.DataFrame({"id": table.to_series(), "value": column}).drop_nulls().cast(pl.String)
    source_id, value = pl.col("id").str.to_lowercase(), pl.col("value").str.to_lowercase()
    # A numeric id must be a whole number of the value: `1999` is no copy of `99`.
    numbers = value.str.extract_all(r"\d+").list.eval(pl.element().str.strip_chars_start("0"))
    is_copy = (
        pl.when(source_id.str.contains(r"^\d+$"))
        .then(numbers.list.contains(source_id.str.strip_chars_start("0")))
        .when(source_id.str.contains(r"\d"))
        .then(value.str.contains(source_id, literal=True))
        .otherwise(value == source_id)
    )
    copies = rows.select(is_copy).to_series()
    # A few titles contain their own id by chance.
    return copies.sum() >= 5 and _share(copies) >= 0.1


def _share(flags: pl.Series) -> float:
    return int(flags.sum()) / max(1, len(flags))
