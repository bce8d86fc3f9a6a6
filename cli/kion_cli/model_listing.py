"""The text of `kion models`."""

import inspect
import json
import textwrap
import tomllib

from kion_baselines.models.neural import configs as neural_configs
from kion_baselines.models.registry import MODELS, RECIPES, model_class, recipe_names
from kion_baselines.parameters import AUTO, ModelConfig


def _as_typed(value: object) -> str:
    return "none" if value is None else json.dumps(value, separators=(",", ":"))


def describe_choices(chosen: dict[str, object]) -> str:
    return " ".join(f"{name}={_as_typed(value)}" for name, value in chosen.items())


def _help(config: type[ModelConfig], name: str) -> str:
    """A config that only changes a parameter's default inherits its description."""
    fields = (vars(each).get("__pydantic_fields__", {}).get(name) for each in config.__mro__)
    return next((field.description for field in fields if field and field.description), "")


def _parameter_lines(config: type[ModelConfig], skip: type[ModelConfig] | None) -> list[str]:
    lines = []
    for name, field in config.model_fields.items():
        if skip and name in skip.model_fields and field.default == skip.model_fields[name].default:
            continue
        start = _as_typed(field.get_default(call_default_factory=True))
        default, text = f"  {name}={start}", " ".join(_help(config, name).split())
        if (search := config.searches().get(name)) and search.by_default:
            default = f"  {name}={AUTO}"
            text += "" if field.default is None else f" The search starts at {start}."
        lines.append(textwrap.fill(f"{default:<25} {text}", 100, subsequent_indent=" " * 26))
    return lines


def _docstring_and_config(name: str) -> tuple[str | None, type[ModelConfig]]:
    """A neural model is described by its config, which imports without PyTorch."""
    module, _, class_name = MODELS.get(name, "").partition(":")
    if module.startswith("neural."):
        config = getattr(neural_configs, f"{class_name}Config")
        return config.__doc__, config
    kind = model_class(name)
    return kind.__doc__, kind.Config


def describe(name: str) -> str:
    """A model's summary and parameters, or a recipe's file."""
    if name in recipe_names():
        return (RECIPES / f"{name}.toml").read_text(encoding="utf-8").rstrip()
    docstring, config = _docstring_and_config(name)
    summary = " ".join(inspect.cleandoc(docstring or "").split("\n\n")[0].split())
    lines = [textwrap.fill(f"{name}: {summary}", 100), *_parameter_lines(config, ModelConfig)]
    if changes := config.as_published:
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
