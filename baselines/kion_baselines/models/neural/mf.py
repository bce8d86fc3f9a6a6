"""Matrix factorisation with a squared loss: the baseline of LightGCN, and a start for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kion_baselines.models.neural.parts.pairs import PairModel

if TYPE_CHECKING:
    from torch import Tensor


class MF(PairModel):
    """Fits 1 for a seen pair and -1 for a drawn one."""

    def loss(self, seen: Tensor, drawn: Tensor) -> Tensor:
        # Halved, a small product is the log of the user's lift, as in the other models.
        return ((seen / 2 - 1) ** 2 + (drawn / 2 + 1) ** 2) / 2
