"""What is guessed about a log's columns and values, and how the guess is shown or refused."""

import random
import re
from datetime import datetime, timedelta

import polars as pl
import pytest
from typer.testing import CliRunner

from kion_cli.main import app
from kion_kit import Release
from kion_kit.errors import KionError
from kion_kit.hidden import read_labels
from kion_kit.parsing.times import parse_times
from kion_kit.reading.source import SourceOptions, read_log
from kion_kit.split import SplitOptions, split
from tests.kit.conftest import END
from tests.kit.reading.test_reading import CLEAN, ROWS, read, triples

_rng = random.Random(0)
EVENTS = [
    (_rng.randrange(1, 40), _rng.randrange(10, 60), END - timedelta(hours=_rng.randrange(1, 900)))
    for _ in range(300)
]


def log_text(template, header=""):
    """A line for each event. The template may also use `row`, `epoch` and `latitude`."""
    return header + "".join(
        template.format(
            user=user,
            item=item,
            time=time,
            row=row,
            epoch=int((time - datetime(1970, 1, 1)).total_seconds()),
            latitude=item / 7.3,
        )
        + "\n"
        for row, (user, item, time) in enumerate(EVENTS)
    )


@pytest.mark.parametrize("holdout", [False, True])
@pytest.mark.parametrize(
    ("template", "positions"),
    [
        ("{user},{time:%FT%T}.277Z,3145000{item},0", (1, 3, 2)),
        ("{user}\t{time:%FT%TZ}\t000000{item}-aaaa\tBand {item}", (1, 3, 2)),
        ("{user}\t{item:024}\t{row:024}\t-240\t{time:%a %b %d %T +0000 %Y}", (1, 2, 5)),
        ("{time:%d.%m.%Y %H:%M};{user};{item}", (2, 3, 1)),
        ("{user},{epoch},{item}", (1, 3, 2)),
        ("{user},{time:%Y%m%d},{item}", (1, 3, 2)),
        ("{epoch}000,{user},{item}", (2, 3, 1)),
        ("1500000{user:02},10000000{item},play,{epoch}", (1, 2, 4)),
        ("{user},{item},10000000{item},{epoch}", (1, 2, 4)),
    ],
)
def test_a_headerless_logs_time_is_found_by_its_values(save, template, positions, holdout):
    log = read_log(save(log_text(template)), SourceOptions(holdout=holdout))
    days = [time.date() for _, _, time in triples(log.release)]
    assert days == [time.date() for _, _, time in EVENTS]
    assert log.release.items.height == len({item for _, item, _ in EVENTS})
    assert tuple(column.position for column in log.role_columns[:3]) == positions


@pytest.mark.parametrize(
    ("header", "template", "message", "options"),
    [
        ("", "{row}\tU{user}\t{time}\t{item}", "every user would have one row", ("2", "4")),
        ("", "{user},{row},{item},{time}", "every item would have one row", (None, "3")),
        ("", "{user}\t{time}\t{latitude}\t-{latitude}\t{item}", "coordinates", (None, "5")),
        ("", "{user},{time},4.5,{item}", "--item-col", (None, "4")),
        ("", "{user},{time},view,{item}", "few different values", (None, "4")),
        ("user,who,item,date\n", "{row},{user},{item},{time}", "one row", ("who", None)),
        ("user,item,what,date\n", "{user},{time},{item},{time}", "are times", (None, "what")),
    ],
)
def test_an_implausible_reading_is_refused_until_options_settle_it(
    save, header, template, message, options
):
    path = save(log_text(template, header))
    with pytest.raises(KionError, match=message) as refusal:
        read(path)
    assert ("--user-col" if options[0] else "--item-col") in str(refusal.value)
    release = read(path, user_col=options[0], item_col=options[1])
    assert release.interactions["item_id"].to_list() == [item for _, item, _ in EVENTS]


def test_a_column_that_an_option_names_is_believed(save):
    path = save(log_text("{row},{item},{time}"))
    with pytest.raises(KionError, match="even if it is this one"):
        read(path)
    assert read(path, user_col="1").users.height == len(EVENTS)


