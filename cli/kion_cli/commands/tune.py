"""`kion tune`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kion_cli.commands.baselines import Seed, parse_parameters, parse_value


def tune(
    model: Annotated[str, typer.Argument(help="A model, a recipe, a .toml file or file.py:Class.")],
    release: Annotated[str, typer.Argument(help="A release folder, or kion for the real data.")],
    trials: Annotated[
        int, typer.Option(min=1, max=100_000, help="How many trials, with those of earlier runs.")
    ] = 30,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The TOML file to write, for `kion baseline`.")
    ] = Path("tuned.toml"),
    param: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Keep a parameter at this value.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,C", help="Search a parameter among these values."),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Search a model's parameters with Optuna. Run it again to resume or to add trials."""
    from kion_baselines import History
    from kion_baselines.evaluation import outputs, study
    from kion_cli.model_listing import describe_choices
    from kion_kit.release import Release
    from kion_kit.release.outputs import check_places

    if out.suffix.lower() != ".toml":
        raise typer.BadParameter("the name must end in .toml", param_hint="--out")
    check_places(release, out)
    outputs.refuse_replacing_a_recipe(out)
    fixed = {"seed": seed} | parse_parameters(param)
    history = History(Release.load(release))
    manifest = history.release.manifest

    def describe(trial: study.TrialResult) -> str:
        simulated = ", on simulated data," * manifest.simulated
        score = f"{manifest.metric_label} {trial.score.describe()}{simulated}"
        return f"trial {trial.number}: {score} with {describe_choices(trial.parameters)}"

    out.parent.mkdir(parents=True, exist_ok=True)
    journal = out.with_suffix(".trials.log")
    best = study.tune(
        model,
        history,
        trials,
        journal,
        fixed,
        _choices(vary),
        on_trial=lambda trial: typer.echo(f"Finished {describe(trial)}", err=True),
    )
    del fixed["seed"]
    outputs.write_parameters(model, fixed | best.parameters, out)
    typer.echo(f"Best is {describe(best)}")
    typer.echo(f"Wrote {out}. Use it in place of a model's name in `kion baseline`.", err=True)


def _choices(pairs: list[str] | None) -> dict[str, list[Any]]:
    choices = {}
    for pair in pairs or ():
        key, equals, values = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"{pair!r} is not KEY=A,B,C.", param_hint="--vary")
        choices[key.strip()] = [parse_value(value.strip()) for value in values.split(",")]
    return choices
