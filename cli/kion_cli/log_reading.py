"""Showing how a log was read, which `split` and `backtest` share."""

from datetime import datetime
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from kion_kit.release import Release
    from kion_kit.roles import RoleColumn
    from kion_kit.source import SourceOptions


def load_and_describe(source: str, options: "SourceOptions") -> tuple["Release", datetime | None]:
    """As `load_source`, and tells on standard error how the files were read."""
    from kion_kit.source import load_log

    log = load_log(source, options)
    print_reading(log.role_columns, log.dropped, err=True)
    print_notices(log.notices)
    return log.release, options.end


def print_reading(columns: list["RoleColumn"], dropped: dict[str, int], err: bool = False) -> None:
    from kion_kit.roles import describe_roles

    if columns:
        typer.echo("\n".join(["Columns:", *describe_roles(columns)]), err=err)
    if dropped:
        counts = (f"{count:,} {why}" for why, count in dropped.items())
        typer.echo(f"Rows dropped: {', '.join(counts)}", err=err)


def print_notices(notices: list[str]) -> None:
    for notice in notices:
        typer.echo(f"Note: {notice}", err=True)
