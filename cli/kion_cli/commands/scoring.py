"""`kion check`, `kion score` and `kion merge`."""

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


def _known_encoding(name: str | None) -> str | None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, UnicodeError) as error:
        raise typer.BadParameter("not a known encoding; try cp866, cp850 or gbk") from error
    return name


def check(
    file: Annotated[Path, typer.Argument(help="The submission.", show_default=False)],
    release: Annotated[
        str, typer.Argument(help="A release or competition folder, or `kion`.", show_default=False)
    ],
    lenient: Lenient = False,
) -> None:
    """Check a submission as the server would. This needs no hidden labels."""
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
    zip_encoding: Annotated[
        str | None,
        typer.Option(
            help="The encoding of the file names in a zip of many, such as cp866. Default: UTF-8.",
            callback=_known_encoding,
        ),
    ] = None,
) -> None:
    """Score submissions against the hidden labels and rank them."""
    from kion_kit.support.progress import progress
    from kion_kit.support.spreadsheet import write_csv
    from kion_scorer.batch import find_entries, ranking, score_entry
    from kion_scorer.scorer import Scorer

    if csv and csv.exists() and any(csv.resolve().is_relative_to(f.resolve()) for f in files):
        raise typer.BadParameter("this would replace one of the files to score", param_hint="--csv")
    scorer = Scorer.load(competition)
    results = []
    with (
        find_entries(files, zip_encoding) as (entries, notices),
        progress("Scoring", len(entries)) as advance,
    ):
        for entry in entries:
            results.append(score_entry(scorer, entry, board, lenient))
            advance(1)
    for notice in notices:
        typer.echo(_escaped(notice), err=True)
    for result in results:
        for notice in result.notices:
            typer.echo(f"Notice for {_escaped(result.name)}: {notice}", err=True)
    if as_json:
        for result in results:
            outcome = {"error": result.error} if result.error else result.scores
            typer.echo(json.dumps({"file": result.name, **outcome}))
    else:
        manifest = scorer.manifest
        title = f"{_escaped(manifest.name)}{' (simulated data)' if manifest.simulated else ''}"
        typer.echo(f"{title}: {board} board, {scorer.board_users[board]:,} users\n")
        _print_ranking(ranking(scorer, results, board).to_dicts(), manifest.metric_label)
        if len(results) == 1 and results[0].scores:
            _print_metrics(results[0])
    if csv:
        write_csv(ranking(scorer, results, board), csv)
    if refused := [result for result in results if result.error]:
        reason = f" {refused[0].error}" if len(results) == 1 else ""
        raise KionError(f"{len(refused)} of {len(results)} refused.{reason}")


def merge(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Two or more submissions.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The submission to write.")],
    weights: Annotated[
        str | None, typer.Option(metavar="2,1", help="A weight for each file. Default: equal.")
    ] = None,
    k: Annotated[
        int | None,
        typer.Option("--k", help="The length of a list. Default: the release's, or the longest."),
    ] = None,
    release: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The release, for ids that hold spaces or punctuation."),
    ] = None,
) -> None:
    """Merge submissions into one by reciprocal rank fusion."""
    from kion_kit.submission import write_submission
    from kion_scorer import merge_submissions

    if out.resolve() in [file.resolve() for file in files]:
        raise typer.BadParameter("this would replace one of the files to merge", param_hint="--out")
    try:
        numbers = None if weights is None else [float(each) for each in weights.split(",")]
    except ValueError:
        raise typer.BadParameter("write them like 2,1 or 0.7,0.3", param_hint="--weights") from None
    merged = merge_submissions(files, numbers, k, release)
    write_submission(merged, out)
    typer.echo(f"Wrote {out}, with lists for {merged.height:,} users.", err=True)


def _print_ranking(rows: list[dict[str, Any]], metric: str) -> None:
    table = [["#", "file", metric, "95% interval", "hot", "cold", "from the best", "p", ""]]
    for position, row in enumerate(rows):
        if row["error"]:
            reason = row["error"].replace("\n", " ")
            table.append(["", _escaped(row["file"]), f"refused: {reason}"])
            continue
        interval, difference, p_value = "-", f"{row['difference']:+.5f}", "-"
        if row["low"] is not None:
            interval = f"{row['low']:.5f} to {row['high']:.5f}"
            difference += f" ({row['difference_low']:+.5f} to {row['difference_high']:+.5f})"
            p_value = "<0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}"
        table.append(
            [
                str(row["rank"]),
                _escaped(row["file"]),
                _format_score(row["score"]),
                interval,
                _format_score(row["hot"]),
                _format_score(row["cold"]),
                difference if position else "",
                p_value if position else "",
                f"identical to {_escaped(row['same_as'])}" if row["same_as"] else "",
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
    rows = [
        [name, *(_format_score(metrics[name]) for metrics in columns.values())] for name in names
    ]
    typer.echo()
    _print_table([["metric", *columns], *rows])


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    """Align the columns. A row's last cell is not padded, so it can be any length."""
    widths = [
        max((len(row[column]) for row in rows if column < len(row) - 1), default=0)
        for column in range(len(rows[0]))
    ]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _format_score(value: float | None) -> str:
    return "-" if value is None else f"{value:.5f}"


def _escaped(text: str) -> str:
    from kion_scorer.errors import shown

    return shown(text, width=len(text))
