"""`kion split` and `kion simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kion_cli.log_reading import print_notices, print_reading
from kion_cli.source_options import with_source_options

if TYPE_CHECKING:
    from kion_kit.reading.source import SourceOptions
    from kion_kit.splitting.summary import Part, Summary

_PANEL = "Publishing"
Publish = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLS",
        help="Columns to publish although they are withheld by default, joined by commas.",
        rich_help_panel=_PANEL,
    ),
]


def _option(flag: str, text: str, metavar: str | None = None) -> object:
    return typer.Option(flag, help=text, metavar=metavar, rich_help_panel=_PANEL)


@with_source_options
def split(
    source: Annotated[
        str, typer.Argument(help="A file, a folder or quoted glob of parts, an archive, or kion.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The competition folder to make.")],
    options: "SourceOptions",
    publish: Publish = None,
    name: Annotated[
        str | None, _option("--name", "The competition's name. Default: the folder's.", "TEXT")
    ] = None,
    keep_ids: Annotated[
        bool, _option("--keep-ids", "Publish the real ids of users and of items.")
    ] = False,
    hide_item_ids: Annotated[
        bool | None,
        _option(
            "--hide-item-ids/--keep-item-ids",
            "Whether items get pseudonyms. Default: they do, unless --keep-ids is given.",
        ),
    ] = None,
    full_catalogue: Annotated[
        bool,
        _option("--full-catalogue", "Publish the whole item table, not only items in training."),
    ] = False,
    secret_from: Annotated[
        Path | None,
        _option("--secret-from", "Reuse this competition's secret, to repeat its split.", "DIR"),
    ] = None,
) -> None:
    """Cut a log into a competition: a release to hand out, and hidden labels."""
    from kion_kit import split as splitting

    choices = splitting.SplitOptions(
        **options.model_dump(),
        publish=tuple(publish or ()),
        name=name,
        keep_ids=keep_ids,
        hide_item_ids=not keep_ids if hide_item_ids is None else hide_item_ids,
        full_catalogue=full_catalogue,
        secret_from=secret_from,
    )
    summary = splitting.split(source, out, choices)
    _print_summary(summary)
    print_notices(summary.notices)
    typer.echo(_next_step(summary, out, keep_ids), err=True)


def _next_step(summary: "Summary", out: Path, keep_ids: bool) -> str:
    if not summary.from_release:
        return f"Hand out {out / 'release'}, and keep {out / 'hidden'} to yourself."
    advice = f"Train a model on {out / 'release'}, and score its file with `kion score`."
    new_ids = " The ids there are new, so that file cannot be uploaded to the original contest."
    return advice if keep_ids else advice + new_ids


def _print_summary(summary: "Summary") -> None:
    header = ["", "from", "until", "events", "users", "items", "labels", "cold users", "new items"]
    rows = [header, *map(_cells, summary.parts)]
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for label, *cells in zip(*columns, strict=True):
        figures = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        typer.echo("  ".join([label.ljust(widths[0]), *figures]).rstrip())
    manifest = summary.manifest
    typer.echo(f"\nMetric: {manifest.metric_label}{', on simulated data' * manifest.simulated}")
    print_reading(summary.role_columns, summary.dropped)
    if summary.item_columns:
        typer.echo(f"Published from the item table: {', '.join(summary.item_columns)}")
    elif not summary.from_release:
        typer.echo("No item columns are published. --items FILE adds titles, genres and the like.")
    if summary.withheld:
        typer.echo(f"Withheld (--publish adds them): {', '.join(summary.withheld)}")


def _cells(part: "Part") -> list[str]:
    from kion_kit.splitting.window_check import format_time

    period = (
        [format_time(part.period.start), format_time(part.period.end)] if part.period else ["", ""]
    )
    counts = (part.events, part.users, part.items, part.labels)
    shares = (part.cold_share, part.new_item_share)
    return [
        part.name,
        *period,
        *("" if count is None else f"{count:,}" for count in counts),
        *("" if share is None else f"{share:.1%}" for share in shares),
    ]


def simulate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to make.")],
    scale: Annotated[float, typer.Option(help="The size; 1 is Kion's 5.5 million events.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same files.")] = 0,
    items: Annotated[
        int | None, typer.Option(help="The catalogue's size. Default: 15,963 × √scale.")
    ] = None,
) -> None:
    """Write a simulated log in Kion's format, with its user and item tables."""
    from kion_kit import simulate as simulator

    simulator.simulate(out, scale, seed, items)
    typer.echo(f"Wrote a simulated log to {out}. `kion split` makes a competition of it.")
