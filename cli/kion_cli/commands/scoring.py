"""`kion check`, `kion score` and `kion merge`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from kion_kit.errors import KionError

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


def _html_file(path: Path | None) -> Path | None:
    # Without this, `--report a.csv b.csv` would replace the submission a.csv.
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter("name the page to write, such as report.html")
    return path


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
        Path,
        typer.Argument(metavar="DIR", help="The folder that `kion split` made, with its hidden/."),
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
        Path | None,
        typer.Option(help="Also write the ranking to this file, with notices and every metric."),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            help="Also write an HTML report on the board: scores by segment, every metric, and "
            "example users with their labels. It compares two files, or the best two of more.",
            callback=_html_file,
        ),
    ] = None,
    beyond_accuracy: Annotated[
        bool,
        typer.Option(
            "--beyond-accuracy",
            help="Add novelty, diversity and popularity bias. They need all training events, "
            "so scoring takes longer.",
        ),
    ] = False,
    zip_encoding: Annotated[
        str | None,
        typer.Option(
            help="The encoding of the file names in a zip of many, such as cp866 for Russian "
            "Windows. The default, UTF-8, reads zips from macOS and Linux.",
            callback=_known_encoding,
        ),
    ] = None,
) -> None:
    """Score submissions against the hidden labels and rank them.

    To score without the hidden labels, first cut a local holdout: `kion split release --out local`.
    """
    from kion_cli.score_tables import escaped, print_scores
    from kion_kit.release import Release
    from kion_kit.release.outputs import check_places
    from kion_kit.support.progress import progress
    from kion_kit.support.spreadsheet import write_csv
    from kion_scorer.batch import find_entries, ranking, score_entries
    from kion_scorer.scorer import Scorer

    if csv and csv.exists() and any(csv.resolve().is_relative_to(f.resolve()) for f in files):
        raise typer.BadParameter("this would replace one of the files to score", param_hint="--csv")
    check_places(competition, csv, report)
    scorer = Scorer.load(competition)
    release = Release.load(competition) if report or beyond_accuracy else None
    more_metrics = None
    if release and beyond_accuracy:
        from kion_scorer.beyond_accuracy import BeyondAccuracy

        more_metrics = BeyondAccuracy(scorer, release)
    with find_entries(files, zip_encoding) as (entries, notices):
        results = score_entries(scorer, entries, board, lenient, more_metrics)
    for notice in notices:
        typer.echo(escaped(notice), err=True)
    for result in results:
        for notice in result.notices:
            typer.echo(f"Notice for {escaped(result.name)}: {notice}", err=True)
    if as_json:
        for result in results:
            outcome = {"error": result.error} if result.error else result.scores
            typer.echo(json.dumps({"file": result.name, **outcome}))
    else:
        print_scores(scorer, results, board)
    if csv:
        write_csv(ranking(scorer, results, board), csv)
    best = {each.name: each.submission for each in results if each.submission is not None}
    if report and release and best:
        from kion_scorer.report import write_report

        with progress("Writing the report"):
            write_report(scorer, release, best, report, board)
        typer.echo(f"Wrote {report}, about {escaped(' and '.join(best))}.", err=True)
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
