"""The server's tables in a terminal. Names are printed as text, never as markup."""

import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def printable(value: object) -> str:
    return "" if value is None else "".join(filter(str.isprintable, str(value)))


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str] = ()
) -> None:
    heads = (
        Column(Text(printable(name)), justify="right" if name in right else "left", overflow="fold")
        for name in columns
    )
    table = Table(*heads, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def _comparison(row: dict[str, Any]) -> str:
    if row.get("tied_with_winner"):
        return "tied with winner"
    if rank := row.get("tied_with_rank"):
        return f"tied with #{rank}"
    return f"behind #{rank}" if (rank := row.get("behind_rank")) else ""


def print_board(board: dict[str, Any], top: int | None = None) -> None:
    """`board` is as `Client.leaderboard` gives it."""
    simulated = " (simulated data)" if board["simulated"] else ""
    print(printable(f"{board['board'].capitalize()} leaderboard{simulated}"))

    def cells(row: dict[str, Any]) -> dict[str, object]:
        shown = {
            "rank": row["rank"],
            "team": row["team"] + (" (baseline)" if row["baseline"] else ""),
            board["metric"]: f"{row['score']:.{board['decimals']}f}",
            "entries": row["entries"],
        }
        if "low" in row:
            shown["95% interval"] = (
                "" if row["low"] is None else "{low:.4f} to {high:.4f}".format(**row)
            )
            shown["move"] = f"{row['rank_change']:+}" if row["rank_change"] else ""
            shown["paired test"] = _comparison(row)
        return shown

    if rows := [cells(row) for row in board["rows"][:top]]:
        columns = list(rows[0])
        print_table(columns, (list(row.values()) for row in rows), set(columns) - {"team"})
    else:
        print("No entries yet.")
