"""Errors for refused submissions. No message names a path, so a server can show them all."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from kion_kit.errors import KionError
from kion_kit.support.translation import _

MAX_EXAMPLES = 5


class SubmissionError(KionError):
    """The submission cannot be scored as it is."""


class TooLargeError(SubmissionError):
    """The submission, packed or unpacked, is larger than any valid one can be."""


def cut_off_error(line: int, symptom: str) -> SubmissionError:
    return SubmissionError(
        _(
            "The file looks cut off: its last row, at line %(line)s, %(symptom)s. "
            "Write it again in full.",
            line=line,
            symptom=symptom,
        )
    )


def shown(value: object, width: int = 40) -> str:
    """Shorten a participant's text and escape its control characters, to quote it in a message."""
    text = str(value)
    short = text if len(text) <= width else text[: width - 1] + "…"
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in short)


def describe_place(unit: str, number: object) -> str:
    """Text has lines, and a frame or a Parquet file has rows."""
    if unit == "line":
        return _("line %(number)s", number=number)
    return _("row %(number)s", number=number)


def list_examples(cases: np.ndarray | pl.Series, describe: Callable[[Any], str] = shown) -> str:
    examples = ", ".join(map(describe, cases[:MAX_EXAMPLES]))
    return examples + (", …" if len(cases) > MAX_EXAMPLES else "")
