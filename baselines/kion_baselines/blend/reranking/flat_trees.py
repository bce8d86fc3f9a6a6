"""LightGBM's trees as flat arrays, which score many candidates at once.

LightGBM walks each tree for one row at a time, and that took a quarter of a large blend's run.
Here each split is applied to a whole run of rows, which the CPU does in vector registers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kion_baselines.data.arrays import Codes, Floats
from kion_baselines.runtime.jit import njit

Node = dict[str, Any]
"""A split or a leaf, as `Booster.dump_model` gives it."""

_ROWS_AT_ONCE = 512
_MOST_LEAVES = 128  # Every row meets every split, so a larger tree is quicker to walk.


@dataclass(frozen=True)
class FlatTrees:
    """Nodes are numbered through all the trees, with each parent before its children."""

    starts: Codes
    """The number of each tree's root, and then the number of nodes."""
    splits: Codes
    """For each node: its feature, or -1 in a leaf, and its left, right and missing-value child."""
    thresholds: Floats
    leaf_values: np.ndarray

    @classmethod
    def of(cls, model: dict[str, Any]) -> Self | None:
        """From `Booster.dump_model`. None unless the model is a sum of small, numerical trees."""
        trees = [list(_parents_first(tree["tree_structure"])) for tree in model["tree_info"]]
        nodes = [node for tree in trees for node in tree]
        is_small = all(tree["num_leaves"] <= _MOST_LEAVES for tree in model["tree_info"])
        if model["average_output"] or not is_small or not all(map(_is_plain, nodes)):
            return None
        numbers = {id(node): number for number, node in enumerate(nodes)}
        exact = np.array([node.get("threshold", 0) for node in nodes])
        # Features are float32, so a threshold must not be rounded up past one of their values.
        rounded = exact.clip(-3e38, 3e38).astype(np.float32)
        return cls(
            starts=np.cumsum([0, *map(len, trees)]).astype(np.int32),
            splits=np.array([_split(node, numbers) for node in nodes], np.int32),
            thresholds=np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded),
            leaf_values=np.array([node.get("leaf_value", 0) for node in nodes], np.float64),
        )

    def predict(self, features: Floats) -> np.ndarray:
        """The raw score of each column of a features × pairs matrix."""
        features = np.ascontiguousarray(features, np.float32)
        return _predict(features, self.starts, self.splits, self.thresholds, self.leaf_values)


def _parents_first(node: Node) -> Iterator[Node]:
    yield node
    if "split_feature" in node:
        yield from _parents_first(node["left_child"])
        yield from _parents_first(node["right_child"])


def _is_plain(node: Node) -> bool:
    if "split_feature" not in node:
        return "leaf_const" not in node  # A linear tree has a regression in each leaf.
    return node["decision_type"] == "<=" and node["missing_type"] != "Zero"


def _split(node: Node, numbers: dict[int, int]) -> tuple[int, int, int, int]:
    if "split_feature" not in node:
        return -1, 0, 0, 0
    left, right = numbers[id(node["left_child"])], numbers[id(node["right_child"])]
    # Where a feature was never missing in training, LightGBM takes a missing value for 0.
    goes_left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
    return node["split_feature"], left, right, left if goes_left else right


@njit()
def _predict(
    features: Floats, starts: Codes, splits: Codes, thresholds: Floats, leaf_values: np.ndarray
) -> np.ndarray:
    scores = np.zeros(features.shape[1])
    for first in range(0, len(scores), _ROWS_AT_ONCE):
        sums = scores[first : first + _ROWS_AT_ONCE]
        reached = np.empty(len(sums), np.int32)
        for tree in range(len(starts) - 1):
            reached[:] = starts[tree]
            for node in range(starts[tree], starts[tree + 1]):
                feature, left, right, if_missing = splits[node]
                if feature < 0:
                    continue
                values, threshold = features[feature, first : first + len(sums)], thresholds[node]
                here = np.int32(node)
                for row in range(len(reached)):
                    child = left if values[row] <= threshold else if_missing
                    child = right if values[row] > threshold else child
                    reached[row] = child if reached[row] == here else reached[row]
            for row in range(len(reached)):
                sums[row] += leaf_values[np.uint32(reached[row])]
    return scores
