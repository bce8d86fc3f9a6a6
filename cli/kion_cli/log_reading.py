"""Showing how a log was read, which `split` and `backtest` share."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from kion_kit.reading.roles import RoleColumn
    from kion_kit.reading.source import Log, SourceOptions
    from kion_kit.release import Release
    from kion_kit.release.cutting import Holdout


def load_for_backtest(source: str, options: "SourceOptions", publish: tuple[str, ...]) -> "Release":
    """The log with the columns that a split would publish. Says how the files were read."""
    from kion_kit.reading.source import load_log
    from kion_kit.splitting.public_columns import as_published

    if options.test:
        raise typer.BadParameter("a backtest cannot use it", param_hint="--test")
    log = load_log(source, options)
    if not log.role_columns:  # A release is published already.
        return log.release
    published, withheld = as_published(log.release, publish)
    _print_backtest_reading(log, withheld)
    return published


def load_own_holdout(
    source: str, options: "SourceOptions", publish: tuple[str, ...], seed: int, board: str
) -> "Holdout":
    """As `load_for_backtest`, for the split that `--test` gives."""
    from kion_kit.reading.source import load_log
    from kion_kit.splitting.own_holdout import own_holdout

    log = load_log(source, options)
    holdout, withheld = own_holdout(log, publish, seed, board)
    _print_backtest_reading(log, withheld)
    return holdout


def _print_backtest_reading(log: "Log", withheld: list[str]) -> None:
    print_reading(log.role_columns, log.dropped, err=True)
    if withheld:
        typer.echo(f"Withheld (--publish adds them): {', '.join(withheld)}", err=True)
    print_notices(log.notices)


def print_reading(columns: list["RoleColumn"], dropped: dict[str, int], err: bool = False) -> None:
    from kion_kit.reading.roles import describe_roles

    if columns:
        typer.echo("\n".join(["Columns:", *describe_roles(columns)]), err=err)
    if dropped:
        counts = (f"{count:,} {why}" for why, count in dropped.items())
        typer.echo(f"Rows dropped: {', '.join(counts)}", err=err)


def print_notices(notices: list[str]) -> None:
    for notice in notices:
        typer.echo(f"Note: {notice}", err=True)
