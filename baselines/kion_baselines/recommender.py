"""The entry points for Python: fit a model, and get its lists."""

from typing import Any

import polars as pl

from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.prediction import predict
from kion_baselines.registry import create
from kion_kit.release import Release


def recommend(model: str | Model, release: Release, /, **parameters: Any) -> pl.DataFrame:
    """Fit a model or recipe on a release and return its submission; `.to_pandas()` converts it."""
    fitted = create(model, **parameters)
    history = History(release)
    fitted.fit(history)
    return predict(fitted, history)
