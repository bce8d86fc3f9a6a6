"""Which column plays which role, by the names that logs commonly use."""

import re

from kion_kit.errors import KionError
from kion_kit.parsing.formats.table_start import name_key

MAX_COLUMNS = 2000
POSITION = "position"
INDEX = "index"
"""In a table with no header, the row numbers that pandas wrote before the first column."""
_PEOPLE = "user|customer|visitor|client|member|reader|listener|playlist"
_THINGS = "item|movie|film|product|stock|article|track|song|artist|anime|book|video|game|content"

# For each role, patterns from the most certain down. They match a whole name in snake case.
_PATTERNS = {
    "user": (
        "user_?id",
        f"user|uid|(.*_)?({_PEOPLE})_?ids?",
        f"{_PEOPLE}|pid|user_?name",
        "reviewer_?id",
    ),
    "item": (
        "item_?id",
        f"item|iid|(.*_)?({_THINGS})_?(ids?|code|uri)",
        f"{_THINGS}|sku|asin|isbn",
        "(business|venue|place|location|recipe)_?id|parent_asin",
    ),
    "time": (
        "last_watch_dt|date_?time|time_?stamp",
        "ts|unix.*time",
        ".*(date|time|timestamp)|(.*_)?(dt|ts)|.*_at|t_dat|day",
    ),
    "rating": ("rating", ".*_rating|score|stars|feedback", "overall"),
    "position": ("position|pos",),
    "duration": ("total_dur",),
    "watched": ("watched_pct",),
    "weight": ("weight",),
}
_ITEM_COLUMNS = {
    "title": f"name|({_THINGS})_?(?<!artist_)(?<!artist)(title|name)",
    "genres": "genre|class",
    "artist": "artists?_?(name)?",
    "description": "overview|synopsis",
}
_KION_NAMES = ("kids_flg", "content_type", "title_orig", "release_year", "for_kids", "age_rating")
# A header made of any of these is certainly one.
HEADER_NAMES = (
    *("user_id", "user", "customer_id", "item_id", "item", "movie_id", "product_id", "id"),
    *("timestamp", "datetime", "date", "time", "last_watch_dt", "rating", "position"),
    *("title", "name", "genre", "genres", "age", "sex", "gender"),
)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise KionError(f"It has more than the limit of {MAX_COLUMNS:,} columns.")


def plain_name(name: str) -> str:
    """A column's name in lower case, with no RecBole `:type`, quotes or control characters."""
    printable = "".join(each if each.isprintable() and each != '"' else " " for each in name)
    return re.sub(r":(token|float)(_seq)?$", "", printable.strip().lower())


def words(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name).strip("_")


def candidates(role: str, names: list[str]) -> list[str]:
    """The names that fit the role best."""
    for pattern in _PATTERNS[role]:
        if found := [name for name in names if re.fullmatch(pattern, words(name))]:
            return found
    return []


def named(wanted: str, names: list[str], option: str) -> str:
    """The column that an option gives by name, or by position from 1."""
    if plain_name(wanted) in names:
        return plain_name(wanted)
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if len(alike) == 1:
        return alike[0]
    if re.fullmatch(r"\d{1,6}", wanted) and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise KionError(
        f"{option}: there is no column {wanted!r}. Counted from 1, they are {listed(names)}."
    )


def item_renames(names: list[str]) -> dict[str, str]:
    """New names for the item table's columns that the baselines look for."""
    renames = {}
    for standard, pattern in _ITEM_COLUMNS.items():
        found = [name for name in names if re.fullmatch(pattern, words(name))]
        if found and standard not in names:
            renames[found[0]] = standard
    return renames


def kion_renames(names: list[str]) -> dict[str, str]:
    """Kion's own names for a side table's columns like `Release Year`."""
    by_words = {words(name): name for name in names}
    return {by_words[own]: own for own in _KION_NAMES if own in by_words and own not in names}


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 30} more" if len(names) > 30 else ""
    return ", ".join(repr(name[:60]) for name in names[:30]) + more
