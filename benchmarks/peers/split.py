"""The same release and labels by pandas and RecTools' TimeRangeSplitter: `split.py LOG OUT`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from rectools import Columns
from rectools.dataset import Interactions
from rectools.model_selection import TimeRangeSplitter

source, out = map(Path, sys.argv[1:])
release, hidden = out / "release", out / "hidden"
release.mkdir(parents=True)
hidden.mkdir()

log = pd.read_csv(source / "interactions.csv", parse_dates=["last_watch_dt"])
users, items = pd.read_csv(source / "users.csv"), pd.read_csv(source / "items.csv")

events = log[Columns.UserItem].assign(**{Columns.Datetime: log["last_watch_dt"], Columns.Weight: 1})
splitter = TimeRangeSplitter(
    "7D", n_splits=2, filter_cold_users=False, filter_cold_items=False, filter_already_seen=False
)
(train_rows, public_rows, _), (_, private_rows, _) = splitter.split(Interactions(events))

real_ids = log["user_id"].unique()
pseudonyms = pd.Series(np.random.default_rng().permutation(len(real_ids)), index=real_ids)
log["user_id"] = log["user_id"].map(pseudonyms)
users = users[users["user_id"].isin(real_ids)]
users = users.assign(user_id=users["user_id"].map(pseudonyms))

train = log.iloc[train_rows].sort_values(["user_id", "last_watch_dt"])
boards = {"public": log.iloc[public_rows], "private": log.iloc[private_rows]}
labels = pd.concat(
    rows[Columns.UserItem].drop_duplicates().assign(board=board) for board, rows in boards.items()
)
last_week = train["last_watch_dt"] > train["last_watch_dt"].max() - pd.Timedelta("7D")
popular = train.loc[last_week, "item_id"].value_counts().index[:10].tolist()
sample = pd.DataFrame({"user_id": np.sort(labels["user_id"].unique()), "item_id": str(popular)})

train.to_csv(release / "interactions.csv", index=False)
users.sort_values("user_id").to_csv(release / "users.csv", index=False)
items[items["item_id"].isin(train["item_id"])].to_csv(release / "items.csv", index=False)
sample.to_csv(release / "sample_submission.csv", index=False)
labels.to_csv(hidden / "labels.csv", index=False)
pseudonyms.to_csv(hidden / "user_ids.csv")
