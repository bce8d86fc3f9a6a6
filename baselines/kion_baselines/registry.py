"""From a name or an import path to a model. Its libraries load only when it is asked for."""

import difflib
from pathlib import Path
from typing import Any

from kion_baselines.model import Model
from kion_baselines.prior import PopularityPrior
from kion_baselines.runtime.user_code import names_in
from kion_kit.errors import KionError, import_extra

RECIPES = Path(__file__).parent / "blend" / "recipes"
_BLEND = "kion_baselines.blend.pipeline"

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
    if place.startswith("kion_baselines.models.neural."):
        import_extra("torch", "neural")
    found = names_in(place).get(class_name)
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise KionError(f"{place} has no subclass of kion_baselines.Model called {class_name!r}.")
    return found


def create(model: str | Model, /, **parameters: Any) -> Model:
    """A model to fit, from a name, a recipe, an import path or an instance to copy."""
    if isinstance(model, PopularityPrior):
        model = model.model
    if isinstance(model, Model):
        created = model.with_parameters(**parameters)
    elif model in recipe_names() or model.lower().endswith(".toml"):
        path = RECIPES / f"{model}.toml" if model in recipe_names() else Path(model)
        created = names_in(_BLEND)["Blend"].from_file(path, parameters)
    else:
        created = model_class(model)(**parameters)
    return PopularityPrior(created) if created.config.popularity_prior else created
