from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kion_kit.errors import KionError
from kion_server.policy import rules
from kion_server.policy.rules import Attempt, Scored
from kion_server.policy.settings import ContestSettings

NOON = datetime(2030, 5, 1, 12, tzinfo=UTC)
TICK = timedelta(microseconds=1)
DAY = timedelta(days=1)


def test_each_phase_starts_at_its_own_instant():
    settings = ContestSettings(opens_at=NOON, deadline=NOON + DAY)
    edges = [NOON + days * DAY - tick for days in range(3) for tick in (TICK, 0 * TICK)]
    phases = [rules.phase_at(now, settings, NOON + 2 * DAY) for now in edges]
    assert phases == ["upcoming", "running", "running", "closed", "closed", "revealed"]
    assert rules.phase_at(NOON, ContestSettings(), None) == "running"


def test_the_day_turns_at_midnight_in_the_contests_zone_even_when_clocks_change():
    settings = ContestSettings(timezone="Europe/Berlin", daily_quota=2)
    midnight = datetime(2030, 3, 30, 23, tzinfo=UTC)
    attempts = [Attempt(at, False, False) for at in (midnight - TICK, midnight)]
    quota = rules.quota(attempts, 0, settings, midnight, sandbox=False)
    assert (quota.left, quota.resets_at) == (1, midnight + timedelta(hours=23))


def test_extra_attempts_are_spent_once_and_the_sandbox_has_no_total():
    settings = ContestSettings(daily_quota=5, total_quota=2)
    attempts = [Attempt(NOON, False, granted) for granted in (False, False, True)]
    contest = rules.quota(attempts, 3, settings, NOON + DAY, sandbox=False)
    assert (contest.regular, contest.extra, contest.total_left) == (0, 2, 0)
    assert rules.quota(attempts, 1, settings, NOON, sandbox=True).left == 5


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3)), st.randoms())
def test_standings_agree_with_sorting_everything_in_any_order(drawn, random):
    entries = [Scored(i, team, NOON + day * DAY, s) for i, (team, day, s) in enumerate(drawn)]
    ordered = sorted(entries, key=lambda entry: (-entry.score, entry.received_at, entry.id))
    firsts = [e for i, e in enumerate(ordered) if e.team_id not in {o.team_id for o in ordered[:i]}]
    random.shuffle(entries)
    assert rules.standings(entries) == firsts


def test_finals_are_the_picks_filled_up_with_the_best_public_entries():
    entries = [Scored(i, 1, NOON + i * DAY, s) for i, s in enumerate((0.1, 0.3, 0.3, 0.3, 0.2))]
    different, copies = dict(enumerate("abcde")), dict(enumerate("abbde"))
    assert rules.finals(entries, set(), different) == [1, 2]
    assert rules.finals(entries, {0}, different) == [0, 1]
    assert rules.finals(entries, {0, 4}, different) == [4, 0]
    assert rules.finals(entries, set(), copies) == [1, 3]
    assert rules.finals(entries, {2}, copies) == [2, 3]


@pytest.mark.parametrize(
    "typed",
    [
        "2030-05-01T12:00Z",
        "2030-05-01 12:00 UTC",
        "2030-05-01 15:00+03:00",
        "2030-05-01 15:00 +0300",
        " 2030-05-01 15:00:00 europe/moscow ",
    ],
)
def test_a_deadline_is_one_instant_however_its_zone_is_spelt(typed):
    assert ContestSettings().changed({"deadline": typed}).deadline == NOON


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"deadline": "2030-05-01"}, "not a date with a time and a zone"),
        ({"deadline": "2030-05-01+03:00"}, "not a date with a time and a zone"),
        ({"deadline": "01/05/2030 12:00 UTC"}, "Write it like"),
        ({"deadline": "2030-05-01 12:00"}, "no time zone"),
        ({"deadline": "2030-05-01 12:00 MSK"}, "Write it like"),
        ({"deadline": "2030-10-27 02:30 Europe/Berlin"}, "clocks change"),
        ({"opens_at": "2030-05-02 00:00Z", "deadline": "2030-05-01 00:00Z"}, "must come after"),
        ({"timezone": "../../etc"}, "not a zone"),
        ({"daily_quota": "0"}, "daily_quota"),
        ({"quota": "3"}, "no setting 'quota'"),
    ],
)
def test_an_unclear_setting_is_refused_with_its_cause(changes, cause):
    with pytest.raises(KionError, match=cause):
        ContestSettings().changed(changes)
