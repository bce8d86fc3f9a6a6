"""A longer search than `auto` makes, by Optuna, on the same validation cuts."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.registry import create
from kion_baselines.runtime.cache import digest
from kion_baselines.validation.cuts import Validation, ValidationCut, validation_cuts
from kion_baselines.validation.tuning import Parameters, ParameterSearch, can_compare
from kion_kit.errors import KionError
from kion_kit.ids import USER
from kion_scorer.evaluation import Evaluator
from kion_scorer.intervals import Score, mean_of_folds


@dataclass(frozen=True)
class TrialResult:
    number: int
    parameters: Parameters
    score: Score


def tune(
    name: str,
    history: History,
    trials: int,
    journal: Path,
    fixed: Parameters,
    choices: dict[str, list[Any]],
    on_trial: Callable[[TrialResult], None],
) -> TrialResult:
    """Run trials until `journal` has `trials` of this search, and return the best one.

    `fixed` parameters are not searched. `choices` add parameters to the search, or narrow them.
    """
    model = create(name, **fixed)
    space = _search_space(model, history, skip=fixed) | {
        key: CategoricalDistribution(values) for key, values in choices.items()
    }
    if not space:
        raise KionError(f"{name} has nothing to search. Name a parameter with --vary KEY=A,B,C.")
    for key, values in choices.items():  # A misspelt name is refused before any long work.
        for value in values:
            create(name, **fixed | {key: value})
    cuts = validation_cuts(history, model.config.seed)
    if not can_compare(cuts):
        raise KionError("The training data is too short to cut validation data from it.")

    base = model.config.scaled_up_for(history) | fixed
    evaluators = {
        cut: Validation.of(cut.holdout, cut.history, cut.users, method="").evaluator()
        for cut in cuts
        if len(cut.users)
    }

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    backend = JournalFileBackend(str(journal), JournalFileOpenLock(str(journal)))
    study = optuna.create_study(
        storage=JournalStorage(backend),
        study_name=digest(name, history.fingerprint, repr(fixed), repr(space), *_own_file(name)),
        direction="maximize",
        load_if_exists=True,
    )
    done = len(study.get_trials(states=[TrialState.COMPLETE, TrialState.PRUNED]))
    if not done:  # The first trial is what `auto` would choose, so the result is never below it.
        start = dict(model.config) | ParameterSearch(model, history, cuts).best
        shared = space.keys() & start.keys()
        study.enqueue_trial({key: start[key] for key in shared if _allows(space[key], start[key])})
    for number in range(done + 1, trials + 1):
        # A seed for each trial makes a resumed search the same as an unbroken one.
        study.sampler = optuna.samplers.TPESampler(seed=(model.config.seed + number) % 2**32)
        trial = study.ask(space)
        try:
            candidate = create(name, **base | trial.params)
        except KionError:  # Values can clash, such as a dimension that the heads do not divide.
            study.tell(trial, state=TrialState.PRUNED)
            continue
        score = _validate(candidate, evaluators)
        trial.set_user_attr("number", number)
        trial.set_user_attr("score", asdict(score))
        study.tell(trial, score.value)
        on_trial(TrialResult(number, trial.params, score))
    best = study.best_trial
    if "score" in best.user_attrs:
        score = Score(**best.user_attrs["score"])
    else:  # A journal from an earlier version holds no intervals.
        score = _validate(create(name, **base | best.params), evaluators)
    return TrialResult(best.user_attrs["number"], best.params, score)


def _own_file(name: str) -> list[bytes]:
    """The content of the user's file, if `name` names one. After an edit, old trials are void."""
    place = name if name.lower().endswith(".toml") else name.rpartition(":")[0]
    return [Path(place).read_bytes()] if place.lower().endswith((".toml", ".py")) else []


def _validate(model: Model, evaluators: dict[ValidationCut, Evaluator]) -> Score:
    """Fit a copy of the model on each cut, and take the mean of the cuts' scores."""
    folds = []
    for cut, evaluator in evaluators.items():
        lists = cut.lists(cut.fit(model.with_parameters()), cut.users)
        folds.append((evaluator.users()[USER], evaluator.estimate(lists)))
    return mean_of_folds(folds)


def _search_space(model: Model, history: History, skip: Parameters) -> dict[str, BaseDistribution]:
    """Any number between a parameter's lowest and highest choice, or else one of its choices."""
    space: dict[str, BaseDistribution] = {}
    for name, search in model.config.searches().items():
        values, start = search.choices_for(history), getattr(model.config, name)
        is_off = name == "popularity_prior" and not start and name not in model.config.undecided
        if name in skip or not values or is_off:
            continue
        values = list(dict.fromkeys([start, *values]))
        if any(type(value) not in (int, float) for value in values):
            space[name] = CategoricalDistribution(values)
            continue
        is_whole = type(model.config).model_fields[name].annotation is int
        kind = IntDistribution if is_whole else FloatDistribution
        space[name] = kind(min(values), max(values), log=min(values) > 0)
    return space


def _allows(distribution: BaseDistribution, value: Any) -> bool:
    return not isinstance(distribution, CategoricalDistribution) or value in distribution.choices
