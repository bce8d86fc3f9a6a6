"""Split a whole block of text into ids at once.

Where no published id holds punctuation, every spelling of a list is the same thing: ids with
punctuation between them. So the text is never split into cells, only into ids.
"""

import numpy as np
import polars as pl

PUNCTUATION = " \t\r\n,;|[](){}\"'"
BLOCK_BYTES = 1 << 18
"""So much text, and the arrays made from it, fit a processor's cache."""

_IS_ID = bytes(chr(byte) not in PUNCTUATION for byte in range(256))
_PADDING = b"\n" * 8
_MOST_DIGITS = 18
_ZEROS = 0x3030303030303030


def are_plain(ids: pl.Series) -> bool:
    return ids.dtype.is_integer() or not ids.str.contains_any(list(PUNCTUATION)).any()


def split_ids(
    text: bytes, row_starts: np.ndarray, numeric: bool
) -> tuple[np.ndarray | pl.Series, np.ndarray]:
    """All ids, as integers if they are `numeric` and allow it, and how many each row has.

    `text` ends with a line end, and `row_starts` with the length of `text`.
    """
    text = _PADDING + text
    array = np.frombuffer(text, dtype=np.uint8)
    is_id = np.frombuffer(text.translate(_IS_ID), dtype=bool)
    edges = np.flatnonzero(is_id[1:] != is_id[:-1])
    starts, ends = edges[::2] + 1, edges[1::2] + 1
    if b"(" in text:
        # A word before a bracket is a type, as in `np.int64(7)`.
        is_type = (array.take(ends) == ord("(")) & (array.take(starts) > ord("9"))
        kept = np.flatnonzero(~is_type)
        starts, ends = starts.take(kept), ends.take(kept)
    counts = np.diff(np.searchsorted(starts, row_starts + len(_PADDING)))
    numbers = _integers(text, starts, ends) if numeric else None
    return _words(array, starts, ends) if numbers is None else numbers, counts


def _integers(text: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
    """The tokens' values, or None unless all are digits, with perhaps `.` or `.0` after them."""
    if b"." in text:
        array = np.frombuffer(text, dtype=np.uint8)
        last = array.take(ends - 1)
        is_point_zero = (last == ord("0")) & (array.take(ends - 2) == ord("."))
        ends = ends - ((last == ord(".")).view(np.int8) + 2 * is_point_zero.view(np.int8))
    sizes = ends - starts
    if not len(sizes) or sizes.min() < 1 or sizes.max() > _MOST_DIGITS:
        return None
    eights = np.ndarray(len(text) - 7, dtype="<u8", buffer=text, strides=(1,))
    numbers = _eight_digits(eights[ends - 8], sizes)
    for done in range(8, sizes.max(), 8):
        higher = _eight_digits(eights[np.maximum(ends - done - 8, 0)], sizes - done)
        if numbers is None or higher is None:
            return None
        numbers += higher * 10**done
    return numbers


def _eight_digits(words: np.ndarray, sizes: np.ndarray) -> np.ndarray | None:
    """The number in the last `sizes` bytes of each word, by arithmetic on all eight at once."""
    others = (64 - 8 * np.minimum(sizes, 8)).view(np.uint64)
    words ^= _ZEROS
    words >>= others
    words <<= others
    if np.bitwise_or.reduce(words | (words + 0x0606060606060606)) & 0xF0F0F0F0F0F0F0F0:
        return None
    # Join neighbours into pairs of digits, then fours, then the eight.
    for width, mask in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0xFFFFFFFF)):
        words *= (10**width << 8 * width) + 1
        words >>= 8 * width
        words &= mask
    return words.view(np.int64)


def _words(array: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pl.Series:
    """The tokens as text: each is kept with the byte after it, which becomes a line end."""
    steps = np.zeros(len(array) + 1, dtype=bool)
    steps[starts] = True
    steps[ends + 1] ^= True
    lines = array.copy()
    lines[ends] = ord("\n")
    kept = lines[np.logical_xor.accumulate(steps[:-1])]
    # With a line in front, Polars cannot take the text for an archive and unpack it.
    return pl.read_lines(b"id\n" + kept.tobytes()).to_series()[1:]
