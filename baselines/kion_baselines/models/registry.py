"""From a name or an import path to a model. Its libraries load only when it is asked for."""

import difflib
import inspect
from pathlib import Path
from typing import Any

from kion_baselines.model import Model
from kion_baselines.models.frame_model import FrameModel, WrittenOnFrames
from kion_baselines.parameters import ModelConfig
from kion_baselines.prior import PopularityPrior, has_prior
from kion_baselines.runtime.libraries import is_unobtainable
from kion_baselines.runtime.user_code import beside, names_in, read_toml
from kion_kit.errors import KionError, import_extra

RECIPES = Path(__file__).parents[1] / "blend" / "recipes"
AnyModel = str | Model | WrittenOnFrames | type
_WHAT_IS_A_MODEL = (
    "A model is a subclass of kion_baselines.Model, or has the methods fit(interactions) and "
    "recommend(users, k)."
)
_BLEND = "kion_baselines.blend.pipeline"

# Name: `module:Class` under kion_baselines.models.
MODELS = {
    "plain-popular": "popular:PlainPopular",
    "popular": "popular:Popular",
    "history": "own_history:OwnHistory",
    "itemknn": "neighbours.itemknn:ItemKNN",
    "userknn": "neighbours.userknn:UserKNN",
    "rp3beta": "neighbours.rp3beta:RP3Beta",
    "gf-cf": "neighbours.gfcf:GFCF",
    "tagknn": "neighbours.tagknn:TagKNN",
    "covisit": "neighbours.covisit:Covisit",
    "ease": "neighbours.ease:EASE",
    "als": "factors.als:ALS",
    "bpr": "factors.bpr:BPR",
    "lightfm": "factors.lightfm:LightFM",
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


def unobtainable_library(model: AnyModel) -> str | None:
    """The library that a built-in model needs, if it cannot be installed on this platform."""
    place = MODELS.get(model, "") if isinstance(model, str) else ""
    if place.startswith("neural.") and is_unobtainable("torch", "neural"):
        return "PyTorch"
    if place.startswith("factors.lightfm") and is_unobtainable("lightfm", "lightfm"):
        return "LightFM"
    return None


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
    if not isinstance(found, type):
        raise KionError(f"{place} has no class called {class_name!r}.")
    return found


def create(model: AnyModel, /, **parameters: Any) -> Model:
    """A model to fit, from a name, a recipe, an import path or an instance to copy."""
    if isinstance(model, Model):
        created = model.with_parameters(**parameters)
    elif isinstance(model, type):
        created = _instantiate(model, parameters)
    elif isinstance(model, WrittenOnFrames):
        created = FrameModel(model, **parameters)
    elif not isinstance(model, str):
        raise KionError(f"A {type(model).__name__} is not a model. {_WHAT_IS_A_MODEL}")
    elif model in recipe_names() or model.lower().endswith(".toml"):
        path = RECIPES / f"{model}.toml" if model in recipe_names() else Path(model)
        created = _from_file(path, parameters)
    else:
        created = _instantiate(model_class(model), parameters)
    if isinstance(created, PopularityPrior):
        created = created.model
    return PopularityPrior(created) if has_prior(created) else created


def _names_another(model: object) -> bool:
    """Whether it is itself a file of parameters. Such files could name each other without end."""
    return str(model).lower().endswith(".toml") and "model" in read_toml(Path(str(model)))


def _from_file(path: Path, parameters: dict[str, Any]) -> Model:
    """A recipe, or a `model` with its `parameters`, as `kion tune` writes them."""
    fields = read_toml(path)
    if not {"model", "sources"} & {name.partition(".")[0] for name in [*fields, *parameters]}:
        raise KionError(f'{path} has neither a model = "NAME" line nor a [sources.NAME] table.')
    if "model" not in fields:
        return names_in(_BLEND)["Blend"].from_file(path, parameters)
    model, stored = fields.pop("model"), fields.pop("parameters", {})
    if fields or not isinstance(stored, dict) or _names_another(model):
        raise KionError(f'{path} must hold only model = "NAME" and a [parameters] table.')
    # TOML has no null, so the word stands for it, as it does in --param.
    stored = {name: None if value == "none" else value for name, value in stored.items()}
    return create(beside(path, model), **stored | parameters)


def _instantiate(kind: type, parameters: dict[str, Any]) -> Model:
    if issubclass(kind, Model):
        return kind(**parameters)
    if not issubclass(kind, WrittenOnFrames):
        raise KionError(f"{kind.__name__} is not a model. {_WHAT_IS_A_MODEL}")
    # The parameters that every model takes go to the adapter, and the others to the class.
    shared = {name: parameters.pop(name) for name in ModelConfig.model_fields if name in parameters}
    signature = inspect.signature(kind)
    parameters |= {name: value for name, value in shared.items() if name in signature.parameters}
    try:
        signature.bind(**parameters)
    except TypeError as error:
        raise KionError(f"{kind.__name__}{signature}: {error}.") from error
    return FrameModel(kind(**parameters), **shared)
