"""`kion demo`."""

import contextlib
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from kion_cli.commands.admin.setup import LADDER

_SCALE = 0.02
_PARAMETERS = {"blend": {"label_windows": 3}}
"""Fewer windows than usual, to keep the demo short."""


def demo(
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Keep its files in this new folder. Default: a temporary one."
        ),
    ] = None,
    serve: Annotated[bool, typer.Option(help="Keep serving the leaderboard until Ctrl-C.")] = True,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port. Default: any that is free.")
    ] = 0,
) -> None:
    """Run a small contest on simulated data: split, baselines, uploads and a live leaderboard."""
    from kion_cli.board_table import print_board
    from kion_cli.client import Client
    from kion_server.contest import Contest
    from kion_server.organiser import Organiser
    from kion_server.serving import running

    with contextlib.ExitStack() as stack:
        folder = out or Path(stack.enter_context(tempfile.TemporaryDirectory())) / "demo"
        files = _prepare(folder)
        contest = stack.enter_context(Contest(folder))
        organiser = Organiser(contest, "kion demo")
        address = stack.enter_context(running(contest, port=port))
        for file in files:
            with Client(address, organiser.add_team(file.stem, baseline=True)) as client:
                client.submit(file)
        print_board(stack.enter_context(Client(address)).leaderboard())
        if serve:
            organiser.add_team("Guest")
            print(f"\nLeaderboard:       {address}/leaderboard")
            print(f"Upload your own:   {address}{organiser.sign_in_link('Guest')}")
            print(f"Organiser's page:  {address}{organiser.sign_in_link()}")
            print(
                f"The data is in {folder / 'release'}, and a file to try is {files[-1]}.",
                flush=True,
            )
            typer.echo("The last two links work once. Ctrl-C stops the server.", err=True)
            with contextlib.suppress(KeyboardInterrupt):
                # Once Polars has hooked SIGINT, an endless wait on a lock sleeps through it.
                while True:
                    time.sleep(1)


def _prepare(folder: Path) -> list[Path]:
    """Make the competition, and return the baselines' submissions."""
    from kion_baselines import recommend
    from kion_kit.release import Release
    from kion_kit.simulate import simulate
    from kion_kit.split import SplitOptions, split
    from kion_kit.submission import write_submission
    from kion_kit.support.files import refuse_existing, staged

    refuse_existing(folder)
    names = [Path("submissions") / f"{name}.csv" for name in LADDER]
    with staged(folder) as draft, tempfile.TemporaryDirectory() as scratch:
        typer.echo("Simulating a log and splitting it", err=True)
        simulate(Path(scratch) / "log", _SCALE)
        split(Path(scratch) / "log", draft, SplitOptions(name="Demo contest"))
        release = Release.load(draft)
        for name in names:
            typer.echo(f"Running {name.stem}", err=True)
            write_submission(
                recommend(name.stem, release, **_PARAMETERS.get(name.stem, {})), draft / name
            )
    return [folder / name for name in names]
