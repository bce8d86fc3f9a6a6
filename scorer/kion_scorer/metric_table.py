"""Every metric of one submission on one board, as text for a terminal or a report."""

import polars as pl

from kion_scorer.evaluation import Groups
from kion_scorer.intervals import Estimate, count_users
from kion_scorer.labels import BoardLabels


def metric_table(
    labels: BoardLabels, means: Groups, estimates: dict[str, Estimate], decimals: int = 4
) -> pl.DataFrame:
    """A row for each metric, and a column for each group. `estimates` give the intervals."""
    columns = {"metric": list(means["all"])}
    for group, members in labels.distinct_groups().items():
        columns[f"{group} ({count_users(members.sum())})"] = [
            estimates[metric].among(members).with_interval(decimals)
            if metric in estimates
            else format_value(value, decimals)
            for metric, value in means[group].items()
        ]
    return pl.DataFrame(columns)


def format_value(value: float | None, decimals: int) -> str:
    if value is None:
        return "-"
    return f"{value:.{decimals}f}" if value <= 1 else f"{value:,.2f}"
