"""`--user-part I/N`: one of N disjoint shares of a log's users."""

import hashlib

import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import USER, among, distinct_ids


def in_user_part(events: pl.DataFrame, part: str | None) -> pl.DataFrame:
    """The events of the part's users, or all events if there is no `part`.

    The hash has no key and reads the id alone, so a user is in the same part in every split, and
    the part is independent of the secret that decides boards and holdouts.
    """
    if part is None:
        return events
    number, count = map(int, part.split("/"))
    users = distinct_ids(events[USER])
    # Polars' own hash may change between its versions.
    digests = (hashlib.sha256(str(user).encode()).digest() for user in users)
    chosen = users.filter([int.from_bytes(digest) % count == number - 1 for digest in digests])
    if chosen.is_empty():
        raise KionError(f"No user is in --user-part {part}. Use fewer parts.")
    return events.filter(among(events[USER], chosen))
