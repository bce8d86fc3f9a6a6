"""The docs name everything, their commands print what they show, and their site works."""

import functools
import http.server
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from docs.hooks import command_reference, commands, model_reference
from kion_baselines.blend.features import GROUPS
from kion_baselines.models.registry import MODELS, recipe_names
from kion_cli.model_listing import model_description
from kion_kit.manifest import Manifest
from kion_kit.split import SplitOptions, split
from kion_server.policy.settings import ContestSettings
from tests.baselines.planted import planted_log
from tests.guides import follow
from tests.server.conftest import need

ROOT = Path(__file__).parent.parent
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}
GUIDES = ["../README.md", *sorted(f"guides/{path.name}" for path in ROOT.glob("docs/guides/*.md"))]


def page(name):
    return PAGES[(ROOT / "docs" / name).resolve()]


def blocks(text, language=r"\w+"):
    return re.findall(rf"^```{language}\b.*\n((?s:.*?))^```", text, re.M)


def sections(parts, heading):
    """The text under each heading of this level, by the heading's name."""
    pieces = re.split(rf"^{heading} (.+)\n", "\n\n".join(parts), flags=re.M)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def test_the_command_reference_explains_every_command_and_option():
    reference = sections(command_reference(), "##")
    assert list(reference) == list(commands())
    for name, command in commands().items():
        assert command.help and all(each.help for each in command.params), name
        options = (each for each in command.params if each.param_type_name == "option")
        assert all(option.opts[0] in reference[name] for option in options), name
    assert "kion split SOURCE --out DIR [OPTIONS]" in reference["kion split"]
    assert re.search(r"--board .public.private.*default: private", reference["kion score"])


def test_the_model_reference_explains_every_model_and_parameter():
    reference = sections(model_reference(), "###")
    assert list(reference) == [*MODELS, *recipe_names()]
    for name in MODELS:
        model = model_description(name)
        assert model.summary and all(each.meaning for each in model.parameters), name
        assert all(f"| `{each.name}` |" in reference[name] for each in model.parameters), name
    assert "| `regularisation` | `auto` | The L2 penalty" in reference["ease"]
    assert "<https://arxiv.org/abs/1905.03375>" in reference["ease"]


def test_each_setting_feature_group_and_variable_is_documented():
    packages = ("kit", "scorer", "baselines", "server", "cli")
    source = "\n".join(
        path.read_text(encoding="utf-8")
        for each in packages
        for path in (ROOT / each).rglob("*.py")
    )
    names = [
        *ContestSettings.model_fields,
        *Manifest.model_fields,
        *GROUPS,
        *re.findall(r'"(KION_[A-Z_]+)"', source),
    ]
    everything = "\n".join(PAGES.values())
    assert [name for name in names if not re.search(rf"`\[?{name}\b", everything)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link for link in re.findall(r"\]\((docs/[^)#]+\.md)", page("../README.md"))}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_the_russian_guide_has_the_commands_output_and_links_of_the_english_one():
    english, russian = page("guides/participant.md"), page("guides/participant.ru.md")
    assert blocks(english) and blocks(english) == blocks(russian)
    links = re.compile(r"\]\((\.\./[^)]+)\)")
    assert links.findall(english) == links.findall(russian)


@pytest.mark.parametrize("name", GUIDES)
def test_the_guides_commands_mean_the_same_in_every_shell(name):
    # PowerShell reads an unquoted comma as a list, and every shell expands something in quotes.
    plain_command = re.compile(r'kion( [\w./:=-]+| "[^"$`%!\\]+")+')
    lines = [line for block in blocks(page(name), "sh") for line in block.splitlines()]
    assert lines and [line for line in lines if not plain_command.fullmatch(line)] == []


def test_help_loads_no_heavy_library():
    code = "import sys, kion_cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "typer" in loaded.stdout.split()
    assert not {"numpy", "polars", "pydantic", "fastapi", "httpx"} & set(loaded.stdout.split())


