import gzip
import json
from datetime import date, datetime

import polars as pl
import pytest

from kion_kit.errors import KionError
from kion_kit.parsing.times import parse_times
from kion_kit.reading.source import SourceOptions, load_log, read_log
from tests.kit.reading.formats import zipped

CLEAN = "user_id,item_id,timestamp\n1,007,2021-01-13\n2,Фильм,2021-01-02\n"
ROWS = [(1, "007", datetime(2021, 1, 13)), (2, "Фильм", datetime(2021, 1, 2))]


def read(path, **options):
    return load_log(path, SourceOptions(**options)).release


def triples(release):
    return release.interactions.select("user_id", "item_id", release.manifest.columns.time).rows()


SPELLINGS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces alone": CLEAN.replace(",", " "),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "case": CLEAN.replace("user_id,item_id,timestamp", "User ID,ITEM_ID,TimeStamp"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",007", ', "007"'),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Views, January,,\nExported,2021-02-01,\n\n" + CLEAN,
    "title and no header": "Views\n" + CLEAN.partition("\n")[2],
    "index": ",user_id,item_id,timestamp\n0,1,007,2021-01-13\n1,2,Фильм,2021-01-02\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("13\n", "13,\n"),
    "header again": CLEAN.replace("\n2,", "\nuser_id,item_id,timestamp\n2,"),
    "float ids": CLEAN.replace("\n1,", "\n1.0,"),
    "no header": CLEAN.partition("\n")[2],
    "movielens": "1::007::4::1610496000\n2::Фильм::5::1609545600\n",
    "recbole": "user_id:token\titem_id:token\ttimestamp:float\n1\t007\t1610496000.0\n"
    "2\tФильм\t1609545600\n",
    "day first": CLEAN.replace("2021-01-13", "13.01.2021").replace("2021-01-02", "02.01.2021"),
    "month first": CLEAN.replace("2021-01-13", "1/13/21").replace("2021-01-02", "1/2/21"),
    "gzip": gzip.compress(CLEAN.encode()),
    "mac zip": zipped({"a/log.csv": CLEAN, "__MACOSX/a/._log.csv": "x", "a/.DS_Store": "x"}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_events(save, spelling):
    assert triples(read(save(SPELLINGS[spelling]))) == ROWS


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("cp1251"), {"encoding": "cp1251"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (
            CLEAN.replace("user_id,item_id,timestamp", "кто,что,когда"),
            {"user_col": "Кто", "item_col": "2", "time_col": "когда"},
        ),
        ("2021-01-13,007,1\n2021-01-02,Фильм,2\n", {"user_col": "3", "item_col": "2"}),
        (CLEAN.replace(",", "~"), {"separator": "~"}),
    ],
)
def test_options_settle_what_the_file_does_not(save, content, options):
    assert triples(read(save(content), **options)) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1251"), "--encoding"),
        ((CLEAN + "3,4,2021-01-01\n" * 9000).encode() + b"3,\xe9,2021-01-01\n", "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        ("user_id,item_id,date\n1,2,01/02/2021\n", "--time-format day-first"),
        ("user_id,item_id,date\n1,2,13/02/2021\n1,2,02/13/2021\n", "--time-format day-first"),
        ("user_id,item_id,date\n1,2,2021-02-30\n", "2021-02-30"),
        ("user_id,item_id,date\n1,2,44200\n", "--time-format"),
        ("user_id,item_id\n1,2\n", "--holdout"),
        ("user_id,item_id,start_time,end_time\n1,2,3,4\n", "--time-col"),
        ("who,item_id,date\n1,2,2021-01-01\n", "--user-col"),
        (CLEAN + "3,a,b,2021-01-01\n", "Line 4 has 4 values"),
        (CLEAN + '3,"a,2021-01-01\n4,b,2021-01-01\n', "Line 4 has a quote"),
        (CLEAN + "1.23457E+11,a,2021-01-01\n", "spreadsheet"),
        ("", "empty"),
        ("user_id,item_id,date\n", "no rows"),
        ('{"playlists": [7]}', "not a Million Playlist slice"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (zipped({"a.zip": zipped({"log.csv": CLEAN})}), "another archive"),
        (zipped({"[Content_Types].xml": "", "xl/a.xml": ""}), "workbook"),
        (b"PAR1 and no more", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_refusal_names_the_cause(save, content, message):
    with pytest.raises(KionError, match=message):
        read(save(content))


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"log.csv": content})])
def test_an_archive_may_not_grow_without_limit(save, monkeypatch, pack):
    monkeypatch.setattr("kion_kit.parsing.formats.archives.FREE_BYTES", 1000)
    with pytest.raises(KionError, match="200 times"):
        read(save(pack(b"0" * 3_000_000)))


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_quote_inside_a_value_swallows_no_row(save, separator):
    rows = [
        "user_id,item_id,date",
        '1,12" single,2021-01-01',
        "2,b,2021-01-02",
        '3,7" single,2021-01-03',
    ]
    release = read(save("\n".join(rows).replace(",", separator)))
    assert release.interactions["item_id"].to_list() == ['12" single', "b", '7" single']


