"""Showing how a log was read, which `split` and `backtest` share."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from kion_kit.reading.roles import RoleColumn
    from kion_kit.reading.source import SourceOptions
    from kion_kit.release import Holdout, Release


def read_for_backtest(
    source: str, options: "SourceOptions", publish: tuple[str, ...], seed: int
) -> "Release | Holdout":
    """Load what a backtest's models may see, and say on standard error how it was read."""
    from kion_kit.splitting.backtest_data import load_for_backtest

    loaded = load_for_backtest(source, options, publish, seed)
    print_reading(loaded.log.role_columns, loaded.log.dropped, err=True)
    if loaded.withheld:
        typer.echo(f"Withheld (--publish adds them): {', '.join(loaded.withheld)}", err=True)
    print_notices(loaded.log.notices)
    return loaded.data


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
