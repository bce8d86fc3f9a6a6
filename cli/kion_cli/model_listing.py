"""Describes the models and recipes from their code, for `kion models` and the model reference."""

import inspect
import json
import textwrap
import tomllib
from dataclasses import dataclass

from pydantic import BaseModel

from kion_baselines.blend.recipe import RankerConfig, Recipe, SourceConfig
from kion_baselines.models.neural import configs as neural_configs
from kion_baselines.models.registry import MODELS, RECIPES, model_class, recipe_names
from kion_baselines.parameters import AUTO, ModelConfig

_WIDTH = 100
RECIPE_TABLES: dict[str, type[BaseModel]] = {
    "The top level of a recipe": Recipe,
    "Each `[sources.NAME]` table": SourceConfig,
    "Each `[rankers.NAME]` table": RankerConfig,
}


@dataclass(frozen=True)
class Parameter:
    name: str
    default: str
    """As a user would type it. It is empty if the parameter is required."""
    meaning: str


@dataclass(frozen=True)
class ModelDescription:
    summary: str
    parameters: list[Parameter]
    textbook_settings: str


def _as_typed(value: object) -> str:
    return "none" if value is None else json.dumps(value, separators=(",", ":"))


def describe_choices(chosen: dict[str, object]) -> str:
    return " ".join(f"{name}={_as_typed(value)}" for name, value in chosen.items())


def choices_by_source(chosen: dict[str, object]) -> str:
    """The model's own choices, and then for a recipe a line for each source."""
    groups: dict[str, dict[str, object]] = {"": {}}
    for name, value in chosen.items():
        source = name.rpartition(".")[0]
        groups.setdefault(source, {})[name] = value
    return "\n  ".join(map(describe_choices, groups.values()))


def _help(config: type[BaseModel], name: str) -> str:
    """A config that only changes a parameter's default inherits its description."""
    fields = (vars(each).get("__pydantic_fields__", {}).get(name) for each in config.__mro__)
    return next((field.description for field in fields if field and field.description), "")


def parameters_of(config: type[BaseModel]) -> list[Parameter]:
    """A config's parameters, without those that it inherits unchanged from `ModelConfig`."""
    searches = config.searches() if issubclass(config, ModelConfig) else {}
    inherited = ModelConfig.model_fields if ModelConfig in config.__mro__[1:] else {}
    parameters = []
    for name, field in config.model_fields.items():
        if name in inherited and field.default == inherited[name].default:
            continue
        start = (
            _as_typed(field.get_default(call_default_factory=True))
            if not field.is_required()
            else ""
        )
        default, meaning = start, " ".join(_help(config, name).split())
        if name in searches and searches[name].by_default:
            default = AUTO
            meaning += "" if field.default is None else f" The search starts at {start}."
        parameters.append(Parameter(name, default, meaning))
    return parameters


def _docstring_and_config(name: str) -> tuple[str | None, type[ModelConfig]]:
    """A neural model is described by its config, which imports without PyTorch."""
    module, _, class_name = MODELS.get(name, "").partition(":")
    if module.startswith("neural."):
        config = getattr(neural_configs, f"{class_name}Config")
        return config.__doc__, config
    kind = model_class(name)
    return kind.__doc__, kind.Config


def model_description(name: str) -> ModelDescription:
    docstring, config = _docstring_and_config(name)
    return ModelDescription(
        summary=" ".join(inspect.cleandoc(docstring or "").split("\n\n")[0].split()),
        parameters=parameters_of(config) if config is not ModelConfig else [],
        textbook_settings=describe_choices(config.as_published),
    )


def recipe_text(name: str) -> str:
    return (RECIPES / f"{name}.toml").read_text(encoding="utf-8").rstrip()


def recipe_summary(name: str) -> str:
    return tomllib.loads(recipe_text(name))["description"]


def _parameter_lines(parameters: list[Parameter]) -> list[str]:
    lines = (f"{f'  {each.name}={each.default}':<25} {each.meaning}" for each in parameters)
    return [textwrap.fill(line, _WIDTH, subsequent_indent=" " * 26) for line in lines]


def describe(name: str) -> str:
    """A model's summary and parameters, or a recipe's file."""
    if name in recipe_names():
        return recipe_text(name)
    model = model_description(name)
    lines = [textwrap.fill(f"{name}: {model.summary}", _WIDTH), *_parameter_lines(model.parameters)]
    if model.textbook_settings:
        settings = f"  --textbook sets: {model.textbook_settings}"
        lines.append(textwrap.fill(settings, _WIDTH, subsequent_indent="    "))
    return "\n".join(lines)


def describe_all() -> str:
    sections = {
        "Every model also takes:": _parameter_lines(parameters_of(ModelConfig)),
        **{
            f"{table} takes:": _parameter_lines(parameters_of(config))
            for table, config in RECIPE_TABLES.items()
        },
        "Recipes (`kion models NAME` prints one):": [
            f"  {name:<23} {recipe_summary(name)}" for name in recipe_names()
        ],
    }
    return "\n\n".join(
        [*map(describe, MODELS), *("\n".join([title, *lines]) for title, lines in sections.items())]
    )
