"""Small simulated logs with a planted pattern, in which popularity tells nothing."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

from kion_kit.manifest import Columns, HoldoutRule, Manifest
from kion_kit.release import Release, cut_before

GENRES = ["jazz", "horror", "cooking", "football", "space", "poetry"]
PER_GENRE = 20
START = datetime(2024, 1, 1)
WEEKS = 6
RING = 20


def genre_of(ids):
    return np.asarray(ids) % len(GENRES)


@cache
def planted_log(repeats=False, profiles=True, seed=0):
    """Each user sees items of one genre, and now and then another, which they rate low."""
    random = np.random.default_rng(seed)
    n_users, n_items = 600, len(GENRES) * PER_GENRE
    rows = []
    for user in range(n_users):
        own = random.permutation(np.arange(genre_of(user), n_items, len(GENRES)))
        size = random.choice([2, 3, 8, 12, 14])
        items = random.choice(own[:3], size) if repeats else own[:size]
        stray = (own[0] + random.integers(1, len(GENRES))) % n_items
        ratings = [(item, 9) for item in items] + [(stray, 2)] * int(size > 3)
        for item, rating in ratings:
            seen = START + timedelta(minutes=int(random.integers(WEEKS * 7 * 24 * 60)))
            rows.append((user, int(item), seen, rating))
    events = pl.DataFrame(rows, ["user_id", "item_id", "time", "rating"], orient="row")
    names = np.array(GENRES)
    users = pl.DataFrame({"user_id": range(n_users)})
    if profiles:
        taste = names[genre_of(range(n_users))]
        users = users.with_columns(club=pl.Series(taste), title="my " + pl.Series(taste) + " list")
    genres = pl.Series(names[genre_of(range(n_items))])
    number = pl.int_range(n_items, eager=True)
    items = pl.DataFrame(
        {
            "item_id": number,
            "title": "Work " + number.cast(pl.String),
            "genres": genres,
            "artist": "band " + (number % (len(GENRES) * 5)).cast(pl.String),
        }
    )
    return Release(
        Manifest(simulated=True, boards="users", columns=Columns(time="time", rating="rating")),
        events.with_columns(pl.col("time").cast(pl.Datetime("ms"))),
        users,
        items,
        pl.Series("user_id", [], pl.Int64),
    )


@cache
def ordered_log():
    """Users walk six steps round a ring of items, in either direction.

    Which way a user is going shows only in the order of their items, and not in the set of them.
    It returns the release, and each user's next item.
    """
    random = np.random.default_rng(0)
    n_users = 400
    firsts, directions = random.integers(RING, size=n_users), random.choice([-1, 1], n_users)
    users, steps = np.divmod(np.arange(n_users * 6), 6)
    items = (firsts[users] + directions[users] * steps) % RING
    events = pl.DataFrame({"user_id": users, "item_id": items, "position": steps})
    rules = Manifest(holdout=HoldoutRule(), columns=Columns(position="position"))
    user_ids, item_ids = (events[name].unique().sort() for name in ("user_id", "item_id"))
    release = Release(rules, events, user_ids.to_frame(), item_ids.to_frame(), user_ids)
    return release, (firsts + directions * 6) % RING


def planted_holdout(**options):
    return cut_before(planted_log(**options), START + timedelta(weeks=WEEKS), 1, 1)
