import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from kion_baselines import History
from kion_baselines.data import text
from kion_kit.errors import KionError
from tests.baselines.planted import planted_holdout


def vectors_of(texts, encoder):
    rows, vectors = text.distinct_vectors(pl.DataFrame({"title": texts}), "title", encoder)
    return vectors[rows]


@pytest.fixture
def loads(monkeypatch, tmp_path):
    """The encoders that get loaded, starting from an empty cache."""
    monkeypatch.setenv("KION_CACHE", str(tmp_path / "cache [1]"))
    loaded, load = [], text._load
    monkeypatch.setattr(text, "_load", lambda encoder: loaded.append(encoder) or load(encoder))
    return loaded


def test_texts_are_unit_rows_and_missing_ones_are_zeros(tiny_encoder):
    vectors = vectors_of(["my jazz", None, "horror", "  ", " jazz", "my jazz"], tiny_encoder)
    np.testing.assert_allclose(vectors @ vectors[0], [1, 0, 0, 0, 0.5**0.5, 1], atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 0, 1, 0, 1, 1], atol=1e-6)


def test_a_text_is_embedded_once_whatever_it_comes_with(tiny_encoder, loads):
    first = vectors_of(["jazz", "space"], tiny_encoder)
    second = vectors_of(["poetry", "jazz"], tiny_encoder)
    again = vectors_of(["space", "poetry", "jazz"], tiny_encoder)
    assert len(loads) == 2
    np.testing.assert_array_equal(again, [first[1], second[0], first[0]])


def test_a_changed_folder_is_another_encoder(tiny_encoder, loads, tmp_path):
    folder = str(shutil.copytree(tiny_encoder, tmp_path / "encoder"))
    vectors_of(["jazz"], folder)
    os.utime(Path(folder, "modules.json"), (0, 0))
    vectors_of(["jazz"], folder)
    assert len(loads) == 2


def test_no_encoder_is_loaded_where_there_are_no_titles(loads):
    release = planted_holdout().release
    history = History(replace(release, users=release.users.drop("title")))
    rows, distinct = text.distinct_vectors(history.user_attributes.table, "title", text.ENCODER)
    vectors = distinct[rows]
    assert (len(vectors), vectors.any(), loads) == (history.n_users, False, [])


def test_a_wrong_folder_is_refused(tiny_encoder, tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        with pytest.raises(KionError, match="Cannot load the sentence encoder"):
            vectors_of(["jazz"], str(folder))
