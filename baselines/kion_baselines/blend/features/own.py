"""A participant's own features: functions from frames to a frame of numbers.

A function gets only what was known at its cut-off, so it cannot leak the labels.
"""

import inspect
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from kion_baselines.blend.features.group import Columns
from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.runtime.user_code import names_in
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER, among

FeatureFunction = Callable[..., Any]

_ARGUMENTS = ("interactions", "users", "items", "candidates", "cutoff")
# Blocks of users are scored in parallel, and a participant's code need not be thread-safe.
_ONE_CALL_AT_A_TIME = threading.RLock()


def cutoff_of(history: History) -> datetime | None:
    """The time at which the history ends, or None if the log is cut by holding items out."""
    return history.release.end if history.timed and not history.release.manifest.holdout else None


def load_function(feature: str | FeatureFunction) -> FeatureFunction:
    """The function itself, or the one that `file.py:function` or `module:function` names."""
    function: Any = feature
    if isinstance(feature, str):
        place, _, name = feature.rpartition(":")
        if not callable(function := names_in(place).get(name)):
            raise KionError(f"{place} has no function called {name!r}.")
    try:
        inspect.signature(function).bind(*_ARGUMENTS)
    except TypeError as error:
        raise _error(function, f"must take the arguments ({', '.join(_ARGUMENTS)}).") from error
    return function


@dataclass(frozen=True)
class OwnFeatures:
    """What the functions returned for the candidates of some users."""

    users: Codes
    keys: np.ndarray
    """One number for each (user, item) pair, in ascending order."""
    values: dict[str, Floats]
    """For each feature, its value at each key."""
    item_features: list[str]
    """The features that depend on the item alone."""

    @classmethod
    def compute(
        cls, functions: Sequence[FeatureFunction], history: History, users: Codes, pairs: Pairs
    ) -> "OwnFeatures":
        """Call each function once, with all of these candidates."""
        keys = np.sort(_keys(history, users, pairs))
        user_ids = history.user_ids.ids.gather(keys // history.n_items)
        item_ids = history.item_ids.ids.gather(keys % history.n_items)
        candidates = pl.DataFrame({USER: user_ids, ITEM: item_ids})
        values: dict[str, Floats] = {}
        item_features = []
        for function in functions:
            frame = _checked(function, _call(function, history, users, candidates), candidates)
            ids = [name for name in (USER, ITEM) if name in frame.columns]
            joined = candidates.join(frame, on=ids, how="left", maintain_order="left")
            for column in joined.drop(USER, ITEM):
                if column.name in values:
                    raise _error(function, f"returned {column.name!r}, as another does. Rename it.")
                values[column.name] = column.to_numpy()
                if ids == [ITEM]:
                    item_features.append(column.name)
        return cls(users, keys, values, item_features)

    def covers(self, users: Codes) -> bool:
        return bool(np.isin(users, self.users).all())

    def columns(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        """Yield each feature's value for each pair, or NaN where it was not computed."""
        if not len(self.keys):
            return
        wanted = _keys(history, users, pairs)
        places = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
        found = self.keys[places] == wanted
        for name, values in self.values.items():
            yield name, np.where(found, values[places], np.nan)

    def check_names(self, taken: Iterable[str]) -> None:
        if clashes := sorted(self.values.keys() & taken):
            raise KionError(
                f"Your feature {clashes[0]!r} has the name of one of the blend's own columns. "
                f"Rename it, for example to 'my_{clashes[0]}'."
            )


def _keys(history: History, users: Codes, pairs: Pairs) -> np.ndarray:
    return users.astype(np.int64)[pairs.rows] * history.n_items + pairs.items


def _call(
    function: FeatureFunction, history: History, users: Codes, candidates: pl.DataFrame
) -> Any:
    release = history.release
    # A label window's user table lists everyone who will come in that window. The function may
    # see only the users who came before it, and those whom it is asked about.
    known = history.user_ids.ids.gather(np.union1d(np.arange(history.n_hot), users))
    user_table = release.users.filter(among(release.users[USER], known))
    tables = (release.interactions, user_table, release.items, candidates)
    with _ONE_CALL_AT_A_TIME:
        # Clones share their data, but adding or dropping a column in place does not reach ours.
        return function(*(table.clone() for table in tables), cutoff_of(history))


def _checked(function: FeatureFunction, result: Any, candidates: pl.DataFrame) -> pl.DataFrame:
    """The result as a frame with unique ids of the release's types, and float32 features."""
    frame = _as_polars(function, result)
    ids = [name for name in (USER, ITEM) if name in frame.columns]
    if not ids or len(ids) == frame.width:
        raise _error(
            function,
            f"must return {USER}, {ITEM} or both, and at least one column of numbers. "
            f"It returned the columns {frame.columns}.",
        )
    types = {name: candidates.schema.get(name, pl.Float32()) for name in frame.columns}
    for name, dtype in frame.schema.items():
        if frame[name].count() == 0:
            continue
        if name not in ids and not (dtype.is_numeric() or dtype == pl.Boolean):
            raise _error(function, f"returned {name!r} as {dtype}. Convert it to numbers.")
        is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
        if name in ids and not (is_text if types[name] == pl.String else dtype.is_integer()):
            raise _error(function, f"returned {name} as {dtype}, but those ids are {types[name]}.")
    frame = frame.cast(pl.Schema(types), strict=False).drop_nulls(ids)
    if frame.n_unique(ids) < frame.height:
        repeated = frame.select(ids).filter(pl.struct(ids).is_duplicated()).row(0, named=True)
        raise _error(function, f"returned several rows for {repeated}. Aggregate them into one.")
    return frame


def _as_polars(function: FeatureFunction, result: Any) -> pl.DataFrame:
    if isinstance(result, pl.DataFrame | pl.LazyFrame):
        return result.lazy().collect()
    import pandas as pd

    if not isinstance(result, pd.DataFrame):
        kind = type(result).__name__
        raise _error(function, f"must return a Polars or pandas DataFrame, but returned {kind}.")
    # After a pandas groupby, the ids are in the index.
    ids_in_index = any(name in (USER, ITEM) and name not in result for name in result.index.names)
    try:
        return pl.from_pandas(result.reset_index(drop=not ids_in_index))
    except (TypeError, ValueError) as error:
        raise _error(function, f"returned a frame that Polars cannot read: {error}") from error


def _error(function: FeatureFunction, problem: str) -> KionError:
    return KionError(f"The feature function {getattr(function, '__name__', function)} {problem}")
