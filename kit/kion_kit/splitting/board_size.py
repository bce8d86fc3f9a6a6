"""The notice about a small board, with a split that gives a larger one where there is any."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from kion_kit.errors import KionError
from kion_kit.ids import USER
from kion_kit.manifest import HoldoutRule
from kion_kit.release import Holdout, Release
from kion_kit.splitting.window_check import LONGER_WINDOWS, check_windows

SMALL_BOARD = 1000
TINY_BOARD = 100


def small_board_notice(users: int, log: Release | None, end: datetime | None) -> str:
    """`log` is the uncut log, or None where no other split should be suggested."""
    notice = f"A board has only {users} users, so close scores will differ by chance."
    if log is None:
        return notice
    if rule := log.manifest.holdout:
        return notice + " A larger --target-share gives more." * (rule.target_share < 1)
    if users >= TINY_BOARD:
        return f"{notice} A longer --window gives more."
    best, most = None, users
    for options, holdout in _other_splits(log, end):
        fewest = min(labels[USER].n_unique() for labels in holdout.labels.values())
        if fewest > most:
            best, most = options, fewest
        if most >= TINY_BOARD:
            break
    return f"{notice} {best} gives each board about {most:,} users." if best else notice


def _other_splits(log: Release, end: datetime | None) -> Iterator[tuple[str, Holdout]]:
    """The splits that this log allows, closest to the organiser's choice first."""
    changes: dict[str, dict[str, object]] = {
        f"--window {window}": {"window": window} for window in LONGER_WINDOWS
    }
    holdout = "--holdout, without --window, --end or --boards,"
    changes[holdout] = {"holdout": HoldoutRule(), "boards": "users", "periods": {}}
    for options, change in changes.items():
        other = replace(log, manifest=log.manifest.model_copy(update=change))
        try:
            check_windows(other, end)
            yield options, other.holdout(end=end)
        except KionError:
            continue
