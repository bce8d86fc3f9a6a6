"""The rule that would give a split like the organiser's own, so that local holdouts match it."""

from datetime import datetime, timedelta

import polars as pl

from kion_kit.ids import USER
from kion_kit.manifest import BOARDS, HoldoutRule, Manifest, Period

_LAST_SHARE = 0.99
"""Test events follow training if this share of them do, which allows for a few stray rows."""
_DAY, _HOUR, _SECOND = timedelta(days=1), timedelta(hours=1), timedelta(seconds=1)


def with_split_shape(
    manifest: Manifest, train: pl.DataFrame, test: pl.DataFrame
) -> tuple[Manifest, str]:
    """`manifest` with a window or a holdout rule, and a sentence that shows this guess."""
    time, position = manifest.columns.time, manifest.columns.position
    if time and time in test.columns and _are_later(test[time], train[time].max()):
        window, period = _window(train[time], test[time])
        rules = {"holdout": None, "window": window, "periods": dict.fromkeys(BOARDS, period)}
        return manifest.model_copy(update=rules), (
            f"The test events come after all training events, so local holdouts hide the last "
            f"{window}."
        )
    sizes = test.group_by(USER).agg(hidden=pl.len())
    sizes = sizes.join(train.group_by(USER).agg(kept=pl.len()), USER, "left")
    hot = sizes.drop_nulls()
    cold_users = sizes.height - hot.height
    shares = {
        "target_share": _rounded(sizes.height / (train[USER].n_unique() + cold_users)),
        "empty_share": round(cold_users / sizes.height, 2),
    }
    orders = [name for name in (position, time) if name and name in test.columns]
    if orders:
        follows = any(_follow_each_user(test, train, order) for order in orders)
    else:
        # Ordered training events and equally many test events a user mean "the next N".
        follows = bool(position or time) and hot["hidden"].n_unique() == 1
    if follows:
        count = round(hot.select(pl.median("hidden")).item())
        rule = HoldoutRule(leave_last=count, **shares)
        finding = "seem to follow each user's training events"
        hidden = f"each user's last {count}"
    else:
        hidden_events = int(hot["hidden"].sum())
        share = hidden_events / max(1, hidden_events + int(hot["kept"].sum()))
        rule = HoldoutRule(hide_share=min(0.99, _rounded(share)), **shares)
        finding = "are not known to follow the training events"
        hidden = f"a random {rule.hide_share:.0%} of each user's events"
    if rule.empty_share:
        hidden += f", and every event of {rule.empty_share:.0%} of the target users"
    notice = f"The test events {finding}, so local holdouts hide {hidden}."
    return manifest.model_copy(update={"holdout": rule}), notice


def _rounded(share: float) -> float:
    """Two decimals describe the split without giving the number of hidden events."""
    return max(0.01, round(share, 2))


def _are_later(values: pl.Series, limits: object, share: float = 1) -> bool:
    """Equal values count as later, since a log of dates may be cut within a day."""
    return bool((values > limits).any()) and (values >= limits).sum() >= share * len(values)


def _follow_each_user(test: pl.DataFrame, train: pl.DataFrame, order: str) -> bool:
    rows = test.select(USER, place=order).join(train.group_by(USER).agg(last=pl.max(order)), USER)
    return _are_later(rows["place"], rows["last"], _LAST_SHARE)


def _window(train: pl.Series, test: pl.Series) -> tuple[str, Period]:
    """Whole days or hours that cover the test events, from a round time after training."""
    last_trained, first, last = train.sort()[-1], *test.sort().gather([0, -1])
    starts = [
        datetime.min + ((last_trained - datetime.min) // step + 1) * step
        for step in (_DAY, _HOUR, _SECOND)
    ]
    start = next((each for each in starts if each <= first), starts[-1])
    in_days = last - start >= _DAY or (test == test.dt.truncate("1d")).all()
    unit, step = ("d", _DAY) if in_days else ("h", _HOUR)
    count = min(9999, max(1, (last - start) // step + 1))
    return f"{count}{unit}", Period(start=start, end=start + count * step)
