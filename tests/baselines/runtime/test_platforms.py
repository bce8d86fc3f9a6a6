"""Libraries that some platforms lack, and computers where nothing can be cached."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from kion_baselines import fit
from kion_baselines.runtime import cache, libraries
from kion_baselines.runtime.jit import njit
from kion_kit.errors import KionError
from tests.baselines.planted import planted_holdout
from tests.platforms import pretend_platform

RECIPE = """
label_windows = 1
[sources]
popular = {{ depth = 20 }}
second = {{ model = "{model}", depth = 20 }}
[rankers]
lightgbm = {{ trees = 2 }}
"""


def fit_recipe(folder, model):
    path = folder / "recipe.toml"
    path.write_text(RECIPE.format(model=model))
    return fit(str(path), planted_holdout().release)


@pytest.mark.parametrize(
    ("platform", "model", "module"),
    [("Windows", "lightfm", "lightfm"), ("Intel Mac", "sasrec", "torch")],
)
def test_a_recipe_runs_without_a_source_that_has_no_build(
    monkeypatch, tmp_path, capsys, platform, model, module
):
    pretend_platform(monkeypatch, platform)
    monkeypatch.delitem(sys.modules, module, raising=False)
    monkeypatch.setattr(libraries, "find_spec", lambda name: None)
    blend = fit_recipe(tmp_path, model).model
    assert blend.chosen["sources"] == ["popular"] and blend.reranks
    assert capsys.readouterr().err.count("runs without its source second") == 1


def test_a_recipe_asks_for_a_source_that_can_be_installed(monkeypatch, tmp_path):
    pretend_platform(monkeypatch, "Linux", without=["lightfm"])
    with pytest.raises(KionError, match='pip install "lightfm-next'):
        fit_recipe(tmp_path, "lightfm")


@pytest.mark.parametrize(("platform", "threads"), [("darwin", 1), ("linux", 2)])
def test_lightgbm_has_one_thread_beside_pytorch_on_macos(monkeypatch, tmp_path, platform, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(libraries, "sys", SimpleNamespace(platform=platform, modules={"torch"}))
    (ranker,) = fit_recipe(tmp_path, "history").model.reranker.rankers.values()
    assert f"[num_threads: {threads}]" in ranker.model.model_to_string()


def test_a_function_compiles_where_numba_has_no_folder_for_its_cache(monkeypatch):
    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse_to_write)
    assert njit()(lambda number: number + 1)(2) == 3


def test_the_models_import_where_numba_has_no_folder_for_its_cache():
    code = """
from numba.core.caching import _CacheLocator
def refuse(_): raise PermissionError
_CacheLocator.ensure_cache_path = refuse
import kion_baselines.blend.pipeline
from kion_baselines.models.registry import MODELS, model_class
[model_class(name) for name, place in MODELS.items() if not place.startswith("neural.")]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def refuse_to_write(*_):
    raise PermissionError("Read-only file system")


def test_a_run_goes_on_where_the_cache_cannot_be_written(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KION_CACHE", str(tmp_path / "file" / "cache"))
    cache.prune()
    assert cache.cached(("key",), lambda: 7) == 7
