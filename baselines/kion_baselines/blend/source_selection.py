"""Choosing a recipe's sources, and their `auto` parameters, on validation data."""

from dataclasses import dataclass
from typing import Any

from kion_baselines.blend.recipe import Recipe
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.runtime import cache
from kion_baselines.validation.cuts import validation_cuts
from kion_baselines.validation.tuning import ParameterSearch, can_compare, is_clearly_better

_MOST_EVENTS_TO_SEARCH = 1_000_000
_LEAST_SHARE_OF_BEST = 0.5


@dataclass(frozen=True)
class Source:
    """A model that proposes `depth` candidates for each user, and scores all the candidates."""

    name: str
    model: Model
    depth: int
    cache_key: str | None


def select_sources(
    recipe: Recipe, models: dict[str, Model], history: History, repeats: bool
) -> tuple[list[Source], dict[str, Any]]:
    """The sources to use on this history, and the choices that were made for them."""
    models = {
        name: _for_blending(model, recipe, history)
        for name, model in models.items()
        if recipe.sources[name].suits(history, repeats)
    }
    keys = [
        history.fingerprint,
        str([recipe.best_sources, recipe.trials, recipe.seed]),
        *map(cache.key_of, models.values()),
    ]
    optional = [name for name in models if recipe.sources[name].when == "best"]
    chosen = cache.cached(
        (*keys, str([list(models), optional])), lambda: _search(recipe, models, optional, history)
    )
    sources, k = [], history.release.manifest.k
    for name, parameters in chosen.items():
        model, depth = models[name].with_parameters(**parameters), recipe.sources[name].depth
        sources.append(Source(name, model, max(depth, k) if depth else 0, cache.key_of(model)))
    choices = {f"{name}.{key}": each[key] for name, each in chosen.items() for key in each}
    return sources, {"sources": list(chosen), **choices}


def _for_blending(model: Model, recipe: Recipe, history: History) -> Model:
    """A source is refitted for every label window, so it gets no costly search by default."""
    settled: dict[str, Any] = {"trials": 1} if model.config.trials is None else {}
    if recipe.trials is not None:
        settled["trials"] = recipe.trials
    if "repeats" in model.config.undecided:
        settled["repeats"] = history.repeats if recipe.repeats is None else recipe.repeats
    return model.with_parameters(**settled)


def _search(
    recipe: Recipe, models: dict[str, Model], optional: list[str], history: History
) -> dict[str, dict[str, Any]]:
    """Each source to use, with its parameters.

    The first `best_sources` optional sources are used, unless a later one is clearly better than
    the weakest of them. One that scores far below the best source is not worth its time.
    """
    is_affordable = recipe.trials or (
        recipe.trials is None and len(history.items) <= _MOST_EVENTS_TO_SEARCH
    )
    cuts = validation_cuts(history, recipe.seed) if is_affordable else []
    searches = {
        name: ParameterSearch(model, history, cuts)
        for name, model in models.items()
        if name not in optional[recipe.best_sources :]
    }
    for name in optional[recipe.best_sources :] if can_compare(cuts) else ():
        challenger = ParameterSearch(models[name], history, cuts)
        weakest = min(
            (each for each in optional if each in searches),
            key=lambda each: searches[each].scores(cuts[0]).mean(),
        )
        if is_clearly_better(challenger.scores, searches[weakest].scores, cuts):
            del searches[weakest]
            searches[name] = challenger
    if optional and can_compare(cuts):
        means = {name: search.scores(cuts[0]).mean() for name, search in searches.items()}
        least = _LEAST_SHARE_OF_BEST * max(means.values())
        for name in searches.keys() & optional:
            if means[name] < least:
                del searches[name]
    return {name: search.best for name, search in searches.items()}
