import random
from datetime import datetime, timedelta

import polars as pl
import pytest

from kion_kit.simulate import simulate

END = datetime(2021, 3, 1)


@pytest.fixture
def events():
    """Eight weeks of views. As in real logs, later users have larger ids."""
    rng = random.Random(0)
    rows = []
    for step in range(1500):
        moment = END - timedelta(days=56 - step * 56 // 1500)
        user = 1000 + step // 3 - rng.choice((0, 0, rng.randint(0, step // 3)))
        rows.append((user, rng.randint(1, 40), moment, rng.randint(1, 5)))
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "rating"], orient="row")


@pytest.fixture
def save(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            (content.write_parquet if path.suffix == ".parquet" else content.write_csv)(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated") / "log"
    simulate(folder, scale=0.02)
    return folder
