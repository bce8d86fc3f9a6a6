"""`kion check` and `kion score`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kion_kit.errors import KionError

if TYPE_CHECKING:
    from kion_scorer.batch import Result

Lenient = Annotated[
    bool,
    typer.Option(
        "--lenient", help="Score missing users as zero and give repeated items no credit."
    ),
]


def check(
    file: Annotated[Path, typer.Argument(help="The submission.", show_default=False)],
    release: Annotated[
        str, typer.Argument(help="A release or competition folder, or `kion`.", show_default=False)
    ],
    lenient: Lenient = False,
) -> None:
    """Check a submission as the server would, with no answers needed."""
    from kion_scorer import Checker

    submission = Checker.load(release).check(file, lenient)
    for notice in submission.notices:
        typer.echo(f"Notice: {notice}", err=True)
    users, k = submission.items.shape
    typer.echo(f"OK: a valid submission for {users:,} target users, with up to {k} items each.")


def score(
    competition: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder that `kion split` made.")
    ],
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Submissions, folders, or a zip of many."),
    ],
    board: Annotated[
        Literal["public", "private"], typer.Option(help="The board to rank on.")
    ] = "private",
    lenient: Lenient = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every metric, as a line of JSON for each file.")
    ] = False,
    csv: Annotated[
        Path | None, typer.Option(help="Also write the ranking, with every metric, to this file.")
    ] = None,
) -> None:
    """Score submissions against the hidden labels and rank them."""
    from kion_kit.progress import progress
    from kion_kit.spreadsheet import write_csv
    from kion_scorer.batch import find_entries, ranking, score_entry
    from kion_scorer.scorer import Scorer

    if csv and csv.exists() and any(csv.resolve().is_relative_to(f.resolve()) for f in files):
        raise typer.BadParameter("this would replace one of the files to score", param_hint="--csv")
    scorer = Scorer.load(competition)
    results = []
    with find_entries(files) as (entries, skipped), progress("Scoring", len(entries)) as advance:
        for entry in entries:
            results.append(score_entry(scorer, entry, board, lenient))
            advance(1)
    for name in skipped:
        typer.echo(f"Skipped {_plain(name)}: not a table.", err=True)
    for result in results:
        for notice in result.notices:
            typer.echo(f"Notice for {_plain(result.name)}: {notice}", err=True)
    if as_json:
        for result in results:
            outcome = {"error": result.error} if result.error else result.scores
            typer.echo(json.dumps({"file": result.name, **outcome}))
    else:
        manifest = scorer.manifest
        title = f"{_plain(manifest.name)}{' (simulated data)' if manifest.simulated else ''}"
        typer.echo(f"{title}: {board} board, {scorer.board_users[board]:,} users\n")
        _print_ranking(ranking(scorer, results, board).to_dicts(), manifest.metric_label)
        if len(results) == 1 and results[0].scores:
            _print_metrics(results[0])
    if csv:
        write_csv(ranking(scorer, results, board), csv)
    if refused := [result for result in results if result.error]:
        reason = f" {refused[0].error}" if len(results) == 1 else ""
        raise KionError(f"{len(refused)} of {len(results)} refused.{reason}")


def _print_ranking(rows: list[dict[str, Any]], metric: str) -> None:
    table = [["#", "file", metric, "95% interval", "hot", "cold", "from the best", "p", ""]]
    for place, row in enumerate(rows):
        if row["error"]:
            reason = row["error"].replace("\n", " ")
            table.append(["", _plain(row["file"]), f"refused: {reason}"])
            continue
        reach = row["difference_high"] - row["difference"]
        table.append(
            [
                str(row["rank"]),
                _plain(row["file"]),
                _figure(row["score"]),
                f"{row['low']:.5f} to {row['high']:.5f}",
                _figure(row["hot"]),
                _figure(row["cold"]),
                f"{row['difference']:+.5f} ± {reach:.5f}" if place else "",
                ("<0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}") if place else "",
                f"identical to {_plain(row['same_as'])}" if row["same_as"] else "",
            ]
        )
    _print_table(table)


def _print_metrics(result: "Result") -> None:
    columns = {
        f"{board} {group}": metrics
        for board, groups in result.scores.items()
        for group, metrics in groups.items()
    }
    names = next(iter(columns.values()))
    rows = [[name, *(_figure(metrics[name]) for metrics in columns.values())] for name in names]
    typer.echo()
    _print_table([["metric", *columns], *rows])


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    """A row's last cell runs on as far as it needs, so that no name or reason is cut short."""
    widths = [
        max((len(row[column]) for row in rows if column < len(row) - 1), default=0)
        for column in range(len(rows[0]))
    ]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.5f}"


def _plain(text: str) -> str:
    from kion_scorer.errors import shown

    return shown(text, width=len(text))
