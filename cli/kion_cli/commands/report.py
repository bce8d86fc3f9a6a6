"""`kion report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    release: Annotated[
        str, typer.Argument(help="A release or competition folder, or `kion`.", show_default=False)
    ],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
) -> None:
    """Describe a release's data on one self-contained HTML page."""
    from kion_kit.report import write_report
    from kion_kit.support.progress import progress

    with progress("Writing the report"):
        write_report(release, out)
    typer.echo("The report is ready. Open this file in your browser:", err=True)
    typer.echo(out)
