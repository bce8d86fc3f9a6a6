"""Formats, archives, encodings and side tables."""

import bz2
import gzip
import json
import shutil
from datetime import datetime

import pandas as pd
import pytest

from kion_kit import Release
from kion_kit.errors import KionError
from kion_kit.reading.source import SourceOptions, read_log
from tests.kit.reading.formats import ods, tarred, xlsx, zipped
from tests.kit.reading.test_reading import CLEAN, ROWS, read, triples

SHEET = [("user_id", "item_id", "timestamp"), *ROWS]
RECORDS = [
    {"user_id": user, "item_id": item, "date": str(time), "style": {"size": user}, "tags": ["a"]}
    for user, item, time in ROWS
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
ITEMS = "item_id,title\n007,Фильм\n"
FORMATS = {
    "log.jsonl": LINES,
    "windows.json": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(RECORDS, indent=2),
    "log.json.gz": gzip.compress(LINES.encode()),
    "log.xlsx": xlsx({"Data": SHEET, "Empty": []}),
    "titled.xlsx": xlsx({"Data": [("Views; January",), (), *SHEET]}),
    "parts.xlsx": xlsx({"2020": SHEET[:2], "2021": SHEET[::2]}),
    "log.ods": ods({"Data": SHEET}),
    "workbook.zip": zipped({"log.xlsx": xlsx({"Data": SHEET})}),
    "log.tar.gz": tarred({"./a/log.csv": CLEAN, "./a/._log.csv": "x", "./a/README": "x"}),
    "log.tar": tarred({"log.csv.gz": gzip.compress(CLEAN.encode()), "link.csv": None}, ""),
    "log.tar.xz": tarred({"log.jsonl": LINES}, "xz"),
    "log.csv.bz2": bz2.compress(CLEAN.encode()),
}


def notices(path, **options):
    return " ".join(read_log(path, SourceOptions(**options)).notices)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_events(save, name):
    path = save(FORMATS[name], f"log/{name}")
    assert triples(read(path)) == triples(read(path.parent)) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES[:-20], "cut off in line 2"),
        (LINES + "{'user_id': 3}\n" + LINES, "Line 3 is not valid JSON"),
        ('{"info": {}, "playlists": [{"pid": 0, "tracks": [{"track_uri": "spo', "cut off"),
        (json.dumps(RECORDS)[:-1], "cut off"),
        (tarred({"log.csv": CLEAN * 99}, "")[:1000], "damaged"),
        (tarred({"a.tar.gz": tarred({"log.csv": CLEAN})}), "another archive"),
        (tarred({"log.csv": b"0" * 3_000_000}), "200 times"),
        (xlsx({"Data": SHEET}, " " * 3_000_000), "200 times"),
        (xlsx({"Data": SHEET}, '<row r="9999"><c r="XFD9999"><v>1</v></c></row>'), "limit of"),
        (zipped({"xl/workbook.xml": "<"}), "workbook cannot be read"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), r"old \.xls workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_damaged_or_oversized_file_is_refused_with_the_cause(save, monkeypatch, content, message):
    monkeypatch.setattr("kion_kit.parsing.formats.archives.FREE_BYTES", 100_000)
    with pytest.raises(KionError, match=message):
        read(save(content))


@pytest.mark.parametrize("offset", ["+05:30", "-03:30", "+05:45"])
def test_a_pandas_parquet_with_a_fixed_offset_is_read_in_utc(tmp_path, capfd, offset):
    frame = pd.DataFrame(ROWS, columns=SHEET[0])
    frame["timestamp"] = frame["timestamp"].dt.tz_localize("UTC").dt.tz_convert(offset)
    frame.to_parquet(tmp_path / "log.parquet")
    assert triples(read(tmp_path / "log.parquet")) == ROWS
    assert "panic" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("items.xlsx", xlsx({"Лист1": [("id", "price"), ("007", 1118.68)], "Notes": [("a", "b")]})),
        ("items.ods", ods({"Sheet1": [("id", "price"), ("007", 1118.68)]})),
        ("meta_films.jsonl", '{"item_id": "007", "price": 1118.68}\n'),
        ("items.csv", 'item_id,price\n007,"1,118.68"\n008,5.1\n'),
        ("items.csv", "item_id;price\n007;1.118,68\n008;2.500\n"),
        ("items.csv", "item_id;price\n007;1118,68\n008;5\n"),
        ("items.csv", 'item_id,price\n007,"1 118,68"\n008,\n'),
    ],
    ids=range(7),
)
def test_a_side_table_is_read_in_any_format(save, name, content):
    log, items = save(CLEAN, "log/views.csv"), save(content, f"log/{name}")
    for release in (read(log.parent), read(log, items=items)):
        assert release.items.row(0) == ("007", 1118.68)


@pytest.mark.parametrize(
    "items",
    [
        'item_id,Release Year,genres,price,stock\n007,1962, spy ,"2,868.46","54,091"\n',
        "item_id;release-year;genres;price;stock\n007;1962;spy;2868,46;54.091\n",
    ],
)
def test_a_side_tables_columns_show_each_other_how_numbers_are_written(save, items):
    release = read(save(CLEAN), items=save(items, "items.csv"))
    assert release.items.columns == ["item_id", "release_year", "genres", "price", "stock"]
    assert release.items.row(0) == ("007", 1962, "spy", 2868.46, 54091)


