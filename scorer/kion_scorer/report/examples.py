"""The sections that show single users: their history, their lists and their labels."""

from collections.abc import Mapping
from itertools import zip_longest

import numpy as np
import polars as pl

from kion_kit.ids import ITEM, USER
from kion_kit.release.tables import TITLE
from kion_kit.report.page import Block, Section
from kion_scorer.reading.matrix import EMPTY
from kion_scorer.report.board import ReportedBoard, ScoredLists
from kion_scorer.report.comparison import outcomes

_ITEMS_SHOWN = 10
_USERS_FOR_EACH_WINNER = 3
_LONGEST_TITLE = 120
_LEGEND = f"✓ marks a hit. Long columns are cut to {_ITEMS_SHOWN} items, but lists show all hits."


def one_user_for_each_length(board: ReportedBoard, lists: ScoredLists) -> Section:
    users = [int(members.argmax()) for members in board.by_history_length().values()]
    return Section(
        "Example users",
        f"Here is one user for each length of history. {_LEGEND}",
        *_user_tables(board, users, {"recommended": lists}),
    )


def largest_differences(board: ReportedBoard, a: ScoredLists, b: ScoredLists) -> list[Section]:
    sections = []
    for name, winner, loser in (("A", a, b), ("B", b, a)):
        won = np.flatnonzero(outcomes(winner, loser) > 0)
        margins = (winner.lead.user_scores - loser.lead.user_scores)[won]
        if users := won[np.argsort(-margins, kind="stable")[:_USERS_FOR_EACH_WINNER]].tolist():
            text = f"These are the users for whom {name} wins by the most. {_LEGEND}"
            tables = _user_tables(board, users, {"list A": a, "list B": b})
            sections.append(Section(f"Where {name} wins", text, *tables))
    return sections


def _user_tables(
    board: ReportedBoard, users: list[int], named_lists: Mapping[str, ScoredLists]
) -> list[Block]:
    """A line and a table for each user. `users` are positions among the board's users."""
    ids, columns = board.users[USER].gather(users), board.release.manifest.columns
    events = board.release.interactions.filter(pl.col(USER).is_in(ids.implode()))
    history_heading = "history"
    if order := columns.time or columns.position:
        events = events.sort(order, maintain_order=True).reverse()
        history_heading = "history, latest first"
    blocks: list[Block] = []
    for user, user_id in zip(users, ids, strict=True):
        history = events.filter(pl.col(USER) == user_id)[ITEM].head(_ITEMS_SHOWN).cast(pl.String)
        labels = board.labels.items_of(user)
        lists = {name: _list_of(board, each, user) for name, each in named_lists.items()}
        hits = set(labels) & {item for items in lists.values() for item in items}
        cells = {
            history_heading: _titles(board, history.to_list()),
            **{name: _list_cells(board, items, hits) for name, items in lists.items()},
            "labels": _titles(board, sorted(labels, key=lambda i: i not in hits)[:_ITEMS_SHOWN]),
        }
        scores = " and ".join(f"{each.lead.user_scores[user]:.4f}" for each in named_lists.values())
        blocks += [
            f"User {user_id}. Training events: {board.history_lengths[user]:,}. "
            f"Labels: {len(labels):,}. {board.metric}: {scores}.",
            pl.DataFrame(
                list(zip_longest(*cells.values(), fillvalue="")), list(cells), orient="row"
            ),
        ]
    return blocks


def _list_of(board: ReportedBoard, lists: ScoredLists, user: int) -> list[str]:
    """The item id at each rank, or "" where the rank is empty."""
    submission = lists.submission
    ids = pl.concat([submission.checker.items.ids.cast(pl.String), submission.unknown_items])
    codes = submission.items[board.labels.targets[user]].tolist()
    return ["" if code == EMPTY else ids[code] for code in codes]


def _list_cells(board: ReportedBoard, items: list[str], hits: set[str]) -> list[str]:
    return [
        f"{rank}. {title}{' ✓' if item in hits else ''}"
        for rank, (item, title) in enumerate(zip(items, _titles(board, items), strict=True), 1)
        if item and (rank <= _ITEMS_SHOWN or item in hits)
    ]


def _titles(board: ReportedBoard, item_ids: list[str]) -> list[str]:
    """An item with no title is shown by its id."""
    items, titles = board.release.items, {}
    if TITLE in items.columns:
        table = items.select(pl.col(ITEM, TITLE).cast(pl.String)).drop_nulls()
        titles = dict(table.filter(pl.col(ITEM).is_in(item_ids)).iter_rows())
    return [titles.get(item, f"item {item}")[:_LONGEST_TITLE] for item in item_ids]
