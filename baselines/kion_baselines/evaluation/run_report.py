"""A run as one HTML page."""

import polars as pl
from matplotlib.figure import Figure

from kion_baselines.blend.features.glossary import meaning_of
from kion_baselines.blend.pipeline import Blend
from kion_baselines.evaluation.run import Run
from kion_baselines.validation.cuts import SOURCE_DEPTH, Validation
from kion_kit.ids import ITEM, USER
from kion_kit.report.page import Section, new_figure, plot_label, render

_LENGTHS = {
    "cold": (0, 0),
    "1": (1, 1),
    "2–4": (2, 4),
    "5–19": (5, 19),
    "20–99": (20, 99),
    "100+": (100, 1 << 31),
}
_DEPTHS = [5, 10, 20, 50, SOURCE_DEPTH]
_SHOWN = 10


def run_report(run: Run) -> str:
    sections = []
    if (validation := run.validation) is not None:
        users = _users(validation)
        sections.append(_scores(run, validation, users))
        if isinstance(run.model, Blend) and validation.candidates is not None:
            sections += [_recall(validation, validation.candidates), _importance(run.model)]
        sections.append(_examples(validation, users, run.history.release.items))
    costs = [(name, cost.seconds, cost.peak_gb) for name, cost in run.costs.items()]
    sections.append(
        Section(
            "Time and memory",
            pl.DataFrame(costs, ["stage", "seconds", "peak GB so far"], orient="row"),
        )
    )
    manifest = run.history.release.manifest
    return render(f"{run.name} on {manifest.name}", sections, manifest.simulated)


def _users(validation: Validation) -> pl.DataFrame:
    """Each validated user's number of training events."""
    lengths = validation.release.interactions.group_by(USER).agg(events=pl.len())
    users = validation.labels.select(pl.col(USER).unique().sort())
    return users.join(lengths, on=USER, how="left", maintain_order="left").fill_null(0)


def _scores(run: Run, validation: Validation, users: pl.DataFrame) -> Section:
    lead, lists = run.evaluator.manifest.metric_label, run.evaluator.check(validation.lists)
    rows = []
    for name, bounds in {"all": (0, 1 << 31), **_LENGTHS}.items():
        if len(group := users.filter(pl.col("events").is_between(*bounds))[USER]):
            found = run.evaluator.estimate(lists, users=group)
            rows.append((name, len(group), found.value, found.low, found.high))
    table = pl.DataFrame(rows, ["history", "users", lead, "95% from", "to"], orient="row")
    bars = table.select(below=pl.col(lead) - pl.col("95% from"), above=pl.col("to") - pl.col(lead))
    figure, axes = new_figure(height=2.8)
    axes.errorbar(table["history"], table[lead], bars.fill_null(0).to_numpy().T, fmt="o", capsize=4)
    axes.set(xlabel="events in the user's history", ylabel=lead, ylim=(0, None))
    text = f"Scored on {users.height:,} users of the last training window. {validation.method}"
    return Section("Validation by history length", text, figure, table)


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
    figure, axes = new_figure()
    for place, (name, *values) in enumerate(rows):
        axes.plot(_DEPTHS, values, marker="osD"[place // 8 % 3], label=plot_label(name))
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
    figure.legend(loc="outside right upper", frameon=False)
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
        f"The 25 most used of {table.height} features.",
        _bars(table.head(25).reverse()),
        pl.DataFrame({"feature": names, "meaning": [meaning_of(name) for name in names]}),
    )


def _bars(table: pl.DataFrame) -> Figure:
    rankers = table.columns[1:]
    figure, grid = new_figure(
        1, len(rankers), height=1 + 0.2 * table.height, sharey=True, squeeze=False
    )
    for axes, ranker in zip(grid[0], rankers, strict=True):
        axes.barh(
            range(table.height), table[ranker], tick_label=list(map(plot_label, table["feature"]))
        )
        axes.set(xlabel=f"share in {plot_label(ranker)}")
    return figure


def _examples(validation: Validation, users: pl.DataFrame, items: pl.DataFrame) -> Section:
    release = validation.release
    titles = (
        items.select(ITEM, "title").drop_nulls() if "title" in items.columns else pl.DataFrame()
    )
    title_of = dict(titles.iter_rows())
    blocks: list[str | pl.DataFrame] = ["One user for each length of history. ✓ marks a hit."]
    for bounds in _LENGTHS.values():
        for user, events in users.filter(pl.col("events").is_between(*bounds)).head(1).iter_rows():
            seen, labels, given = (
                table.filter(pl.col(USER) == user)[ITEM]
                for table in (
                    release.interactions,
                    validation.labels,
                    validation.lists.explode(ITEM),
                )
            )
            columns = {
                "history, latest first": [
                    str(title_of.get(item, item)) for item in seen.reverse().head(_SHOWN)
                ],
                "recommended": [
                    f"{title_of.get(item, item)}{' ✓' * (item in labels)}"
                    for item in given.head(_SHOWN)
                ],
                "went on to see": [str(title_of.get(item, item)) for item in labels.head(_SHOWN)],
            }
            height = max(map(len, columns.values()))
            table = pl.DataFrame(
                {name: cells + [""] * (height - len(cells)) for name, cells in columns.items()}
            )
            blocks += [f"User {user}: {events:,} events in the history", table]
    return Section("Some users", *blocks)