def test_one_padded_id_late_in_a_file_makes_all_ids_text(save, monkeypatch):
    monkeypatch.setattr("kion_kit.parsing.formats.tables._BATCH_ROWS", 10)
    log = "user_id,item_id,date\n" + "1,7,2021-01-01\n" * 50 + "1,07,2021-01-01\n"
    assert read(save(log)).items["item_id"].to_list() == ["07", "7"]


@pytest.mark.parametrize(
    "value",
    [
        *("2021-03-04 05:06:07", "2021-03-04T08:06:07+03:00", "2021-03-04T05:06:07Z"),
        *("2021-03-04 00:06:07.000-0500", "2021-03-04 05:06:07 UTC", "2021/03/04 05:06:07"),
        *("4 March 2021 05:06:07", "Mar 4, 2021 5:06:07 AM", "04-Mar-21 05:06:07", "1614834367"),
        *(1614834367, 1614834367.0, 1614834367000, 1614834367 * 10**9, 20210304050607),
    ],
)
def test_times_become_utc(value):
    assert parse_times(pl.Series([value])).to_list() == [datetime(2021, 3, 4, 5, 6, 7)]


def test_times_may_mix_spellings_and_obey_the_option():
    mixed = pl.Series(["2021-03-04", "2021-03-04 05:06", "20210304", "03/04/2021"])
    days = parse_times(mixed, "month-first").dt.date()
    assert days.to_list() == [date(2021, 3, 4)] * 4
    assert parse_times(pl.Series([2008]), "%Y")[0] == datetime(2008, 1, 1)
    assert parse_times(pl.Series([60]), "s")[0] == datetime(1970, 1, 1, 0, 1)


def test_parquet_keeps_its_types_and_loses_its_zone(save):
    times = pl.Series([datetime(2021, 1, 1, 3)]).dt.replace_time_zone("Europe/Moscow")
    frame = pl.DataFrame({"user_id": [17850.0], "item_id": ["01"], "datetime": times})
    assert triples(read(save(frame, "log.parquet"))) == [(17850, "01", datetime(2021, 1, 1))]


def test_incomplete_rows_are_dropped_and_counted(save):
    content = CLEAN + ",a,2021-01-01\nNULL,a,2021-01-01\n3, ,2021-01-01\n3,a,\n,,\n"
    log = read_log(save(content), SourceOptions())
    assert triples(log.release) == ROWS
    assert log.dropped == {"with no user": 2, "with no item": 1, "with no time": 1}


def test_parts_are_joined_from_a_folder_or_a_glob(save, tmp_path):
    save("user_id,item_id,date\n1,007,2021-01-13\n", "log/2021/a.csv")
    save("Date;Item_id;User_id\n2021-01-02;Фильм;2\n", "log/2021/b.csv")
    save("Our views", "log/README.txt")
    assert triples(read(tmp_path / "log")) == triples(read(f"{tmp_path}/log/*/*.csv")) == ROWS
    save("a,b\n1,2\n", "log/other.csv")
    with pytest.raises(KionError, match="--table"):
        read(tmp_path / "log")
    assert triples(read(tmp_path / "log", table="?.csv")) == ROWS


