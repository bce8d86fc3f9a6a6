"""`kion baseline`, `kion backtest` and `kion models`."""

import json
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kion_cli.commands.split import Publish
from kion_cli.source_options import with_source_options

if TYPE_CHECKING:
    from kion_kit.reading.source import SourceOptions

Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The random seed.")]
Textbook = Annotated[
    bool,
    typer.Option(
        "--textbook",
        help="Run the algorithm as published, without our popularity prior or changes.",
    ),
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Spread the work over this Ray cluster, or over `local`."),
]


def parse_value(text: str) -> Any:
    """Values are TOML, so `3`, `true` and `["a"]` have their types; other words are text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return None if text.lower() == "none" else text


def parse_parameters(pairs: list[str] | None) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise typer.BadParameter(f"{pair!r} is not KEY=VALUE.", param_hint="--param")
        parameters[key] = parse_value(text)
    return parameters


def _common(seed: int, textbook: bool) -> dict[str, Any]:
    """The parameters that options set for every model. A recipe's own `textbook` is left alone."""
    return {"seed": seed} | ({"textbook": True} if textbook else {})


def baseline(
    model: Annotated[str, typer.Argument(help="A model, a recipe, a .toml file or file.py:Class.")],
    release: Annotated[str, typer.Argument(help="A release folder, or kion for the real data.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The submission to write.")],
    param: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Set one of its parameters.")
    ] = None,
    seed: Seed = 0,
    textbook: Textbook = False,
    report: Annotated[
        bool, typer.Option(help="Validate on the last training window, and write an HTML report.")
    ] = True,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write a recipe's candidates and features there."),
    ] = None,
    ray: Ray = None,
) -> None:
    """Fit a model or recipe on a release, and write its submission with a record of the run."""
    from kion_baselines import create
    from kion_baselines.evaluation import outputs
    from kion_baselines.evaluation.run import run_model
    from kion_baselines.runtime.workers import cluster
    from kion_cli.model_listing import choices_by_source
    from kion_kit.release import Release
    from kion_kit.release.outputs import check_places

    unfitted = create(model, **_common(seed, textbook) | parse_parameters(param))
    check_places(release, out, export)
    with cluster(ray):
        if export is not None:
            outputs.write_export(unfitted, Release.load(release), export)
        run = run_model(model, unfitted, Release.load(release), validated=report)
    written = outputs.write_run(run, out, report)
    if run.model.chosen:
        typer.echo(f"Chosen on validation: {choices_by_source(run.model.chosen)}", err=True)
    if score := run.validation_score:
        manifest = run.history.release.manifest
        simulated = ", on simulated data" * manifest.simulated
        typer.echo(f"Validation {manifest.metric_label}: {score.describe()}{simulated}")
    typer.echo(f"Wrote {', '.join(map(str, written))}", err=True)


@with_source_options
def backtest(
    source: Annotated[str, typer.Argument(help="A release, or a log that `split` could read.")],
    options: "SourceOptions",
    models: Annotated[
        str, typer.Option(metavar="A,B", help="Models or recipes, joined by commas.")
    ] = "popular,itemknn,blend",
    folds: Annotated[int, typer.Option(min=1, max=1000, help="How many windows to score.")] = 3,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL.KEY=VALUE", help="Set a parameter of one of the models."),
    ] = None,
    seed: Seed = 0,
    textbook: Textbook = False,
    depths: Annotated[
        bool, typer.Option("--depths", help="Also score longer lists, at depths from 5 to 500.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML page with plots.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON a model.")] = False,
    publish: Publish = None,
    ray: Ray = None,
) -> None:
    """Compare models on rolling windows, beside the strongest simple rule."""
    import kion_baselines
    from kion_baselines.evaluation import outputs
    from kion_baselines.runtime.workers import cluster
    from kion_cli.backtest_tables import print_backtest
    from kion_cli.log_reading import read_for_backtest
    from kion_kit.release.outputs import check_places
    from kion_scorer.evaluation import DEPTHS

    given: dict[str, dict[str, Any]] = {
        name.strip(): {} for name in models.split(",") if name.strip()
    }
    for key, value in parse_parameters(param).items():
        name = max((name for name in given if key.startswith(f"{name}.")), key=len, default=None)
        if name is None:
            raise typer.BadParameter(
                f"{key} does not start with one of --models.", param_hint="--param"
            )
        given[name][key.removeprefix(f"{name}.")] = value
    created = {
        name: kion_baselines.create(name, **_common(seed, textbook) | each)
        for name, each in given.items()
    }
    check_places(source, report)
    log = read_for_backtest(source, options, tuple(publish or ()), seed)
    with cluster(ray):
        result = kion_baselines.backtest(
            log, created, folds, end=options.end, seed=seed, depths=DEPTHS if depths else ()
        )
    if as_json:
        for record in result.records():
            typer.echo(json.dumps(record))
    else:
        print_backtest(result)
    if report is not None:
        outputs.write_backtest(result, report)


def models(
    name: Annotated[str | None, typer.Argument(help="Show only this model or recipe.")] = None,
) -> None:
    """List the models with their parameters, and the recipes."""
    from kion_cli.model_listing import describe, describe_all

    typer.echo(describe(name) if name else describe_all())