def test_a_comma_that_nothing_explains_stays_text_with_a_notice(save):
    log, items = save(CLEAN), save("item_id;stock\n007;4,500\n", "items.csv")
    assert read(log, items=items).items["stock"][0] == "4,500"
    assert "comma in 4,500 could mark" in notices(log, items=items)


def test_long_ids_are_refused_as_number_cells_and_kept_as_text_cells(save):
    long_id = 1234567890123456789
    with pytest.raises(KionError, match="spreadsheet has rounded"):
        read(save(xlsx({"Data": [SHEET[0], (long_id, *ROWS[0][1:])]})))
    as_text = save(xlsx({"Data": [SHEET[0], (str(long_id), *ROWS[0][1:])]}))
    assert read(as_text).users["user_id"][0] == long_id


def test_json_lines_obey_the_encoding(save):
    assert triples(read(save(LINES.encode("utf-16")), encoding="utf-16")) == ROWS


def test_sheets_are_told_apart_by_their_names(save):
    book = save(xlsx({"Movies": [("id", "title"), ("007", "Dr. No")], "Ratings": SHEET}), "a.xlsx")
    assert (triples(read(book)), read(book).items["title"][0]) == (ROWS, "Dr. No")
    book = save(xlsx({"Notes": [("a", "b")], "Views": SHEET}), "b.xlsx")
    with pytest.raises(KionError, match="--table"):
        read(book)
    assert triples(read(book, table="views")) == ROWS


def test_every_file_that_is_not_read_is_named(save, tmp_path):
    for name in ("views.csv", "README.md", "~$report.xlsx"):
        save(CLEAN, f"log/{name}")
    save("x", "log/items.xls")
    save(xlsx({"Totals": [("a", "b"), (1, 2)]}), "log/report.xlsx")
    assert triples(read(tmp_path / "log")) == ROWS
    assert "Not read: 'report.xlsx/Totals', 'items.xls'." in notices(tmp_path / "log")


def test_the_advised_encoding_applies_to_one_file(save, tmp_path):
    save(CLEAN, "log/views.csv")
    save("user_id,sex\n1,Ж\n", "log/users.csv")
    save(ITEMS.encode("cp1251"), "log/items.csv")
    with pytest.raises(KionError, match=r"--encoding items\.csv=cp1251"):
        read(tmp_path / "log")
    release = read(tmp_path / "log", encoding="items.csv=cp1251")
    assert triples(release) == ROWS
    assert (release.users["sex"][0], release.items["title"][0]) == ("Ж", "Фильм")
    save(CLEAN.encode("utf-16"), "log/views.csv")
    release = read(tmp_path / "log", encoding=["cp1251", "views*=utf-16", "users.csv=utf-8"])
    assert (release.users["sex"][0], release.items["title"][0]) == ("Ж", "Фильм")


@pytest.mark.parametrize(
    ("name", "copy"),
    [
        ("data.zip", zipped({"data/interactions.csv": CLEAN, "data/items.csv": ITEMS})),
        ("data.tgz", tarred({"interactions.csv": CLEAN + "3,uncorrected,2021-01-01\n"})),
        ("data/interactions.csv.gz", gzip.compress(CLEAN.encode())),
        ("data/interactions.xlsx", xlsx({"Data": SHEET})),
        ("data/interactions (1).csv", CLEAN),
    ],
    ids=range(5),
)
def test_a_table_beside_its_copy_is_read_once(save, tmp_path, name, copy):
    save(CLEAN, "log/data/interactions.csv")
    save(ITEMS, "log/data/items.csv")
    save(copy, f"log/{name}")
    release = read(tmp_path / "log")
    assert (triples(release), release.items["title"][0]) == (ROWS, "Фильм")
    assert "Read once" in notices(tmp_path / "log")


@pytest.mark.parametrize("users", ["1|24|M|writer|85711\n", "1::M::24::10::48067\n"])
def test_headerless_side_tables_keep_titles_genres_age_and_sex(save, tmp_path, users):
    save("1\t7\t4\t1610496000\n", "ml/u.data")
    save(users, "ml/u.user")
    flags = "|".join("1" if genre in (1, 5) else "0" for genre in range(19))
    save(f"7|Heat (1995)|01-Jan-1995||http://example.org/heat|{flags}\n", "ml/u.item")
    release = read(tmp_path / "ml")
    assert release.users.select("age", "sex").rows() == [(24, "M")]
    assert release.items.select("title", "genres").rows() == [("Heat (1995)", "Action|Comedy")]
    assert "column_5 (http://example.org/heat)" in notices(tmp_path / "ml")


@pytest.mark.parametrize("folder", ["data_original/data_original", "data_en", "data_en/data_en"])
def test_kions_download_opens_wherever_it_was_unzipped(simulated, save, tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    for table in ("interactions", "users", "items"):
        suffix = "_en" if "_en" in folder and table != "interactions" else ""
        shutil.copy(simulated / f"{table}.csv", tmp_path / folder / f"{table}{suffix}.csv")
    save('user_id,item_id\n1,"[1]"\n', "sample_submission.csv")
    release = Release.load(tmp_path)
    assert release.interactions.height == read(simulated).interactions.height
    assert release.end == datetime(2021, 8, 23)
