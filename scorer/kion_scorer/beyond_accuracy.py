"""Novelty, diversity and popularity bias. They describe the lists, and do not look at the hits.

They need all the training events, which plain scoring never holds in memory. So they are computed
only on request, and are never a part of a stored score. The definitions are those of RecTools.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from kion_kit.ids import ITEM, UNKNOWN, USER, IdIndex, distinct_ids
from kion_kit.release import Release
from kion_scorer.evaluation import Evaluator, Groups, Predictions
from kion_scorer.reading.matrix import EMPTY

_SIMILARITIES_IN_A_BLOCK = 1 << 23


def novelty(item_users: np.ndarray, all_users: int) -> np.ndarray:
    """Novelty@k = the mean of -log₂(users of the item / all users) over the list.

    This is the mean inverse user frequency, in bits. An item with no event counts as one user's.

    >>> novelty(item_users=np.array([4, 1, 0]), all_users=8).tolist()
    [1.0, 3.0, 3.0]
    """
    return np.log2(max(1, all_users) / np.maximum(item_users, 1))


def diversity(similarity_sums: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Diversity@k = the mean of 1 - similarity over the pairs of items in the list.

    This is the intra-list diversity (ILD). A list of one item has no pairs, and scores 0.

    >>> diversity(similarity_sums=np.array([0.75, 0]), lengths=np.array([3, 1])).tolist()
    [0.75, 0.0]
    """
    pairs = lengths * (lengths - 1) / 2
    return np.clip((pairs - similarity_sums) / np.maximum(pairs, 1), 0, 1)


class BeyondAccuracy:
    """Scores lists against the training events of the release that they were made from."""

    def __init__(self, evaluator: Evaluator, release: Release) -> None:
        self._evaluator = evaluator
        events, catalogue = release.interactions, evaluator.checker.items
        user_ids = IdIndex(distinct_ids(events[USER]))
        items, users = catalogue.index.exact_codes(events[ITEM]), user_ids.exact_codes(events[USER])
        known = items != UNKNOWN
        items, users = items[known], users[known]
        # The last row is empty. It stands for every item that is not in the release.
        shape = (len(catalogue) + 1, len(user_ids))
        self._users_of_items = sparse.csr_array((np.ones(len(items), bool), (items, users)), shape)
        self._novelty = novelty(np.diff(self._users_of_items.indptr), len(user_ids))
        self._events = np.bincount(items, minlength=shape[0])

    def per_user(self, predictions: Predictions, board: str = "public") -> pl.DataFrame:
        """`user_id`, `hot` and the three metrics, sorted by user. An empty list has nulls."""
        evaluator = self._evaluator
        lists = evaluator.checked(predictions).items[evaluator.board_labels(board).targets]
        lists = np.minimum(lists, len(evaluator.checker.items))
        is_listed = lists != EMPTY
        lengths = is_listed.sum(axis=1)

        def mean_over_list(item_values: np.ndarray) -> np.ndarray:
            return (item_values[lists] * is_listed).sum(axis=1) / np.maximum(lengths, 1)

        metrics = {
            "novelty": mean_over_list(self._novelty),
            "diversity": diversity(_similarity_sums(lists, self._users_of_items), lengths),
            "popularity_bias": mean_over_list(self._events),
        }
        return evaluator.users(board).with_columns(
            pl.Series(
                f"{name}@{evaluator.manifest.k}",
                np.where(lengths > 0, values, np.nan),
                nan_to_null=True,
            )
            for name, values in metrics.items()
        )

    def score(self, predictions: Predictions, board: str = "public") -> Groups:
        """The means for `all`, `hot` and `cold` users. Users with an empty list are left out."""
        values = self.per_user(predictions, board).drop(USER, "hot")
        return {
            group: values.filter(members).mean().row(0, named=True)
            for group, members in self._evaluator.board_labels(board).groups.items()
        }

    def added_to(self, scores: Groups, predictions: Predictions, board: str) -> Groups:
        """One board's other scores, followed by these."""
        return {group: scores[group] | own for group, own in self.score(predictions, board).items()}


def _similarity_sums(lists: NDArray[np.int32], users_of_items: sparse.csr_array) -> np.ndarray:
    """For each list, the sum of the cosine similarities of all its pairs of items.

    The cosine of two items is the number of users who have both, divided by the geometric mean of
    their numbers of users. The item × item matrix can be too large for memory, so it is computed
    for the listed items only, a block of rows at a time.
    """
    # An empty rank has the code -1, which selects the last row: the one with no users.
    listed, codes, counts = np.unique(lists, return_inverse=True, return_counts=True)
    codes = codes.reshape(lists.shape)
    vectors = users_of_items[listed].astype(np.float64)
    user_counts = np.diff(vectors.indptr)
    vectors.data /= np.sqrt(np.repeat(user_counts, user_counts))
    transposed = vectors.T.tocsr()
    rows_by_item = np.argsort(codes, axis=None) // lists.shape[1]
    rows_with = np.split(rows_by_item, np.cumsum(counts)[:-1])

    sums, similarity_to = np.zeros(len(lists)), np.zeros(len(listed))
    step = max(1, _SIMILARITIES_IN_A_BLOCK // max(1, len(listed)))
    for start in range(0, len(listed), step):
        block = vectors[start : start + step] @ transposed
        for offset in np.flatnonzero(np.diff(block.indptr)):
            item, row = start + offset, slice(*block.indptr[offset : offset + 2])
            similarity_to[block.indices[row]] = block.data[row]
            similarity_to[item] = 0
            sums[rows_with[item]] += similarity_to[codes[rows_with[item]]].sum(axis=1)
            similarity_to[block.indices[row]] = 0
    return sums / 2  # Each pair was counted once for each of its two items.
