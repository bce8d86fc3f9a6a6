"""A backtest in a terminal."""

import polars as pl

from kion_baselines.evaluation.comparison import Backtest
from kion_cli.board_table import print_table
from kion_cli.model_listing import choices_by_source
from kion_scorer.intervals import count_users
from kion_scorer.significance import format_p_value


def _cell(column: str, value: object) -> object:
    if not isinstance(value, float):
        return value
    if column.startswith("p "):
        return format_p_value(value)
    return f"{value:.2f}" if column.endswith((" s", "popular", "rule")) else f"{value:.4f}"


def _print(title: str, table: pl.DataFrame) -> None:
    print(f"{title}\n")
    rows = ([_cell(*cell) for cell in row.items()] for row in table.iter_rows(named=True))
    print_table(table.columns, rows, right=table.columns[1:])


def print_backtest(result: Backtest) -> None:
    manifest, records = result.manifest, result.records()
    best, folds = records[0]["model"], records[0]["users"]
    simulated = ", on simulated data" * manifest.simulated
    title = f"{manifest.metric_label}, {result.describe_folds()}{simulated}"
    users = count_users(result.score(best).users)
    in_each = ", ".join(f"{count:,}" for count in folds)
    _print(f"{title}\nScored on {users}. Users in each fold: {in_each}", result.comparison())
    print(f"\n× rule is the ratio to the strongest simple rule, {result.strongest_rule}.")
    for record in records:
        if chosen := record["chosen"][-1]:
            print(f"Chosen for {record['model']} in the last fold: {choices_by_source(chosen)}")
    for title, table in result.by_group().items():
        _print(f"\n{title}, with 95% intervals", table)
    if manifest.holdout:
        for group in records[0]["next"]:
            if group not in ("hot", "cold") and (table := result.metrics(group)).width > 1:
                members = count_users(result.score(best, group=group).users)
                _print(f"\nEvery metric: {group} ({members})", table)
    if not (depths := result.by_depth()).is_empty():
        _print(f"\nBy depth ({users})", depths)
