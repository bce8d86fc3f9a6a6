"""Sentence embeddings of texts, by a pretrained encoder. They are cached on disk."""

import os
import secrets
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kion_baselines.data.arrays import Floats
from kion_baselines.runtime.cache import digest
from kion_baselines.runtime.gpu import uses_gpu
from kion_kit.errors import KionError, import_extra
from kion_kit.support.files import cache_folder, staged
from kion_kit.support.progress import progress

ENCODER = (
    os.environ.get("KION_ENCODER") or "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
)
"""A name on the model hub, or a folder."""

# An interrupted run loses no more than this many embeddings.
_TEXTS_PER_FILE = 2048


def distinct_vectors(table: pl.DataFrame, column: str, encoder: str) -> tuple[np.ndarray, Floats]:
    """For each row an index, and the unit embeddings of the distinct texts that it points into.

    Vector 0, all zeros, stands for no text. With no text at all, no encoder is loaded.
    """
    cells = table.get_column(column, default=pl.Series([None] * table.height))
    texts = cells.cast(pl.String).str.strip_chars().replace("", None)
    if not texts.count():
        return np.zeros(table.height, np.int64), np.zeros((1, 1), np.float32)
    vectors = _embed(texts.drop_nulls().unique().sort(), encoder)
    rows = texts.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    return rows, np.pad(vectors, ((1, 0), (0, 0)))


def centred(vectors: Floats, known: np.ndarray) -> Floats:
    """Subtract the mean of the `known` rows, which all embeddings share, and normalise again."""
    known = known[known > 0]
    centre = np.bincount(known, minlength=len(vectors)) @ vectors / (len(known) + 1)
    return unit((vectors - centre.astype(np.float32)) * vectors.any(axis=1, keepdims=True))


def unit(vectors: Floats) -> Floats:
    """Each row divided by its L2 norm. A row of zeros stays as it is."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _embed(texts: pl.Series, encoder: str) -> Floats:
    wanted = texts.to_frame("text")
    folder = cache_folder() / "embeddings" / _cache_key(encoder)
    # A name that starts with a dot is another run's draft.
    files = sorted(folder.glob("[!.]*.parquet"))
    parts, missing = [], wanted
    if files:
        stored = pl.scan_parquet(files, glob=False).join(wanted.lazy(), on="text", how="semi")
        parts.append(stored.unique("text", keep="first").collect())
        missing = wanted.join(parts[0], on="text", how="anti", maintain_order="left")
    if missing.height:
        with progress("Embedding texts", missing.height) as advance:
            model = _load(encoder)
            for part in missing.iter_slices(_TEXTS_PER_FILE):
                vectors = model.encode(
                    part["text"].to_list(), normalize_embeddings=True, show_progress_bar=False
                )
                parts.append(part.with_columns(vector=pl.Series(vectors.astype(np.float32))))
                with staged(folder / f"{secrets.token_hex(8)}.parquet") as draft:
                    parts[-1].write_parquet(draft)
                advance(part.height)
    return wanted.join(pl.concat(parts), on="text", maintain_order="left")["vector"].to_numpy()


def _cache_key(encoder: str) -> str:
    """An encoder's cache key: its name on the hub, or the sizes and times of its files."""
    folder = Path(encoder).expanduser()
    if not (encoder and folder.is_dir()):
        return digest(encoder)
    files = [(path, path.stat()) for path in sorted(folder.resolve().rglob("*")) if path.is_file()]
    return digest(*(f"{path} {status.st_size} {status.st_mtime_ns}" for path, status in files))


def _load(encoder: str) -> Any:
    library = import_extra("sentence_transformers", "text")
    import_extra("transformers", "text").logging.disable_progress_bar()
    folder = Path(encoder).expanduser()
    device = "cuda" if uses_gpu() else "cpu"
    try:
        return library.SentenceTransformer(
            str(folder) if folder.is_dir() else encoder, device=device
        )
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise KionError(
            f"Cannot load the sentence encoder {encoder!r}. Set KION_ENCODER to a name on the "
            f"model hub or, with no network, to a model's folder. The library said: {reason}"
        ) from error
