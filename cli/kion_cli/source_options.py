"""The options for reading and cutting a log, which `split` and `backtest` share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kion_kit.errors import KionError

_Metric = Literal["map", "ndcg", "recall", "pooled_recall", "precision", "hit_rate", "mrr"]

# By help panel: each option's field in SourceOptions, its type, its placeholder and its help.
_OPTIONS: dict[str, list[tuple[str, Any, str | None, str]]] = {
    "Reading": [
        ("user_col", str, "C", "The user column: a name, or a position from 1."),
        ("item_col", str, "C", "The item column."),
        ("time_col", str, "C", "The time column."),
        ("weight_col", str, "C", "A column that weights events. It is published."),
        ("rating_col", str, "C", "A column of ratings, which grade NDCG. It is published."),
        ("position_col", str, "C", "A column that orders each user's items. It is published."),
        ("users", Path, "FILE", "A table of users."),
        ("items", Path, "FILE", "A table of items."),
        ("table", str, "PATTERN", "Which files of a folder or archive, or sheets, are the log."),
        ("header", bool, None, "Whether the log's first row is a header. Default: detected."),
        ("separator", str, "TEXT", "What separates the log's values. Default: detected."),
        (
            "encoding",
            list[str],
            "[FILE=]NAME",
            "One file's encoding, as in items.csv=cp1251, or every file's. Default: UTF-8.",
        ),
        (
            "time_format",
            str,
            "FORMAT",
            "day-first, month-first, year-first, excel, s, ms, or like %d.%m.%Y.",
        ),
        (
            "item_lists",
            Literal["ordered", "unordered"],
            None,
            "A line is a user and then their items, in a real order or in none. Default: detected.",
        ),
    ],
    "Your own split": [
        ("test", Path, "FILE", "The test events. SOURCE then holds the training events alone."),
    ],
    "Filters": [
        ("where", str, "SQL", "Keep only the rows that meet this condition."),
        ("label_where", str, "SQL", "Only hidden events that meet this condition are hits."),
        ("relevant_from", float, "RATING", "Only hidden events rated this or higher are hits."),
        ("new_items_only", bool, None, "An item that a user has in training is not a hit."),
        ("min_user_events", int, "N", "Leave out users with fewer training events."),
        ("min_item_events", int, "N", "Leave out items with fewer training events."),
        ("user_part", str, "I/N", "Take part I of N disjoint parts of the users, such as 2/3."),
    ],
    "Windows and metric": [
        ("end", str, "DATE", "Where windows end. Default: the midnight after the last event."),
        ("window", str, "LENGTH", "A window's length: 12h, 7d, 2w, 1mo or 1y. Default: 7d."),
        (
            "boards",
            Literal["weeks", "users"],
            None,
            "A window for each board, or one window with its users divided. Default: weeks.",
        ),
        ("k", int, "N", "How many items a list may hold, up to 500. Default: 10."),
        (
            "metric",
            _Metric,
            "NAME",
            "map (default), ndcg, recall, pooled_recall, precision, hit_rate or mrr.",
        ),
        (
            "denominator",
            Literal["relevant", "min"],
            None,
            "What divides average precision: R relevant items (default), or min(R, k).",
        ),
    ],
    "Holdout, for logs with no times": [
        ("holdout", bool, None, "Hide part of each target user's items instead of a window."),
        ("keep", int, "N", "Each target keeps their first N items, and the rest are hidden."),
        ("leave_last", int, "N", "Hide each user's last N events. It implies --holdout."),
        ("hide_share", float, "SHARE", "Without --keep, hide this random share. Default: 0.2."),
        (
            "target_share",
            float,
            "SHARE",
            "The share of users who are targets. Default: 1, or 0.2 with --keep.",
        ),
        ("empty_share", float, "SHARE", "The share of targets who keep no item. Default: 0."),
        (
            "untitled_share",
            float,
            "SHARE",
            "The share of targets who lose their title. Default: 0.",
        ),
    ],
}


def _parameter(
    panel: str, name: str, kind: Any, metavar: str | None, text: str
) -> inspect.Parameter:
    flag = "--" + name.replace("_", "-")
    option = typer.Option(
        "--header/--no-header" if name == "header" else flag,
        help=text,
        metavar=metavar,
        rich_help_panel=panel,
        show_default=False,
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def with_source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add these options to a command, and hand them to it as `options: SourceOptions`."""
    added = [_parameter(panel, *option) for panel in _OPTIONS for option in _OPTIONS[panel]]

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        from kion_kit.options import SourceOptions

        given = {each.name: value for each in added if (value := values.pop(each.name)) is not None}
        try:
            options = SourceOptions.checked(**given)
        except KionError as error:
            raise typer.BadParameter(str(error)) from error
        command(**values, options=options)

    own = inspect.signature(command).parameters.values()
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.name != "options"]
    wrapper.__signature__ = inspect.Signature([*parameters, *added])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in [*parameters, *added]}
    return wrapper
