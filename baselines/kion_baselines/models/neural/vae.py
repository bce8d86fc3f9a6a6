"""Mult-VAE: a variational autoencoder of a user's items (Liang and others, 2018).

Paper: https://arxiv.org/abs/1802.05814

The encoder maps a user's items, after dropout, to a Gaussian q(z). The decoder maps a sample of z
to a softmax over all items. The loss is

    −Σ log p(i | z) + β KL(q(z) ‖ N(0, I)),    summed over the user's items i.

Scoring decodes the mean of q. Unlike the paper, β is not annealed, and the softmax is sampled, has
no item bias, and leaves out the user's other items unless users repeat.
"""

import numpy as np
import torch
from numpy.random import Generator
from scipy import sparse
from torch import Tensor, nn

from kion_baselines.data.arrays import Codes, Mask, Offsets, Pairs
from kion_baselines.history import History
from kion_baselines.models.neural.base import NeuralModel
from kion_baselines.models.neural.configs import VAEConfig
from kion_baselines.models.neural.parts.data import Interactions, TrainingSplit, in_batches
from kion_baselines.models.neural.parts.embeddings import at_temperature, item_embedding
from kion_baselines.models.neural.parts.losses import sampled_softmax_loss, weighted_mean
from kion_baselines.models.neural.parts.spectral import svd_embeddings
from kion_baselines.models.neural.parts.training import Losses

_INITIAL_LOG_VARIANCE = -4  # More noise would drown what the SVD knows.


class VAE(NeuralModel):
    Config = VAEConfig
    config: VAEConfig

    def build(self, history: History, data: TrainingSplit) -> nn.Module:
        config = self.config
        if config.start == "svd":
            return self._build_from_svd(history, data)
        layers = {
            "inputs": item_embedding(history, config.hidden, config),
            "encoder": nn.Linear(config.hidden, 2 * config.latent),
            "decoder": nn.Linear(config.latent, config.factors),
            "item_embedding": item_embedding(history, config.factors, config),
        }
        return nn.ModuleDict(layers)

    def _build_from_svd(self, history: History, data: TrainingSplit) -> nn.Module:
        """The network starts by scoring items by their similarity to the sum of the user's."""
        config = self.config
        _, items = svd_embeddings(data.events, history.n_items, config.factors, config.seed)
        embedding = item_embedding(history, config.factors, config, start=items)
        encoder = nn.Linear(config.factors, 2 * config.latent)
        decoder = nn.Linear(config.latent, config.factors)
        nn.init.eye_(encoder.weight)
        nn.init.eye_(decoder.weight)
        nn.init.zeros_(encoder.bias).data[config.latent :] = _INITIAL_LOG_VARIANCE
        layers = {"inputs": embedding, "encoder": encoder, "decoder": decoder}
        return nn.ModuleDict(layers | {"item_embedding": embedding})

    def losses(self, data: TrainingSplit) -> Losses:
        config, events, random = self.config, data.events, data.random
        users = np.flatnonzero(np.diff(events.starts)).astype(np.int32)
        lengths = np.minimum(events.lengths(users), config.length)
        newest = events.newest(events.starts[users + 1] - 1, lengths, config.events)
        for rows in in_batches(random.permutation(newest), lengths, data.batch_size):
            seen, targets = events.last(users[rows], config.length)
            condition, emptied = self.condition(users[rows], random)
            dropped = (random.random(len(targets)) < config.dropout) | emptied[seen.rows]
            mean, log_variance = self._encode(seen.where(~dropped), condition)
            latent = mean + torch.randn_like(mean) * (log_variance / 2).exp()
            divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
            vectors = self._decode(latent, condition)
            losses = sampled_softmax_loss(
                vectors, self.item_vectors, data, targets, seen.rows, seen, config.negatives
            )
            loss = weighted_mean(losses, events, targets) + config.beta * divergence / len(targets)
            yield loss, len(targets)

    def user_vectors(self, events: Interactions, users: Codes) -> Tensor:
        condition, _ = self.condition(users)
        mean, _ = self._encode(events.last(users, self.config.length)[0], condition)
        known = torch.as_tensor(events.lengths(users) > 0) | condition.any(dim=1)
        return self._decode(mean, condition) * known[:, None]

    def item_vectors(self, items: Offsets) -> Tensor:
        vectors = self.network.item_embedding(torch.as_tensor(items + 1))
        return at_temperature(vectors, self.config.temperature)

    def condition(self, users: Codes, random: Generator | None = None) -> tuple[Tensor, Mask]:
        """For `cvae`: what is added to both hidden layers, and whose items are all dropped."""
        return torch.zeros(len(users), 1), np.zeros(len(users), bool)

    def _encode(self, seen: Pairs, condition: Tensor) -> tuple[Tensor, ...]:
        inputs = self.network.inputs
        values = seen.lengths[seen.rows] ** -0.5
        shape = (len(seen.lengths), inputs.features.shape[0])
        tokens = sparse.csr_array((values, seen.items + 1, seen.starts), shape, np.float32)
        hidden = inputs.sums(tokens @ inputs.features) + condition[:, : self.config.encoder_width]
        return self.network.encoder(hidden.tanh()).chunk(2, dim=1)

    def _decode(self, latent: Tensor, condition: Tensor) -> Tensor:
        vectors = (self.network.decoder(latent) + condition[:, -self.config.factors :]).tanh()
        return at_temperature(vectors, self.config.temperature)
