"""MkDocs hooks. The README becomes the home page, and two reference pages come from the code."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from typer import Context
from typer.main import get_command

from kion_baselines.models import registry
from kion_baselines.parameters import ModelConfig
from kion_cli import model_listing
from kion_cli.main import app

README = Path(__file__).parents[1] / "README.md"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    home_page = README.read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=home_page))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    generators = {
        "reference/commands.md": command_reference,
        "reference/models.md": model_reference,
    }
    generate = generators.get(page.file.src_uri)
    return "\n\n".join([markdown, *generate()]) if generate else markdown


def commands(command: Any = None, name: str = "kion") -> dict[str, Any]:
    """Every command of the Typer app by its full name, such as `kion admin open`."""
    command = command or get_command(app)
    if not hasattr(command, "commands"):
        return {name: command}
    groups = (commands(each, f"{name} {word}") for word, each in command.commands.items())
    return {name: each for group in groups for name, each in group.items()}


def command_reference() -> Iterator[str]:
    for name, command in commands().items():
        yield f"## {name}"
        yield _as_markdown(command.help)
        yield f"```text\n{_usage(name, command)}\n```"
        panels: dict[str | None, list[list[str]]] = {}
        for parameter in command.params:
            spelling, meaning = parameter.get_help_record(Context(command))
            row = [f"`{spelling}`", _as_markdown(meaning)]
            panels.setdefault(parameter.rich_help_panel, []).append(row)
        for panel, rows in panels.items():
            yield _table([panel or "Argument or option", "Meaning"], rows)


def _usage(name: str, command: Any) -> str:
    """The command with its arguments and required options: `kion split SOURCE --out DIR`."""
    words = [name]
    for parameter in command.params:
        placeholder = parameter.metavar or parameter.name.upper()
        if parameter.param_type_name == "argument":
            words.append(placeholder if parameter.required else f"[{placeholder}]")
        elif parameter.required:
            words += [parameter.opts[0], placeholder]
    return " ".join([*words, "[OPTIONS]"])


def model_reference() -> Iterator[str]:
    models = {name: model_listing.model_description(name) for name in registry.MODELS}
    summaries = ([f"[`{name}`](#{name})", _as_markdown(models[name].summary)] for name in models)
    yield _table(["Model", "Method"], summaries)
    yield "## Parameters of every model"
    yield _parameter_table(model_listing.parameters_of(ModelConfig))
    yield "## Models"
    for name, model in models.items():
        yield f"### {name}"
        yield _as_markdown(model.summary)
        yield _source_of(name)
        yield _parameter_table(model.parameters)
        if model.textbook_settings:
            yield f"`--textbook` sets `{model.textbook_settings}`."
    yield "## Recipe keys"
    for table, config in model_listing.RECIPE_TABLES.items():
        yield f"{table} takes these keys:"
        yield _parameter_table(model_listing.parameters_of(config))
    yield "## Recipes"
    for name in registry.recipe_names():
        yield f"### {name}"
        yield f"```toml\n{model_listing.recipe_text(name)}\n```"


def _source_of(model: str) -> str:
    """The model's file, and the paper that it cites. It is not imported, as it may need PyTorch."""
    file = registry.MODELS[model].partition(":")[0].replace(".", "/") + ".py"
    source = (Path(registry.__file__).parent / file).read_text(encoding="utf-8")
    paper = re.search(r"^Paper: (http\S+?)\.?\s", source, re.M)
    sentence = f"The code is in `kion_baselines/models/{file}`."
    return f"{sentence} Paper: <{paper[1]}>." if paper else sentence


def _parameter_table(parameters: list[model_listing.Parameter]) -> str:
    rows = (
        [
            f"`{each.name}`",
            f"`{each.default}`" if each.default else "required",
            _as_markdown(each.meaning),
        ]
        for each in parameters
    )
    return _table(["Parameter", "Default", "Meaning"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _as_markdown(help_text: str) -> str:
    """Help is plain text, except for `code`. So signs such as * and < are escaped outside code."""
    parts = " ".join(help_text.split()).split("`")
    parts[::2] = [re.sub(r"([\\*|\[])", r"\\\1", html.escape(part, False)) for part in parts[::2]]
    return "`".join(parts)
