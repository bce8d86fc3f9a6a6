"""Initial embeddings from the SVD of the user × item matrix, which save most of the training."""

import numpy as np
from scipy import sparse

from kion_baselines.data.arrays import Floats, scaled
from kion_baselines.models.neural.parts.data import Interactions

_MEAN_SQUARE = 0.01


def svd_embeddings(events: Interactions, n_items: int, size: int, seed: int) -> list[Floats]:
    """A row for each user, and one for each item. All rows with an event have the same length.

    Each cell of the matrix is divided by the square roots of its user's and its item's degrees.
    """
    from sklearn.utils.extmath import randomized_svd

    shape = (len(events.starts) - 1, n_items)
    links = sparse.csr_array((events.weights, (events.users, events.items)), shape, np.float32)
    degrees = links.sum(axis=1), links.sum(axis=0)
    links = scaled(links, *(np.maximum(each, 1e-9) ** -0.5 for each in degrees))
    users, _, items = randomized_svd(links, min(size, *shape), n_iter=5, random_state=seed)
    tables = []
    for vectors, degree in zip((users, items.T), degrees, strict=True):
        lengths = np.maximum(np.linalg.norm(vectors, axis=1), 1e-30)
        vectors = vectors * ((degree > 0) * np.sqrt(size * _MEAN_SQUARE) / lengths)[:, None]
        tables.append(np.pad(vectors, ((0, 0), (0, size - vectors.shape[1]))).astype(np.float32))
    return tables
