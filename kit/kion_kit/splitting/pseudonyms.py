"""Published ids, and every other random choice of a split, keyed by the competition's secret."""

import hashlib
import hmac

import numpy as np
import polars as pl

from kion_kit.ids import IdIndex, typed_ids

SOURCE = "source_id"
IdMap = pl.DataFrame


def seed_of(secret: bytes) -> int:
    return int.from_bytes(hmac.digest(secret, b"cut", "sha256"))


def id_map(ids: pl.Series, secret: bytes | None) -> IdMap:
    """`source_id` beside the published id: a secret permutation of 0..n-1, or else the id itself.

    Both follow from the set of `ids` alone, not from their order or from the type that the
    rest of the log forced on them.
    """
    own = typed_ids(ids)
    order = own.arg_sort()
    published = own.gather(order)
    if secret is not None:
        stream = hashlib.shake_256(hmac.digest(secret, ids.name.encode(), "sha256"))
        keys = np.frombuffer(stream.digest(8 * len(ids)), dtype="<u8")
        published = pl.Series(ids.name, keys.argsort(), dtype=pl.Int64)
    return pl.DataFrame([ids.gather(order).alias(SOURCE), published])


def with_unpublished(known: IdMap, ids: pl.Series, secret: bytes | None) -> IdMap:
    """`known`, and rows for the `ids` that it lacks: items that occur in the labels alone.

    Their pseudonyms have 52 bits, since n, n + 1 and so on could be guessed and probed.
    """
    new = ids.filter(~IdIndex(known[SOURCE]).has(ids)).unique().sort()
    published = typed_ids(new)
    if secret is not None:
        digests = (hmac.digest(secret, f"new {each}".encode(), "sha256") for each in new)
        codes = [(1 << 52) + (int.from_bytes(digest) >> 204) for digest in digests]
        published = pl.Series(ids.name, codes, dtype=pl.Int64)
    added = pl.DataFrame([new.alias(SOURCE), published])
    return pl.concat([known, added], how="vertical_relaxed") if len(new) else known


def renamed(table: pl.DataFrame, mapping: IdMap) -> pl.DataFrame:
    """`table` under the published ids of an id map that has all of its own."""
    source, published = mapping.get_columns()
    if source.equals(published, check_dtypes=True) and source.dtype == table[published.name].dtype:
        return table
    codes = IdIndex(source).exact_codes(table[published.name])
    assert codes.min(initial=0) >= 0
    return table.with_columns(published.gather(codes))
