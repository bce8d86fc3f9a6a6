"""A backtest in a terminal."""

import polars as pl

from kion_baselines.evaluation.comparison import Backtest
from kion_cli.board_table import print_table
from kion_cli.model_listing import describe_choices


def _cell(column: str, value: object) -> object:
    if not isinstance(value, float):
        return value
    if column.startswith("p "):
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    return f"{value:.2f}" if column.endswith((" s", "popular", "rule")) else f"{value:.4f}"


def _print(title: str, table: pl.DataFrame) -> None:
    print(f"{title}\n")
    rows = ([_cell(*cell) for cell in row.items()] for row in table.iter_rows(named=True))
    print_table(table.columns, rows, right=table.columns[1:])


def print_backtest(result: Backtest) -> None:
    manifest = result.manifest
    folds = len({trial.fold for trial in result.trials})
    kind = "holdouts" if manifest.holdout else f"windows of {manifest.window}"
    simulated = ", on simulated data" * manifest.simulated
    users = ", ".join(f"{count:,}" for count in result.records()[0]["users"])
    title = f"{manifest.metric_label}, mean of {folds} {kind}{simulated}"
    _print(f"{title}\nUsers scored in each: {users}", result.table())
    print(f"\n× rule is the ratio to the strongest simple rule, {result.strongest_rule}.")
    for record in result.records():
        if chosen := record["chosen"][-1]:
            print(f"Chosen for {record['model']} in the last fold: {describe_choices(chosen)}")
    if manifest.holdout:
        for group in result.records()[0]["next"]:
            if group not in ("hot", "cold") and (table := result.metrics(group)).width > 1:
                _print(f"\nUsers: {group}", table)
    if not (depths := result.by_depth()).is_empty():
        _print("\nBy depth", depths)