@pytest.mark.parametrize(
    ("header", "template"),
    [
        (",0,1,2\n", "{row},{user},{item},3.0"),
        ("0,1,2\n", "{user},{item},4"),
        ("0\t1\n", "{user}\t{item}"),
    ],
)
def test_pandas_column_numbers_are_a_header(save, header, template):
    log = read_log(save(log_text(template, header)), SourceOptions(holdout=True))
    assert log.release.interactions["user_id", "item_id"].rows() == [row[:2] for row in EVENTS]
    assert "--no-header" in log.notices[0]


def test_a_sorted_list_of_pairs_keeps_its_first_row(save):
    assert read(save("0,1\n0,2\n1,1\n"), holdout=True).interactions.height == 3


def test_a_third_column_of_words_is_no_rating(save):
    release = read(save(log_text('{user},"Game {item}",play,298.0,0')), holdout=True)
    assert release.manifest.columns.rating is None
    with pytest.raises(KionError, match=r"--rating-col.* 4 \(298\.0\)"):
        read(save(log_text('{user},"Game {item}",play,298.0,0')), holdout=True, relevant_from=1)


@pytest.mark.parametrize("name", ["ts", "played_at"])
def test_a_duration_is_not_taken_for_the_time(save, name):
    path = save(log_text("{user},{item},{row},{epoch}", f"user_id,song_id,playtime,{name}\n"))
    assert triples(read(path)) == EVENTS


def test_the_summary_shows_each_roles_position_and_values(save, tmp_path):
    path = save(log_text("B{item},A{user},5.0,{epoch}"))
    result = CliRunner().invoke(app, ["split", str(path), "--out", str(tmp_path / "out")])
    first = [f"B{item}" for _, item, _ in EVENTS[:3]]
    assert f"  user  column 1  {', '.join(first)}\n" in result.stdout
    assert re.search(r"time  column 4  16\d{8}, 16\d{8}, 16\d{8}\n", result.stdout)


@pytest.mark.parametrize("rounded", ["3,80002E+11", "4E+11", "3,8e+11"])
def test_ids_that_a_spreadsheet_rounded_are_refused(save, rounded):
    with pytest.raises(KionError, match="spreadsheet"):
        read(save(f"user_id;item_id;date\n{rounded};1;2021-01-01\n"))


@pytest.mark.parametrize("mark", "-./")
def test_a_date_that_may_start_with_its_year_is_refused(mark):
    dates = pl.Series(["24-01-15", "24-02-03", "23-12-01"]).str.replace_all("-", mark)
    with pytest.raises(KionError, match="--time-format year-first"):
        parse_times(dates)
    assert parse_times(dates, "year-first")[0] == datetime(2024, 1, 15)
    assert parse_times(dates, "day-first")[0] == datetime(2015, 1, 24)


@pytest.mark.parametrize(
    "no_date",
    [
        *("9999-12-31", "9999-12-31 23:59:59.997", "0001-01-01T00:00:00Z", "0000-00-00 00:00:00"),
        *("1899-12-30", "30.12.1899 0:00", "12/31/9999", "00.01.1900", "1753-01-01", "1900-01-01"),
        *("1970-01-01 00:00:00", "0", "-1", "99991231", "253402300799", "infinity"),
    ],
)
def test_a_row_with_no_date_is_dropped_and_counted(save, no_date):
    for content in (CLEAN + f"3,a,{no_date}\n", CLEAN.replace("\n", f"\n3,a,{no_date}\n", 1)):
        log = read_log(save(content), SourceOptions())
        assert (triples(log.release), log.dropped) == (ROWS, {"with no time": 1})


def test_no_date_is_also_known_among_epoch_times_and_in_parquet(save):
    epochs = "user_id,item_id,time\n1,1,1610496000\n2,2,0\n3,3,253402214400\n"
    dates = pl.DataFrame(
        [*ROWS, (3, "a", datetime(9999, 12, 31))], ["user", "item", "date"], orient="row"
    )
    assert triples(read(save(epochs))) == [(1, 1, datetime(2021, 1, 13))]
    assert triples(read(save(dates, "log.parquet"))) == ROWS


def test_a_wrong_date_is_refused_with_its_row(save):
    with pytest.raises(KionError, match=r"'2021-02-30'.* row 4 of"):
        read(save(CLEAN + ",a,2021-01-01\n3,a,2021-02-30\n"))


