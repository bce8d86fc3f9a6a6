"""RecTools' and ranx's metrics as JSON, under our names.

metrics.py LONG_TABLE K LABELS
"""

import json
import sys

import pandas as pd
import ranx
from rectools import metrics


def by_user(frame, values):
    rows = frame.astype({"user_id": str, "item_id": str}).assign(value=values)
    return {
        user: dict(zip(own["item_id"], own["value"].tolist(), strict=True))
        for user, own in rows.groupby("user_id")
    }


rows, k, labels = pd.read_csv(sys.argv[1]), int(sys.argv[2]), pd.read_csv(sys.argv[3])
rows = rows[rows["user_id"].isin(labels["user_id"])]
in_rectools = {
    "map": metrics.MAP(k),
    "ndcg": metrics.NDCG(k, divide_by_achievable=True),
    "recall": metrics.Recall(k),
    "precision": metrics.Precision(k),
    "hit_rate": metrics.HitRate(k),
    "mrr": metrics.MRR(k),
}
run = ranx.Run(by_user(rows, 1 / rows["rank"]))
names = [f"{name}@{k}" for name in in_rectools]
answers = {
    "rectools": {f"{name}@{k}": each.calc(rows, labels) for name, each in in_rectools.items()},
    "ranx": ranx.evaluate(ranx.Qrels(by_user(labels, 1)), run, names),
    "ranx graded": ranx.evaluate(
        ranx.Qrels(by_user(labels, labels["rating"].astype(int))), run, names
    ),
}
print(json.dumps(answers))
