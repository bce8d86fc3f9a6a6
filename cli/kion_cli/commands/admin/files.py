"""`kion admin`: tables, teams' code, disk space and backups."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kion_cli.commands.admin.common import (
    ACTOR,
    ContestFolder,
    any_organiser,
    contest_organiser,
    print_frame,
)
from kion_cli.commands.serve import AnyFolder, DatabaseUrl

TableName = Annotated[
    str,
    typer.Argument(
        metavar="TABLE",
        help="grades, roster, invitations or audit. For a contest also public, private, sandbox, "
        "teams, entries, people, identical, near-copies, code, revisions, user-ids or item-ids.",
    ),
]


def show(folder: AnyFolder, table: TableName, database_url: DatabaseUrl = None) -> None:
    """Print a table: the private board early, identical predictions, the audit log and more."""
    with any_organiser(folder, database_url) as organiser:
        print_frame(organiser.table(table))


def export(
    folder: AnyFolder,
    table: TableName,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .xlsx file. Default: CSV on standard output.")
    ] = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Write a table as CSV or as an Excel workbook."""
    from kion_kit.support.files import staged
    from kion_kit.support.spreadsheet import write_csv
    from kion_server.admin.spreadsheets import as_csv, as_xlsx

    with any_organiser(folder, database_url) as organiser:
        if out is None:
            write_csv(organiser.table(table), sys.stdout.buffer)
            return
        organiser.course.refuse_inside_release(out)
        content = (as_xlsx if out.suffix.lower() == ".xlsx" else as_csv)(organiser.table(table))
    with staged(out) as draft:
        draft.write_bytes(content)
    print(f"Wrote {out}.", file=sys.stderr)


def export_code(
    folder: ContestFolder,
    out: Annotated[Path, typer.Option(help="The zip file to write.")],
    database_url: DatabaseUrl = None,
) -> None:
    """Write the code that teams handed in as one zip, with a folder for each team."""
    from kion_kit.support.files import staged

    with contest_organiser(folder, database_url) as organiser:
        organiser.course.refuse_inside_release(out)
        with staged(out) as draft, draft.open("wb") as file:
            outcome = organiser.export_code(file)
    print(outcome.message, file=sys.stderr)
    print(out)


def prune(
    folder: ContestFolder,
    unpicked: Annotated[
        bool, typer.Option("--unpicked", help="Also those that teams may still pick as finals.")
    ] = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Delete the files of entries that cannot decide a rank. Scores and quotas stay."""
    with contest_organiser(folder, database_url) as organiser:
        print(organiser.prune(unpicked).message)


def backup(
    folder: AnyFolder,
    out: Annotated[Path, typer.Option(help="A new zip file.")],
    database_url: DatabaseUrl = None,
) -> None:
    """Back up a live contest or course, hidden labels included."""
    with any_organiser(folder, database_url) as organiser:
        print(organiser.back_up(out).message, file=sys.stderr)
    print(out)


def restore(
    archive: Annotated[Path, typer.Argument(metavar="BACKUP", help="A zip from `backup`.")],
    out: Annotated[Path, typer.Option(help="A new folder.")],
    database_url: DatabaseUrl = None,
) -> None:
    """Restore a backup into a new folder, on SQLite or an empty PostgreSQL database."""
    from kion_server import organiser

    organiser.restore(archive, out, database_url, ACTOR)
    print(out)
