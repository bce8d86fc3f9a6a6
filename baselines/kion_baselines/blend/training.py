"""The rankers' examples, from past windows, and a few users who are kept out of them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from kion_baselines.blend.labels import LabelWindow, LabelWindows
from kion_baselines.blend.rankers import Examples
from kion_baselines.blend.stage import Block
from kion_baselines.data.arrays import Codes, Floats, Pairs, offsets
from kion_baselines.prediction import as_frame
from kion_baselines.runtime.timing import stage
from kion_baselines.validation import SOURCE_DEPTH, Validation
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER

_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 2000
# YetiRank's cost grows with the square of a user's candidates.
_MOST_MISSES = 150


@dataclass(frozen=True)
class HeldOut:
    """Users of the last window whose labels the rankers never see."""

    validation: Validation
    block: Block
    user_ids: pl.Series
    item_ids: pl.Series
    trend: Floats


def collect_examples(windows: LabelWindows, names: list[str]) -> tuple[Examples, HeldOut | None]:
    parts: list[tuple[Block, Floats]] = []
    held_out = None
    random = np.random.default_rng(windows.recipe.seed)
    for back in range(1, windows.count + 1):
        if (window := windows.cut(back)) is None:
            continue
        users, history = window.users, window.history
        with stage("Labelling candidates"):
            if back == 1 and (count := min(int(len(users) * _HELD_OUT_SHARE), _MOST_HELD_OUT)):
                held_out = _hold_out(window, np.sort(users[:count]), names)
            # Older cuts can reach into the last window too.
            if held_out and (back <= history.release.manifest.horizons or not history.timed):
                users = users[~np.isin(users, history.user_ids.exact_codes(held_out.user_ids))]
            for candidates in window.candidates(users[: windows.users_each]):
                pairs = candidates.pairs
                gains = window.gains_at(candidates.users, pairs)
                sampled = random.random(len(gains)) * pairs.lengths[pairs.rows] < _MOST_MISSES
                keep = (pairs.totals(gains) > 0)[pairs.rows] & (sampled | (gains > 0))
                parts.append(
                    (window.stage.block(history, candidates, names).where(keep), gains[keep])
                )
        del window, history  # So that two cuts of a large log are never held at once.
    return _joined(parts), held_out


def _joined(parts: list[tuple[Block, Floats]]) -> Examples:
    gains = np.concatenate([np.empty(0, np.float32), *(gains for _, gains in parts)])
    if np.count_nonzero(gains) in (0, len(gains)):
        raise KionError(
            "The rankers have nothing to learn from: no past window has both hits and misses "
            "among its candidates. Use a shorter window, or a single model such as popular."
        )
    lengths = np.concatenate([block.pairs.lengths for block, _ in parts])
    pairs = Pairs(
        offsets(lengths[lengths > 0]), np.concatenate([block.pairs.items for block, _ in parts])
    )
    return Examples(pairs, np.hstack([block.values for block, _ in parts]), gains)


def _hold_out(window: LabelWindow, users: Codes, names: list[str]) -> HeldOut:
    history, first = window.history, window.stage.first
    user_ids, item_ids = history.user_ids.ids.gather(users), history.item_ids.ids
    method = (
        "The sources were fitted without it, and the rankers never saw these users' labels in it."
    )
    validation = Validation.of(window.holdout, history, users, method)
    for name, fit in first.fitted.items():
        top = fit.model.score(history, users).top(
            SOURCE_DEPTH, history.excluded_items(users, first.repeats)
        )
        validation.sources[name] = as_frame(user_ids, item_ids, top[0])
    candidates = first.candidates(history, users)
    pairs = candidates.pairs
    validation.candidates = pl.DataFrame(
        {USER: user_ids.gather(pairs.rows), ITEM: item_ids.gather(pairs.items)}
    )
    block = window.stage.block(history, candidates, names)
    return HeldOut(validation, block, user_ids, item_ids, history.trend)
