"""A backtest as one HTML page."""

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from kion_baselines.evaluation.comparison import Backtest
from kion_kit.report.page import COLOURS, Section, new_figure, plot_label, render
from kion_scorer.intervals import count_users


def backtest_report(result: Backtest) -> str:
    lead = result.manifest.metric_label
    table = result.comparison()
    users = count_users(result.score(table["model"][0]).users)
    sections = [
        Section(
            "Comparison",
            f"The score is {lead} ({result.describe_folds()}), on {users}. "
            "The p-value is that of a paired t-test against the best model, over the users of all "
            f"folds. The strongest simple rule is {result.strongest_rule}.",
            table,
        ),
        *(
            Section(title, "The 95% intervals are in brackets.", scores)
            for title, scores in result.by_group().items()
        ),
        Section("Quality against time", _quality_against_time(table, lead)),
        Section("Every metric", result.metrics()),
    ]
    if not (depths := result.by_depth()).is_empty():
        sections.append(Section("By depth", _by_depth(depths, table["model"].to_list()), depths))
    return render("Backtest", sections, result.manifest.simulated)


def _style(place: int) -> dict[str, str]:
    return {"color": COLOURS[place % len(COLOURS)], "marker": "osD^v"[place // len(COLOURS) % 5]}


def _quality_against_time(table: pl.DataFrame, lead: str) -> Figure:
    figure, grid = new_figure(1, 2, height=max(3.6, 0.25 * table.height), sharey=True)
    for axes, step in zip(grid, ("fit", "predict"), strict=True):
        for place, row in enumerate(table.iter_rows(named=True)):
            axes.scatter(
                row[f"{step} s"], row["next"], label=plot_label(row["model"]), **_style(place)
            )
        axes.set(xscale="log", xlabel=f"seconds to {step}")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    grid[0].set_ylabel(lead)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def _by_depth(depths: pl.DataFrame, models: list[str]) -> Figure:
    figure, grid = new_figure(1, 2, height=max(3.6, 0.25 * len(models)))
    ticks = depths["depth"].unique().sort().to_list()
    for axes, metric in zip(grid, ("precision", "recall"), strict=True):
        for place, model in enumerate(models):
            rows = depths.filter(model=model)
            axes.plot(
                rows["depth"], rows[metric], label=plot_label(model), markersize=4, **_style(place)
            )
        axes.set(xscale="log", xlabel="depth", ylabel=metric)
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure
