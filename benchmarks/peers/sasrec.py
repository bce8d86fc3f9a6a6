"""RecTools' SASRec, with lists after every few epochs: `sasrec.py LOG.npz TASK`.

It gets our size of network and its quickest loss that ranks well, the sampled softmax. The input
and the output are those of `recbole_training.py`.
"""

import json
import logging
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

warnings.simplefilter("ignore")
logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
file, task = Path(sys.argv[1]), json.loads(sys.argv[2])
log = np.load(file)
events = pd.DataFrame({Columns.User: log["users"], Columns.Item: log["items"], Columns.Weight: 1.0})
events[Columns.Datetime] = pd.to_datetime(events.index, unit="s")  # The rows are in order.
dataset, targets = Dataset.construct(events), log["targets"]
model = SASRecModel(
    n_blocks=1,
    n_heads=2,
    n_factors=64,
    session_max_len=20,
    loss="sampled_softmax",
    n_negatives=32,
    lr=0.003,
)

seconds, times, checkpoints = 0.0, [], []
for _ in range(task["epochs"] // task["every"]):
    started = time.perf_counter()
    model.fit_partial(dataset, min_epochs=task["every"], max_epochs=task["every"])
    seconds += time.perf_counter() - started
    times.append(seconds)
    lists = model.recommend(targets, dataset, 10, filter_viewed=True, on_unsupported_targets="warn")
    table = lists.pivot(index=Columns.User, columns=Columns.Rank, values=Columns.Item)
    checkpoints.append(table.reindex(targets).fillna(-1).to_numpy(np.int32))
np.save(file.with_suffix(".lists.npy"), np.array(checkpoints))
print(json.dumps({"times": times}))
