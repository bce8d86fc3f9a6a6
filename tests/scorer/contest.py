"""Small contests in memory, and the naive definition of every metric."""

import math
from itertools import combinations
from statistics import fmean

import numpy as np
import polars as pl

from kion_kit.manifest import Manifest
from kion_kit.release import Release
from kion_kit.release.roster import Roster


def roster(users, items, **rules):
    """Every third user is cold, and an item is the more popular the earlier it is listed."""
    counts = pl.DataFrame({"item_id": items, "count": range(len(items), 0, -1)}).sort("item_id")
    hot = np.arange(len(users)) % 3 != 2
    return Roster(Manifest(**rules), pl.Series("user_id", users).sort(), hot, counts)


def lists_frame(lists):
    return pl.DataFrame({"user_id": list(lists), "item_id": list(lists.values())})


def labels_frame(labels, graded=False):
    rows = [(user, item, float(gain)) for user in labels for item, gain in labels[user].items()]
    frame = pl.DataFrame(rows, schema=["user_id", "item_id", "rating"], orient="row")
    return frame if graded else frame.drop("rating")


def random_contest(seed, users, items, k, short=False, graded=False):
    """Lists, and labels as a gain by user and item. Both hold unpublished items too."""
    random = np.random.default_rng(seed)

    def some(size):
        return random.permutation(items + 3)[:size].tolist()

    lists = {user: some(random.integers(1, k + 1) if short else k) for user in range(users)}
    labels = {
        user: {
            item: random.integers(1, 6) if graded else 1
            for item in some(random.integers(1, 2 * k + 2))
        }
        for user in range(users)
        if user == 0 or random.random() < 0.8
    }
    return lists, labels


def random_release(seed, users, items, k):
    """Some users are cold, some events repeat, and the last two items have no event."""
    random = np.random.default_rng(seed)
    events = pl.DataFrame(
        {
            "user_id": random.integers(1, users + 5, 4 * users),
            "item_id": random.geometric(3 / items, 4 * users) % (items - 2),
        }
    )
    user_ids = pl.DataFrame({"user_id": range(users)})
    item_ids = pl.DataFrame({"item_id": range(items)})
    return Release(Manifest(k=k), events, user_ids, item_ids, user_ids["user_id"])


def naive_beyond_accuracy(items, events):
    """Novelty, diversity and popularity bias of one list. `events` are (user, item) pairs."""
    all_users = len({user for user, _ in events})
    users = [{user for user, seen in events if seen == item} for item in items]
    distances = [
        1 - len(a & b) / math.sqrt(len(a) * len(b)) if a and b else 1
        for a, b in combinations(users, 2)
    ]
    return (
        fmean(-math.log2(max(1, len(each)) / all_users) for each in users),
        fmean(distances) if distances else 0,
        fmean(sum(seen == item for _, seen in events) for item in items),
    )


def naive_scores(lists, labels, k, catalogue, denominator="relevant"):
    def dcg(gains):
        return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains[:k], start=1))

    users, pair_ranks = [], []
    for user, gains in labels.items():
        ranks = [rank for rank, item in enumerate(lists[user][:k], start=1) if item in gains]
        precisions = sum(nth / rank for nth, rank in enumerate(ranks, start=1))
        pair_ranks += ranks
        users.append(
            {
                "map_relevant": precisions / len(gains),
                "map_min": precisions / min(len(gains), k),
                "ndcg": dcg([gains.get(item, 0) for item in lists[user]])
                / dcg(sorted(gains.values(), reverse=True)),
                "recall": len(ranks) / len(gains),
                "precision": len(ranks) / k,
                "hit_rate": float(bool(ranks)),
                "mrr": 1 / ranks[0] if ranks else 0,
            }
        )
    scores = {name: sum(user[name] for user in users) / len(users) for name in users[0]}
    pairs = sum(map(len, labels.values()))
    scores["map"] = scores.pop(f"map_{denominator}")
    scores["pooled_recall"] = len(pair_ranks) / pairs
    scores["pair_mrr"] = sum(1 / rank for rank in pair_ranks) / pairs
    listed = {item for user in labels for item in lists[user][:k]}
    scores["coverage"] = len(listed & set(catalogue)) / len(catalogue)
    return {f"{name}@{k}": value for name, value in scores.items()}
