"""`kion admin`: the organiser's actions, which also work while the server runs."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kion_cli.commands.serve import DatabaseUrl, Folder
from kion_cli.prompts import confirm

if TYPE_CHECKING:
    import polars as pl

    from kion_server.organiser import Organiser
    from kion_server.outcomes import Question

app = typer.Typer(
    help="Run a contest: settings, people, corrections, results.", no_args_is_help=True
)

Team = Annotated[str, typer.Argument(help="The team's name.")]
EntryNumber = Annotated[int, typer.Argument(metavar="ENTRY", help="The entry's number.")]
Reason = Annotated[str, typer.Option(help="Why, for the audit log.")]
Site = Annotated[
    str, typer.Option(help="The server's address. Default: that of the last `kion serve`.")
]
TableName = Annotated[
    str,
    typer.Argument(
        metavar="TABLE",
        help="public, private, sandbox, teams, entries, people, invitations, identical, "
        "revisions, audit, user-ids or item-ids.",
    ),
]
Yes = Annotated[bool, typer.Option("--yes", help="Go on without asking.")]
ACTOR = "kion admin"


def _ask(question: "Question", yes: bool) -> None:
    """With no terminal to ask in, only a risky change needs --yes."""
    from kion_kit.errors import KionError

    print(question.facts, file=sys.stderr)
    if yes:
        return
    if sys.stdin.isatty():
        if not confirm(question.prompt):
            raise KionError("Nothing changed.")
    elif question.risky:
        raise KionError("Nothing changed. If this is right, add --yes.")


@contextmanager
def _organiser(folder: Path, database_url: str | None, yes: bool = False) -> Iterator["Organiser"]:
    from kion_server.contest import Contest
    from kion_server.organiser import Organiser

    with closing(Contest(folder, database_url)) as contest:
        yield Organiser(contest, ACTOR, partial(_ask, yes=yes))


def _print_frame(frame: "pl.DataFrame") -> None:
    import polars.selectors as cs

    from kion_cli.board_table import print_table

    print_table(frame.columns, frame.with_columns(cs.float().round(6)).iter_rows())


@app.command()
def settings(
    folder: Folder,
    changes: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME=VALUE]...", help="An empty value restores the default."),
    ] = None,
    rules: Annotated[Path | None, typer.Option(help="A Markdown file for the overview.")] = None,
    yes: Yes = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Show the settings and dates, or change them."""
    from kion_cli.board_table import print_table
    from kion_server.settings import read_rules

    if stray := [change for change in changes or [] if "=" not in change]:
        raise typer.BadParameter(f"{stray[0]!r} is not NAME=VALUE. Quote a value that has spaces.")
    typed = dict(change.split("=", 1) for change in changes or [])
    if rules:
        typed["rules"] = read_rules(rules)
    with _organiser(folder, database_url, yes) as organiser:
        if typed:
            print(organiser.configure(typed).message, file=sys.stderr)
        shown = organiser.contest.state().settings.as_typed()
    shown["rules"] = f"{len(shown['rules'])} characters"
    print_table(("setting", "value"), shown.items())


@app.command()
def add_team(
    folder: Folder,
    name: Team,
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Mark it as a baseline: no rank, no quota.")
    ] = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Add a team, and print its API token as the last line."""
    with _organiser(folder, database_url) as organiser:
        token = organiser.add_team(name, baseline)
    print("Team added. Its token is shown only this once:", file=sys.stderr)
    print(token)


@app.command()
def invite(
    folder: Folder,
    uses: Annotated[
        int | None, typer.Option(help="How many people may use the code. Default: any number.")
    ] = None,
    roster: Annotated[
        Path | None, typer.Option(help="A CSV or workbook of people, who each get a personal code.")
    ] = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Print an invitation code, or a table of personal ones."""
    if roster and uses:
        raise typer.BadParameter("A personal code works once. Leave out --uses.")
    with _organiser(folder, database_url) as organiser:
        if roster is None:
            code = organiser.invite(uses)
            print(f"People join at {organiser.contest.site}/join with this code:", file=sys.stderr)
            print(code)
        else:
            print(organiser.invite_roster(roster).message, file=sys.stderr)
            _print_frame(organiser.table("invitations"))


