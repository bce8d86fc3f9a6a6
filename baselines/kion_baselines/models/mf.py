"""Matrix factorisation with a squared loss: the baseline of LightGCN, and a start for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from numpy.random import Generator

from kion_baselines.arrays import Offsets
from kion_baselines.neural.events import Events
from kion_baselines.neural.model import Lesson
from kion_baselines.neural.pairs import PairModel

if TYPE_CHECKING:
    from torch import Tensor


class MF(PairModel):
    """Fits 1 for a seen pair and -1 for a drawn one."""

    def pair_losses(
        self, lesson: Lesson, events: Events, batch: Offsets, random: Generator
    ) -> tuple[Tensor, Tensor]:
        from kion_baselines.neural.losses import pick, squares

        users = pick(self.network.user_table, self.rows[events.users[batch]])
        seen = pick(self.network.item_table, events.items[batch])
        drawn = pick(self.network.item_table, lesson.popularity.draw(events.ages[batch], random))
        # Halved, a product near zero is the log of the lift, as in the other models.
        errors = ((users * seen).sum(dim=1) / 2 - 1) ** 2 + (
            (users * drawn).sum(dim=1) / 2 + 1
        ) ** 2
        return errors / 2, squares(users, seen, drawn)
