"""A log as a backtest's models may see it: as much as a split would publish, and no more."""

from dataclasses import dataclass, replace

from kion_kit.options import SourceOptions
from kion_kit.reading.log_source import PathOrFrame, as_path
from kion_kit.reading.source import Log, load_log
from kion_kit.release import Holdout, Release
from kion_kit.splitting.own_holdout import own_holdout
from kion_kit.splitting.public_columns import as_published


@dataclass(frozen=True)
class BacktestData:
    data: Release | Holdout
    """The log to cut into folds, or the one split that `--test` gives."""
    log: Log
    withheld: list[str]


def load_for_backtest(
    source: PathOrFrame, options: SourceOptions, publish: tuple[str, ...] = (), seed: int = 0
) -> BacktestData:
    with as_path(source) as path:
        log = load_log(path, options)
    if log.test is not None:
        holdout, withheld = own_holdout(log, publish, seed, board="next")
        return BacktestData(holdout, log, withheld)
    if not log.role_columns:  # A release is published already.
        return BacktestData(log.release, log, [])
    published, withheld = as_published(log.release, publish)
    rule = published.manifest.holdout
    if rule is None or rule.is_random:
        # A release does not keep the file's order of rows, which can follow the real ids.
        shuffled = published.interactions.sample(fraction=1, shuffle=True, seed=0)
        published = replace(published, interactions=shuffled)
    return BacktestData(published, log, withheld)
