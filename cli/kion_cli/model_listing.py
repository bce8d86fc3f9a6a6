"""The text of `kion models`."""

import inspect
import json
import textwrap
import tomllib

from kion_baselines.model import ModelConfig
from kion_baselines.registry import MODELS, RECIPES, model_class, recipe_names


def _as_typed(value: object) -> str:
    return "none" if value is None else json.dumps(value)


def _help(config: type[ModelConfig], name: str) -> str:
    """A config that only changes a parameter's default inherits its description."""
    fields = (vars(each).get("__pydantic_fields__", {}).get(name) for each in config.__mro__)
    return next((field.description for field in fields if field and field.description), "")


def _parameter_lines(config: type[ModelConfig], skip: type[ModelConfig] | None) -> list[str]:
    lines = []
    for name, field in config.model_fields.items():
        if skip and name in skip.model_fields and field.default == skip.model_fields[name].default:
            continue
        default = f"  {name}={_as_typed(field.get_default(call_default_factory=True))}"
        text = " ".join(_help(config, name).split())
        lines.append(textwrap.fill(f"{default:<25} {text}", 100, subsequent_indent=" " * 26))
    return lines


def describe(name: str) -> str:
    """A model's summary and parameters, or a recipe's file."""
    if name in recipe_names():
        return (RECIPES / f"{name}.toml").read_text(encoding="utf-8").rstrip()
    kind = model_class(name)
    summary = " ".join(inspect.cleandoc(kind.__doc__ or "").split("\n\n")[0].split())
    lines = [textwrap.fill(f"{name}: {summary}", 100), *_parameter_lines(kind.Config, ModelConfig)]
    if changes := kind.Config.as_published:
        settings = " ".join(f"{key}={_as_typed(value)}" for key, value in changes.items())
        lines.append(textwrap.fill(f"  --textbook sets: {settings}", 100, subsequent_indent="    "))
    return "\n".join(lines)


def describe_all() -> str:
    recipes = [
        f"  {name:<23} {tomllib.loads(describe(name))['description']}" for name in recipe_names()
    ]
    return "\n\n".join(
        [
            *map(describe, MODELS),
            "\n".join(["Every model also takes:", *_parameter_lines(ModelConfig, None)]),
            "\n".join(["Recipes (`kion models NAME` prints one):", *recipes]),
        ]
    )
