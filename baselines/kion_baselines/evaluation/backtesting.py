"""Models scored on rolling windows of a log, or on repeated holdouts of one with no times."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
import polars as pl

from kion_baselines.data.arrays import Pairs, offsets
from kion_baselines.evaluation.comparison import Backtest, Trial
from kion_baselines.history import History, in_order
from kion_baselines.model import Model
from kion_baselines.prediction import predict
from kion_baselines.registry import AnyModel, create
from kion_baselines.runtime.timing import stage
from kion_baselines.runtime.workers import spread
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, UNKNOWN, USER
from kion_kit.options import SourceOptions
from kion_kit.reading.log_source import LogSource, load_training_data
from kion_kit.release import Release
from kion_kit.release.cutting import Holdout, cut_before, labels_of
from kion_kit.splitting.public_columns import as_published
from kion_kit.splitting.window_check import check_windows
from kion_scorer.evaluation import Evaluator

REFERENCE_MODEL = "plain-popular"
_MOST_FOLDS = 1000  # So that no two seeds share a holdout.
_HORIZONS = {"public": "next", "private": "after"}


@dataclass(frozen=True)
class _Plan:
    log: Release
    end: datetime | None
    seed: int
    depths: Sequence[int]
    _last: dict[int, tuple[Holdout, History, Evaluator]] = field(default_factory=dict)

    def prepared(self, number: int) -> tuple[Holdout, History, Evaluator]:
        """Kept until another is asked for, since a fold's models run one after another."""
        if number not in self._last:
            self._last.clear()
            holdout = self.fold(number)
            evaluator = Evaluator(holdout.release, holdout.labels, self.log.items)
            self._last[number] = holdout, History(holdout.release), evaluator
        return self._last[number]

    def fold(self, number: int) -> Holdout:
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
    log: LogSource,
    models: Sequence[AnyModel] | Mapping[str, AnyModel],
    folds: int = 3,
    *,
    end: datetime | None = None,
    seed: int = 0,
    depths: Sequence[int] = (),
    options: SourceOptions | None = None,
) -> Backtest:
    """Fit and score each model, and plain popular, on each of the last `folds` windows.

    `log` is a release, a path or a frame; `options` say how to read and cut the last two. `seed`
    draws the holdouts of a log with no times. With `depths`, lists are made as long as the deepest
    and scored at each.
    """
    if not isinstance(log, Release):
        log, end = load_training_data(log, options), end or (options.end if options else None)
        log = log if len(log.targets) else as_published(log)[0]
    if not isinstance(models, Mapping):
        models = _named(models)
    created = {
        name: create(model) for name, model in {REFERENCE_MODEL: REFERENCE_MODEL, **models}.items()
    }
    # As `split` does, refuse a last window that is nearly empty. A fold needs one window only.
    check_windows(replace(log, manifest=log.manifest.model_copy(update={"boards": "users"})), end)
    plan = _Plan(in_order(log), end, seed, sorted(depths))
    for number in {1, folds}:  # Refuse an empty fold before the work starts.
        plan.fold(number)
    jobs = [(fold, name, model) for fold in range(folds, 0, -1) for name, model in created.items()]
    trials = []
    with stage("Backtesting", len(jobs)) as advance:
        for trial in spread(_run_trial, plan, jobs, threads=False):
            trials.append(trial)
            advance(1)
    return Backtest(log.manifest, trials)


def _named(models: Sequence[AnyModel]) -> dict[str, AnyModel]:
    named: dict[str, AnyModel] = {}
    for number, model in enumerate(models, 1):
        name = model if isinstance(model, str) else getattr(model, "__name__", type(model).__name__)
        named[f"{name} ({number})" if name in named else name] = model
    return named


def _run_trial(plan: _Plan, job: tuple[int, str, Model]) -> Trial:
    fold, name, unfitted = job
    holdout, history, evaluator = plan.prepared(fold)
    release, model = holdout.release, create(unfitted)
    k = release.manifest.k
    started = time.perf_counter()
    model.fit(history)
    fitted = time.perf_counter()
    deep_lists = predict(model, history, max([k, *plan.depths]))
    predicted = time.perf_counter()

    lists = evaluator.check(deep_lists.with_columns(pl.col(ITEM).list.head(k)))
    scores = evaluator.score(lists)
    if model.predicts_ratings and release.manifest.columns.rating:
        scores["next"]["all"]["rmse"] = _rmse(model, history, holdout.hidden["next"])
    per_user = evaluator.per_user(lists, "next")
    by_depth = evaluator.by_depth(deep_lists, "next", plan.depths) if plan.depths else None
    per_user = per_user.with_columns(titled=_titled(release, per_user[USER]))
    return Trial(name, fold, scores, per_user, by_depth, fitted - started, predicted - fitted)


def _titled(release: Release, users: pl.Series) -> pl.Series:
    if release.manifest.holdout is None or "title" not in release.users.columns:
        return pl.Series([None] * len(users), dtype=pl.Boolean)
    return users.is_in(release.users.drop_nulls("title")[USER].implode())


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
