"""Fuzz the log readers: every input must split into a release that opens, or be refused.

Case N of a seed is always the same, so `--seed S --case N` repeats a failure with its traceback.
"""

import argparse
import gzip
import io
import json
import random
import sys
import tempfile
import time
import traceback
import zipfile
from collections import Counter
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import polars as pl

from kion_kit.errors import KionError
from kion_kit.hidden import read_labels
from kion_kit.relabelling import relabel
from kion_kit.release import Release
from kion_kit.release.folder import read_roster
from kion_kit.split import SplitOptions, split
from tests.kit.reading.formats import ods, tarred, xlsx

ODD_VALUES = (
    *("", " ", "NA", "nan", "inf", "-1", "0", "007", "+5", "1.0", "1e400", "1,5", "1.2E+11"),
    *(
        "9" * 19,
        "9" * 40,
        "-9223372036854775808",
        "=1+1",
        "a,b",
        'a"b',
        '"',
        "a\nb",
        "\0",
        "\x1b[2J",
    ),
    *("Фильм", "٣", "user_id", "^.*$", "*", "[1, 2]", "::", "x" * 3000, "\ufeff", "\r", "true"),
    *("2021-02-30", "0001-01-01", "9999-12-31", "01/02/2021", "2021-01-05T10:00:00+25:00", "12:30"),
)
TIME_PATTERNS = (
    *("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S+03:00", "%d.%m.%Y", "%m/%d/%y %I:%M %p"),
    *("%s", "%s000", "%Y%m%d", "%d %b %Y"),
)
OPTIONS = (
    *({}, {}, {}, {"boards": "users"}, {"window": "1mo"}, {"window": "9999y"}, {"window": "5h"}),
    *({"holdout": True}, {"holdout": True, "keep": 2, "empty_share": 0.3, "untitled_share": 0.3}),
    *({"relevant_from": 3}, {"where": "rating > 1"}, {"label_where": "rating >= 2"}),
    *({"hide_item_ids": True}, {"keep_ids": True}, {"full_catalogue": True}, {"end": "2021-02-01"}),
    *({"publish": ("rating",)}, {"weight_col": "3"}, {"user_col": "2", "item_col": "1"}),
    *({"encoding": "cp1251"}, {"encoding": "utf-16"}, {"header": False}, {"separator": ";"}),
    *({"holdout": True, "item_lists": "unordered"}, {"encoding": "items.csv=cp1251"}),
    *({"time_format": "day-first"}, {"time_format": "ms"}, {"time_format": "%Y-%m-%d %Q%"}),
)
PARQUET_TYPES = (
    *(pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Float64, pl.Boolean, pl.Categorical, pl.Binary),
    *(pl.Date, pl.Datetime("ns", "Asia/Tokyo"), pl.Duration, pl.Time, pl.Decimal(20, 2)),
    *(pl.List(pl.Int64), pl.Null),
)

Rows = list[list[str]]


def log_rows(rng: random.Random) -> Rows:
    pattern, item = rng.choice(TIME_PATTERNS), rng.choice(("{}", "{:05}", "i{}", "{}.0"))
    rows = [["user_id", "item_id", "rating", "timestamp"]]
    for _ in range(rng.choice((0, 1, 5, *[80] * 12))):
        moment = datetime(2021, 1, 1) + timedelta(hours=rng.randrange(24 * 40))
        user, thing, stars = rng.randrange(12), rng.randrange(15), rng.randint(1, 5)
        rows.append([str(user), item.format(thing), str(stars), moment.strftime(pattern)])
    return rows


def spoil_cells(rows: Rows, rng: random.Random) -> Rows:
    for _ in range(rng.choice((0, 0, 1, 2, 6))):
        row, odd = rng.choice((rows[0], *rng.choices(rows, k=4))), rng.choice(ODD_VALUES)
        place = rng.randrange(len(row))
        for each in rows[1:] if rng.random() < 0.1 else [row]:
            each[place] = odd
    return rows


def spoil_bytes(content: bytes, rng: random.Random, chance: float) -> bytes:
    while rng.random() < chance:
        at = rng.randrange(len(content) + 1)
        insert = rng.choice((b"", rng.randbytes(1), rng.choice(ODD_VALUES).encode(), content[:40]))
        content = content[:at] + insert + content[at + rng.choice((0, 1, 1, 9, len(content))) :]
    return content


def as_text(rows: Rows, rng: random.Random) -> bytes:
    separator, quote = rng.choice((",", ",", ";", "\t", "::", "|", ", ")), rng.random() < 0.4
    cells = [['"' + c.replace('"', '""') + '"' if quote else c for c in row] for row in rows]
    lines = [separator.join(row) for row in cells[rng.random() < 0.2 :]]
    title = rng.choice(([], [], [], ["Export of views"], ["", "Report,,,", ""]))
    return rng.choice(("\n", "\n", "\r\n", "\r")).join(title + lines).encode()


def as_parquet(rows: Rows, rng: random.Random) -> bytes:
    columns = {}
    for name, *values in zip(*rows, strict=True):
        name = name.strip("*^") or "x"
        columns[name] = pl.Series(values, dtype=pl.String)
        if rng.random() < 0.4:
            numbers = columns[name].cast(pl.Int64, strict=False)
            kind = rng.choice(PARQUET_TYPES)
            source = columns[name] if kind in (pl.Categorical, pl.Binary) else numbers
            if kind == pl.List:
                source = source.reshape((-1, 1)) if len(source) else source.cast(pl.Null)
            columns[name] = source.cast(kind, strict=False)
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()


