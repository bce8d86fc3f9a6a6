"""From a name, a recipe file or an import path to a model. Libraries load only when asked for."""

import difflib
import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from kion_baselines.model import Model
from kion_baselines.runtime.cache import digest
from kion_baselines.runtime.workers import FILE_MODULES
from kion_kit.errors import KionError

RECIPES = Path(__file__).parents[1] / "blend" / "recipes"

# Name: `module:Class` under kion_baselines.models.
MODELS = {
    "plain-popular": "popular:PlainPopular",
    "popular": "popular:Popular",
    "history": "own_history:OwnHistory",
    "itemknn": "itemknn:ItemKNN",
    "covisit": "covisit:Covisit",
    "ease": "ease:EASE",
    "als": "als:ALS",
    "bpr": "bpr:BPR",
    "lightfm": "lightfm:LightFM",
    "svd": "ratings.svd:SVD",
    "als-ratings": "ratings.als_ratings:RatingsALS",
    "eigenrank": "ratings.eigenrank:EigenRank",
    "genre-clusters": "ratings.genre_clusters:GenreClusters",
    "title-knn": "playlists.title_knn:TitleKNN",
    "artists-first": "playlists.artists_first:ArtistsFirst",
    "sasrec": "neural.sasrec:SASRec",
    "bert4rec": "neural.bert4rec:BERT4Rec",
    "caser": "neural.caser:Caser",
    "lightgcn": "neural.lightgcn:LightGCN",
    "mf": "neural.mf:MF",
    "neural-mf": "neural.neural_mf:NeuralMF",
    "vae": "neural.vae:VAE",
    "cvae": "neural.cvae:CVAE",
}


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def model_class(name: str) -> type[Model]:
    """A built-in model by name, or a user's by `package.module:Class` or `file.py:Class`."""
    if name in MODELS:
        name = f"kion_baselines.models.{MODELS[name]}"
    place, _, class_name = name.rpartition(":")
    if not place:
        names = [*MODELS, *recipe_names()]
        near = difflib.get_close_matches(name.lower(), names, n=1)
        hint = f"Did you mean {near[0]}?" if near else "`kion models` lists them."
        raise KionError(f"There is no model or recipe called {name!r}. {hint}")
    found = _load(place).get(class_name)
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise KionError(f"{place} has no subclass of kion_baselines.Model called {class_name!r}.")
    return found


def create(model: str | Model, /, **parameters: Any) -> Model:
    """A fresh, unfitted model from a name, a recipe, an import path or an instance to copy."""
    if isinstance(model, Model):
        return type(model)(**{**dict(model.config), **parameters})
    is_file = model.lower().endswith(".toml")
    if is_file or model in recipe_names():
        from kion_baselines.blend.pipeline import Blend
        from kion_baselines.blend.recipe import read_recipe

        path = Path(model) if is_file else RECIPES / f"{model}.toml"
        return Blend(**read_recipe(path, parameters))
    return model_class(model)(**parameters)


def _import_file(path: Path) -> ModuleType:
    name = f"{FILE_MODULES}{digest(str(path), path.read_bytes())}"
    if name not in sys.modules:
        sys.path.append(str(path.parent))  # For the modules beside it.
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _load(place: str) -> dict[str, Any]:
    if place.lower().endswith(".py"):
        return vars(_import_file(Path(place).resolve()))
    try:
        return vars(importlib.import_module(place))
    except ModuleNotFoundError as error:
        if not f"{place}.".startswith(f"{error.name}."):
            raise
        raise KionError(
            f"There is no module {place}. For a file, write path/to/file.py:Class."
        ) from error
