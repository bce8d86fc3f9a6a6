"""The results of `kion score` in a terminal."""

from collections.abc import Sequence
from typing import Any

import typer

from kion_scorer.batch import Result, ranking
from kion_scorer.errors import shown
from kion_scorer.evaluation import Evaluator
from kion_scorer.intervals import Score, count_users
from kion_scorer.metric_table import format_value, metric_table
from kion_scorer.metrics import BEYOND_ACCURACY
from kion_scorer.significance import format_p_value

_DECIMALS = 5


def escaped(text: str) -> str:
    return shown(text, width=len(text))


def print_scores(evaluator: Evaluator, results: Sequence[Result], board: str) -> None:
    manifest, users = evaluator.manifest, evaluator.board_users[board]
    title = f"{escaped(manifest.name)}{' (simulated data)' if manifest.simulated else ''}"
    typer.echo(f"{title}: {board} board, {count_users(users)}\n")
    _print_ranking(ranking(evaluator, results, board).to_dicts(), manifest.metric_label, users)
    scored = [result for result in results if result.error is None]
    if len(scored) == 1:
        for name in evaluator.board_users:
            _print_every_metric(evaluator, scored[0], name)
    elif scored:
        scored.sort(key=lambda result: -result.value)
        _print_by_group(evaluator, scored, board)
        _print_beyond_accuracy(scored, board)


def _print_ranking(rows: list[dict[str, Any]], metric: str, users: int) -> None:
    table = [["#", "file", metric, "95% interval", "from the best", "p", ""]]
    for position, row in enumerate(rows):
        if row["error"]:
            reason = row["error"].replace("\n", " ")
            table.append(["", escaped(row["file"]), f"refused: {reason}"])
            continue
        difference, p_value = f"{row['difference']:+.5f}", "-"
        if row["low"] is not None:
            difference += f" ({row['difference_low']:+.5f} to {row['difference_high']:+.5f})"
            p_value = format_p_value(row["p_value"])
        table.append(
            [
                str(row["rank"]),
                escaped(row["file"]),
                format_value(row["score"], _DECIMALS),
                Score(row["score"], row["low"], row["high"], users).interval(_DECIMALS),
                difference if position else "",
                p_value if position else "",
                f"identical to {escaped(row['same_as'])}" if row["same_as"] else "",
            ]
        )
    _print_table(table)


def _print_by_group(evaluator: Evaluator, results: Sequence[Result], board: str) -> None:
    groups = [group for group in evaluator.board_labels(board).distinct_groups() if group != "all"]
    if groups:
        headings = [f"{group} ({count_users(results[0].lead[group].users)})" for group in groups]
        rows = [
            [escaped(each.name), *(each.lead[group].with_interval(_DECIMALS) for group in groups)]
            for each in results
        ]
        typer.echo(f"\n{evaluator.manifest.metric_label} by group of users, with 95% intervals\n")
        _print_table([["file", *headings], *rows])


def _print_beyond_accuracy(results: Sequence[Result], board: str) -> None:
    means = [result.scores[board]["all"] for result in results]
    if names := [name for name in means[0] if name.partition("@")[0] in BEYOND_ACCURACY]:
        rows = [
            [escaped(result.name), *(format_value(values[name], _DECIMALS) for name in names)]
            for result, values in zip(results, means, strict=True)
        ]
        typer.echo("\nBeyond accuracy\n")
        _print_table([["file", *names], *rows])


def _print_every_metric(evaluator: Evaluator, result: Result, board: str) -> None:
    assert result.submission is not None
    estimates = evaluator.estimates(result.submission, board)
    table = metric_table(evaluator.board_labels(board), result.scores[board], estimates, _DECIMALS)
    typer.echo(f"\nEvery metric on the {board} board, with 95% intervals\n")
    _print_table([table.columns, *table.rows()])


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    """Align the columns. A row's last cell is not padded, so it can be any length."""
    widths = [
        max((len(row[column]) for row in rows if column < len(row) - 1), default=0)
        for column in range(len(rows[0]))
    ]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())