def as_slice(rows: Rows, rng: random.Random) -> bytes:
    def value(usual: object) -> object:
        return rng.choice((None, [], {}, 1.5, *ODD_VALUES)) if rng.random() < 0.004 else usual

    tracks: dict[str, list[object]] = {}
    for user, item, *_ in rows[1:]:
        listed = tracks.setdefault(user, [])
        listed.append(
            value({"pos": value(len(listed)), "track_uri": value(item), "track_name": item})
        )
    playlists = [
        {"pid": value(pid), "name": value(user), "tracks": value(listed)}
        for pid, (user, listed) in enumerate(tracks.items())
    ]
    return json.dumps({"playlists": playlists}).encode()


def as_json_lines(rows: Rows, rng: random.Random) -> bytes:
    def value(text: str) -> object:
        if rng.random() < 0.004:
            return rng.choice((None, [], [1, "a"], {"a": {}}, 1.5, True))
        return int(text) if text.isascii() and text.isdigit() else text

    records = [dict(zip(rows[0], map(value, row), strict=True)) for row in rows[1:]]
    lines = map(json.dumps, records if rng.random() < 0.8 else [records])
    return "\n".join(lines).encode()


def as_workbook(rows: Rows, rng: random.Random) -> bytes:
    return rng.choice((xlsx, ods))({"Data": rows})


def as_item_lists(rows: Rows, rng: random.Random) -> bytes:
    lists: dict[str, list[str]] = {}
    for user, item, *_ in rows[1:]:
        lists.setdefault(user, [user]).append(item)
    return "\n".join(map(rng.choice(" \t,").join, lists.values())).encode()


def write_case(folder: Path, rng: random.Random) -> SplitOptions:
    write = rng.choice(
        (*[as_text] * 5, as_parquet, as_slice, as_json_lines, as_workbook, as_item_lists)
    )
    files = {}
    for part in range(rng.choice((1, 1, 1, 2))):
        files[f"part{part}.csv"] = write(spoil_cells(log_rows(rng), rng), rng)
    for table, header in (("users", ["user_id", "title"]), ("items", ["item_id", "genres"])):
        if rng.random() < 0.3:
            rows = [header, *([str(row), rng.choice(ODD_VALUES[:11])] for row in range(12))]
            files[f"{table}.csv"] = rng.choice((as_text, as_parquet))(spoil_cells(rows, rng), rng)
    files = {name: spoil_bytes(content, rng, 0.12) for name, content in files.items()}
    packing = rng.choice(("", "", "", "", "gzip", "zip", "tar"))
    if packing == "gzip":
        files = {f"{name}.gz": gzip.compress(content, mtime=0) for name, content in files.items()}
    elif packing == "tar":
        files = {"log.tar": tarred(files, rng.choice(("", "bz2", "xz")))}
    elif packing == "zip":
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in files.items():
                archive.writestr(zipfile.ZipInfo(name), content, rng.choice((0, 8, 12, 14)))
        files = {"log.zip": buffer.getvalue()}
    for name, content in files.items():
        (folder / name).write_bytes(spoil_bytes(content, rng, 0.2 if packing else 0))
    is_untimed = write in (as_slice, as_item_lists)
    return SplitOptions(**({"holdout": True} if is_untimed else rng.choice(OPTIONS)))


def run_case(seed: int, case: int) -> str:
    """`read` or `refused`. Any exception is a fault."""
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch) / "log", Path(scratch) / "out"
        source.mkdir()
        options = write_case(source, random.Random(f"{seed}/{case}"))
        try:
            summary = split(source, out, options)
        except KionError as refusal:
            assert str(refusal).isprintable(), f"control characters in {str(refusal)!r}"
            assert list(Path(scratch).iterdir()) == [source], "a refusal left files behind"
            return "refused"
        release, labels = Release.load(out), read_labels(out)
        assert release.interactions.height == summary.parts[0].events
        assert read_roster(out).targets.equals(release.targets)
        again = relabel(out, source)
        for board, pairs in labels.items():
            assert set(pairs["user_id"]) <= set(release.targets)
            assert options.holdout or again[board].rows() == pairs.rows()
        return "read"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="how much CPU time to spend")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", type=int, help="run this case alone")
    arguments = parser.parse_args()
    if arguments.case is not None:
        print(run_case(arguments.seed, arguments.case))
        return
    deadline, tally = time.process_time() + 60 * arguments.minutes, Counter[str]()
    for case in count():
        if time.process_time() > deadline:
            break
        try:
            tally[run_case(arguments.seed, case)] += 1
        except (Exception, pl.exceptions.PanicException) as error:
            tally["faults"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            place = next((f for f in reversed(frames) if "kion_kit" in f.filename), frames[1])
            where = f"{Path(place.filename).name}:{place.lineno}"
            print(f"case {case}: {where}: {error!r:.200}", flush=True)
    print(f"{tally['read']:,} read, {tally['refused']:,} refused, {tally['faults']} faults")
    sys.exit(tally["faults"] > 0)


if __name__ == "__main__":
    main()
