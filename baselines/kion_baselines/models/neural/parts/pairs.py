"""What `mf` and `lightgcn` share: an embedding for each user and item, trained on pairs."""

import numpy as np
from torch import Tensor, nn

from kion_baselines.data.arrays import Offsets
from kion_baselines.models.neural.parts.data import Interactions, TrainingSplit
from kion_baselines.models.neural.parts.embeddings import random_table
from kion_baselines.models.neural.parts.losses import select_rows


class EmbeddingTables(nn.Module):
    """User u has row `rows[u]` of `users`. Those with no events share row 0, which stays zero."""

    def __init__(self, events: Interactions, n_items: int, factors: int) -> None:
        super().__init__()
        has_events = np.diff(events.starts) > 0
        self.rows = (np.cumsum(has_events) * has_events).astype(np.int32)
        self.users = random_table(self.rows[events.users], has_events.sum() + 1, factors)
        self.items = random_table(events.items, n_items, factors)

    def score_pairs(
        self, data: TrainingSplit, batch: Offsets, users: Tensor, items: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each event: its score by these vectors, that of one sampled negative item, and the
        summed squared norms of the three embeddings."""
        events = data.events
        rows = self.rows[events.users[batch]]
        both = np.append(events.items[batch], data.sampler.draw(events.ages[batch], data.random))
        products = select_rows(users, rows) * select_rows(items, both).view(2, len(batch), -1)
        positive, negative = products.sum(dim=2)
        of_users, of_items = (table.square().sum(dim=1) for table in (self.users, self.items))
        norms = select_rows(of_users, rows) + select_rows(of_items, both).view(2, -1).sum(dim=0)
        return positive, negative, norms
