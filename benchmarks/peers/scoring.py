"""Score a submission as people do today. Prints the best time and the MAP@k as JSON.

scoring.py rectools|loop SUBMISSION K LABELS...
"""

import csv
import json
import sys
import time
from pathlib import Path

import pandas as pd


def with_rectools(path, k, boards):
    from rectools.metrics import MAP

    def score():
        lists = pd.read_csv(path)
        lists["item_id"] = lists["item_id"].map(json.loads)
        rows = lists.explode("item_id").astype("int64")
        rows["rank"] = rows.groupby("user_id").cumcount() + 1
        return [MAP(k).calc(rows, labels) for labels in boards]

    return score


def with_a_loop(path, k, boards):
    wanted = [labels.groupby("user_id")["item_id"].agg(set).to_dict() for labels in boards]

    def score():
        totals = [0.0] * len(wanted)
        with path.open(newline="") as file:
            rows = csv.reader(file)
            next(rows)
            for user, cell in rows:
                items = json.loads(cell)
                if len(set(items)) < len(items) or len(items) > k:
                    raise ValueError(f"a bad list for {user}")
                for board, labels in enumerate(wanted):
                    if relevant := labels.get(int(user)):
                        hits = 0
                        for rank, item in enumerate(items, start=1):
                            if item in relevant:
                                hits += 1
                                totals[board] += hits / rank / len(relevant)
        return [total / len(labels) for total, labels in zip(totals, wanted, strict=True)]

    return score


if __name__ == "__main__":
    way, submission, k, *label_files = sys.argv[1:]
    prepare = {"rectools": with_rectools, "loop": with_a_loop}[way]
    score = prepare(Path(submission), int(k), [pd.read_csv(file) for file in label_files])
    times = []
    for _ in range(3):
        started = time.perf_counter()
        scores = score()
        times.append(time.perf_counter() - started)
    print(json.dumps({"seconds": min(times), "map": scores}))
