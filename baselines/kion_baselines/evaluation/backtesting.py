"""Models scored on rolling windows of a log, or on repeated holdouts of one with no times."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from kion_baselines.data.arrays import Pairs, offsets
from kion_baselines.evaluation.comparison import Backtest, Trial
from kion_baselines.history import History, in_order
from kion_baselines.model import Model
from kion_baselines.models.registry import AnyModel, create
from kion_baselines.prediction import predict
from kion_baselines.runtime.timing import stage
from kion_baselines.runtime.workers import spread
from kion_baselines.validation.cuts import ValidationCut, validation_cuts
from kion_baselines.validation.tuning import fit_tuned
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, UNKNOWN, USER
from kion_kit.options import SourceOptions
from kion_kit.reading.log_source import LogSource
from kion_kit.release import Holdout, Release, cut_before
from kion_kit.release.labels import labels_of
from kion_kit.splitting.backtest_data import load_for_backtest
from kion_kit.splitting.window_check import check_windows
from kion_scorer.evaluation import Evaluator

_PLAIN_POPULAR = "plain-popular"
_SIMPLE_RULES: dict[str, tuple[str, dict[str, Any]]] = {
    "plain-popular (unseen)": ("plain-popular", {"repeats": False}),
    "popular (unseen)": ("popular", {"repeats": False, "segments": []}),
    "history (repeats)": ("history", {"repeats": True}),
}
_MOST_FOLDS = 1000  # So that no two seeds share a holdout.
_HORIZONS = {"public": "next", "private": "after"}


@dataclass(frozen=True)
class _Fold:
    """What all the models of a fold share."""

    holdout: Holdout
    history: History
    evaluator: Evaluator
    validation_cuts: list[ValidationCut]


@dataclass(frozen=True)
class _Plan:
    log: Release
    own_split: Holdout | None
    end: datetime | None
    seed: int
    depths: Sequence[int]
    _latest: dict[int, _Fold] = field(default_factory=dict)

    def prepared(self, number: int) -> _Fold:
        """Kept until another is asked for, since a fold's models run one after another."""
        if number not in self._latest:
            self._latest.clear()
            holdout = self.own_split or self.cut(number)
            history = History(holdout.release)
            evaluator = Evaluator(holdout.release, holdout.labels, self.log.items)
            cuts = validation_cuts(history, self.seed)
            self._latest[number] = _Fold(holdout, history, evaluator, cuts)
        return self._latest[number]

    def cut(self, number: int) -> Holdout:
        """Fold 1 is the last. Its boards are `next` and, where the log has one, `after`."""
        log = self.log
        if log.manifest.holdout is not None:
            holdout = log.holdout(self.seed * _MOST_FOLDS + number)
            hidden = {"next": pl.concat(holdout.hidden.values())}
            return Holdout(holdout.release, labels_of(hidden, log.manifest), hidden)
        holdout = cut_before(log, self.end or log.end, number, min(number, 2))
        start = holdout.release.end
        if holdout.release.interactions.is_empty() or holdout.labels["public"].is_empty():
            side = "before" if holdout.release.interactions.is_empty() else "in the window from"
            raise KionError(
                f"Fold {number} has no events {side} {start:%Y-%m-%d %H:%M}. "
                "Use fewer --folds, or another --window or --end."
            )
        boards = {board: name for board, name in _HORIZONS.items() if board in holdout.labels}
        labels = {name: holdout.labels[board] for board, name in boards.items()}
        return Holdout(holdout.release, labels, {"next": holdout.hidden["public"]})


