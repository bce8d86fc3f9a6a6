"""Dates and times as a reader of the current language writes them."""

from datetime import datetime, time, timedelta

from babel.dates import format_date

from kion_kit.support.translation import current_language


def format_day(day: datetime) -> str:
    return format_date(day, "d MMMM y", current_language().code)


def format_log_time(instant: datetime) -> str:
    """A time in the data, which is in UTC. Midnight is shown as its date alone."""
    day = format_day(instant)
    return day if instant.time() == time() else f"{day}, {instant:%H:%M}"


def format_period(start: datetime, end: datetime) -> str:
    """A period that excludes its `end`. Whole days are shown from the first to the last."""
    if start.time() == end.time() == time():
        first, last = format_day(start), format_day(end - timedelta(days=1))
        return first if first == last else f"{first} – {last}"
    return " – ".join(f"{format_day(each)}, {each:%H:%M}" for each in (start, end))
