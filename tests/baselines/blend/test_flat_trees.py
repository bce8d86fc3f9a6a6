"""The flat form of LightGBM's trees gives LightGBM's own scores."""

import lightgbm
import numpy as np
import pytest

from kion_baselines.blend.reranking.flat_trees import FlatTrees


def trained(**parameters):
    random = np.random.default_rng(0)
    features = random.normal(size=(6, 1500)).astype(np.float32)
    features[0] = random.integers(0, 5, 1500)
    features[1, ::3], features[2, ::4] = np.nan, 0
    labels = np.nansum(features, axis=0) + 3 * np.isnan(features[1]) + 3 * (features[0] == 2)
    categories = parameters.pop("categories", [])
    dataset = lightgbm.Dataset(features.T, labels, categorical_feature=categories)
    return lightgbm.train({"verbosity": -1, "num_threads": 1} | parameters, dataset, 12), features


@pytest.mark.parametrize("parameters", [{}, {"extra_trees": True}, {"min_data_in_leaf": 1000}])
def test_scores_are_exact_on_thresholds_and_on_missing_or_infinite_values(parameters):
    model, features = trained(**parameters)
    trees = FlatTrees.of(model.dump_model())
    odd = np.r_[
        trees.thresholds, np.nextafter(trees.thresholds, np.inf), [np.nan, np.inf, -np.inf] * 50
    ]
    odd[abs(odd) < 1e-30] = 0  # LightGBM rounds such values to 0 itself.
    features = np.hstack([features, np.random.default_rng(0).choice(odd, (6, 3000))], dtype="f4")
    assert np.array_equal(trees.predict(features), model.predict(features.T, raw_score=True))
    assert trees.predict(features[:, :0]).shape == (0,)


@pytest.mark.parametrize(
    "parameters",
    [
        {"linear_tree": True},
        {"zero_as_missing": True},
        {"categories": [0]},
        {"boosting": "rf", "feature_fraction": 0.5},
        {"num_leaves": 200, "min_data_in_leaf": 1},
    ],
)
def test_other_kinds_of_tree_are_left_to_lightgbm(parameters):
    assert FlatTrees.of(trained(**parameters)[0].dump_model()) is None
