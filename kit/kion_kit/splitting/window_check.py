"""Refuse windows that would make a meaningless board, and find options that would not."""

from dataclasses import replace
from datetime import datetime, time, timedelta

import numpy as np
import polars as pl

from kion_kit.errors import KionError
from kion_kit.release import Release

NEAR_EMPTY_SHARE = 0.05
"""A hidden window is near-empty with less than this share of a typical window's events."""
ENOUGH_EVENTS = 1000
"""A window that `--end` chose on purpose passes with so many, however small its share."""
_EMPTY_TAIL_SHARE = 0.25
"""The last window may be near-empty for less than this share of its length."""
_HOUR = 3_600_000
LONGER_WINDOWS = ("1w", "4w", "3mo", "1y")
"""The lengths to try when a window holds too little."""


def check_windows(log: Release, end: datetime | None) -> None:
    """Raise unless there are training events, and a fair number in each hidden window."""
    manifest = log.manifest
    if manifest.holdout is not None:
        return
    assert manifest.columns.time is not None
    times = log.interactions[manifest.columns.time]
    timeline = _Timeline(log, times)
    problem = timeline.problem(end or log.end, chosen=end is not None)
    if problem is None:
        return
    better = next((each for each in timeline.busy_ends() if not timeline.problem(each)), None)
    if better is not None:
        raise KionError(f"{problem} Use --end {format_time(better)}.")
    first, last = map(format_time, times.sort().gather([0, -1]))
    if first == last:
        raise KionError(
            f"Every event is at {first}, so the log cannot be cut by time. "
            "Use --holdout, or name another column with --time-col."
        )
    other_cuts = "--holdout, which needs no window"
    if manifest.boards == "weeks":
        other_cuts = f"--boards users, which needs one window only, or {other_cuts}"
    working = _working_windows(log, times, end)
    example = f", such as {' or '.join(working)}" if working else ""
    raise KionError(
        f"{problem} The log runs from {first} to {last}. Choose another --window{example}. "
        f"Or use {other_cuts}."
    )


def _working_windows(log: Release, times: pl.Series, end: datetime | None) -> list[str]:
    """Those of the usual window lengths with which this log passes the check."""
    working = []
    for window in LONGER_WINDOWS:
        other = replace(log, manifest=log.manifest.model_copy(update={"window": window}))
        if not _Timeline(other, times).problem(end or other.end, chosen=end is not None):
            working.append(window)
    return working


def format_time(instant: datetime) -> str:
    return instant.date().isoformat() if instant.time() == time() else instant.isoformat()


class _Timeline:
    def __init__(self, log: Release, times: pl.Series) -> None:
        self.window, self.horizons = log.manifest.length, log.manifest.horizons
        self.times = np.sort(times.to_physical().to_numpy())
        start = datetime(2000, 1, 1)
        self.length = (self.window.shift(start, 1) - start) // timedelta(milliseconds=1)
        self.step = _HOUR if self.window.unit == "h" else 24 * _HOUR
        # The window around the median event: a long, thin tail does not move it.
        probes = self.times[np.linspace(0, len(self.times) - 1, 101).astype(int)]
        around = self._before(probes + self.length // 2) - self._before(probes - self.length // 2)
        self.typical = float(np.median(around))

    def _before(self, instants: np.ndarray) -> np.ndarray:
        return self.times.searchsorted(instants)

    def problem(self, end: datetime, chosen: bool = False) -> str | None:
        edges = [self.window.shift(end, -back) for back in range(self.horizons, -1, -1)]
        before = self._before(np.array(edges, dtype="datetime64[ms]").astype(np.int64))
        if before[0] == 0:
            return (
                f"No event comes before {format_time(edges[0])}, so there is nothing to train on."
            )
        for opens, closes, events in zip(edges, edges[1:], np.diff(before), strict=False):
            if events < NEAR_EMPTY_SHARE * self.typical and not (
                chosen and events >= ENOUGH_EVENTS
            ):
                return (
                    f"The hidden window from {format_time(opens)} to {format_time(closes)} has "
                    f"{events:,} events, where a typical one has {self.typical:,.0f}."
                )
        return None if chosen else self._empty_tail(end)

    def _empty_tail(self, end: datetime) -> str | None:
        """A few late rows move the default end, and leave much of the last window empty."""
        last = np.array([end], dtype="datetime64[ms]").astype(np.int64)
        spans = np.arange(self.length // self.step, 1, -1) * self.step
        spans = spans[spans >= _EMPTY_TAIL_SHARE * self.length]
        events = self._before(last) - self._before(last - spans)
        usual = self.typical * spans / self.length
        thin = np.flatnonzero(np.maximum(events, 1) < NEAR_EMPTY_SHARE * usual)
        if not len(thin):
            return None
        longest = thin[0]
        start = end - timedelta(milliseconds=int(spans[longest]))
        return (
            f"The log seems to end at {format_time(start)}: from then to {format_time(end)} it has "
            f"{events[longest]:,} events, where about {usual[longest]:,.0f} would be usual."
        )

    def busy_ends(self) -> list[datetime]:
        """The ends of the last days (or hours) with a fair share of events, latest first."""
        step = self.step
        slots, counts = np.unique(self.times // step, return_counts=True)
        busy = slots[counts >= 2 * NEAR_EMPTY_SHARE * self.typical * min(1, step / self.length)]
        ends: list[datetime] = ((busy[::-1][:200] + 1) * step).astype("datetime64[ms]").tolist()
        return ends
