"""`kion admin`: making a course, settings, baselines, and a contest's phases."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from kion_cli.commands.admin.common import (
    ACTOR,
    ContestFolder,
    Yes,
    any_organiser,
    contest_organiser,
)
from kion_cli.commands.serve import AnyFolder, DatabaseUrl

LADDER = ("plain-popular", "popular", "itemknn", "blend")
"""From the weakest to the strongest."""


def new_course(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    title: Annotated[str, typer.Option(help="Shown on the home page. Default: DIR's name.")] = "",
    database_url: DatabaseUrl = None,
) -> None:
    """Make a course: several contests with one set of accounts and one gradebook."""
    from kion_server.admin.course_actions import CourseOrganiser
    from kion_server.course import Course
    from kion_server.policy.settings import CourseSettings

    CourseSettings().changed({"title": title})  # A refused title must not leave a course behind.
    with Course.create(folder, database_url) as course:
        CourseOrganiser(course, ACTOR).configure({"title": title})
    print(f"The course is made. Add a contest with: kion split LOG --out {folder / 'hw1'}")


def settings(
    folder: AnyFolder,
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
    from kion_server.policy.settings import read_rules

    if stray := [change for change in changes or [] if "=" not in change]:
        raise typer.BadParameter(f"{stray[0]!r} is not NAME=VALUE. Quote a value that has spaces.")
    typed = dict(change.split("=", 1) for change in changes or [])
    if rules:
        typed["rules"] = read_rules(rules)
    with any_organiser(folder, database_url, yes) as organiser:
        if typed:
            print(organiser.configure(typed).message, file=sys.stderr)
        shown = organiser.settings().as_typed()
    shown["rules"] = f"{len(shown['rules'])} characters"
    print_table(("setting", "value"), shown.items())


def post_baseline(
    folder: ContestFolder,
    name: Annotated[str, typer.Argument(help="Its name on the boards.")],
    file: Annotated[Path, typer.Argument(help="Its predictions.")],
    database_url: DatabaseUrl = None,
) -> None:
    """Put a baseline on the boards."""
    with contest_organiser(folder, database_url) as organiser:
        print(organiser.post_baseline(name, file).message)


def post_baselines(
    folder: ContestFolder,
    models: Annotated[
        str, typer.Option(metavar="A,B", help="Models or recipes, joined by commas.")
    ] = ",".join(LADDER),
    database_url: DatabaseUrl = None,
) -> None:
    """Run the standard baselines on the release, and put them on the boards."""
    from kion_baselines import create, recommend
    from kion_kit.release import Release
    from kion_kit.submission import write_submission

    names = [name.strip() for name in models.split(",") if name.strip()]
    if not names:
        raise typer.BadParameter("Name at least one model.", param_hint="--models")
    for name in names:
        create(name)  # A misspelt name is refused before the long work.
    with (
        contest_organiser(folder, database_url) as organiser,
        tempfile.TemporaryDirectory() as scratch,
    ):
        release = Release.load(folder / "release")
        for name in names:
            print(f"Running {name}", file=sys.stderr)
            write_submission(recommend(name, release), file := Path(scratch, "submission.csv"))
            print(organiser.post_baseline(Path(name).name, file).message, flush=True)


def open_contest(folder: ContestFolder, database_url: DatabaseUrl = None) -> None:
    """Show a draft to the course's participants."""
    with contest_organiser(folder, database_url) as organiser:
        print(organiser.open().message)


def close(folder: ContestFolder, database_url: DatabaseUrl = None) -> None:
    """Make this instant the deadline."""
    with contest_organiser(folder, database_url) as organiser:
        print(organiser.close().message)


def reveal(folder: ContestFolder, database_url: DatabaseUrl = None) -> None:
    """After the deadline: store the final ranks, publish them and open the sandbox."""
    with contest_organiser(folder, database_url) as organiser:
        print(organiser.reveal().message)
