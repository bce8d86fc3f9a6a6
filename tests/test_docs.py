"""The docs name everything, their links lead somewhere, and their commands run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from kion_baselines.blend.features import GROUPS
from kion_baselines.blend.recipe import RankerConfig, Recipe, SourceConfig
from kion_baselines.models.registry import MODELS, recipe_names
from kion_cli.main import app
from kion_kit.manifest import Manifest
from kion_kit.split import SplitOptions, split
from kion_server.policy.settings import ContestSettings
from tests.baselines.planted import planted_log
from tests.guides import follow

ROOT = Path(__file__).parent.parent
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}
EVERYTHING = "\n".join(PAGES.values())


def commands(command=None, name="kion"):
    command = command or get_command(app)
    if not hasattr(command, "commands"):
        return {name: command}
    groups = (commands(each, f"{name} {word}") for word, each in command.commands.items())
    return {name: each for group in groups for name, each in group.items()}


@pytest.mark.parametrize("name", commands())
def test_each_command_has_a_heading_on_a_page_that_names_its_options(name):
    pages = "\n".join(text for text in PAGES.values() if re.search(rf"^#+ `?{name}`?$", text, re.M))
    assert pages
    options = [each for each in commands()[name].params if each.param_type_name == "option"]
    assert all(option.help for option in options)
    spellings = ("|".join(option.opts + option.secondary_opts) for option in options)
    assert [each for each in spellings if not re.search(rf"({each})(?![\w-])", pages)] == []


def test_each_setting_model_recipe_and_variable_is_documented():
    settings = [ContestSettings, Manifest, Recipe, SourceConfig, RankerConfig]
    packages = ("kit", "scorer", "baselines", "server", "cli")
    source = "\n".join(
        path.read_text() for each in packages for path in (ROOT / each).rglob("*.py")
    )
    names = [
        *(name for each in settings for name in each.model_fields),
        *MODELS,
        *recipe_names(),
        *GROUPS,
        *re.findall(r'"(KION_[A-Z_]+)"', source),
    ]
    assert [name for name in names if not re.search(rf"`\[?{name}\b", EVERYTHING)] == []


def test_links_lead_to_files():
    for page, text in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_help_loads_no_heavy_library():
    code = "import sys, kion_cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "typer" in loaded.stdout.split()
    assert not {"numpy", "polars", "pydantic", "fastapi", "httpx"} & set(loaded.stdout.split())


def page(name):
    return PAGES[ROOT / "docs" / name]


@pytest.mark.slow
def test_the_organisers_guide(tmp_path):
    printed = follow(page("guides/organiser.md"), tmp_path)
    assert "Private leaderboard" in printed
    assert "Red" in (tmp_path / "results.csv").read_text()


CONTEST = """```sh
kion simulate --scale 0.01 --out log
kion split log --out contest
TOKEN=$(kion admin add-team contest Red | tail -n 1)
kion serve contest
```
"""


@pytest.mark.slow
def test_the_participants_guide(tmp_path):
    assert re.search(r"1 +Red", follow(CONTEST + page("guides/participant.md"), tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("holdout", [False, True])
def test_own_models_and_the_notebook_run_on_a_log_unlike_kions(tmp_path, monkeypatch, holdout):
    import nbformat
    from nbclient import NotebookClient

    split(planted_log().interactions, tmp_path / "contest", SplitOptions(holdout=holdout))
    (tmp_path / "contest" / "release").rename(tmp_path / "release")
    printed = follow(page("how-to/own-models.md"), tmp_path)
    assert "fresh.py:Fresh" in printed and "logistic.py:Logistic" in printed
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    notebook = nbformat.read(ROOT / "docs" / "starter.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert (tmp_path / "starter.csv").read_text().startswith("user_id,item_id\n")


@pytest.mark.slow
def test_movietweetings_goes_from_its_raw_file_to_a_board(tmp_path, real_data):
    printed = follow(page("how-to/real-logs.md"), tmp_path)
    board = printed[printed.index("Public leaderboard") :]
    assert all(f"{name} (baseline)" in board for name in ("popular", "itemknn", "blend"))
