"""The loops behind exact top-k. Lists are best first, and a tie goes to the lower item code."""

import numpy as np

from kion_baselines.data.arrays import NO_ITEM, Codes, Floats, Offsets
from kion_baselines.runtime.jit import njit


def empty_lists(rows: int, k: int) -> tuple[Codes, Floats]:
    return np.full((rows, k), NO_ITEM, np.int32), np.full((rows, k), -np.inf, np.float32)


@njit(inline="always")
def _insert(items: Codes, scores: Floats, filled: int, item: int, score: float) -> int:
    """Put an item in its place among the first `filled`, and return how many there are now."""
    place = filled
    while place and (
        score > scores[place - 1] or (score == scores[place - 1] and item < items[place - 1])
    ):
        if place < len(items):
            items[place], scores[place] = items[place - 1], scores[place - 1]
        place -= 1
    if place < len(items):
        items[place], scores[place] = item, score
    return min(filled + 1, len(items))


@njit()
def offer_tile(
    tile: Floats,
    rows: Offsets,
    first_item: int,
    seen_starts: Offsets,
    seen_items: Codes,
    best_items: Codes,
    best_scores: Floats,
) -> None:
    """Update the lists of `rows` with their scores for the items from `first_item` on."""
    width = tile.shape[1]
    for line, row in enumerate(rows):
        scores, items, best = tile[line], best_items[row], best_scores[row]
        for item in seen_items[seen_starts[row] : seen_starts[row + 1]]:
            if 0 <= item - first_item < width:
                scores[item - first_item] = -np.inf
        filled = len(items)
        while filled and items[filled - 1] == NO_ITEM:
            filled -= 1
        for start in range(0, width, 64):
            run, worst = scores[start : start + 64], best[-1]
            # Counting has no branch, so it runs on vector registers and skips most runs.
            better = 0
            for column in range(len(run)):
                better += run[column] > worst
            if better:
                for column in range(len(run)):
                    if run[column] > best[-1]:
                        filled = _insert(
                            items, best, filled, first_item + start + column, run[column]
                        )


@njit()
def _accumulators(n_items: int) -> tuple[Floats, Codes, Codes]:
    sums, visited_by = np.zeros(n_items, np.float32), np.full(n_items, -1, np.int32)
    return sums, visited_by, np.empty(n_items + 1, np.int32)


@njit(inline="always")
def _add_up_row(
    left: tuple[Offsets, Codes, Floats],
    right: tuple[Offsets, Codes, Floats],
    row: int,
    seen: Codes,
    sums: Floats,
    visited_by: Codes,
    touched: Codes,
) -> Codes:
    """Add a row of `left @ right` to `sums`, and return the unseen items that it has a value for.

    This is Gustavson's algorithm. The caller sets those items' sums back to zero.
    """
    (left_starts, left_columns, left_values), (starts, columns, values) = left, right
    visited_by[seen] = row
    count = 0
    for link in range(left_starts[row], left_starts[row + 1]):
        via, weight = left_columns[link], left_values[link]
        # Unsigned indices spare Numba its check for negative ones.
        for entry in range(np.uint64(starts[via]), np.uint64(starts[via + 1])):
            item = np.uint32(columns[entry])
            sums[item] += weight * values[entry]
            touched[np.uint32(count)] = item
            count += visited_by[item] != row
            visited_by[item] = row
    sums[seen] = 0
    return touched[:count]


@njit()
def top_of_product(
    left: tuple[Offsets, Codes, Floats],
    right: tuple[Offsets, Codes, Floats],
    prior: Floats,
    by_prior: Offsets,
    seen_starts: Offsets,
    seen_items: Codes,
    best_items: Codes,
    best_scores: Floats,
) -> None:
    """Fill the lists from `left @ right + prior`, visiting only the items that can make them."""
    sums, visited_by, touched = _accumulators(len(prior))
    for row in range(len(best_items)):
        seen = seen_items[seen_starts[row] : seen_starts[row + 1]]
        items, best, filled = best_items[row], best_scores[row], 0
        for item in _add_up_row(left, right, row, seen, sums, visited_by, touched):
            score = sums[item] + prior[item]
            sums[item] = 0
            if score >= best[-1] and score > -np.inf:
                filled = _insert(items, best, filled, item, score)
        for item in by_prior:
            if prior[item] < best[-1] or prior[item] == -np.inf:
                break
            if prior[item] == best[-1] and item > items[-1]:
                break
            if visited_by[item] != row:
                filled = _insert(items, best, filled, item, prior[item])


@njit()
def largest_of_product(
    left: tuple[Offsets, Codes, Floats],
    right: tuple[Offsets, Codes, Floats],
    n_items: int,
    k: int,
    seen_starts: Offsets,
    seen_items: Codes,
) -> tuple[Floats, Codes, Offsets]:
    """Each row's k largest positive values of `left @ right`, as the parts of a CSR matrix.

    They are found by quickselect and left unsorted, which suits a k in the hundreds.
    """
    rows, k = len(left[0]) - 1, min(k, n_items)
    sums, visited_by, touched = _accumulators(n_items)
    values, columns = np.empty(rows * k, np.float32), np.empty(rows * k, np.int32)
    starts = np.zeros(rows + 1, np.int64)
    for row in range(rows):
        seen = seen_items[seen_starts[row] : seen_starts[row + 1]]
        items = _add_up_row(left, right, row, seen, sums, visited_by, touched)
        scores = sums[items]
        sums[items] = 0
        least = np.partition(scores, len(items) - k)[len(items) - k] if len(items) > k else 0
        kept = np.flatnonzero(scores > max(least, 0))
        end = starts[row] + len(kept)
        values[starts[row] : end], columns[starts[row] : end] = scores[kept], items[kept]
        if least > 0:
            tied = np.sort(items[scores == least])[: k - len(kept)]
            values[end : end + len(tied)], columns[end : end + len(tied)] = least, tied
            end += len(tied)
        starts[row + 1] = end
    return values[: starts[-1]].copy(), columns[: starts[-1]].copy(), starts


@njit()
def product_at(
    left: tuple[Offsets, Codes, Floats],
    right: tuple[Offsets, Codes, Floats],
    n_items: int,
    pair_starts: Offsets,
    pair_items: Codes,
) -> Floats:
    """`left @ right` at the given pairs."""
    (left_starts, left_columns, left_values), (starts, columns, values) = left, right
    sums = np.zeros(n_items, np.float32)
    found = np.empty(len(pair_items), np.float32)
    for row in range(len(pair_starts) - 1):
        # Only the wanted sums are cleared and read; the others may hold anything.
        for pair in range(pair_starts[row], pair_starts[row + 1]):
            sums[pair_items[pair]] = 0
        for link in range(left_starts[row], left_starts[row + 1]):
            via, weight = left_columns[link], left_values[link]
            for entry in range(np.uint64(starts[via]), np.uint64(starts[via + 1])):
                sums[np.uint32(columns[entry])] += weight * values[entry]
        for pair in range(pair_starts[row], pair_starts[row + 1]):
            found[pair] = sums[pair_items[pair]]
    return found


@njit(fastmath=True)
def dots_at(users: Floats, items: Floats, pair_starts: Offsets, pair_items: Codes) -> Floats:
    """`users @ items.T` at the given pairs."""
    found = np.empty(len(pair_items), np.float32)
    for row in range(len(users)):
        for pair in range(pair_starts[row], pair_starts[row + 1]):
            total, user, item = np.float32(0), users[row], items[pair_items[pair]]
            for factor in range(len(user)):
                total += user[factor] * item[factor]
            found[pair] = total
    return found
