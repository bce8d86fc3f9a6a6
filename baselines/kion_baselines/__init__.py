"""Recommenders for a kion-kit release, and the means to write and compare your own."""

from kion_baselines.evaluation.backtesting import backtest
from kion_baselines.history import History
from kion_baselines.model import DenseModel, Model, ModelConfig
from kion_baselines.models.registry import create
from kion_baselines.prediction import recommend
from kion_baselines.ranking.scores import FactorScores, SparseScores

__all__ = [
    "DenseModel",
    "FactorScores",
    "History",
    "Model",
    "ModelConfig",
    "SparseScores",
    "backtest",
    "create",
    "recommend",
]
