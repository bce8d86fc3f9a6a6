"""`kion login`, `download`, `submit` and `leaderboard`."""

import json
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kion_cli.prompts import confirm

Server = Annotated[
    str | None,
    typer.Option(help="The server's address. Default: KION_SERVER, else the last login."),
]
Contest = Annotated[
    str | None,
    typer.Option(help="In a course, a contest's name, such as hw2. Default: the last login's."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the server's answer as JSON.")]


class BoardName(StrEnum):
    public = "public"
    private = "private"
    sandbox = "sandbox"


def login(
    url: Annotated[
        str, typer.Argument(help="The address of a contest or a course, or of one of its pages.")
    ],
    name: Annotated[str | None, typer.Option(help="Your account. Default: ask.")] = None,
    token: Annotated[
        str | None,
        typer.Option(envvar="KION_TOKEN", help="An API token, in place of name and password."),
    ] = None,
) -> None:
    """Sign in, and remember it for download, submit and leaderboard.

    One login serves all the contests of a course. Earlier logins to other servers are kept.
    """
    from kion_cli.board_table import printable
    from kion_cli.client import Client, front_page
    from kion_cli.login_file import Login

    url = front_page(url)
    if token is None:
        with Client(url) as visitor:
            name = name or typer.prompt("Name", err=True)
            # On Windows a hidden prompt reads only the console, so it would never see a pipe.
            password = typer.prompt("Password", hide_input=sys.stdin.isatty(), err=True)
            token = visitor.create_token(name, password)
    with Client(url, token) as client:
        course = client.course()
        is_course_page = course is not None and course["current"] is None
        team = "" if is_course_page else f" with team {client.team()['name']}"
    course_address = client.server if is_course_page else client.server.rpartition("/")[0]
    Login.remember(client.server, token, course_address if course else None)
    print(printable(f"Signed in to {client.server}{team}."))
    if course and course["contests"]:
        names = ", ".join(course["contests"])
        hint = f"The course's contests are: {names}. To choose one, add --contest NAME."
        print(printable(hint), file=sys.stderr)


def download(
    out: Annotated[Path, typer.Option(help="A new folder for the data.")] = Path("release"),
    server: Server = None,
    contest: Contest = None,
) -> None:
    """Download the contest's data."""
    from kion_cli.client import Client
    from kion_cli.login_file import Login

    with Client.saved(server, contest) as client:
        stamp = client.contest()["release"]
        folder = client.download(out)
    typer.echo("The data is in this folder:", err=True)
    print(folder)
    if stored := Login.stored():
        stored.with_download(stamp, out.resolve()).store()


def submit(
    file: Annotated[Path, typer.Argument(help="The predictions.")],
    note: Annotated[str, typer.Option(help="A note that your team sees beside the entry.")] = "",
    release: Annotated[
        Path | None,
        typer.Option(help="The data to check against first. Default: this contest's download."),
    ] = None,
    yes: Annotated[
        bool,
        typer.Option("--yes", help="Send the file even if its items look like internal indices."),
    ] = False,
    server: Server = None,
    contest: Contest = None,
    as_json: AsJson = False,
) -> None:
    """Check a file here, upload it and print its score."""
    from kion_cli.board_table import printable
    from kion_cli.client import Client
    from kion_cli.login_file import Login
    from kion_kit.errors import KionError
    from kion_scorer import Checker

    with Client.saved(server, contest) as client:
        rules = client.contest()
        if contest is None and Login.current(server).course_of(client.server):
            print(printable(f"Contest: {client.server}"), file=sys.stderr)
        submission = Checker.load(release or client.local_release()).check(file)
        for notice in submission.notices:
            print(f"Notice: {notice}", file=sys.stderr)
        if submission.looks_like_indices and not yes:
            asked = sys.stdin.isatty() and confirm("Use an attempt on it?")
            if not asked:
                raise KionError("Not sent. If these are the right item ids, add --yes.")
        entry = client.submit(file, note)
        board = "private" if entry["sandbox"] else "public"
        score = f"{entry[f'{board}_score']:.{rules['decimals'].get(board, 5)}f}"
        where = "sandbox" if entry["sandbox"] else board
        summary = f"Entry {entry['id']}: {where} {rules['metric']} {score}"
        print(json.dumps(entry) if as_json else printable(summary))
        if entry["repeat"]:
            print(
                "The server had these predictions already, so no attempt was used.",
                file=sys.stderr,
            )
        if entry["void"]:
            print("The organiser made that entry void, so it is on no board.", file=sys.stderr)
        # The entry is in, so a failure from here on must not look like a failed upload.
        with suppress(KionError):
            if (left := client.team()["attempts_left"]) is not None:
                print(printable(f"Attempts left: {left}."), file=sys.stderr)


def leaderboard(
    board: Annotated[
        BoardName,
        typer.Option(help="The board. Private and sandbox open when results are revealed."),
    ] = BoardName.public,
    top: Annotated[
        int | None, typer.Option(min=1, help="Print only this many rows. Default: all.")
    ] = None,
    server: Server = None,
    contest: Contest = None,
    as_json: AsJson = False,
) -> None:
    """Print a contest's leaderboard."""
    from kion_cli.board_table import print_board
    from kion_cli.client import Client

    with Client.saved(server, contest) as client:
        answer = client.leaderboard(board)
    if as_json:
        print(json.dumps(answer | {"rows": answer["rows"][:top]}))
    else:
        print_board(answer, top)