def backtest(
    log: "LogSource | Holdout",
    models: Sequence[AnyModel] | Mapping[str, AnyModel],
    folds: int = 3,
    *,
    end: datetime | None = None,
    seed: int = 0,
    depths: Sequence[int] = (),
    options: SourceOptions | None = None,
) -> Backtest:
    """Fit and score each model on each of the last `folds` windows, beside simple rules.

    `log` is a release, a path or a frame; `options` say how to read and cut the last two. `seed`
    draws the holdouts of a log that is not cut by time. With `depths`, lists are made as long as
    the deepest and scored at each.
    """
    if not isinstance(log, Release | Holdout):
        options = options or SourceOptions()
        log, end = load_for_backtest(log, options, seed=seed).data, end or options.end
    named = models if isinstance(models, Mapping) else _named(models)
    created = {
        name: create(model) for name, model in {_PLAIN_POPULAR: _PLAIN_POPULAR, **named}.items()
    }
    created |= {name: create(model, **given) for name, (model, given) in _SIMPLE_RULES.items()}
    if isinstance(log, Holdout):
        plan, folds = _Plan(log.release, log, end, seed, sorted(depths)), 1
    else:
        # As `split` does, refuse a last window that is nearly empty. A fold needs one window only.
        one_window = log.manifest.model_copy(update={"boards": "users"})
        check_windows(replace(log, manifest=one_window), end)
        plan = _Plan(in_order(log), None, end, seed, sorted(depths))
        rule = log.manifest.holdout
        if rule and not rule.is_random and rule.target_share == 1 and not rule.empty_share:
            folds = 1  # Nothing is drawn at random, so further folds would be the same.
        for number in {1, folds}:  # Refuse an empty fold before the work starts.
            plan.cut(number)
    jobs = [(fold, name, model) for fold in range(folds, 0, -1) for name, model in created.items()]
    trials = []
    with stage("Backtesting", len(jobs)) as advance:
        for trial in spread(_run_trial, plan, jobs, threads=False):
            trials.append(trial)
            advance(1)
    return Backtest(plan.log.manifest, trials, [_PLAIN_POPULAR, *_SIMPLE_RULES])


def _named(models: Sequence[AnyModel]) -> dict[str, AnyModel]:
    named: dict[str, AnyModel] = {}
    for number, model in enumerate(models, 1):
        name = model if isinstance(model, str) else getattr(model, "__name__", type(model).__name__)
        named[f"{name} ({number})" if name in named else name] = model
    return named


def _run_trial(plan: _Plan, job: tuple[int, str, Model]) -> Trial:
    fold, name, unfitted = job
    shared = plan.prepared(fold)
    holdout, history, evaluator = shared.holdout, shared.history, shared.evaluator
    release = holdout.release
    k = release.manifest.k
    started = time.perf_counter()
    model = fit_tuned(unfitted, history, shared.validation_cuts)
    fitted = time.perf_counter()
    deep_lists = predict(model, history, max([k, *plan.depths]))
    predicted = time.perf_counter()

    lists = evaluator.check(deep_lists.with_columns(pl.col(ITEM).list.head(k)))
    scores = evaluator.score(lists)
    if model.predicts_ratings and release.manifest.columns.rating:
        scores["next"]["all"]["rmse"] = _rmse(model, history, holdout.hidden["next"])
    lead = {}
    for horizon, by_group in scores.items():
        users, estimates = evaluator.users(horizon)[USER], evaluator.estimates(lists, horizon)
        by_title = _groups_by_title(release, evaluator.users(horizon))
        for group, members in by_title.items():
            by_group[group] = {name: each.among(members).value for name, each in estimates.items()}
        estimate = estimates[release.manifest.metric_label]
        lead[horizon] = {
            group: (users.filter(members), estimate.among(members))
            for group, members in (evaluator.board_labels(horizon).groups | by_title).items()
        }
    by_depth = evaluator.by_depth(deep_lists, "next", plan.depths) if plan.depths else None
    seconds = (fitted - started, predicted - fitted)
    return Trial(name, fold, scores, lead, by_depth, model.chosen, *seconds)


def _groups_by_title(release: Release, users: pl.DataFrame) -> dict[str, np.ndarray]:
    """Where users have titles, as playlists do, they form more groups."""
    if release.manifest.holdout is None or "title" not in release.users.columns:
        return {}
    titled = users[USER].is_in(release.users.drop_nulls("title")[USER].implode()).to_numpy()
    hot = users["hot"].to_numpy()
    groups = {"titled": titled & hot, "untitled": ~titled & hot, "title only": titled & ~hot}
    return groups if titled.any() else {}


def _rmse(model: Model, history: History, hidden: pl.DataFrame) -> float:
    """Over every hidden rating. An item that is new is given the mean training rating."""
    known = history.column("rating")
    assert known is not None
    events = hidden.select(
        user=history.user_ids.exact_codes(hidden[USER]),
        item=history.item_ids.exact_codes(hidden[ITEM]),
        rating=history.release.manifest.columns.rating,
    )
    user, item, rating = (each.to_numpy() for each in events.drop_nulls().sort("user"))
    users, lengths = np.unique(user, return_counts=True)
    predictions = model.score(history, users).at(Pairs(offsets(lengths), np.maximum(item, 0)))
    predictions = np.where(item == UNKNOWN, np.nanmean(known), predictions)
    return float(
        np.sqrt(np.mean((predictions.clip(np.nanmin(known), np.nanmax(known)) - rating) ** 2))
    )
