"""A run as one HTML page."""

from dataclasses import replace

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from kion_baselines.blend.features.glossary import meaning_of
from kion_baselines.blend.pipeline import Blend
from kion_baselines.evaluation.run import Run
from kion_baselines.validation.cuts import SOURCE_DEPTH, Validation, past_holdout
from kion_kit.ids import ITEM, USER
from kion_kit.report.page import Section, new_small_figure, plot_label, render
from kion_scorer.intervals import count_users
from kion_scorer.report import examples, scores
from kion_scorer.report.board import ReportedBoard

_DEPTHS = [5, 10, 20, 50, SOURCE_DEPTH]


def run_report(run: Run) -> str:
    sections = [] if run.validation is None else _validation_sections(run, run.validation)
    costs = [(name, cost.seconds, cost.peak_gb) for name, cost in run.costs.items()]
    sections.append(
        Section(
            "Time and memory",
            pl.DataFrame(costs, ["stage", "seconds", "peak GB so far"], orient="row"),
        )
    )
    manifest = run.history.release.manifest
    return render(f"{run.name} on {manifest.name}", sections, manifest.simulated)


def _validation_sections(run: Run, validation: Validation) -> list[Section]:
    """What any submission's report shows and, for a blend, how its two stages did."""
    # A validation keeps the events of its sampled users only, but novelty needs everyone's.
    training = past_holdout(run.history.release, 1, run.model.config.seed).release
    board = ReportedBoard(
        run.evaluator, replace(training, items=run.history.release.items), "public"
    )
    lists = board.score(validation.lists)
    held_out = "the last training window" if run.history.timed else "a holdout of the training data"
    introduction = (
        f"These are validation scores, for {count_users(board.users.height)} of {held_out}. "
        f"{validation.method}"
    )
    sections = [
        scores.by_history_length(board, lists, introduction),
        scores.every_metric(board, lists),
    ]
    if isinstance(run.model, Blend) and validation.candidates is not None:
        sections += [_recall(validation, validation.candidates), _importance(run.model)]
    return [*sections, examples.one_user_for_each_length(board, lists)]


def _recall(validation: Validation, candidates: pl.DataFrame) -> Section:
    labels = validation.labels.select(USER, ITEM, share=1 / pl.len().over(USER))
    users = labels[USER].n_unique()

    def recall(pairs: pl.DataFrame) -> float:
        return float(labels.join(pairs, on=[USER, ITEM], how="semi")["share"].sum()) / users

    rows = [
        (
            name,
            *(
                recall(lists.with_columns(pl.col(ITEM).list.head(depth)).explode(ITEM))
                for depth in _DEPTHS
            ),
        )
        for name, lists in validation.sources.items()
    ]
    figure, axes = new_small_figure(height=2.8 + 0.11 * len(rows))
    for place, (name, *values) in enumerate(rows):
        axes.plot(_DEPTHS, values, marker="osD"[place // 8 % 3], label=plot_label(name, 22))
    axes.scatter(
        candidates.height / users,
        recall(candidates),
        s=120,
        color="black",
        marker="*",
        label="all candidates",
        zorder=3,
    )
    axes.set(xlabel="depth", ylabel="recall")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    text = (
        f"A user has {candidates.height / users:.0f} candidates on average, which "
        f"hold {recall(candidates):.1%} of that user's labels."
    )
    table = pl.DataFrame(rows, ["source", *(f"at {depth}" for depth in _DEPTHS)], orient="row")
    return Section("Candidate recall", text, figure, table)


def _importance(blend: Blend) -> Section:
    table = blend.feature_importance()
    names = table["feature"].head(25)
    return Section(
        "Feature importance",
        f"The rankers use these {len(names)} of {table.height} features the most.",
        _bars(table.head(25)),
        pl.DataFrame({"feature": names, "meaning": [meaning_of(name) for name in names]}),
    )


def _bars(table: pl.DataFrame) -> Figure:
    """A group of bars for each feature, with one bar for each ranker."""
    rankers, places = table.columns[1:], np.arange(table.height)
    thickness = 0.8 / len(rankers)
    figure, axes = new_small_figure(height=1 + 0.2 * table.height)
    for number, ranker in enumerate(rankers):
        shift = thickness * (number - (len(rankers) - 1) / 2)
        axes.barh(places + shift, table[ranker], thickness, label=plot_label(ranker, 22))
    axes.set_yticks(places, [plot_label(name) for name in table["feature"]])
    axes.set(xlabel="share of importance", ylim=(table.height - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
