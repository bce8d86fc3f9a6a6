"""The one training loop of all neural models."""

import copy
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kion_baselines.models.neural.configs import NeuralConfig
from kion_baselines.runtime.gpu import uses_gpu
from kion_baselines.runtime.timing import stage
from kion_baselines.runtime.workers import one_blas_thread
from kion_kit.errors import KionError

Losses = Iterator[tuple[Tensor, int]]
"""One epoch: each batch's loss and its number of targets."""

_VALIDATE_EVERY = 400_000
_MIN_IMPROVEMENT = 0.002

# PyTorch has one random state for the whole process.
_one_fit_at_a_time = threading.Lock()


@dataclass(frozen=True)
class TrainingReport:
    targets: int
    seconds: float
    validation_losses: list[float]
    best_targets: int
    """How many targets had been predicted when the validation loss was lowest."""


@contextmanager
def seeded_on(device: str, seed: int) -> Iterator[None]:
    """Make new tensors on the device and draw from the seed. The caller's random state is kept."""
    on_gpu = uses_gpu(device)
    with _one_fit_at_a_time, ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([torch.cuda.current_device()] if on_gpu else []))
        stack.enter_context(torch.enable_grad())
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
            stack.enter_context(torch.device("cuda"))
            # By default a GPU adds gradients up in any order, and a fit would not repeat.
            if not torch.are_deterministic_algorithms_enabled():
                torch.use_deterministic_algorithms(True, warn_only=True)
                stack.callback(torch.use_deterministic_algorithms, False)
        yield


def train(
    network: nn.Module,
    epoch: Callable[[], Losses],
    validation_loss: Callable[[], float] | None,
    config: NeuralConfig,
) -> TrainingReport:
    """Train until the epochs, the targets, the seconds or the patience run out.

    The network is left with the weights that had the lowest validation loss.
    """
    optimiser = torch.optim.AdamW(
        network.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
    )
    started, done = time.perf_counter(), 0
    losses: list[float] = []
    best = None

    # None marks the end of an epoch.
    steps = itertools.chain.from_iterable(
        itertools.chain(epoch(), [None]) for _ in range(config.epochs)
    )
    validated_at = best_at = epochs = 0
    # Unpickling a fitted model imports RecBole, which switches anomaly detection on.
    with (
        stage("Training a network", config.targets) as advance,
        torch.autograd.set_detect_anomaly(False),
        # NumPy's idle threads spin, and would take the cores from PyTorch's.
        one_blas_thread(),
    ):
        network.train()
        for step in steps:
            if step is not None:
                loss, targets = step
                if not loss.isfinite():
                    raise KionError("Training diverged. Lower the model's learning_rate.")
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                done += targets
                advance(targets)
            epochs += step is None
            if config.schedule == "linear":
                used = max(epochs / config.epochs, done / config.targets)
                optimiser.param_groups[0]["lr"] = config.learning_rate * (1 - used)
            elapsed = time.perf_counter() - started
            last = done >= config.targets or elapsed >= (config.seconds or math.inf)
            due = step is None or last or done - validated_at >= _VALIDATE_EVERY
            if validation_loss is not None and due and done > validated_at:
                validated_at = done
                with torch.no_grad():
                    network.eval()
                    losses.append(validation_loss())
                    network.train()
                if losses[-1] == min(losses):
                    best, best_at = copy.deepcopy(network.state_dict()), done
                if earlier := losses[: -config.patience]:
                    last |= min(losses) >= min(earlier) * (1 - _MIN_IMPROVEMENT)
            if last:
                break
    if best is not None:
        network.load_state_dict(best)
    network.zero_grad()
    network.eval().requires_grad_(False)
    return TrainingReport(done, time.perf_counter() - started, losses, best_at)
