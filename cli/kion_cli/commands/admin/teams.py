"""`kion admin`: a contest's teams, and corrections to their entries."""

import sys
from typing import Annotated

import typer

from kion_cli.commands.admin.common import (
    ContestFolder,
    Yes,
    contest_organiser,
)
from kion_cli.commands.serve import DatabaseUrl

Team = Annotated[str, typer.Argument(help="The team's name.")]
EntryNumber = Annotated[int, typer.Argument(metavar="ENTRY", help="The entry's number.")]
Reason = Annotated[str, typer.Option(help="Why, for the audit log.")]


def add_team(
    folder: ContestFolder,
    name: Team,
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Mark it as a baseline: no rank, no quota.")
    ] = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Add a team, and print its API token as the last line."""
    with contest_organiser(folder, database_url) as organiser:
        token = organiser.add_team(name, baseline)
    print("Team added. Its token is shown only this once:", file=sys.stderr)
    print(token)


def grant(
    folder: ContestFolder,
    team: Team,
    attempts: Annotated[int, typer.Argument(help="How many.")] = 1,
    database_url: DatabaseUrl = None,
) -> None:
    """Give a team attempts beyond its daily and total quotas."""
    with contest_organiser(folder, database_url) as organiser:
        print(organiser.grant(team, attempts).message)


def extend(
    folder: ContestFolder,
    who: Annotated[str, typer.Argument(help="A team, an account, or a person on the roster.")],
    until: Annotated[
        str, typer.Argument(help='A time with its zone. An empty one, "", ends the extension.')
    ],
    yes: Yes = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Give a team a later deadline. The reveal waits for it."""
    with contest_organiser(folder, database_url, yes) as organiser:
        print(organiser.extend(who, until).message)


def void(
    folder: ContestFolder, entry: EntryNumber, reason: Reason = "", database_url: DatabaseUrl = None
) -> None:
    """Take an entry off the boards."""
    with contest_organiser(folder, database_url) as organiser:
        print(organiser.set_void(entry, True, reason).message)


def unvoid(
    folder: ContestFolder, entry: EntryNumber, reason: Reason = "", database_url: DatabaseUrl = None
) -> None:
    """Restore a void entry."""
    with contest_organiser(folder, database_url) as organiser:
        print(organiser.set_void(entry, False, reason).message)


def disqualify(
    folder: ContestFolder, team: Team, reason: Reason = "", database_url: DatabaseUrl = None
) -> None:
    """Take a team off the boards and refuse its uploads."""
    with contest_organiser(folder, database_url) as organiser:
        print(organiser.set_disqualified(team, True, reason).message)


def reinstate(
    folder: ContestFolder, team: Team, reason: Reason = "", database_url: DatabaseUrl = None
) -> None:
    """Bring a disqualified team back, with its entries."""
    with contest_organiser(folder, database_url) as organiser:
        print(organiser.set_disqualified(team, False, reason).message)


def rescore(
    folder: ContestFolder,
    log: Annotated[
        str | None, typer.Option(help="A corrected log to rebuild the labels from first.")
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Go back to the labels from before the last --log.")
    ] = False,
    yes: Yes = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Score every entry again, and switch all scores at once."""
    if log and undo:
        raise typer.BadParameter("Give either --log or --undo.")
    with contest_organiser(folder, database_url, yes) as organiser:
        print((organiser.undo_rescore() if undo else organiser.rescore(log)).message)
