"""The `kion` command. Commands import their libraries when they run, so that it starts at once."""

import io
import sys

import typer

from kion_cli.commands import (
    admin,
    baselines,
    demo,
    participate,
    report,
    scoring,
    serve,
    split,
    tune,
)
from kion_kit.errors import KionError

_CTRL_C = 130
# A Windows shell leaves `*.csv` to the program, and Typer can expand it. The other commands must
# get their arguments as they were typed: `kion split "parts/*.csv"` reads the pattern itself.
_TAKE_MANY_FILES = (["score"], ["merge"])

app = typer.Typer(
    help="Turn an interaction log into a recommender competition.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(split.split)
app.command()(split.simulate)
app.command()(serve.serve)
app.add_typer(admin.app, name="admin")
app.command()(participate.login)
app.command()(participate.download)
app.command()(participate.submit)
app.command()(participate.leaderboard)
app.command()(scoring.check)
app.command()(scoring.score)
app.command()(scoring.merge)
app.command()(report.report)
app.command()(baselines.baseline)
app.command()(baselines.backtest)
app.command()(tune.tune)
app.command()(baselines.models)


def run() -> None:
    """Exit 0 when done, 1 on refused input or a failing disk, and 2 on wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows or a bare locale cannot take every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(windows_expand_args=sys.argv[1:2] in _TAKE_MANY_FILES)
    except SystemExit as stop:
        if stop.code == _CTRL_C:
            print("Interrupted.", file=sys.stderr)
        raise
    except KionError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        sys.exit(f"Error: {error.strerror or error}{place}")
