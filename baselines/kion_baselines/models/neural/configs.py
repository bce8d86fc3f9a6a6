"""The parameters of the neural models.

This module does not import PyTorch, so `kion models` can list them without it. The docstring of a
model's config is the summary in that list. A changed default keeps the help text that it inherits.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kion_baselines.data.text import ENCODER
from kion_baselines.parameters import ModelConfig, auto

_ALL = 10**9
_RATES = [0.001, 0.003, 0.01, 0.02, 0.03]
# Early stopping would cut a falling learning rate short.
_FIXED_SCHEDULE = {"schedule": "linear", "validation": 0, "targets": 10_000_000}
_COSINE_FROM_SVD = _FIXED_SCHEDULE | {"start": "svd", "temperature": 0.1, "factors": 128}

Temperature = Annotated[
    float | None,
    Field(gt=0, description="If set, a score is the cosine of the two vectors, divided by this."),
]


class NeuralConfig(ModelConfig):
    factors: int = auto(64, [32, 64, 128], by_default=False, ge=1)
    """The embedding dimension."""
    epochs: int = Field(default=30, ge=1)
    """The largest number of passes over the events."""
    targets: int = Field(default=3_000_000, ge=1)
    """Training stops after predicting this many events, counted over all epochs."""
    seconds: float | None = Field(default=None, gt=0)
    """Training stops after this many seconds. A fit that is cut short is not reproducible."""
    validation: float = Field(default=0.2, ge=0, lt=1)
    """The share of returning users, up to 2,000, whose last window is held out for validation."""
    patience: int = Field(default=2, ge=1)
    """Training stops when this many validations in a row improve the loss by less than 0.2%."""
    batch: int = Field(default=1024, ge=1)
    """The batch size, in events."""
    learning_rate: float = auto(0.003, _RATES, by_default=False, gt=0, le=10)
    """The learning rate of AdamW."""
    schedule: Literal["constant", "linear"] = "constant"
    """With `linear`, the learning rate falls towards 0 as the `epochs` or `targets` run out."""
    weight_decay: float = auto(0.1, [0.01, 0.1, 1], by_default=False, ge=0)
    """The weight decay of AdamW."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train; `auto` takes a GPU if there is one that works."""


class RankingConfig(NeuralConfig):
    as_published = {"events": _ALL, "targets": _ALL, "weighted": False, "weight_decay": 0}

    popularity_prior: float = Field(default=1, ge=0)
    events: int = Field(default=1_500_000, ge=1)
    """Train on about this many of the newest events."""
    weighted: bool = True
    """Whether watch share, duration and ratings weight the events, or all count equally."""


class SoftmaxConfig(RankingConfig):
    as_published = RankingConfig.as_published | {"features": False, "items": None}

    negatives: int = Field(default=128, ge=2)
    """The number of negative items that the sampled softmax draws for each batch."""
    features: bool = True
    """Whether embeddings of an item's genres and other tags are added to that of its id."""
    items: int | None = Field(default=50_000, ge=1)
    """The number of leading items that have an embedding for their id; none takes all."""


class TransformerConfig(SoftmaxConfig):
    for_large_holdouts = _FIXED_SCHEDULE | {"dropout": 0.3, "epochs": 15}

    length: int = Field(default=20, ge=1)
    """The sequence length: how many of a user's last events are read."""
    layers: int = Field(default=1, ge=1)
    """The number of transformer blocks."""
    heads: int = Field(default=2, ge=1)
    """The number of attention heads. It must divide `factors`."""
    inner: int = Field(default=128, ge=1)
    """The width of a block's feed-forward layer."""
    dropout: float = auto(0, [0, 0.3, 0.5], by_default=False, ge=0, lt=1)
    """The dropout rate."""

    @model_validator(mode="after")
    def _heads_divide_factors(self) -> Self:
        if self.factors % self.heads:
            raise ValueError("factors must be a multiple of heads")
        return self


class SASRecConfig(TransformerConfig):
    """SASRec: a transformer that predicts each of a user's items from the ones before it."""


class BERT4RecConfig(TransformerConfig):
    """BERT4Rec: a bidirectional transformer that learns to predict masked items."""

    masked: float = Field(default=0.4, gt=0, lt=1)
    """The share of items that are masked in training."""
    targets: int = Field(default=1_500_000, ge=1)


