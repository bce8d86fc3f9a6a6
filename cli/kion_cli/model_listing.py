"""The text of `kion models`."""

import inspect
import json
import textwrap
import tomllib

from kion_baselines.model import ModelConfig
from kion_baselines.models.registry import MODELS, RECIPES, model_class, recipe_names


def _spelt(value: object) -> str:
    return "none" if value is None else json.dumps(value)


def _parameter_lines(config: type[ModelConfig], skip: type[ModelConfig] | None) -> list[str]:
    lines = []
    for name, field in config.model_fields.items():
        if skip and name in skip.model_fields and field.default == skip.model_fields[name].default:
            continue
        default = f"  {name}={_spelt(field.get_default(call_default_factory=True))}"
        text = " ".join((field.description or "").split())
        lines.append(textwrap.fill(f"{default:<25} {text}", 100, subsequent_indent=" " * 26))
    return lines


def describe(name: str) -> str:
    """A model's summary and parameters, or a recipe's file."""
    if name in recipe_names():
        return (RECIPES / f"{name}.toml").read_text(encoding="utf-8").rstrip()
    kind = model_class(name)
    summary = " ".join(inspect.cleandoc(kind.__doc__ or "").split("\n\n")[0].split())
    lines = [textwrap.fill(f"{name}: {summary}", 100), *_parameter_lines(kind.Config, ModelConfig)]
    if kind.textbook:
        settings = (f"{key}={_spelt(value)}" for key, value in kind.textbook.items())
        lines.append(f"  Textbook model: {' '.join(settings)}")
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