@pytest.mark.parametrize("days_late", [[3], [6], [4, 5], [10]])
def test_late_rows_are_refused_with_the_real_end(events, save, tmp_path, days_late):
    late = [events[:1].with_columns(timestamp=END + timedelta(days - 1)) for days in days_late]
    path = save(pl.concat([events, *late]))
    with pytest.raises(KionError, match=r"Use --end 2021-03-01\.$"):
        split(path, tmp_path / "out")
    summary = split(path, tmp_path / "out", SplitOptions(end="2021-03-01"))
    assert summary.dropped == {"from --end on": len(late)}


@pytest.mark.parametrize("hours", [0, 9])
def test_a_short_log_is_not_told_to_use_the_option_that_it_has(save, tmp_path, hours):
    path = save(f"user_id,item_id,date\n1,1,2021-01-01 00:00\n2,2,2021-01-01 0{hours}:00\n")
    with pytest.raises(KionError, match="--holdout") as refusal:
        split(path, tmp_path / "out", SplitOptions(boards="users"))
    assert "--boards users" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "advised"),
    [
        ({}, ["--window"]),
        ({"holdout": True}, []),
        ({"holdout": True, "target_share": 0.5}, ["--target-share"]),
    ],
)
def test_a_small_board_is_told_only_what_would_enlarge_it(events, save, tmp_path, options, advised):
    notices = " ".join(split(save(events), tmp_path / "out", SplitOptions(**options)).notices)
    assert "A board has only" in notices and "decimals" not in notices
    assert re.findall(r"--[\w-]+", notices) == advised


def test_kions_score_is_mentioned_only_for_kions_data(events, save, tmp_path):
    kion = events.rename({"timestamp": "last_watch_dt"}).with_columns(total_dur=9, watched_pct=1)
    assert "0.1221" in " ".join(split(save(kion), tmp_path / "kion").notices)
    assert "0.1221" not in " ".join(split(save(events), tmp_path / "other").notices)


LISTS = {user: random.Random(user).sample(range(100), 3 + user % 9) for user in range(60)}


def list_lines(lists=LISTS, after_user=" ", between=" "):
    return "".join(
        f"{user}{after_user}{between.join(map(str, items))}\n" for user, items in lists.items()
    )


@pytest.mark.parametrize(
    "content",
    [
        list_lines(),
        list_lines().replace("\n", " \r\n") + "60\r\n",
        list_lines(after_user="\t", between="\t"),
        list_lines(after_user=",", between=","),
        list_lines(after_user=": "),
        "user_id\titems\n" + list_lines(after_user="\t", between=","),
    ],
    ids=range(6),
)
def test_a_line_may_be_a_user_and_their_items(save, content):
    assert read(save(content), holdout=True).interactions.rows() == [
        (user, item, place) for user, items in LISTS.items() for place, item in enumerate(items)
    ]
    with pytest.raises(KionError, match=r"no times\. Cut it with --holdout"):
        read(save(content))


def test_numbered_rows_with_optional_columns_are_no_lists(save):
    rows = (
        f"{row},{user},{item}{',1' * (row % 3)}\n" for row, (user, item, _) in enumerate(EVENTS)
    )
    with pytest.raises(KionError, match=r"--user-col|first row has"):
        read(save("".join(rows)), holdout=True)


def test_lists_of_one_length_need_the_option(save):
    path = save(list_lines({user: items[:3] for user, items in LISTS.items()}))
    with pytest.raises(KionError, match="--item-lists"):
        read(path, holdout=True)
    assert read(path, holdout=True, item_lists="ordered").interactions.height == 180


@pytest.mark.parametrize(
    ("order", "item_lists"),
    [
        ({}, None),
        ({"reverse": True}, None),
        ({"key": str}, None),
        ({"key": lambda id: id * 7 % 101}, "unordered"),
    ],
)
def test_an_order_that_means_nothing_does_not_choose_the_hidden_items(
    save, tmp_path, order, item_lists
):
    lists = {user: sorted(items, **order) for user, items in LISTS.items()}
    options = SplitOptions(
        holdout=True, keep=2, target_share=1, keep_ids=True, item_lists=item_lists
    )
    split(save(list_lines(lists)), tmp_path / "out", options)
    train = Release.load(tmp_path / "out").interactions
    assert train.columns == ["user_id", "item_id"]
    kept_from_the_start = [item in lists[user][:2] for user, item in train.rows()]
    assert sum(kept_from_the_start) < 0.5 * train.height
    hidden = pl.concat(read_labels(tmp_path / "out").values())
    assert train.height + hidden.height == sum(map(len, lists.values()))
