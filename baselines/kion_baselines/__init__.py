"""Recommenders for a kion-kit release, and the means to write and compare your own."""

from kion_baselines.evaluation.backtesting import backtest
from kion_baselines.history import History
from kion_baselines.model import DenseModel, Model
from kion_baselines.models.registry import create
from kion_baselines.parameters import ModelConfig, auto
from kion_baselines.prior import PopularityPrior
from kion_baselines.ranking.scores import FactorScores, SparseScores
from kion_baselines.recommender import Recommender, fit, recommend

__all__ = [
    "DenseModel",
    "FactorScores",
    "History",
    "Model",
    "ModelConfig",
    "PopularityPrior",
    "Recommender",
    "SparseScores",
    "auto",
    "backtest",
    "create",
    "fit",
    "recommend",
]
