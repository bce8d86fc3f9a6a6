"""What the check says of a submission's lists, in the current language.

`where` names the first few cases, as `list_examples` writes them.
"""

import polars as pl

from kion_kit.support.translation import _, format_count, ngettext
from kion_scorer.errors import describe_place, list_examples


def _items(count: int) -> str:
    # A translation needs only the form that follows "more than" and "fewer than".
    return ngettext("%(num)s item", "%(num)s items", count)


def no_known_item(unknown: pl.Series, known: pl.Series) -> str:
    if len(unknown):
        fault = _(
            "The submission has no known item: it lists only %(items)s.",
            items=list_examples(unknown),
        )
    else:
        fault = _("The submission has no known item: every list is empty.")
    remedy = _(
        "List item ids as items.csv has them, such as %(items)s.", items=list_examples(known[:3])
    )
    return f"{fault} {remedy}"


def repeated_items(count: int, where: str, lenient: bool) -> str:
    fault = ngettext(
        "%(num)s list with an item twice: %(where)s.",
        "%(num)s lists with an item twice: %(where)s.",
        count,
        where=where,
    )
    remedy = _("Repeats get no credit.") if lenient else _("Keep each item once.")
    return f"{fault} {remedy}"


def reading_stopped(unit: str, number: int) -> str:
    return _("Reading stopped at %(place)s.", place=describe_place(unit, format_count(number)))


def missing_users(users: pl.Series, lenient: bool) -> str:
    fault = ngettext(
        "%(num)s target user missing: %(users)s.",
        "%(num)s target users missing: %(users)s.",
        len(users),
        users=list_examples(users),
    )
    if lenient:
        remedy = _("They score zero.")
    else:
        remedy = _("List every user in sample_submission.csv, including those with no history.")
    return f"{fault} {remedy}"


def unknown_users(count: int, where: str) -> str:
    fault = ngettext(
        "%(num)s row for a user who is not a target: %(where)s.",
        "%(num)s rows for a user who is not a target: %(where)s.",
        count,
        where=where,
    )
    remedy = _("Keep only the users in sample_submission.csv, with their ids as published.")
    return f"{fault} {remedy}"


def repeated_users(count: int, where: str, looks_long: bool) -> str:
    fault = ngettext(
        "%(num)s row for a user listed before: %(where)s.",
        "%(num)s rows for a user listed before: %(where)s.",
        count,
        where=where,
    )
    if looks_long:
        remedy = _("If this is a long table, with one item a row, add a rank or a score column.")
    else:
        remedy = _("Keep one row for each user.")
    return f"{fault} {remedy}"


def long_lists(count: int, where: str, k: int) -> str:
    fault = ngettext(
        "%(num)s list with more than %(items)s: %(where)s.",
        "%(num)s lists with more than %(items)s: %(where)s.",
        count,
        items=_items(k),
        where=where,
    )
    remedy = _("Keep each user's best %(k)s.", k=k)
    return f"{fault} {remedy}"


def short_lists(count: int, where: str, k: int) -> str:
    fault = ngettext(
        "%(num)s list with fewer than %(items)s: %(where)s.",
        "%(num)s lists with fewer than %(items)s: %(where)s.",
        count,
        items=_items(k),
        where=where,
    )
    remedy = _("Filling them cannot lower the score.")
    return f"{fault} {remedy}"


def equal_ranks(count: int) -> str:
    return ngettext(
        "%(num)s list with equal ranks, ordered by item id.",
        "%(num)s lists with equal ranks, ordered by item id.",
        count,
    )


def unknown_items(items: pl.Series, places: int) -> str:
    fault = ngettext(
        "%(num)s item not in the release, %(places)s: %(items)s.",
        "%(num)s items not in the release, %(places)s: %(items)s.",
        len(items),
        places=ngettext("in %(num)s place", "in %(num)s places", places),
        items=list_examples(items),
    )
    effect = _("They are scored as they are.")
    return f"{fault} {effect}"


def internal_indices() -> str:
    return _(
        "These items are no more popular in training than random ones, so they look like "
        "a model's internal indices. If they are, map them back to item ids."
    )
