"""Times as logs spell them, to milliseconds in UTC."""

import re
from datetime import datetime
from itertools import product

import polars as pl

from kion_kit.errors import KionError, first_line
from kion_kit.threads import in_parallel

TIME = pl.Datetime("ms")
EARLIEST, LATEST = datetime(1900, 1, 1), datetime(2200, 1, 1)
_MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
_EXCEL_1970 = 25_569
_ORDERS = {"day-first": "%d/%m", "month-first": "%m/%d"}
_YEAR_LAST = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d"),
    *("%d-%b-%y", "%d-%b-%Y", "%d %b %y", "%d %B %Y", "%B %d, %Y", "%B %d %Y", "%a, %d %b %Y"),
)
# Polars reads a pattern with no fraction of a second several times as fast, so those come first.
_CLOCKS = (
    *(" %H:%M:%S", "T%H:%M:%S", " %H:%M:%S%.f", "T%H:%M:%S%.f"),
    *(" %H:%M", "T%H:%M", " %I:%M:%S %p", " %I:%M %p"),
)
_ZONES = ("", "%#z", " UTC", " GMT")


def parse_times(values: pl.Series, spelling: str | None = None) -> pl.Series:
    """`spelling` is `--time-format`: an epoch unit, `excel`, a day-month order or a pattern."""
    if spelling and spelling not in (*_MILLISECONDS, *_ORDERS, "excel") and "%" not in spelling:
        raise KionError(
            "--time-format takes day-first, month-first, s, ms, us, ns, excel "
            "or a pattern like %d.%m.%Y."
        )
    if values.dtype == pl.Date or values.dtype == pl.Datetime:
        times = values.cast(TIME, strict=False)
    elif spelling and "%" in spelling:
        times = _by_pattern(values.cast(pl.String).str.strip_chars(), spelling)
    elif values.dtype.is_numeric():
        times = _from_numbers(values, spelling)
    else:
        times = _from_text(values.cast(pl.String), spelling)
    unread = values.is_not_null() & ~times.is_between(EARLIEST, LATEST).fill_null(False)
    if unread.any():
        example = str(values.to_physical().filter(unread)[0])[:60]
        raise KionError(
            f"Column {values.name!r} has {unread.sum():,} values that are not times, such as "
            f"{example!r}. Name another column with --time-col, or give "
            "--time-format: s or ms for epoch times, excel for a spreadsheet's day numbers, "
            "or a pattern like %d.%m.%Y."
        )
    return times.alias(values.name)


def are_dates(times: pl.Series) -> bool:
    """Whether every time is a midnight."""
    return bool((times.to_physical() % 86_400_000 == 0).all())


def _from_numbers(numbers: pl.Series, unit: str | None) -> pl.Series:
    if unit == "excel":
        # A spreadsheet saves so few digits that a midnight can come out a moment early.
        return _from_numbers(((numbers.cast(pl.Float64) - _EXCEL_1970) * 86_400).round(), "s")
    number = pl.first().cast(pl.Float64)
    if unit in _MILLISECONDS:
        scale = pl.lit(_MILLISECONDS[unit])
    else:
        # From 1973 on, each unit has its own range. A smaller number could be anything.
        scale = pl.coalesce(
            pl.when(number.is_between(1e11 / each, 1e14 / each, closed="left")).then(each)
            for each in _MILLISECONDS.values()
        )
    exact = (number * scale + 1e-2).floor().cast(pl.Int64, strict=False).cast(TIME)
    times = numbers.to_frame().select(exact).to_series()
    if unit not in _MILLISECONDS:
        for digits, pattern in ((8, "%Y%m%d"), (14, "%Y%m%d%H%M%S")):
            compact = numbers.is_between(1.9 * 10 ** (digits - 1), 2.2 * 10 ** (digits - 1))
            if compact.any():
                text = numbers.cast(pl.Int64, strict=False).cast(pl.String)
                times = _by_pattern(text, pattern).zip_with(compact.fill_null(False), times)
    return times


def _from_text(text: pl.Series, spelling: str | None) -> pl.Series:
    if not text.count():
        return text.cast(pl.Int64).cast(TIME)
    # Most logs keep to one ISO spelling, which then needs a single pass.
    first = text.head(1000).drop_nulls().head(1)
    if first.str.contains(r"^\d{4}-").any() and (pattern := _pattern_of(first, _DATES[:1])):
        times = _by_pattern(text, pattern)
        if times.null_count() == text.null_count() and (times >= EARLIEST).all():
            return times
    distinct = text.drop_nulls().unique(maintain_order=True)
    return text.replace_strict(distinct, _from_mixed(distinct, spelling), return_dtype=TIME)


def _from_mixed(text: pl.Series, spelling: str | None) -> pl.Series:
    """Read each spelling in turn, stopping at a value that has none."""
    text = text.str.strip_chars().str.replace_all(r"\s+", " ")
    numbers = text.str.replace(r"^(\d{5,}),(\d+)$", "$1.$2").cast(pl.Float64, strict=False)
    times = _from_numbers(numbers, spelling)
    text = text.str.replace(_YEAR_LAST + ",?", "$1/$2/$3")
    order = _ORDERS.get(spelling or "") or _day_and_month(text)
    dates = (f"{order}/%y", f"{order}/%Y", *_DATES)
    while len(left := (times.is_null() & numbers.is_null()).arg_true()):
        pattern = _pattern_of(text.gather(left.head(1)), dates)
        if pattern is None:
            break
        found = _by_pattern(text.gather(left), pattern)
        times = times.scatter(left, found.set(~found.is_between(EARLIEST, LATEST), None))
    return times


def _day_and_month(text: pl.Series) -> str:
    """Which comes first in dates like 01/02/2024, as the values over 12 show."""
    parts = text.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int32, strict=False)
    first, second = parts[:, 0], parts[:, 1]
    if (first > 12).any() != (second > 12).any():
        return _ORDERS["day-first" if (first > 12).any() else "month-first"]
    if (first != second).any():
        raise KionError(
            f"Column {text.name!r} has dates like {text.filter(first != second)[0][:40]!r}, and "
            "they do not show whether the day or the month comes first. "
            "Give --time-format day-first or --time-format month-first."
        )
    return _ORDERS["day-first"]


def _pattern_of(one: pl.Series, dates: tuple[str, ...]) -> str | None:
    clocks = [""]
    if re.search(r"\d:\d", one[0]):
        clocks = [clock + zone for zone, clock in product(_ZONES, _CLOCKS)]
    patterns = (date + clock for date, clock in product(dates, clocks))
    return next(
        (each for each in patterns if _by_pattern(one, each).is_between(EARLIEST, LATEST).any()),
        None,
    )


def _by_pattern(text: pl.Series, pattern: str) -> pl.Series:
    if pattern == "%Y":
        text, pattern = text + "-01-01", "%Y-%m-%d"

    def parsed(part: pl.Series) -> pl.Series:
        return part.str.to_datetime(
            pattern, time_unit="ms", strict=False, cache="%M" not in pattern
        )

    try:
        # The same chunks as the other columns have, or Polars copies them all to line them up.
        times = pl.concat(in_parallel(parsed, text.get_chunks() or [text]), rechunk=False)
    except pl.exceptions.PolarsError as error:
        raise KionError(f"--time-format {pattern!r}: {first_line(error)}") from error
    return times.cast(TIME)
