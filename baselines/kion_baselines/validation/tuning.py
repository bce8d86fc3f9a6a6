"""Choosing a model's `auto` parameters on validation data, cut as the contest is cut.

The search changes one parameter at a time. A parameter that needs no new fit has all its choices
tried. One that does is moved to a neighbouring choice for as long as that helps. A change is kept
only if it is clearly better, so with few users or windows the starting values stand.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.runtime.timing import stage
from kion_baselines.validation.cuts import ValidationCut, validation_cuts

Parameters = dict[str, Any]
ScoresOnCut = Callable[[ValidationCut], np.ndarray]
"""Gives the leading metric for each user of a cut."""

_MOST_TRIALS = 12
_EVENTS_IN_ALL_TRIALS = 10_000_000
_COST_OF_SCALING_UP = 15  # About how many times as long a scaled-up model takes to fit.
_FEWEST_USERS = 50
_LEAST_GAIN_IN_TIME = 0.02


def fit_tuned(model: Model, history: History, cuts: list[ValidationCut] | None = None) -> Model:
    """A copy of the model, fitted with its `auto` parameters chosen. Its `chosen` lists them."""
    cuts = validation_cuts(history, model.config.seed) if cuts is None else cuts
    chosen = ParameterSearch(model, history, cuts).best
    fitted = model.with_parameters(**chosen)
    fitted.chosen = chosen
    if "repeats" in chosen:
        fitted.chosen = chosen | {"repeats": fitted.repeats(history)}
    fitted.fit(history)
    return fitted


def can_compare(cuts: list[ValidationCut]) -> bool:
    return bool(cuts) and len(cuts[0].users) > 0


def is_clearly_better(new: ScoresOnCut, old: ScoresOnCut, cuts: list[ValidationCut]) -> bool:
    """Whether `new` wins on every cut, and significantly over all their users."""
    gains, levels = [], []
    for cut in cuts:
        if len(cut.users):
            levels.append(old(cut))
            gains.append(new(cut) - levels[-1])
            if gains[-1].mean() <= 0:
                return False
    return is_significant(np.concatenate(gains), np.concatenate(levels), cuts[0].history.timed)


def is_significant(gains: np.ndarray, levels: np.ndarray, timed: bool) -> bool:
    """A paired test of each user's gain over their earlier level: one standard error is enough.

    But the users of one window share its luck, which the test cannot see. So in a log that is cut
    by time, the gain must be two standard errors, and at least 2%.
    """
    if len(gains) < _FEWEST_USERS:
        return False
    error = gains.std() / np.sqrt(len(gains))
    least = max(2 * error, _LEAST_GAIN_IN_TIME * levels.mean()) if timed else error
    return bool(gains.mean() > least)


class ParameterSearch:
    """Runs the search. `best` then has each `auto` parameter that has a choice on this log."""

    def __init__(self, model: Model, history: History, cuts: list[ValidationCut]) -> None:
        config, searches = model.config, model.config.searches()
        choices = {name: searches[name].choices_for(history) for name in config.undecided}
        self.best: Parameters = {name: getattr(config, name) for name in choices if choices[name]}
        self.model, self.cuts = model, cuts
        self.cheap = [name for name in self.best if not searches[name].refit]
        costly = [name for name in self.best if searches[name].refit]
        scaled_up = config.scaled_up_for(history)
        self.best |= scaled_up
        trial_cost = len(history.items) * (_COST_OF_SCALING_UP if scaled_up else 1)
        affordable = min(_MOST_TRIALS, 1 + _EVENTS_IN_ALL_TRIALS // trial_cost)
        trials = affordable if config.trials is None else config.trials
        self.trials_left = trials - 1  # The first trial is that of the starting values.
        self._scores: dict[tuple[Any, ...], np.ndarray] = {}
        self._fits: dict[tuple[Any, ...], Model] = {}
        has_choices = self.cheap or (costly and self.trials_left)
        if not (trials and has_choices and can_compare(cuts)):
            return
        with stage("Choosing parameters"):
            self._try_cheap_choices(choices)
            for name in costly:
                if self._climb(name, choices[name]):
                    self._try_cheap_choices(choices)

    def scores(self, cut: ValidationCut) -> np.ndarray:
        """The leading metric of each user of a cut, under the best parameters."""
        return self._score(self.best, cut)

    def _try_cheap_choices(self, choices: dict[str, list[Any]]) -> None:
        for name in self.cheap:
            options = [self.best | {name: value} for value in choices[name]]
            self._accept(max(options, key=lambda each: self._score(each, self.cuts[0]).mean()))

    def _climb(self, name: str, values: list[Any]) -> bool:
        """Move up the choices while that helps, or else down. Says whether it moved."""
        start = values.index(self.best[name]) if self.best[name] in values else -1
        for path in (values[start + 1 :], values[: max(start, 0)][::-1]):
            moved = False
            for value in path:
                if not self.trials_left:
                    break
                self.trials_left -= 1
                if not self._accept(self.best | {name: value}):
                    break
                moved = True
            if moved:
                return True
        return False

    def _accept(self, option: Parameters) -> bool:
        is_better = is_clearly_better(partial(self._score, option), self.scores, self.cuts)
        if is_better:
            self.best = option
        # Only the best fit can be needed again, and fits are large.
        costly = self._costly(self.best)
        self._fits = {key: fit for key, fit in self._fits.items() if key[1:] == costly}
        return is_better

    def _costly(self, parameters: Parameters) -> tuple[Any, ...]:
        return tuple(item for item in parameters.items() if item[0] not in self.cheap)

    def _score(self, parameters: Parameters, cut: ValidationCut) -> np.ndarray:
        costly = self._costly(parameters)
        if (key := (cut, *parameters.values())) not in self._scores:
            if (cut, *costly) not in self._fits:
                self._fits[cut, *costly] = cut.fit(self.model.with_parameters(**dict(costly)))
            self._scores[key] = cut.per_user(self._fits[cut, *costly].rescored_with(**parameters))
        return self._scores[key]
