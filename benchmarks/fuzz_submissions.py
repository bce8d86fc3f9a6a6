"""Damage submissions at random: each must be read and scored, or refused with a message.

python -m benchmarks.fuzz_submissions --minutes 10 --seed 1
"""

import argparse
import gzip
import itertools
import json
import random
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.formats import FORMATS
from benchmarks.harness import WORK
from kion_kit.manifest import Manifest
from kion_kit.release.roster import Roster
from kion_scorer import Evaluator, SubmissionError

USERS, ITEMS, K = 12, 30, 4
ID_STYLES = (int, "{:05}".format, "ид{}".format, "the {}, part 'two'".format)
FRAGMENTS = (
    *(bytes([byte]) for byte in b"\"'[](){},;|\t\n\r \0#.-+\\09e"),
    *(b"\r\n", b'""', b",,", b"\n\n", b"\xff", b"\xef\xbb\xbf", "\u00a0".encode(), b"\x1b[31m"),
    *(b"nan", b"-inf", b"1e999", b"9" * 19, b"9" * 40, b"-1", b".0", b"np.int64(", b"None"),
    *(b"user_id", b"item_id", b",rank", b",score", b"item_1,", b"team_info", b"PAR1", b"PK\3\4"),
)


def contests() -> list[tuple[Evaluator, list[bytes]]]:
    """For each style of id, an evaluator and one valid submission in every format."""
    made = []
    for name in ID_STYLES:
        items = pl.Series("item_id", [name(item) for item in range(ITEMS)]).sort()
        users = pl.Series("user_id", range(USERS))
        counts = items.to_frame().with_row_index("count")
        roster = Roster(Manifest(k=K), users, np.arange(USERS) % 3 > 0, counts)
        frame = pl.DataFrame([users, pl.Series("item_id", [items[u : u + K] for u in users])])
        labels = {"public": pl.DataFrame([users, items[2 : USERS + 2]])}
        made.append((Evaluator(roster, labels), [write(frame) for write in FORMATS.values()]))
    return made


def damage(content: bytes, others: list[bytes], rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 1, 2, 3, 10])):
        start = rng.randrange(min(len(content), rng.choice([30, 10**9, 10**9])) + 1)
        end = start + rng.choice([0, 0, 1, 1, 2, 8, 60])
        before, after = content[:start], content[end:]
        lines = content.split(b"\n")
        content = rng.choice(
            [
                before + rng.choice(FRAGMENTS) + after,
                before + rng.choice(FRAGMENTS) * rng.choice([2, 3, 2000]) + after,
                before + rng.randbytes(end - start) + after,
                before + rng.randbytes(1) + content[start + 1 :],
                before + after,
                before,
                before + rng.choice(others)[start:],
                content.replace(rng.choice(FRAGMENTS), rng.choice(FRAGMENTS), 200),
                b"\n".join(lines[:1] + rng.choices(lines, k=len(lines))),
            ]
        )
    return gzip.compress(content, 1, mtime=0) if rng.random() < 0.05 else content


def verdict(evaluator: Evaluator, file: Path, lenient: bool) -> str:
    try:
        submission = evaluator.check(file, lenient)
    except SubmissionError as error:
        message = str(error)
        assert message.replace("\n", "").isprintable() and len(message) < 5000, repr(message)
        assert "archive" not in message or file.read_bytes()[:2] in (b"PK", b"\x1f\x8b"), message
        return "refused"
    scores = evaluator.score(submission)
    json.dumps(scores, allow_nan=False)
    assert all(0 <= value <= 1 + 1e-12 for value in scores["public"]["all"].values() if value)
    for row in submission.items:
        assert len(set(row[row >= 0])) == (row >= 0).sum()
    return "read"


def fuzz(seed: int, folder: Path, cases: int | None = None, minutes: float = 60) -> Counter[str]:
    """Count the outcomes. A file that fails is kept in `folder`."""
    rng, made, outcomes = random.Random(seed), contests(), Counter[str]()
    deadline = time.process_time() + 60 * minutes
    file = folder / f"case-{seed}"
    for case in itertools.islice(itertools.count(), cases):
        if time.process_time() > deadline:
            break
        style = rng.randrange(len(made))
        evaluator, valid = made[style]
        file.write_bytes(damage(rng.choice(valid), valid, rng))
        try:
            outcomes[verdict(evaluator, file, lenient=rng.random() < 0.3)] += 1
        except KeyboardInterrupt:
            raise
        # A panic inside Polars is no Exception.
        except BaseException:
            outcomes["failed"] += 1
            print(file.rename(folder / f"failed-{seed}-{case}-style-{style}"))
            traceback.print_exc()
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="how much CPU time to spend")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same cases")
    parser.add_argument("--keep", type=Path, default=WORK / "fuzz", help="where failures are kept")
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)
    outcomes = fuzz(options.seed, options.keep, minutes=options.minutes)
    print(", ".join(f"{outcomes[name]:,} {name}" for name in ("read", "refused", "failed")))
    raise SystemExit(outcomes["failed"] > 0)


if __name__ == "__main__":
    main()
