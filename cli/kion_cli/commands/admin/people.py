"""`kion admin`: invitations, the roster, accounts and assistants."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kion_cli.commands.admin.common import (
    Yes,
    any_organiser,
    print_frame,
)
from kion_cli.commands.serve import AnyFolder, DatabaseUrl

Site = Annotated[
    str, typer.Option(help="The server's address. Default: that of the last `kion serve`.")
]
Person = Annotated[str, typer.Argument(help="Their email, student number or name on the roster.")]
AccountName = Annotated[str, typer.Argument(metavar="ACCOUNT", help="The account's name.")]


def invite(
    folder: AnyFolder,
    uses: Annotated[
        int | None, typer.Option(help="How many people may use the code. Default: any number.")
    ] = None,
    roster: Annotated[
        Path | None, typer.Option(help="A CSV or workbook of people, who each get a personal code.")
    ] = None,
    add: Annotated[
        bool, typer.Option("--add", help="Keep the people who are not in this roster's file.")
    ] = False,
    yes: Yes = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Print an invitation code, or a table of personal ones."""
    if roster and uses:
        raise typer.BadParameter("A personal code works once. Leave out --uses.")
    if add and not roster:
        raise typer.BadParameter("--add needs --roster.")
    with any_organiser(folder, database_url, yes) as organiser:
        if roster is None:
            code = organiser.invite(uses)
            print(f"People join at {organiser.course.site}/join with this code:", file=sys.stderr)
            print(code)
        else:
            print(organiser.invite_roster(roster, keep_unlisted=add).message, file=sys.stderr)
            print_frame(organiser.table("roster"))


def revoke_invitation(
    folder: AnyFolder,
    code: Annotated[str, typer.Argument(help="The invitation code.")],
    database_url: DatabaseUrl = None,
) -> None:
    """Stop an invitation code from working."""
    with any_organiser(folder, database_url) as organiser:
        print(organiser.revoke_invitation(code).message)


def reissue(folder: AnyFolder, person: Person, database_url: DatabaseUrl = None) -> None:
    """Print a new personal code. The person's old one stops working."""
    with any_organiser(folder, database_url) as organiser:
        print(organiser.reissue(person))


def link_account(
    folder: AnyFolder, person: Person, account: AccountName, database_url: DatabaseUrl = None
) -> None:
    """Make an existing account that of a person on the roster."""
    with any_organiser(folder, database_url) as organiser:
        print(organiser.link_account(person, account).message)


def unlink_account(folder: AnyFolder, person: Person, database_url: DatabaseUrl = None) -> None:
    """Take an account away from a person on the roster, and give them a new code."""
    with any_organiser(folder, database_url) as organiser:
        print(organiser.unlink_account(person).message)


def link(
    folder: AnyFolder,
    account: Annotated[str, typer.Argument(help="Whom to sign in.")] = "organiser",
    site: Site = "",
    database_url: DatabaseUrl = None,
) -> None:
    """Print a one-time link that signs a browser in, by default as the organiser."""
    with any_organiser(folder, database_url) as organiser:
        print((site.rstrip("/") or organiser.course.site) + organiser.sign_in_link(account))


def reset_link(
    folder: AnyFolder,
    account: AccountName,
    site: Site = "",
    database_url: DatabaseUrl = None,
) -> None:
    """Print a one-time link at which a person sets a new password."""
    with any_organiser(folder, database_url) as organiser:
        print((site.rstrip("/") or organiser.course.site) + organiser.reset_link(account))


def add_assistant(
    folder: AnyFolder, account: AccountName, site: Site = "", database_url: DatabaseUrl = None
) -> None:
    """Add an account with the organiser's rights, and print the link that sets its password."""
    with any_organiser(folder, database_url) as organiser:
        print((site.rstrip("/") or organiser.course.site) + organiser.add_assistant(account))


def remove_assistant(
    folder: AnyFolder, account: AccountName, database_url: DatabaseUrl = None
) -> None:
    """Delete an assistant's account."""
    with any_organiser(folder, database_url) as organiser:
        print(organiser.remove_assistant(account).message)