class CaserConfig(SoftmaxConfig):
    """Caser: predicts the next item by convolutions over a user's last items."""

    as_published = SoftmaxConfig.as_published | {"demographics": False}

    demographics: bool = True
    """Whether a user's embedding comes from the user table, or is learnt for their id."""
    length: int = Field(default=5, ge=1, le=50)
    """The sequence length: how many of a user's last events are read."""
    horizontal: int = Field(default=8, ge=1)
    """The number of horizontal filters of each height, which find patterns in adjacent items."""
    vertical: int = Field(default=2, ge=1)
    """The number of vertical filters, which take weighted sums of the items."""
    dropout: float = Field(default=0, ge=0, lt=1)
    """The dropout rate of the filters' outputs."""


class VAEConfig(SoftmaxConfig):
    """Mult-VAE: encodes a user's items as a Gaussian latent vector and reconstructs them."""

    as_published = SoftmaxConfig.as_published | {"length": _ALL}
    for_large_holdouts = _COSINE_FROM_SVD | {"latent": 128, "beta": 0.02, "epochs": 8}

    start: Literal["random", "svd"] = "random"
    """The initial item embeddings. With `svd`, the encoder and the decoder share them, and
    `factors` takes the place of `hidden`."""
    temperature: Temperature = None
    length: int = Field(default=200, ge=1)
    """How many of a user's last events are read."""
    hidden: int = Field(default=128, ge=1)
    """The width of the encoder's hidden layer."""
    latent: int = Field(default=32, ge=1)
    """The dimension of the latent vector."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    """The input dropout: the share of a user's items that the encoder does not see in training."""
    beta: float = Field(default=0.2, ge=0)
    """β: the weight of the KL divergence in the loss."""
    negatives: int = Field(default=512, ge=2)
    batch: int = Field(default=8192, ge=1)
    learning_rate: float = auto(0.01, _RATES, by_default=False, gt=0, le=10)

    @property
    def encoder_width(self) -> int:
        return self.factors if self.start == "svd" else self.hidden


class CVAEConfig(VAEConfig):
    """Conditional VAE: `vae` that also reads a playlist's title, and can work from that alone."""

    for_large_holdouts = {}

    encoder: str = ENCODER
    """The sentence encoder: a name on the model hub, or a folder."""
    untitled: float = Field(default=0.25, ge=0, le=0.5)
    """The share of users whose title is dropped in training."""
    emptied: float = Field(default=0.25, ge=0, le=0.5)
    """The share of users whose items are all dropped in training, which leaves only the title."""


class MFConfig(RankingConfig):
    """Matrix factorisation: fits 1 for a seen pair and -1 for a sampled one, by a squared loss."""

    regularisation: float = Field(default=0.01, ge=0)
    """The L2 penalty λ on the embeddings in each batch."""
    batch: int = Field(default=32_768, ge=1)  # Each step updates whole tables, so steps are few.
    learning_rate: float = auto(0.02, _RATES, by_default=False, gt=0, le=10)
    patience: int = Field(default=3, ge=1)


class LightGCNConfig(MFConfig):
    """LightGCN: averages embeddings over the graph of users and items, with the BPR loss."""

    for_large_holdouts = _COSINE_FROM_SVD | {
        "loss": "softmax",
        "events": 1_500_000,
        "epochs": 8,
        "learning_rate": 0.02,
    }

    loss: Literal["bpr", "softmax"] = "bpr"
    """The paper's BPR loss, or a sampled softmax, which needs far fewer epochs."""
    temperature: Temperature = None
    layers: int = Field(default=3, ge=1, le=10)
    """The number of propagation layers."""
    start: Literal["random", "mf", "svd"] = "random"
    """The initial embeddings. With `mf` or `svd`, that model is fitted first to provide them."""
    events: int = Field(default=400_000, ge=1)  # Each step visits them all.
    regularisation: float = Field(default=0.001, ge=0)
    learning_rate: float = auto(0.03, _RATES, by_default=False, gt=0, le=10)


class NeuralMFConfig(NeuralConfig):
    """Biased matrix factorisation in PyTorch: predicts ratings, by a squared loss."""

    regularisation: float = Field(default=10, ge=0)
    """The L2 penalty λ on the embeddings and biases."""
    factors: int = Field(default=32, ge=1)
    targets: int = Field(default=10_000_000, ge=1)
    batch: int = Field(default=65_536, ge=1)
    learning_rate: float = auto(0.02, _RATES, by_default=False, gt=0, le=10)
