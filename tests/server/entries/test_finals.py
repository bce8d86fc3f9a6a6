"""Exact ranks, picks, and what the private board says about gaps."""

import re

import polars as pl
import pytest

from kion_scorer import Scorer
from kion_scorer.significance import paired
from tests.server.helpers import alert_in


def finals(team, field="final"):
    return sorted(entry["id"] for entry in team.json("/api/submissions") if entry[field])


def pick(team, *entries):
    return team.put("/api/finals", json={"entries": entries}, headers={"X-CSRF-Token": team.csrf()})


def merge(joiner, host):
    return joiner.fill("/account", do="merge", code=host.json("/api/team")["join_code"])


def test_ranks_and_finals_follow_exact_scores_however_few_decimals_show(site):
    rival, team = site.team("rival"), site.team("team")
    site.enter(rival, 0.47, 0.8)
    sent = [site.enter(team, *quality) for quality in ((0.45, 0.1), (0.46, 0.1), (0.48, 0.9))]
    assert len({entry["public_score"] for entry in sent}) == 3
    assert site.visitor.json("/api/contest")["decimals"] == {"public": 5}
    site.set(decimals=1)
    assert site.visitor.board("public", "team", "score") == [("team", 0.5), ("rival", 0.5)]
    assert {entry["public_score"] for entry in team.json("/api/submissions")} == {0.5}
    assert finals(team) == [sent[1]["id"], sent[2]["id"]]
    site.reveal()
    assert site.visitor.board("private") == ["team", "rival"]


@pytest.mark.parametrize(
    ("hosts_picks", "kept", "said"),
    [((), [3, 4], "host."), ((1,), [1, 4], "entry 3."), ((1, 2), [1, 2], "entry 3 and entry 4.")],
)
def test_a_merge_keeps_picks_where_there_is_room_and_names_the_rest(site, hosts_picks, kept, said):
    host, joiner = site.join("host"), site.join("joiner")
    for team, quality in ((host, 0.8), (host, 0.9), (joiner, 0.1), (joiner, 0.2)):
        site.enter(team, quality)
    pick(host, *hosts_picks)
    pick(joiner, 3, 4)
    assert alert_in(merge(joiner, host)).endswith(said)
    assert finals(host, "picked") == finals(host) == kept


def test_two_copies_of_one_file_are_never_both_finals(site):
    host, joiner = site.join("host"), site.join("joiner")
    for team, quality in ((host, (0.9, 0.1)), (joiner, (0.9, 0.1)), (joiner, (0.2, 0.9))):
        site.enter(team, *quality)
    pick(host, 1)
    pick(joiner, 2)
    merge(joiner, host)
    assert (finals(host, "picked"), finals(host)) == ([1], [1, 3])
    assert "same predictions" in pick(host, 1, 2).text
    pick(host)
    site.reveal()
    assert site.visitor.board("private", "entry_id") == [(3,)]


def test_a_tick_on_an_older_page_changes_only_its_own_entry(site):
    member = site.join("member")
    for quality in (0.1, 0.2, 0.3):
        site.enter(member, quality)
    old = {entry: member.form("/submissions", do="pick", entry=str(entry)) for entry in (1, 2, 3)}
    pick(member, 1)
    member.post("/submissions", data=old[2] | {"picked": "on"})
    refused = member.post("/submissions", data=old[3] | {"picked": "on"})
    assert "entries 1 and 2. Untick one" in alert_in(refused)
    assert "Nothing changed" in alert_in(member.post("/submissions", data=old[3]))
    assert finals(member, "picked") == [1, 2]
    member.post("/submissions", data=old[1])
    assert finals(member, "picked") == [2]


def test_the_private_board_names_the_rank_that_each_row_is_compared_with(site, monkeypatch):
    # Each team is one point of quality below the one above, and is right about other users.
    files = {
        f"team {n:02}": site.file(private=0.7 - n / 100, shift=41 * n, variant=n) for n in range(14)
    }
    teams = {name: site.team(name) for name in files}
    for name, file in files.items():
        teams[name].upload(file)
    site.reveal()
    rows = site.visitor.json("/api/leaderboard?board=private")["rows"]
    scorer = Scorer.load(site.folder)
    frames = {name: pl.read_csv(file) for name, file in files.items()}
    values = {row["rank"]: scorer.lead_values(frames[row["team"]], "private") for row in rows}

    def tied(upper, row):
        return paired(values[upper], values[row["rank"]]).p_value > 0.05

    kinds = {(row["tied_with_winner"], row["tied_with_above"]) for row in rows[1:]}
    assert kinds >= {(True, True), (False, True)}
    badges = {}
    for row in rows[1:]:
        assert row["tied_with_winner"] == tied(1, row)
        if rank := row["tied_with_rank"]:
            assert tied(rank, row)
            badges[row["team"]] = "≈ winner" if rank == 1 else f"≈ #{rank}"
        else:
            assert not tied(row["behind_rank"], row)
            badges[row["team"]] = f"behind #{row['behind_rank']}"

    def shown(visitor, query):
        page = visitor.get(f"/leaderboard?{query}").text
        return dict(
            re.findall(r"(team \d\d)\s*(?:<[^>]*>you</span>\s*)?<span[^>]*>([≈b][^<]*)", page)
        )

    assert shown(site.visitor, "") == badges
    monkeypatch.setattr("kion_server.web.pages.board_page.ROWS_PER_PAGE", 4)
    for visitor, query in ((site.visitor, "q=team 1"), (teams["team 13"], "page=2")):
        assert len(found := shown(visitor, query)) >= 4 and found.items() <= badges.items()
