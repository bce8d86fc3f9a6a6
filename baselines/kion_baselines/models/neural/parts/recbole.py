"""RecBole's model classes, built without its Config and Dataset, which fail on NumPy 2."""

import warnings
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

from kion_baselines.history import History
from kion_baselines.models.neural.configs import TransformerConfig
from kion_baselines.models.neural.parts.embeddings import item_embedding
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


def sequential_network(name: str, length: int, **settings: Any) -> Any:
    """The class `name`, for sequences of `length`. `settings` go by RecBole's names."""
    # Importing RecBole switches on anomaly detection for the whole process, which halves its speed.
    with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled()), warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)  # Its docstrings have stray backslashes.
        network = getattr(import_extra("recbole.model.sequential_recommender", "neural"), name)
    # We replace its embedding tables, so it is told of one user and one item.
    dataset = SimpleNamespace(user_num=1, num=lambda field: 1)
    return network({**_FIELDS, "MAX_ITEM_LIST_LENGTH": length, **settings}, dataset)


def transformer(name: str, history: History, config: TransformerConfig, **settings: Any) -> Any:
    """RecBole's SASRec or BERT4Rec, with our item embedding in place of its own."""
    network = sequential_network(
        name,
        config.length + 1,
        n_layers=config.layers,
        n_heads=config.heads,
        hidden_size=config.factors,
        inner_size=config.inner,
        hidden_dropout_prob=config.dropout,
        attn_dropout_prob=0,
        hidden_act="relu",
        layer_norm_eps=1e-12,
        initializer_range=0.02,
        **settings,
    )
    network.item_embedding = item_embedding(history, config.factors, config)
    # Attention starts as a mean of the user's items. From random weights, a short fit can end
    # before the items affect the output, and give everybody the same list.
    for layer in network.trm_encoder.layer:
        nn.init.eye_(layer.multi_head_attention.value.weight)
        nn.init.eye_(layer.multi_head_attention.dense.weight).data *= 3
    return network
