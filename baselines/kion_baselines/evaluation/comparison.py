"""A backtest's results, as tables that compare its models."""

from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl

from kion_kit.ids import USER
from kion_kit.manifest import Manifest
from kion_scorer.evaluation import Groups
from kion_scorer.intervals import Estimate, Score, count_users, mean_of_folds
from kion_scorer.significance import paired


@dataclass(frozen=True)
class Trial:
    """One model on one fold."""

    model: str
    fold: int
    scores: dict[str, Groups]
    """For the `next` window and, where there is one, the one `after`."""
    lead: dict[str, dict[str, tuple[pl.Series, Estimate]]]
    """By window and by group of users: the users' ids, and their leading metric."""
    by_depth: pl.DataFrame | None
    chosen: dict[str, Any]
    fit_seconds: float
    predict_seconds: float


@dataclass(frozen=True)
class Backtest:
    """Every figure is a mean over the folds that have it."""

    manifest: Manifest
    all_trials: list[Trial]
    simple_rules: list[str]
    """The names of the rules that need no fitting. The first is plain popular."""

    @cached_property
    def strongest_rule(self) -> str:
        lead = self.manifest.metric_label

        def total(name: str) -> float:
            trials = (trial for trial in self.all_trials if trial.model == name)
            return sum(trial.scores["next"]["all"][lead] or 0.0 for trial in trials)

        return max(self.simple_rules, key=total)

    @property
    def trials(self) -> list[Trial]:
        """Those of the models, of plain popular and of the strongest simple rule."""
        weaker = set(self.simple_rules[1:]) - {self.strongest_rule}
        return [trial for trial in self.all_trials if trial.model not in weaker]

    def score(self, model: str, horizon: str = "next", group: str = "all") -> Score:
        """The leading metric over the folds, with its interval and its number of distinct users."""
        folds = (trial.lead.get(horizon, {}) for trial in self.all_trials if trial.model == model)
        return mean_of_folds(fold[group] for fold in folds if group in fold)

    def records(self) -> list[dict[str, Any]]:
        """One for each model, the best first, with every metric by horizon and group of users."""
        lead = self.manifest.metric_label
        by_model: dict[str, list[Trial]] = {}
        for trial in self.trials:
            by_model.setdefault(trial.model, []).append(trial)
        means = {
            name: _mean([trial.scores for trial in trials]) for name, trials in by_model.items()
        }
        names = sorted(means, key=lambda name: -means[name]["next"]["all"][lead])

        def ratio(name: str, reference: str) -> float | None:
            own, other = (means[each]["next"]["all"][lead] for each in (name, reference))
            return own / other if other else None

        best = _pooled(by_model[names[0]])
        return [
            {
                "model": name,
                "simulated": self.manifest.simulated,
                **means[name],
                "over_plain_popular": ratio(name, self.simple_rules[0]),
                "simple_rule": self.strongest_rule,
                "over_simple_rule": ratio(name, self.strongest_rule),
                "chosen": [trial.chosen for trial in by_model[name]],
                "from_best": asdict(paired(_pooled(by_model[name]), best)),
                "folds": [trial.scores["next"]["all"][lead] for trial in by_model[name]],
                "users": [trial.lead["next"]["all"][1].users for trial in by_model[name]],
                "score": asdict(self.score(name)),
                "fit_seconds": fmean(trial.fit_seconds for trial in by_model[name]),
                "predict_seconds": fmean(trial.predict_seconds for trial in by_model[name]),
            }
            for name in names
        ]

    def table(self) -> pl.DataFrame:
        """The leading metric by horizon and group, with the paired test against the best."""
        lead = self.manifest.metric_label
        rows = [
            {
                "model": record["model"],
                "next": record["score"]["value"],
                "95% from": record["score"]["low"],
                "95% to": record["score"]["high"],
                "users": record["score"]["users"],
                **{
                    horizon if group == "all" else f"{horizon} {group}": groups[group][lead]
                    for horizon in ("next", "after")
                    if (groups := record.get(horizon))
                    for group in groups
                },
                "× popular": record["over_plain_popular"],
                "× rule": record["over_simple_rule"],
                "p vs best": record["from_best"]["p_value"] if place else None,
                "fit s": record["fit_seconds"],
                "predict s": record["predict_seconds"],
            }
            for place, record in enumerate(self.records())
        ]
        return _without_empty_columns(rows)

    def describe_folds(self) -> str:
        folds = len({trial.fold for trial in self.all_trials})
        kind, length = ("window", f" of {self.manifest.window}")
        if self.manifest.holdout:
            kind, length = "holdout", ""
        return f"one {kind}{length}" if folds == 1 else f"mean of {folds} {kind}s{length}"

    def comparison(self) -> pl.DataFrame:
        """For display: the columns of `table` that are about all users of the next window."""
        table = self.table()
        intervals = pl.Series(
            "95% interval", [self.score(each).interval() for each in table["model"]]
        )
        others = ["× popular", "× rule", "p vs best", "fit s", "predict s"]
        return table.select("model", "next", intervals, *(n for n in others if n in table.columns))

    def by_group(self) -> dict[str, pl.DataFrame]:
        """For display: the other scores of `table` with their intervals, under their headings."""
        records, tables = self.records(), {}
        models = [record["model"] for record in records]
        for horizon, title in {"next": "By group of users", "after": "One window later"}.items():
            everyone, columns = self.score(models[0], horizon), {}
            for group in records[0].get(horizon, ()):
                scores = [self.score(model, horizon, group) for model in models]
                users = scores[0].users
                if users and ((horizon, group) == ("after", "all") or scores[0] != everyone):
                    name = f"{horizon} {group}".removesuffix(" all")
                    columns[f"{name} ({count_users(users)})"] = [s.with_interval() for s in scores]
            if columns:
                tables[title] = pl.DataFrame({"model": models, **columns})
        return tables

    def metrics(self, group: str = "all") -> pl.DataFrame:
        """Every metric for one group of the next window's users."""
        return _without_empty_columns(
            [{"model": each["model"], **each["next"][group]} for each in self.records()]
        )

    def by_depth(self) -> pl.DataFrame:
        """Every metric at each of the backtest's `depths`, in the next window."""
        tables = [
            trial.by_depth.select(pl.lit(trial.model).alias("model"), pl.all())
            for trial in self.trials
            if trial.by_depth is not None
        ]
        if not tables:
            return pl.DataFrame()
        return pl.concat(tables).group_by("model", "depth", maintain_order=True).mean()


def _mean(trees: list[Any]) -> Any:
    """The mean of the numbers at each place in nested dictionaries."""
    present = [tree for tree in trees if tree is not None]
    if present and isinstance(present[0], dict):
        keys = dict.fromkeys(key for tree in present for key in tree)
        return {key: _mean([tree.get(key) for tree in present]) for key in keys}
    return fmean(present) if present else None


def _pooled(trials: list[Trial]) -> np.ndarray:
    """A value for each user, over all the folds they are in. Their mean is that of the folds."""
    folds = (trial.lead["next"]["all"] for trial in trials)
    parts = (pl.DataFrame({USER: ids, "share": fold.per_user / fold.users}) for ids, fold in folds)
    shares = pl.concat(parts).group_by(USER, maintain_order=True).sum()["share"].to_numpy()
    return shares * len(shares) / len(trials)


def _without_empty_columns(rows: list[dict[str, Any]]) -> pl.DataFrame:
    table = pl.DataFrame(rows, infer_schema_length=None)
    return table.select(column.name for column in table if column.count())
