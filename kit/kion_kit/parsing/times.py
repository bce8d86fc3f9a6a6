"""Parse the time formats of logs into milliseconds in UTC."""

import re
from datetime import datetime, timedelta
from itertools import product

import polars as pl

from kion_kit.errors import KionError, first_line
from kion_kit.parsing.samples import most_match
from kion_kit.support.threads import in_parallel

TIME = pl.Datetime("ms")
EARLIEST, LATEST = datetime(1900, 1, 1), datetime(2200, 1, 1)
_MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
_EXCEL_1970 = 25_569
_ORDERS = {
    "day-first": ("%d/%m/%y", "%d/%m/%Y"),
    "month-first": ("%m/%d/%y", "%m/%d/%Y"),
    "year-first": ("%y/%m/%d",),
}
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
# C's `ctime` and Twitter put the year after the clock.
_YEAR_AFTER_CLOCK = ("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S UTC %Y")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WRITTEN_DATE = (
    rf"(?i)^((19|20)\d\d[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-](\d{{4}}|\d\d))($|[T\s,])"
    rf"|^([a-z]{{3}},? )?(\d\d?[ -]{_MONTH}[ -]\d\d|{_MONTH} +\d\d?,? \d\d)"
)
_YEARS_OF_LOGS = datetime(1990, 1, 1), datetime(2050, 1, 1)
_LAST_DAY = 253_402_200_000, 253_402_350_000
_ZERO_DATES = datetime(1900, 1, 1), datetime(1970, 1, 1)
# What databases and spreadsheets write for "no date": zero, or their first or last date.
_LIMIT_YEARS = "000[01]|1601|1677|1753|1899|2262|2999|3000|4712|9999"
_NO_DATE = (
    rf"^\s*((({_LIMIT_YEARS})[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]({_LIMIT_YEARS})"
    r"|1900-01-00|0?[01][./-]0?0[./-](19|00)?00|0?0[./-]0?1[./-]1900|-?infinity)($|[T\s])"
    r"|(0+|-1|99991231(\d{6})?|0*10101|18991230|253402[23]\d{5,8}|-62135596800(000)?)(\.0+)?$)"
)


class NotATime(KionError):
    def __init__(self, column: str, value: str) -> None:
        super().__init__(
            f"Column {column!r} has values that are not times, such as {value[:60]!r}. Correct "
            "them, name another column with --time-col, or give --time-format: s or ms for epoch "
            "times, excel for a spreadsheet's day numbers, or a pattern like %d.%m.%Y."
        )
        self.value = value


def parse_times(values: pl.Series, time_format: str | None = None) -> pl.Series:
    """The times, with null for a value that stands for "no date", such as 9999-12-31.

    `time_format` is an epoch unit, `excel`, an order like `day-first` or a pattern.
    """
    if (
        time_format
        and time_format not in (*_MILLISECONDS, *_ORDERS, "excel")
        and "%" not in time_format
    ):
        raise KionError(
            "--time-format takes day-first, month-first, year-first, s, ms, us, ns, excel "
            "or a pattern like %d.%m.%Y."
        )
    if values.dtype == pl.Date or values.dtype == pl.Datetime:
        times = values.cast(TIME, strict=False)
    elif time_format and "%" in time_format:
        times = _by_pattern(values.cast(pl.String).str.strip_chars(), time_format)
    elif values.dtype.is_numeric():
        times = _from_numbers(values, time_format)
    else:
        times = _from_text(values.cast(pl.String), time_format)
    unread = values.is_not_null() & ~times.is_between(EARLIEST, LATEST).fill_null(False)
    if unread.any():
        text = values.filter(unread).cast(pl.String)
        if len(wrong := text.filter(~text.str.contains(_NO_DATE))):
            raise NotATime(values.name, wrong[0])
        times = times.set(unread, None)
    return _without_zero_dates(times).alias(values.name)


def _without_zero_dates(times: pl.Series) -> pl.Series:
    """An epoch such as 1970-01-01 stands for "no date" where no time is near it."""
    for zero in _ZERO_DATES:
        first = times.min()
        if isinstance(first, datetime) and abs(first - zero) < timedelta(days=1):
            is_zero = (times < zero + timedelta(days=1)).fill_null(False)
            following = times.filter(~is_zero).min()
            if isinstance(following, datetime) and following.year > zero.year + 10:
                times = times.set(is_zero, None)
    return times


def look_like_dates(sample: pl.Series) -> bool:
    """Whether most of some values are dates that are written out, and so cannot be ids."""
    return most_match(sample, _WRITTEN_DATE)


def look_like_times(sample: pl.Series) -> bool:
    """Whether most of some values are dates, or numbers that are more like times than like ids."""
    if look_like_dates(sample):
        return True
    text = sample.drop_nulls().cast(pl.String).str.strip_chars()
    numbers = text.filter(~text.str.starts_with("0")).str.replace(",", ".")
    times = _from_numbers(numbers.cast(pl.Float64, strict=False), None)
    recent = times.filter(times.is_between(*_YEARS_OF_LOGS)).to_physical()
    if len(recent) <= 0.8 * len(text):
        return False
    # Consecutive ids, such as 1000000001 and up, would all be within minutes of each other.
    return len(recent) < 20 or int(recent.sort()[-1] - recent.sort()[0]) > 3_600_000


