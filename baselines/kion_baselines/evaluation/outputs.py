"""The files that `baseline` and `backtest` leave."""

import json
from pathlib import Path
from typing import Any

import tomli_w

from kion_baselines.evaluation.comparison import Backtest
from kion_baselines.evaluation.run import Run
from kion_baselines.model import Model
from kion_baselines.runtime.user_code import beside, read_toml
from kion_kit.errors import KionError
from kion_kit.release import Release
from kion_kit.submission import write_submission
from kion_kit.support.files import staged


def _write_text(path: Path, text: str) -> Path:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return path


def write_run(run: Run, out: Path, report: bool) -> list[Path]:
    """The submission, and beside it the record and the report."""
    write_submission(run.submission, out)
    stem = out.with_name(out.name.removesuffix(".gz")).stem
    written = [
        out,
        _write_text(out.with_name(f"{stem}.run.json"), json.dumps(run.record(), indent=2) + "\n"),
    ]
    if report:
        from kion_baselines.evaluation.run_report import run_report

        written.append(_write_text(out.with_name(f"{stem}.report.html"), run_report(run)))
    return written


def refuse_replacing_a_recipe(path: Path) -> None:
    if path.exists() and "model" not in read_toml(path):
        raise KionError(f"{path} exists, and `kion tune` did not write it. Choose another --out.")


def write_parameters(model: str, parameters: dict[str, Any], path: Path) -> None:
    """A TOML file that `create` takes in place of the model's name."""
    if model.lower().endswith(".toml") and "model" in (earlier := read_toml(Path(model))):
        # One file of parameters may not name another, so the earlier one's content is copied.
        parameters = earlier.get("parameters", {}) | parameters
        model = beside(Path(model), earlier["model"])
    if ".py:" in model.lower() or model.lower().endswith(".toml"):
        model = str(Path(model).absolute())
    values = {name: "none" if value is None else value for name, value in parameters.items()}
    _write_text(path, tomli_w.dumps({"model": model, "parameters": values}))


def write_backtest(result: Backtest, path: Path) -> None:
    from kion_baselines.evaluation.backtest_report import backtest_report

    _write_text(path, backtest_report(result))


def write_export(recipe: Model, release: Release, folder: Path) -> None:
    """Parquet parts under `training/` and `targets/`."""
    from kion_baselines.blend.export import Export

    export = Export(recipe, release)
    with staged(folder) as draft:
        for name, frames in (("training", export.training()), ("targets", export.targets())):
            (draft / name).mkdir(parents=True)
            for number, frame in enumerate(frames):
                frame.write_parquet(draft / name / f"{number:05}.parquet")
