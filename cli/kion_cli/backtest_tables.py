"""A backtest in a terminal."""

import polars as pl

from kion_baselines.evaluation.comparison import Backtest
from kion_cli.board_table import print_table
from kion_cli.model_listing import describe_choices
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


def _comparison(result: Backtest) -> pl.DataFrame:
    table = result.table()
    intervals = [result.score(model).interval() for model in table["model"]]
    others = ["× popular", "× rule", "p vs best", "fit s", "predict s"]
    return table.select(
        "model",
        "next",
        pl.Series("95% interval", intervals),
        *(name for name in others if name in table.columns),
    )


def _by_group(result: Backtest, horizon: str) -> pl.DataFrame:
    """A column for each group of users, except those that the first table already shows."""
    records, columns = result.records(), {}
    models = [record["model"] for record in records]
    everyone = result.score(models[0], horizon).users
    for group in records[0].get(horizon, ()):
        scores = [result.score(model, horizon, group) for model in models]
        users = scores[0].users
        if (horizon, group) == ("after", "all") or 0 < users < everyone:
            heading = f"{horizon} {group}".removesuffix(" all")
            columns[f"{heading} ({count_users(users)})"] = [each.with_interval() for each in scores]
    return pl.DataFrame({"model": models, **columns})


def print_backtest(result: Backtest) -> None:
    manifest, records = result.manifest, result.records()
    best, folds = records[0]["model"], records[0]["users"]
    kind = "holdouts" if manifest.holdout else f"windows of {manifest.window}"
    simulated = ", on simulated data" * manifest.simulated
    title = f"{manifest.metric_label}, mean of {len(folds)} {kind}{simulated}"
    users = count_users(result.score(best).users)
    in_each = ", ".join(f"{count:,}" for count in folds)
    _print(f"{title}\nScored on {users}. Users in each fold: {in_each}", _comparison(result))
    print(f"\n× rule is the ratio to the strongest simple rule, {result.strongest_rule}.")
    for record in records:
        if chosen := record["chosen"][-1]:
            print(f"Chosen for {record['model']} in the last fold: {describe_choices(chosen)}")
    titles = {"next": "By group of users", "after": "One window later"}
    for horizon, title in titles.items():
        if (table := _by_group(result, horizon)).width > 1:
            _print(f"\n{title}, with 95% intervals", table)
    if manifest.holdout:
        for group in records[0]["next"]:
            if group not in ("hot", "cold") and (table := result.metrics(group)).width > 1:
                members = count_users(result.score(best, group=group).users)
                _print(f"\nEvery metric: {group} ({members})", table)
    if not (depths := result.by_depth()).is_empty():
        _print(f"\nBy depth ({users})", depths)