@app.command()
def revoke_invitation(
    folder: Folder,
    code: Annotated[str, typer.Argument(help="The invitation code.")],
    database_url: DatabaseUrl = None,
) -> None:
    """Stop an invitation code from working."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.revoke_invitation(code).message)


@app.command()
def link(
    folder: Folder,
    account: Annotated[str, typer.Argument(help="Whom to sign in.")] = "organiser",
    site: Site = "",
    database_url: DatabaseUrl = None,
) -> None:
    """Print a one-time link that signs a browser in, by default as the organiser."""
    with _organiser(folder, database_url) as organiser:
        print((site.rstrip("/") or organiser.contest.site) + organiser.sign_in_link(account))


@app.command()
def reset_link(
    folder: Folder,
    account: Annotated[str, typer.Argument(help="The account's name.")],
    site: Site = "",
    database_url: DatabaseUrl = None,
) -> None:
    """Print a one-time link at which a person sets a new password."""
    with _organiser(folder, database_url) as organiser:
        print((site.rstrip("/") or organiser.contest.site) + organiser.reset_link(account))


@app.command()
def grant(
    folder: Folder,
    team: Team,
    attempts: Annotated[int, typer.Argument(help="How many.")] = 1,
    database_url: DatabaseUrl = None,
) -> None:
    """Give a team attempts beyond its daily and total quotas."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.grant(team, attempts).message)


@app.command()
def void(
    folder: Folder, entry: EntryNumber, reason: Reason = "", database_url: DatabaseUrl = None
) -> None:
    """Take an entry off the boards."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.set_void(entry, True, reason).message)


@app.command()
def unvoid(
    folder: Folder, entry: EntryNumber, reason: Reason = "", database_url: DatabaseUrl = None
) -> None:
    """Restore a void entry."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.set_void(entry, False, reason).message)


@app.command()
def disqualify(
    folder: Folder, team: Team, reason: Reason = "", database_url: DatabaseUrl = None
) -> None:
    """Take a team off the boards and refuse its uploads."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.set_disqualified(team, True, reason).message)


@app.command()
def reinstate(
    folder: Folder, team: Team, reason: Reason = "", database_url: DatabaseUrl = None
) -> None:
    """Bring a disqualified team back, with its entries."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.set_disqualified(team, False, reason).message)


@app.command()
def post_baseline(
    folder: Folder,
    name: Annotated[str, typer.Argument(help="Its name on the boards.")],
    file: Annotated[Path, typer.Argument(help="Its predictions.")],
    database_url: DatabaseUrl = None,
) -> None:
    """Put a baseline on the boards."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.post_baseline(name, file).message)


@app.command()
def show(folder: Folder, table: TableName, database_url: DatabaseUrl = None) -> None:
    """Print a table: the private board early, identical predictions, the audit log and more."""
    with _organiser(folder, database_url) as organiser:
        _print_frame(organiser.table(table))


@app.command()
def export(
    folder: Folder,
    table: TableName,
    out: Annotated[Path | None, typer.Option(help="The file. Default: standard output.")] = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Write a table as CSV."""
    from kion_kit.support.spreadsheet import write_csv

    with _organiser(folder, database_url) as organiser:
        if out:
            organiser.contest.refuse_inside_release(out)
        write_csv(organiser.table(table), out or sys.stdout.buffer)


@app.command()
def close(folder: Folder, database_url: DatabaseUrl = None) -> None:
    """Make this instant the deadline."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.close().message)


@app.command()
def reveal(folder: Folder, database_url: DatabaseUrl = None) -> None:
    """After the deadline: store the final ranks, publish them and open the sandbox."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.reveal().message)


@app.command()
def rescore(
    folder: Folder,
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
    with _organiser(folder, database_url, yes) as organiser:
        print((organiser.undo_rescore() if undo else organiser.rescore(log)).message)


@app.command()
def prune(
    folder: Folder,
    unpicked: Annotated[
        bool, typer.Option("--unpicked", help="Also those that teams may still pick as finals.")
    ] = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Delete the files of entries that cannot decide a rank. Scores and quotas stay."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.prune(unpicked).message)


@app.command()
def backup(
    folder: Folder,
    out: Annotated[Path, typer.Option(help="A new zip file.")],
    database_url: DatabaseUrl = None,
) -> None:
    """Back up a live contest, hidden labels included."""
    with _organiser(folder, database_url) as organiser:
        print(organiser.back_up(out).message, file=sys.stderr)
    print(out)


@app.command()
def restore(
    archive: Annotated[Path, typer.Argument(metavar="BACKUP", help="A zip from `backup`.")],
    out: Annotated[Path, typer.Option(help="A new competition folder.")],
    database_url: DatabaseUrl = None,
) -> None:
    """Restore a backup into a new folder, on SQLite or an empty PostgreSQL database."""
    from kion_server import organiser

    organiser.restore(archive, out, database_url, ACTOR)
    print(out)
