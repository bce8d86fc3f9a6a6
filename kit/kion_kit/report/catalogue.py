"""How events spread over items and genres."""

import numpy as np
import polars as pl
from matplotlib.ticker import NullFormatter, PercentFormatter

from kion_kit.ids import ITEM
from kion_kit.report.facts import EVENTS, NAME, Facts, percent, short_counts
from kion_kit.report.page import COLOURS, Section, new_figure, plot_label

GENRES = "genres"
_FITTED_RANKS = 1000
_FITTED_FROM_EVENTS = 5


def zipf_fit(counts: np.ndarray) -> tuple[float, float, int] | None:
    """The exponent s and the scale c of `events ≈ c / rank^s`, and the number of ranks fitted.

    This is least squares on logarithms over the head of the sorted `counts`. In the tail, counts
    of a few events are mostly noise, and would outnumber the head.
    """
    head = counts[:_FITTED_RANKS]
    head = head[head >= _FITTED_FROM_EVENTS]
    if len(head) < 3:
        return None
    slope, intercept = np.polyfit(np.log(np.arange(1, len(head) + 1)), np.log(head), 1)
    return abs(float(slope)), float(np.exp(intercept)), len(head)


def popularity(facts: Facts) -> Section:
    counts = facts.items[EVENTS].sort(descending=True).to_numpy()
    shares = np.cumsum(counts) / counts.sum()
    ranks = np.unique(np.geomspace(1, len(counts), 300).round().astype(int))
    figure, (by_rank, running) = new_figure(1, 2)
    by_rank.loglog(ranks, counts[ranks - 1], label="items")
    running.semilogx(ranks, shares[ranks - 1])
    text = "Too few items have enough events to fit Zipf's law."
    if fit := zipf_fit(counts):
        exponent, scale, fitted = fit
        ends = np.array([1, fitted])
        by_rank.plot(ends, scale / ends**exponent, "--", label=f"Zipf, exponent {exponent:.2f}")
        by_rank.legend(frameon=False)
        text = f"Over the top {fitted:,} items, Zipf's law fits with an exponent of {exponent:.2f}."
    by_rank.set(xlabel="item's rank", ylabel="events")
    running.set(xlabel="number of top items", ylabel="share of all events", ylim=(0, 1.02))
    running.yaxis.set_major_formatter(PercentFormatter(1))
    for axis in (by_rank.xaxis, by_rank.yaxis, running.xaxis):
        axis.set_major_formatter(short_counts())
        axis.set_minor_formatter(NullFormatter())
    tops = [top for top in (10, 100, 1000) if top < len(counts)]
    if tops:
        text += (
            f" The top {' / '.join(f'{top:,}' for top in tops)} items hold "
            f"{' / '.join(percent(shares[top - 1]) for top in tops)} of events."
        )
    table = facts.top_items(10).select(
        pl.int_range(1, pl.len() + 1).alias("rank"),
        pl.col(NAME).str.head(120).alias("item"),
        EVENTS,
        pl.Series("share", [percent(count / counts.sum()) for count in counts[:10]]),
    )
    return Section("Popularity", text, figure, table)


def genres(facts: Facts) -> Section | None:
    items = facts.release.items
    if GENRES not in items.columns:
        return None
    tagged = (
        items.select(ITEM, genre=pl.col(GENRES).cast(pl.String).str.extract_all(r"[^,|\s][^,|]*"))
        .explode("genre")
        .drop_nulls()
        .join(facts.items, on=ITEM)
        .group_by(pl.col("genre").str.strip_chars())
        .agg(items=pl.len() / facts.items.height, events=pl.sum(EVENTS) / facts.items[EVENTS].sum())
        .sort("events", "genre", descending=[True, False])
    )
    if tagged.is_empty():
        return None
    top = tagged.head(15)
    figure, axes = new_figure(height=1 + 0.26 * top.height)
    places = np.arange(top.height)
    axes.barh(places - 0.2, top["events"], 0.4, label="share of events", color=COLOURS[0])
    axes.barh(places + 0.2, top["items"], 0.4, label="share of items", color=COLOURS[1])
    axes.set_yticks(places, [plot_label(genre) for genre in top["genre"]])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(frameon=False, loc="lower right")
    text = (
        f"The top {top.height} of {tagged.height:,} genres. An item counts in each of its genres."
    )
    return Section("Genres", text, figure)
