"""A release as RecTools wants it."""

from pathlib import Path

import pandas as pd
from rectools import Columns
from rectools.dataset import Dataset


def read_release(folder):
    """The dataset, the hot target users and the cold ones."""
    events = pd.read_csv(Path(folder) / "interactions.csv", usecols=[0, 1, 2])
    events[Columns.Datetime] = pd.to_datetime(events.pop(events.columns[2]), format="ISO8601")
    events[Columns.Weight] = 1.0
    targets = pd.read_csv(Path(folder) / "sample_submission.csv", usecols=[0])[Columns.User]
    hot = targets.isin(events[Columns.User])
    return Dataset.construct(events), targets[hot].to_numpy(), targets[~hot].to_numpy()