def are_unlike_ids(sample: pl.Series) -> bool:
    """Whether numbers that look like times also vary as times do: ids repeat, and are not round."""
    if not look_like_times(sample):
        return False
    seconds = _from_numbers(sample.cast(pl.Float64, strict=False), None).dt.epoch("s")
    return sample.n_unique() > len(sample) / 2 or bool((seconds % 3600 == 0).all())


def are_dates(times: pl.Series) -> bool:
    """Whether every time is a midnight."""
    return bool((times.to_physical() % 86_400_000 == 0).all())


def _from_numbers(numbers: pl.Series, unit: str | None) -> pl.Series:
    if unit == "excel":
        # A spreadsheet saves so few digits that a midnight can come out a moment early.
        return _from_numbers(((numbers.cast(pl.Float64) - _EXCEL_1970) * 86_400).round(), "s")
    number = pl.first().cast(pl.Float64)
    if unit is None and (numbers >= _LAST_DAY[0]).any():
        # As seconds this is 9999-12-31, but by its size it would be taken for milliseconds.
        number = pl.when(~number.is_between(*_LAST_DAY)).then(number)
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


def _from_text(text: pl.Series, time_format: str | None) -> pl.Series:
    if not text.count():
        return text.cast(pl.Int64).cast(TIME)
    # Most logs keep to one ISO format, which then needs a single pass.
    first = text.head(1000).drop_nulls().head(1)
    if first.str.contains(r"^\d{4}-").any() and (pattern := _pattern_of(first, _DATES[:1])):
        times = _by_pattern(text, pattern)
        if times.null_count() == text.null_count() and (times >= EARLIEST).all():
            return times
    distinct = text.drop_nulls().unique(maintain_order=True)
    return text.replace_strict(distinct, _from_mixed(distinct, time_format), return_dtype=TIME)


def _from_mixed(text: pl.Series, time_format: str | None) -> pl.Series:
    """Try each format in turn, and stop at a value that fits none."""
    text = text.str.strip_chars().str.replace_all(r"\s+", " ")
    text = text.set(text.str.contains(_NO_DATE) & ~text.str.contains(r"^0+(\.0+)?$"), None)
    numbers = text.str.replace(r"^(\d{5,}),(\d+)$", "$1.$2").cast(pl.Float64, strict=False)
    times = _from_numbers(numbers, time_format)
    dates = (*(_ORDERS.get(time_format or "") or _ORDERS[_order_of_parts(text)]), *_DATES)
    text = text.str.replace(_YEAR_LAST + ",?", "$1/$2/$3")
    while len(left := (times.is_null() & numbers.is_null() & text.is_not_null()).arg_true()):
        pattern = _pattern_of(text.gather(left.head(1)), dates)
        if pattern is None:
            break
        found = _by_pattern(text.gather(left), pattern)
        times = times.scatter(left, found.set(~found.is_between(EARLIEST, LATEST), None))
    return times


def _order_of_parts(text: pl.Series) -> str:
    """Whether the day or the month comes first in dates like 01/02/2024, as values over 12 show."""
    text = text.filter(text.str.contains(_YEAR_LAST))
    parts = text.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int32, strict=False)
    first, second, third = parts
    if len(text) and _may_start_with_year(first, second, third):
        raise KionError(
            f"Column {text.name!r} has dates like {text[0][:40]!r}, and they do not show which "
            "number is the year. Give --time-format year-first, --time-format day-first "
            "or --time-format month-first."
        )
    if (first > 12).any() != (second > 12).any():
        return "day-first" if (first > 12).any() else "month-first"
    if (first != second).any():
        raise KionError(
            f"Column {text.name!r} has dates like {text.filter(first != second)[0][:40]!r}, and "
            "they do not show whether the day or the month comes first. "
            "Give --time-format day-first or --time-format month-first."
        )
    return "day-first"


def _may_start_with_year(first: pl.Series, second: pl.Series, third: pl.Series) -> bool:
    """As in 24-01-15. Days of the month, taken for years, would spread over more than a decade."""
    if not ((second <= 12) & third.is_between(1, 31)).all():
        return False
    first_spread, third_spread = (int(part.sort()[-1] - part.sort()[0]) for part in (first, third))
    return first_spread <= max(10, third_spread) or bool((first > 31).any())


def _pattern_of(one: pl.Series, dates: tuple[str, ...]) -> str | None:
    clocks = [""]
    if re.search(r"\d:\d", one[0]):
        clocks = [clock + zone for zone, clock in product(_ZONES, _CLOCKS)]
    patterns = [date + clock for date, clock in product(dates, clocks)]
    if re.search(r"\d:\d.* \d{4}$", one[0]):
        patterns = [*_YEAR_AFTER_CLOCK, *patterns]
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
