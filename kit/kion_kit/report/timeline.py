"""Growth and bursts over time."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from kion_kit.ids import ITEM, USER
from kion_kit.report.facts import NAME, Facts, distinct, short_counts
from kion_kit.report.page import COLOURS, Section, new_figure, plot_label

_TOP_ITEMS = 15
_FEWEST_STEPS, _MOST_STEPS = 6, 160
_STEP = "step"
_STEP_BITS = (2 * _MOST_STEPS).bit_length()


@dataclass(frozen=True)
class Steps:
    """Weeks; or hours or days in a log of under six weeks, and months or years in a long one."""

    unit: str
    edges: pl.Series
    events: pl.DataFrame
    """`user_id`, `item_id` and `step`, the place of the edge at or before the event."""

    @classmethod
    def of(cls, facts: Facts) -> Self | None:
        column = facts.release.manifest.columns.time
        if column is None:
            return None
        events = facts.release.interactions
        times, end = events[column], facts.release.end
        # A few events with an outlying date would squeeze all the others into one step.
        first: datetime = events.select(pl.col(column).quantile(0.0005, "lower")).item()
        weeks = (end - first) / timedelta(weeks=1)
        has_clock = (times.head(10_000).dt.truncate("1d") != times.head(10_000)).any()
        if weeks * 7 < _FEWEST_STEPS and has_clock:
            unit, every = "hour", "h"
        elif weeks < _FEWEST_STEPS:
            unit, every = "day", "d"
        elif weeks <= _MOST_STEPS:
            unit, every = "week", "w"
        else:
            unit, every = ("month", "mo") if weeks <= 8 * _MOST_STEPS else ("year", "y")
        # Counted back from the end of training, so that the last step is a whole one.
        back = pl.format(f"-{{}}{every}", pl.int_range(2 * _MOST_STEPS, -1, -1))
        edges = pl.select(pl.lit(end, times.dtype).dt.offset_by(back)).to_series()
        edges = edges.slice(max(0, int((edges <= first).sum()) - 1))
        step = np.searchsorted(edges.to_physical(), times.to_physical(), side="right") - 1
        stepped = events.select(USER, ITEM, pl.Series(_STEP, step, dtype=pl.Int32))
        return cls(unit, edges, stepped)

    def totals(self, steps: pl.Series) -> np.ndarray:
        """How many of `steps` fall in each step."""
        return np.bincount(steps.to_numpy() + 1, minlength=len(self.edges))[1 : len(self.edges)]

    def label(self, axes: Axes) -> None:
        locator = AutoDateLocator(minticks=3, maxticks=8)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def growth(steps: Steps) -> Section:
    events, edges = steps.events, date2num(steps.edges.to_list())
    # The user's hash is in the high bits and the step in the low, so sorting groups users.
    users, step = events[USER].hash().to_numpy(), (events[_STEP] + 1).to_numpy()
    active = distinct(users << _STEP_BITS | step.astype(np.uint64))
    is_first = np.append(True, np.diff(active >> _STEP_BITS) > 0)
    active_steps = pl.Series(active % (1 << _STEP_BITS), dtype=pl.Int32) - 1
    figure, (by_events, by_users) = new_figure(1, 2)
    totals = steps.totals(events[_STEP])
    by_events.stairs(totals, edges, fill=True)
    by_users.stairs(steps.totals(active_steps), edges, fill=True, label="returning")
    by_users.stairs(steps.totals(active_steps.filter(is_first)), edges, fill=True, label="new")
    by_users.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    for axes, what in ((by_events, "events"), (by_users, "users")):
        axes.set_ylabel(f"{what} per {steps.unit}")
        axes.yaxis.set_major_formatter(short_counts())
        steps.label(axes)
    early = int((events[_STEP] < 0).sum())
    return Section(
        "Growth",
        f"Events and active users by {steps.unit}, counted back from the end of training. The last "
        f"{steps.unit} has {totals[-1]:,} events."
        + (f" The earliest {early:,} events lie before the plot." if early else ""),
        figure,
    )


def bursts(facts: Facts, steps: Steps) -> Section:
    top = facts.top_items(_TOP_ITEMS)
    events = steps.events.filter(pl.col(ITEM).is_in(top[ITEM].implode()))
    counts = np.array([steps.totals(events.filter(pl.col(ITEM) == i)[_STEP]) for i in top[ITEM]])
    by_peak = np.argsort(counts.argmax(axis=1), kind="stable")
    shares = counts / counts.max(axis=1, keepdims=True).clip(1)
    edges = date2num(steps.edges.to_list())
    figure, axes = new_figure(height=0.9 + 0.3 * top.height)
    for row, item in enumerate(by_peak):
        axes.stairs(0.85 * shares[item] - row, edges, baseline=-row, fill=True, color=COLOURS[0])
    places = 0.35 - np.arange(top.height)
    axes.set_yticks(places, [plot_label(name, 34) for name in top[NAME].gather(by_peak)])
    peaks = axes.secondary_yaxis("right")
    peaks.set_yticks(places, [f"{peak:,}" for peak in counts.max(axis=1)[by_peak]], fontsize=9)
    peaks.set_ylabel(f"events in its best {steps.unit}")
    peaks.spines["right"].set_visible(False)
    peaks.tick_params(length=0)
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0.9 - top.height, 1))
    axes.grid(False, axis="y")
    steps.label(axes)
    return Section(
        "Bursts",
        f"Events by {steps.unit} for the top {top.height} items, each scaled to its own peak. "
        "Where items flare and fade, recent popularity predicts better than all-time popularity.",
        figure,
    )
