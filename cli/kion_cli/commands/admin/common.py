"""The arguments and helpers that the `kion admin` commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kion_cli.prompts import confirm

if TYPE_CHECKING:
    import polars as pl

    from kion_server.admin.course_actions import CourseOrganiser
    from kion_server.messages.outcomes import Question
    from kion_server.organiser import Organiser

ACTOR = "kion admin"

ContestFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The competition folder.")]
Yes = Annotated[bool, typer.Option("--yes", help="Go on without asking.")]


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
def contest_organiser(
    folder: Path, database_url: str | None, yes: bool = False
) -> Iterator["Organiser"]:
    from kion_server.contest import Contest
    from kion_server.organiser import Organiser

    with Contest(folder, database_url) as contest:
        yield Organiser(contest, ACTOR, partial(_ask, yes=yes))


@contextmanager
def any_organiser(
    folder: Path, database_url: str | None, yes: bool = False
) -> Iterator["Organiser | CourseOrganiser"]:
    """For the commands that take a course as well as a contest."""
    from kion_server.contest import open_folder
    from kion_server.organiser import organiser_of

    with open_folder(folder, database_url) as store:
        yield organiser_of(store, ACTOR, partial(_ask, yes=yes))


def print_frame(frame: "pl.DataFrame") -> None:
    import polars.selectors as cs

    from kion_cli.board_table import print_table

    print_table(frame.columns, frame.with_columns(cs.float().round(6)).iter_rows())
