"""RecBole's models, trained its way: its default settings, losses, masking and Adam at 0.001.

Its Config, Dataset and Trainer fail on NumPy 2, so the batches that they would give are built
here, off the clock. Anomaly detection, which importing RecBole switches on, is switched off. Both
favour RecBole. It runs in the main environment, and prints a JSON line.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import recbole
import torch
import yaml
from recbole.data.interaction import Interaction
from recbole.data.transform import MaskItemSequence
from scipy import sparse

# RecBole 1.2.0 imports this package for a model that is not run here, and does not depend on it.
sys.modules["kmeans_pytorch"] = SimpleNamespace(kmeans=None)
from recbole.model import general_recommender, sequential_recommender  # noqa: E402

BATCH = 2048


class Log:
    """Events by user, oldest first. RecBole numbers users and items from 1."""

    def __init__(self, path: str) -> None:
        arrays = np.load(path)
        self.users, self.items = (arrays[name].astype(np.int64) + 1 for name in ("users", "items"))
        self.targets = arrays["targets"].astype(np.int64) + 1
        self.user_num, self.item_num = int(self.users.max()) + 1, int(self.items.max()) + 1
        self.starts = np.searchsorted(self.users, np.arange(self.user_num + 1))
        self.seen = sparse.csr_matrix((np.ones(len(self.users)), (self.users, self.items)))

    def num(self, field: str) -> int:
        return self.user_num if field == "user_id" else self.item_num

    def inter_matrix(self, form: str) -> sparse.coo_matrix:
        return self.seen.tocoo()

    def history_item_matrix(self) -> tuple[torch.Tensor, torch.Tensor, None]:
        items = self.before(np.arange(self.user_num), self.starts[1:], np.diff(self.starts).max())
        return items["item_id_list"], (items["item_id_list"] > 0).float(), None

    def before(self, users: np.ndarray, stops: np.ndarray, length: int) -> dict[str, torch.Tensor]:
        """One padded prefix for each of the events `stops`."""
        sizes = np.minimum(stops - self.starts[users], length)
        places = np.minimum((stops - sizes)[:, None] + np.arange(length), len(self.items) - 1)
        lists = np.where(np.arange(length) < sizes[:, None], self.items[places], 0)
        fields = {"user_id": users, "item_id_list": lists, "item_length": sizes}
        return {name: torch.as_tensor(values) for name, values in fields.items()}


class LightGCN(general_recommender.LightGCN):
    def get_norm_adj_mat(self) -> torch.Tensor:
        """The same matrix, without the method that SciPy has removed."""
        edges = self.interaction_matrix
        both = sparse.bmat([[None, edges], [edges.T, None]]).tocsr().sign()
        scale = sparse.diags((np.ravel(both.sum(axis=1)) + 1e-7) ** -0.5)
        normal = (scale @ both @ scale).tocoo().astype(np.float32)
        return torch.sparse_coo_tensor(
            np.array(normal.coords), normal.data, normal.shape, check_invariants=False
        )


def defaults(name: str) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for file in ("overall.yaml", "dataset/sample.yaml", f"model/{name}.yaml"):
        config |= yaml.safe_load((Path(recbole.__file__).parent / "properties" / file).read_text())
    numbers = {key: float(config[key]) for key in ("layer_norm_eps", "reg_weight") if key in config}
    return config | numbers


def batches(name: str, log: Log, config: dict[str, Any], mask: Any) -> Iterator[tuple[Any, int]]:
    """One epoch: each batch and its number of targets."""
    if name == "MultiVAE":
        for users in (torch.randperm(log.user_num - 1) + 1).split(BATCH):
            yield {"user_id": users}, log.seen[users.numpy()].nnz
        return
    events = np.arange(len(log.items))
    if name != "LightGCN":
        events = events[events > log.starts[log.users]]
    events = np.random.permutation(events)
    for first in range(0, len(events), BATCH):
        some = events[first : first + BATCH]
        users = log.users[some]
        batch = log.before(users, some, config["MAX_ITEM_LIST_LENGTH"])
        batch["item_id"] = torch.as_tensor(log.items[some])
        if name == "LightGCN":
            drawn = np.random.randint(1, log.item_num, len(some))
            while (again := np.ravel(log.seen[users, drawn]) > 0).any():
                drawn[again] = np.random.randint(1, log.item_num, again.sum())
            batch["neg_item_id"] = torch.as_tensor(drawn)
        if name == "BERT4Rec":
            masked = mask(log, Interaction(batch))
            yield masked, int((masked["MASK_INDEX"] > 0).sum())
        else:
            yield batch, len(some)


@torch.no_grad()
def top_ten(model: Any, log: Log, length: int) -> np.ndarray:
    model.eval()
    lists = []
    for users in np.array_split(log.targets, len(log.targets) // 500 + 1):
        batch = log.before(users, log.starts[users + 1], length)
        scores = model.full_sort_predict(batch).view(len(users), -1)
        scores[log.seen[users].nonzero()] = scores[:, 0] = -torch.inf
        lists.append(scores.topk(10).indices.numpy() - 1)
    model.train()
    return np.concatenate(lists)


def main(name: str, path: str, task: SimpleNamespace) -> None:
    """Train for `task.steps`, or for `task.epochs` with lists saved after `task.every` of them."""
    torch.autograd.set_detect_anomaly(False)
    torch.manual_seed(0)
    np.random.seed(0)
    log, config = Log(path), defaults(name) | {"device": "cpu"} | task.settings
    mask = MaskItemSequence(config) if name == "BERT4Rec" else None
    classes = vars(sequential_recommender) | vars(general_recommender) | {"LightGCN": LightGCN}
    model = classes[name](config, log)
    optimiser = torch.optim.Adam(model.parameters(), config["learning_rate"])
    steps, times, lists = [], [], []
    for epoch in range(1, task.epochs + 1):
        for batch, targets in batches(name, log, config, mask):
            started = time.perf_counter()
            optimiser.zero_grad()
            model.calculate_loss(batch).backward()
            optimiser.step()
            steps.append((time.perf_counter() - started, targets))
            if len(steps) == task.steps:
                break
        if task.every and epoch % task.every == 0:
            times.append(sum(seconds for seconds, _ in steps))
            lists.append(top_ten(model, log, config["MAX_ITEM_LIST_LENGTH"]))
    np.save(Path(path).with_suffix(".lists.npy"), np.array(lists))
    # The first step pays for warming up.
    seconds, targets = np.sum(steps[1:], axis=0)
    print(json.dumps({"rate": targets / seconds, "times": times}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], SimpleNamespace(**json.loads(sys.argv[3])))
