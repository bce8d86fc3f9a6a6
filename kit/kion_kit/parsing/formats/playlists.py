"""Spotify's Million Playlist slices: each playlist is a user, and each track an item."""

import re

import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER
from kion_kit.parsing.formats.archives import SourceFile
from kion_kit.parsing.formats.columns import POSITION
from kion_kit.parsing.formats.table_start import HEAD_BYTES
from kion_kit.parsing.formats.typed_formats import json_problem
from kion_kit.support.progress import progress

_TRACK = {
    "pos": pl.Int64,
    "track_uri": pl.String,
    "track_name": pl.String,
    "artist_name": pl.String,
    "artist_uri": pl.String,
    "album_name": pl.String,
    "duration_ms": pl.Int64,
}
_PLAYLIST: dict[str, pl.DataType | type[pl.DataType]] = {
    "pid": pl.Int64,
    "name": pl.String,
    "tracks": pl.List(pl.Struct(_TRACK)),
}
_ITEM_NAMES = {"track_name": "title", "artist_name": "artist", "album_name": "album"}
_SLICES_AT_ONCE = 20


def is_slice(file: SourceFile) -> bool:
    with file.path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    return bool(re.match(rb'(?s)(\xef\xbb\xbf)?\s*\{.*"playlists"\s*:\s*\[', head))


def read_slices(files: list[SourceFile]) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The events with their `position`, the playlists' titles, and the tracks."""
    events, users, items = [], [], []
    with progress("Reading playlists", len(files)) as advance:
        for file in files:
            playlists = _read_slice(file).rename({"pid": USER, "name": "title"})
            tracks = playlists.select(USER, "tracks").explode("tracks").unnest("tracks")
            tracks = tracks.rename({"track_uri": ITEM, "pos": POSITION, **_ITEM_NAMES})
            users.append(playlists.select(USER, "title"))
            events.append(tracks.select(USER, ITEM, POSITION))
            items.append(tracks.drop(USER, POSITION))
            if len(items) > _SLICES_AT_ONCE:
                items = [_distinct_tracks(items)]
            advance(1)
    titles = pl.concat(users)
    if titles[USER].drop_nulls().is_duplicated().any():
        raise KionError("Two playlists have the same `pid`. Give each slice once.")
    return pl.concat(events), titles, _distinct_tracks(items)


def _distinct_tracks(tables: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tables).unique(ITEM, keep="first", maintain_order=True)


def _read_slice(file: SourceFile) -> pl.DataFrame:
    schema = {"playlists": pl.List(pl.Struct(_PLAYLIST))}
    refusal = f"{file} is not a Million Playlist slice."
    try:
        playlists = pl.read_json(file.path, schema=schema)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        problem = json_problem(file.path.read_text(encoding="utf-8-sig", errors="replace"))
        raise KionError(f"{file}: {problem}" if problem else refusal) from error
    if playlists["playlists"].null_count():
        raise KionError(refusal)
    return playlists.explode("playlists").unnest("playlists")
