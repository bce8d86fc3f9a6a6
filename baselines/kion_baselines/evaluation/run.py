"""One run of a model on a release: its submission, and a record of how that came about."""

from dataclasses import asdict, dataclass
from functools import cached_property
from platform import python_version
from typing import Any

import polars as pl

from kion_baselines.blend.pipeline import Blend
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.prediction import predict
from kion_baselines.runtime.cache import library_versions
from kion_baselines.runtime.timing import Cost, recording, stage
from kion_baselines.validation.cuts import Validation, validate, validation_cuts
from kion_baselines.validation.tuning import fit_tuned
from kion_kit.release import Release
from kion_scorer.evaluation import Evaluator
from kion_scorer.intervals import Score


@dataclass(frozen=True)
class Run:
    name: str
    model: Model
    history: History
    submission: pl.DataFrame
    validation: Validation | None
    costs: dict[str, Cost]

    @cached_property
    def evaluator(self) -> Evaluator:
        assert self.validation is not None
        return self.validation.evaluator()

    @cached_property
    def validation_score(self) -> Score | None:
        """The leading metric, with its interval and its number of users."""
        if self.validation is None:
            return None
        return self.evaluator.estimate(self.validation.lists).summary()

    def record(self) -> dict[str, Any]:
        """What is needed to repeat the run and to judge it."""
        validation, score = self.validation, self.validation_score
        return {
            "model": self.name,
            "seed": self.model.config.seed,
            "config": self.model.config.model_dump(mode="json", fallback=repr),
            "chosen": self.model.chosen,
            "versions": {"python": python_version(), **library_versions()},
            "data": {
                "fingerprint": self.history.fingerprint,
                "simulated": self.history.release.manifest.simulated,
                "events": len(self.history.items),
                "half_life": self.history.half_life,
                "repeat_share": self.history.repeat_share,
                "repeats": self.model.repeats(self.history),
            },
            "validation": validation and self.evaluator.score(validation.lists)["public"],
            "validation_score": score and asdict(score),
            "stages": {name: asdict(cost) for name, cost in self.costs.items()},
        }


def run_model(name: str, unfitted: Model, release: Release, *, validated: bool = True) -> Run:
    """Fit, predict and validate. A blend validates as it fits; any other model is fitted again."""
    with recording() as costs:
        with stage("Coding the log"):
            history = History(release)
        cuts = validation_cuts(history, unfitted.config.seed)
        del release  # The history holds a sorted copy.
        with stage("Fitting, in all"):
            model = fit_tuned(unfitted, history, cuts)
        submission = predict(model, history)
    validation = model.validation if isinstance(model, Blend) else None
    chosen = {} if isinstance(model, Blend) else model.chosen
    if validated and validation is None:
        with recording() as more, stage("Validating"):
            validation = validate(unfitted.with_parameters(**chosen), cuts[0])
        costs["Validating"] = more["Validating"]
    return Run(name, model, history, submission, validation, costs)
