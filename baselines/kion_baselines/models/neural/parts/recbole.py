"""RecBole's model classes, built without its Config and Dataset, which fail on NumPy 2."""

import warnings
from dataclasses import dataclass
from typing import Any

from kion_kit.errors import import_extra

_FIELDS = {
    "USER_ID_FIELD": "user",
    "ITEM_ID_FIELD": "item",
    "LIST_SUFFIX": "_list",
    "ITEM_LIST_LENGTH_FIELD": "length",
    "NEG_PREFIX": "negative_",
    "MASK_ITEM_SEQ": "masked",
    "POS_ITEMS": "positives",
    "NEG_ITEMS": "negatives",
    "MASK_INDEX": "mask_index",
    "loss_type": "CE",
    "device": "cpu",
}


@dataclass(frozen=True)
class _Sizes:
    """All that the classes ask of a dataset."""

    items: int
    user_num: int

    def num(self, field: str) -> int:
        return self.items if field == "item" else self.user_num


def sequential_network(name: str, length: int, items: int = 1, users: int = 1, **rest: Any) -> Any:
    """The class `name`, for sequences of `length`. `rest` has its settings, by RecBole's names."""
    import torch

    # Importing RecBole switches on anomaly detection for the whole process, which halves its speed.
    with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled()), warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)  # Its docstrings have stray backslashes.
        network = getattr(import_extra("recbole.model.sequential_recommender", "neural"), name)
    return network({**_FIELDS, "MAX_ITEM_LIST_LENGTH": length, **rest}, _Sizes(items, users))