def test_side_tables_are_found_and_get_the_names_that_baselines_use(save, tmp_path):
    save(SPELLINGS["movielens"], "ml/ratings.dat")
    save('007::"Dr. No", 1962::Action|Spy\n008::Unseen::Drama\n', "ml/movies.dat")
    assert read(tmp_path / "ml").items.row(0, named=True) == {
        "item_id": "007",
        "title": '"Dr. No", 1962',
        "genres": "Action|Spy",
    }
    retyped = save("Name\tmovie_id\tGenre\nDr. No\t7\tAction\n", "info.tsv")
    items = read(tmp_path / "ml", items=retyped).items
    assert items.select("item_id", "title", "genres").rows() == [
        ("007", "Dr. No", "Action"),
        ("Фильм", None, None),
    ]
    with pytest.raises(KionError, match="No id in the user table"):
        read(tmp_path / "ml", users=save("user_id,age\n77,30\n", "people.csv"))


def test_a_decimal_comma_is_read_unless_it_could_mark_thousands(save):
    log = "user_id;item_id;date;hours\n1;2;2021-01-01;{}\n"
    assert read(save(log.format("4,5")), weight_col="hours").interactions["hours"][0] == 4.5
    assert read(save(log.format("1 234,5%")), weight_col="hours").interactions["hours"][0] == 1234.5
    with pytest.raises(KionError, match="thousands"):
        read(save("user_id;item_id;date;total_dur;watched_pct\n1;2;2021-01-01;6.895;4,1\n"))
    with pytest.raises(KionError, match="'4,500'"):
        read(save(log.format("4,500")), weight_col="hours")


def test_conditions_use_the_logs_own_names_in_any_case(save):
    log = save(
        "CustomerID,StockCode,InvoiceDate\n1,POST,2021-01-05\n2,A,2021-01-05\n3,A,2021-01-01\n"
    )
    kept = read(log, where="stockCode <> 'POST' AND InvoiceDate >= '2021-01-02'")
    assert kept.interactions["user_id"].to_list() == [2]
    for condition, message in [
        ("price > 1", "lacks"),
        ("1 +", "not an SQL"),
        ("CustomerID", "true or false"),
    ]:
        with pytest.raises(KionError, match=message):
            read(log, label_where=condition)


def test_million_playlist_slices(save, tmp_path):
    for pid in (0, 1):
        tracks = [
            {
                "pos": pos,
                "track_uri": f"spotify:track:{pos}",
                "track_name": f"Song {pos}",
                "artist_name": "Band",
                "album_uri": "x",
            }
            for pos in range(pid + 1)
        ]
        content = {
            "info": {},
            "playlists": [{"pid": pid, "name": f"Mix {pid}", "tracks": tracks, "num_edits": 1}],
        }
        save(json.dumps(content), f"mpd/data/mpd.slice.{pid}.json")
    release = read(tmp_path / "mpd", holdout=True)
    assert release.interactions.rows() == [
        (0, "spotify:track:0", 0),
        (1, "spotify:track:0", 0),
        (1, "spotify:track:1", 1),
    ]
    assert release.manifest.columns.position == "position"
    assert release.users.rows() == [(0, "Mix 0"), (1, "Mix 1")]
    assert release.items.select("title", "artist").rows() == [
        ("Song 0", "Band"),
        ("Song 1", "Band"),
    ]


@pytest.mark.parametrize("days", ["45292.5;45292.99999999", "45292,5;45293"])
def test_a_spreadsheets_day_numbers_are_read_when_named(save, days):
    rows = "".join(f"1;{item};{day}\n" for item, day in enumerate(days.split(";")))
    log = read(save("user_id;item_id;date\n" + rows), time_format="excel")
    assert [row[2] for row in triples(log)] == [datetime(2024, 1, 1, 12), datetime(2024, 1, 2)]


def test_a_condition_names_the_cell_that_is_no_number(save):
    log = save("user_id,item_id,date,Quantity\n1,2,2021-01-01,3\n1,3,2021-01-02,(1)\n")
    with pytest.raises(KionError, match=r"'quantity' is text.*'\(1\)'"):
        read(log, label_where="quantity > 0")