def words_of(line):
    """A line without its numbers, codes and table rules, which differ between runs and systems."""
    return " ".join(re.sub(r"\S*\d\S*", "0", re.sub(r"[─|]|[-+]{3,}", " ", line)).split())


def missing_output(text, printed):
    """The lines of a page's `text` blocks that were not printed. "…" stands for any text."""
    # The server's request log shares the terminal, and may land in the middle of a line.
    printed = re.sub(r"\d{4}-\d\d-\d\d \S+ 127\.0\.0\.1 .*\n", "", printed)
    printed_lines = [words_of(line) for line in printed.splitlines()]
    missing = []
    for line in "".join(blocks(text, "text")).splitlines():
        pattern = re.escape(words_of(line)).replace("…", ".*")
        if not any(re.fullmatch(pattern, each) for each in ["", *printed_lines]):
            missing.append(line)
    return missing


def test_shown_output_may_differ_in_numbers_but_not_in_words():
    text = "```text\nEntry 1: map@10   0.5\nWrote …\nAttempts left: 4.\n```\n"
    printed = "Entry 22: map@10 0.125\nWrote a.csv\nTries left: 4.\n"
    assert missing_output(text, printed) == ["Attempts left: 4."]


def follow_guide(name, folder, setup=""):
    assert blocks(page(name), "text")
    assert missing_output(page(name), follow(setup + page(name), folder)) == []


@pytest.mark.slow
def test_the_organisers_guide(tmp_path):
    follow_guide("guides/organiser.md", tmp_path)
    assert "Red" in (tmp_path / "results.csv").read_text(encoding="utf-8")


CONTEST = """```sh
kion simulate --scale 0.01 --out log
kion split log --out contest
kion admin add-team contest Red
kion serve contest
```
"""


@pytest.mark.slow
def test_the_participants_guide(tmp_path):
    follow_guide("guides/participant.md", tmp_path, setup=CONTEST)
    assert (tmp_path / "mine.html").exists()


@pytest.mark.slow
def test_the_course_guide(tmp_path):
    import polars as pl

    follow_guide("guides/course.md", tmp_path)
    grades = pl.read_excel(tmp_path / "grades.xlsx")
    assert grades["name", "hw1"].rows() == [("Ann Lee", 0), ("Bo Wu", 0)]


@pytest.mark.slow
@pytest.mark.parametrize("holdout", [False, True])
def test_own_models_run_on_a_log_unlike_kions(tmp_path, holdout):
    split(planted_log().interactions, tmp_path / "contest", SplitOptions(holdout=holdout))
    (tmp_path / "contest" / "release").rename(tmp_path / "release")
    printed = follow(page("how-to/own-models.md"), tmp_path)
    assert "fresh.py:Fresh" in printed and "logistic.py:Logistic" in printed


@pytest.mark.slow
def test_movietweetings_goes_from_its_raw_file_to_a_board(tmp_path, real_data):
    printed = follow(page("how-to/real-logs.md"), tmp_path)
    board = printed[printed.index("Public leaderboard") :]
    assert all(f"{name} (baseline)" in board for name in ("popular", "itemknn", "blend"))


@pytest.fixture
def built_site(tmp_path):
    """The address of the documentation site, built in strict mode."""
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_the_site_searches_in_both_languages_and_loads_nothing_from_other_hosts(built_site):
    from playwright.sync_api import expect, sync_playwright

    chromium = need("Chromium", shutil.which("chromium") or shutil.which("chromium-browser"))
    requested = []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.context.on("request", lambda request: requested.append(request.url))
        for query, found in (("бэктест", "participant.ru"), ("unpicked", "commands")):
            tab.goto(built_site)
            tab.get_by_role("textbox", name="Search").press_sequentially(query)
            result = tab.locator(f".md-search-result a[href*='{found}']").first
            expect(result).to_be_visible(timeout=30_000)
    assert [url for url in requested if not url.startswith(built_site)] == []
