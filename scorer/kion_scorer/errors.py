"""Why a submission is refused. No message names a path, so a server can pass it on."""

from collections.abc import Callable

import numpy as np

from kion_kit.errors import KionError

EXAMPLES = 5


class SubmissionError(KionError):
    """The submission cannot be scored as it is."""


class TooLargeError(SubmissionError):
    """The submission, packed or unpacked, is larger than any honest one for this release."""


def cut_off(line: int, sign: str) -> SubmissionError:
    return SubmissionError(
        f"The file looks cut off: its last row, at line {line}, {sign}. Write it again in full."
    )


def shown(value: object, width: int = 40) -> str:
    """A participant's text, short and with no control characters."""
    text = str(value)
    short = text if len(text) <= width else text[: width - 1] + "…"
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in short)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(cases: np.ndarray, describe: Callable[[int], str]) -> str:
    examples = ", ".join(describe(int(case)) for case in cases[:EXAMPLES])
    return examples + (", …" if len(cases) > EXAMPLES else "")
