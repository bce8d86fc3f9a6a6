"""Who the users are, how much is known of the targets, and how users respond to items."""

import re
from itertools import pairwise

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from kion_kit.ids import USER
from kion_kit.release.tables import TITLE
from kion_kit.report.facts import EVENTS, Facts, percent, short_counts
from kion_kit.report.page import COLOURS, Section, new_figure, plot_label

_HISTORY_FROM = (0, 1, 2, 3, 5, 10, 20, 50, 100, 200)
_MOST_PANELS, _MOST_BARS = 6, 10
_UNKNOWN = "(unknown)"


def histories(facts: Facts) -> Section | None:
    targets = facts.release.targets.to_frame(USER)
    lengths = targets.join(facts.users, on=USER, how="left")[EVENTS].fill_null(0).to_numpy()
    if not len(lengths):
        return None
    counts = np.bincount(np.searchsorted(_HISTORY_FROM, lengths, side="right") - 1)
    names = [
        str(low) if high == low + 1 else f"{low}–{high - 1}"
        for low, high in pairwise(_HISTORY_FROM[1:])
    ]
    names = ["0 (cold)", *names, f"{_HISTORY_FROM[-1]}+"][: len(counts)]
    figure, axes = new_figure()
    bars = axes.bar(range(len(counts)), counts, color=[COLOURS[1], *[COLOURS[0]] * len(counts)])
    axes.bar_label(bars, [percent(count / len(lengths)) for count in counts], padding=2, size=9)
    axes.set_xticks(range(len(counts)), names)
    axes.set(xlabel="training events", ylabel="target users", ylim=(0, 1.12 * counts.max()))
    axes.yaxis.set_major_formatter(short_counts())
    axes.grid(False, axis="x")
    text = (
        f"Of {len(lengths):,} target users, {counts[0]:,} ({percent(counts[0] / len(lengths))}) "
        "are cold: they have no training event."
    )
    if lengths.any():
        text += f" The median hot one has {np.median(lengths[lengths > 0]):,.0f}."
    return Section("Target users", text, figure)


def demographics(facts: Facts) -> Section | None:
    users = facts.release.users
    names = [
        column.name for column in users.drop(USER, TITLE, strict=False) if _is_categorical(column)
    ]
    if not (names := names[:_MOST_PANELS]):
        return None
    groups = {"users with events": facts.users[USER], "target users": facts.release.targets}
    tables = {
        group: ids.to_frame(USER).join(users.select(USER, *names), on=USER, how="left")
        for group, ids in groups.items()
    }
    rows = (len(names) + 1) // 2
    figure, grid = new_figure(rows, min(2, len(names)), height=0.4 + 2.5 * rows, squeeze=False)
    for name, axes in zip(names, grid.flat, strict=False):
        _draw_shares(axes, {group: table[name] for group, table in tables.items()})
        axes.set_title(plot_label(name), loc="left", size=11)
    for spare in grid.flat[len(names) :]:
        spare.set_visible(False)
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False
    )
    return Section("Demographics", "The share of users with each of the commonest values.", figure)


def _is_categorical(column: pl.Series) -> bool:
    """Whether a column has few enough values for a bar chart."""
    return column.count() > 0 and column.n_unique() <= max(_MOST_BARS, min(300, len(column) // 5))


def _draw_shares(axes: Axes, groups: dict[str, pl.Series]) -> None:
    shares = {
        group: dict(values.alias("value").value_counts(normalize=True).iter_rows())
        for group, values in groups.items()
    }
    known = {value for each in shares.values() for value in each if value is not None}
    commonest = sorted(known, key=lambda v: (-sum(s.get(v, 0) for s in shares.values()), v))
    # Bands such as `income_20_40` and `income_150_inf` go in the order of their numbers.
    values = sorted(commonest[:_MOST_BARS], key=lambda v: (_first_number(v), v))
    values += [None] * any(None in each for each in shares.values())
    for offset, (group, each) in zip((-0.2, 0.2), shares.items(), strict=True):
        widths = [each.get(value, 0) for value in values]
        axes.barh(np.arange(len(values)) + offset, widths, 0.4, label=group)
    labels = [_UNKNOWN if value is None else plot_label(value, 24) for value in values]
    axes.set_yticks(range(len(values)), labels)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _first_number(value: object) -> int:
    digits = re.search(r"\d{1,9}", value) if isinstance(value, str) else None
    return int(digits[0]) if digits else 0


def watch_share(facts: Facts) -> Section | None:
    values = _filled(facts, facts.release.manifest.columns.watched)
    if values is None:
        return None
    figure, axes = new_figure()
    _draw_histogram(axes, values.clip(0, 100), np.linspace(0, 100, 21))
    axes.set_xlabel("share of the item watched")
    axes.xaxis.set_major_formatter(PercentFormatter(100))
    return Section(
        "Watch share",
        f"The median event covers {np.median(values):.0f}% of its item. "
        f"{percent(np.mean(values < 10))} of events stop before a tenth of it, and "
        f"{percent(np.mean(values >= 90))} reach nine tenths.",
        figure,
    )


def ratings(facts: Facts) -> Section | None:
    manifest = facts.release.manifest
    values = _filled(facts, manifest.columns.rating)
    if values is None:
        return None
    levels = pl.Series(values).unique().sort().to_numpy()
    figure, axes = new_figure()
    if 1 < len(levels) <= 21:
        half = np.diff(levels).min() / 2
        _draw_histogram(axes, values, np.stack([levels - half, levels + half], axis=1).ravel())
        axes.set_xticks(levels)
    else:
        _draw_histogram(axes, values, np.histogram_bin_edges(values, 20))
    axes.set_xlabel("rating")
    text = f"The mean of {len(values):,} ratings is {values.mean():.2f}."
    if manifest.relevant_from is not None:
        share = percent(np.mean(values >= manifest.relevant_from))
        text += f" A rating of {manifest.relevant_from:g} or more counts as a hit; {share} do."
    return Section("Ratings", text, figure)


def _filled(facts: Facts, column: str | None) -> np.ndarray | None:
    events = facts.release.interactions
    if column is None or column not in events.columns:
        return None
    values = events[column].cast(pl.Float64).drop_nulls().drop_nans()
    return values.to_numpy() if len(values) else None


def _draw_histogram(axes: Axes, values: np.ndarray, edges: np.ndarray) -> None:
    edges = np.unique(edges)
    counts, _ = np.histogram(values, edges)
    axes.bar((edges[1:] + edges[:-1]) / 2, counts / len(values), 0.9 * np.diff(edges))
    axes.set_ylabel("share of events")
    axes.grid(False, axis="x")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
