"""Find the user, item, rank and score columns of a submission from its header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kion_kit.errors import KionError
from kion_kit.manifest import MAX_K
from kion_kit.parsing.formats.table_start import name_key
from kion_kit.support.translation import _

MAX_COLUMNS = 2 * MAX_K + 10

_USER_NAMES = ("userid", "user", "uid", "customerid", "playlistid", "pid", "id")
_ITEM_NAMES = (
    *("itemid", "itemids", "item", "items", "predicted", "prediction", "predictions"),
    *("recommendations", "recs", "reco", "movieid", "articleid", "trackuri"),
)
_RANK_NAMES = ("rank", "position", "rnk")
_SCORE_NAMES = ("score", "relevance", "rating", "prediction", "pred", "proba", "probability")
HEADER_NAMES = (*_USER_NAMES, *_ITEM_NAMES, *_RANK_NAMES, *_SCORE_NAMES)
_INDEX = re.compile(r"|unnamed\d+|index|level0|indexlevel0")
_PER_RANK = re.compile(r"(\D*?)(\d{1,4})")


@dataclass(frozen=True)
class SubmissionColumns:
    """Column positions. One item column holds lists, unless it has a rank or a score beside it."""

    count: int
    user: int
    items: tuple[int, ...]
    order: int | None = None
    ranked: bool = False
    only_lists: bool = False
    """Whether the columns are just the user and the lists, perhaps after pandas' index."""
    notice: str | None = None
    """Says which column was read as the user, where its name did not tell."""

    @property
    def wide(self) -> bool:
        return len(self.items) > 1

    @property
    def used(self) -> list[int]:
        return sorted([self.user, *self.items, *([] if self.order is None else [self.order])])


def is_header(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and any(name_key(cell) in _USER_NAMES for cell in cells)


def find_columns(header: Sequence[str]) -> SubmissionColumns:
    keys = [name_key(name) for name in header]

    def first(names: Sequence[str], *taken: int | None) -> int | None:
        matches = (keys.index(name) for name in names if name in keys)
        return next((column for column in matches if column not in taken), None)

    user, notice = first(_USER_NAMES), None
    if user is None:
        # The log's own name for its users is not in the release, so the position decides.
        user = next((column for column, key in enumerate(keys) if _may_name_users(key)), None)
        if user is not None:
            notice = _("The column %(name)s was read as user_id.", name=repr(header[user])[:40])
    if user is None or len(keys) > MAX_COLUMNS:
        raise unknown_columns_error(header)
    others = [column for column, key in enumerate(keys) if column != user and not _is_index(key)]
    item = first(_ITEM_NAMES)
    unnamed = [column for column in others if keys[column] not in (*_RANK_NAMES, *_SCORE_NAMES)]
    if item is None and len(unnamed) == 1 and not _PER_RANK.fullmatch(keys[unnamed[0]]):
        item = unnamed[0]
    if item is None and len(others) > 1:
        return SubmissionColumns(len(keys), user, _rank_columns(header, others), notice=notice)
    if not others:
        raise unknown_columns_error(header)
    item = others[0] if item is None else item
    # pandas renames a second `item_id` to `item_id.1`.
    stems = [key.rstrip("0123456789") for key in keys]
    for column in (user, item):
        if stems.count(keys[column]) > 1:
            raise KionError(
                _(
                    "The column %(name)s is there twice. "
                    "Keep one, or name a column for each rank: item_1, item_2, …",
                    name=repr(header[column])[:40],
                )
            )
    rank, score = first(_RANK_NAMES), first(_SCORE_NAMES, item)
    only_lists = others == [item] and item == user + 1 and all(map(_is_index, keys[:user]))
    order = score if rank is None else rank
    return SubmissionColumns(len(keys), user, (item,), order, rank is not None, only_lists, notice)


def _may_name_users(key: str) -> bool:
    return not (key in HEADER_NAMES or _is_index(key) or key[-1].isdigit())


def _is_index(key: str) -> bool:
    return _INDEX.fullmatch(key) is not None


def _rank_columns(header: Sequence[str], columns: list[int]) -> tuple[int, ...]:
    """Columns such as `item_1`, `item_10`, `item_2`, in the order of their numbers."""
    names = {column: _PER_RANK.fullmatch(name_key(header[column])) for column in columns}
    numbered = {column: (match[1], int(match[2])) for column, match in names.items() if match}
    stems = {stem for stem, _number in numbered.values()} - set(_SCORE_NAMES)
    ranks = {column: number for column, (stem, number) in numbered.items() if stem in stems}
    if len(stems) != 1 or len(set(ranks.values())) != len(ranks):
        raise unknown_columns_error(header)
    return tuple(sorted(ranks, key=lambda column: ranks[column]))


def unknown_columns_error(header: Sequence[str]) -> KionError:
    return KionError(
        _(
            "Cannot tell the users and the items from the columns: %(header)s. "
            'Start with the header user_id,item_id, then write rows like 3,"[9728, 15297, 10440]".',
            header=repr(", ".join(header))[:120],
        )
    )
