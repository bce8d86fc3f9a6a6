"""A vectorised tokeniser: it splits a whole chunk of text into ids at once.

Where no published id holds punctuation, every list format is just ids with punctuation between
them. So the text is never split into cells, only into ids.
"""

import numpy as np
import polars as pl

PUNCTUATION = " \t\r\n,;|[](){}\"'"
CHUNK_BYTES = 1 << 18
"""This much text, and the arrays made from it, fit in the CPU cache."""

_IS_ID = bytes(chr(byte) not in PUNCTUATION for byte in range(256))
_PADDING = b"\n" * 8
_MAX_DIGITS = 18


def have_no_punctuation(ids: pl.Series) -> bool:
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
    # A token starts or ends wherever an id's byte and punctuation meet.
    edges = np.flatnonzero(is_id[1:] != is_id[:-1])
    starts, ends = edges[::2] + 1, edges[1::2] + 1
    if b"(" in text:
        # A word before a bracket is a type, as in `np.int64(7)`.
        is_type = (array.take(ends) == ord("(")) & (array.take(starts) > ord("9"))
        kept = np.flatnonzero(~is_type)
        starts, ends = starts.take(kept), ends.take(kept)
    counts = np.diff(np.searchsorted(starts, row_starts + len(_PADDING)))
    numbers = _integers(text, starts, ends) if numeric else None
    return _strings(array, starts, ends) if numbers is None else numbers, counts


def _integers(text: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
    """The tokens' values, or None unless all are digits, with perhaps `.` or `.0` after them."""
    if b"." in text:
        array = np.frombuffer(text, dtype=np.uint8)
        last = array.take(ends - 1)
        is_point_zero = (last == ord("0")) & (array.take(ends - 2) == ord("."))
        ends = ends - ((last == ord(".")).view(np.int8) + 2 * is_point_zero.view(np.int8))
    sizes = ends - starts
    if not len(sizes) or sizes.min() < 1 or sizes.max() > _MAX_DIGITS:
        return None
    # Overlapping windows: element i is bytes i to i + 7 of the text, read as one integer.
    windows = np.ndarray(len(text) - 7, dtype="<u8", buffer=text, strides=(1,))
    numbers = _parse_eight_digits(windows[ends - 8], sizes)
    for done in range(8, sizes.max(), 8):
        higher = _parse_eight_digits(windows[np.maximum(ends - done - 8, 0)], sizes - done)
        if numbers is None or higher is None:
            return None
        numbers += higher * 10**done
    return numbers


def _parse_eight_digits(words: np.ndarray, sizes: np.ndarray) -> np.ndarray | None:
    """The number in the last `sizes` bytes of each 64-bit word, or None if one is not a digit.

    The technique is SWAR, "SIMD within a register": one operation on a word acts on its eight
    bytes at once. Words are little-endian, so the first character is the lowest byte. Casting
    the tokens with Polars instead would double the CPU time of scoring a file.

    >>> _parse_eight_digits(np.frombuffer(b"7, 15297", "<u8").copy(), sizes=np.array([5]))
    array([15297])
    """
    # 1. The digits are the bytes 0x30 to 0x39, so XOR with 0x30 gives their values.
    words ^= 0x3030303030303030
    # 2. Shift the bytes before the token out and back, to make leading zeros: 0 0 0 1 5 2 9 7.
    unused_bits = (64 - 8 * np.minimum(sizes, 8)).view(np.uint64)
    words >>= unused_bits
    words <<= unused_bits
    # 3. A byte is at most 9 only if its upper four bits are zero, before and after adding 6.
    if np.bitwise_or.reduce(words | (words + 0x0606060606060606)) & 0xF0F0F0F0F0F0F0F0:
        return None
    # 4. Merge neighbours three times: 00 01 52 97, then 0001 5297, then 00015297. The product
    #    adds 10**width times each group to the next one, the shift moves that sum back into the
    #    first group's bytes, and the mask keeps every other group.
    for width, mask in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0xFFFFFFFF)):
        words *= (10**width << 8 * width) + 1
        words >>= 8 * width
        words &= mask
    return words.view(np.int64)


def _strings(array: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pl.Series:
    """The tokens as text: each is kept with the byte after it, which becomes a line end."""
    # Mark where kept text starts and stops. A running XOR turns those marks into a mask.
    steps = np.zeros(len(array) + 1, dtype=bool)
    steps[starts] = True
    steps[ends + 1] ^= True
    lines = array.copy()
    lines[ends] = ord("\n")
    kept = lines[np.logical_xor.accumulate(steps[:-1])]
    # The line in front stops Polars from mistaking the text for an archive.
    return pl.read_lines(b"id\n" + kept.tobytes()).to_series()[1:]
