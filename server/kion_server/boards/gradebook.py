"""Points by team and by account. Only revealed results count, so no grade gives a score away."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from sqlalchemy import select

from kion_server.boards import boards
from kion_server.boards.boards import BoardName
from kion_server.contest import Contest, State, open_contests
from kion_server.course import Course
from kion_server.messages.text import name_key
from kion_server.policy import rules
from kion_server.policy.grading import GradingRule, add_points
from kion_server.storage.schema import Account, Team


class Remark(StrEnum):
    NOT_REVEALED = "not revealed yet"
    NO_ENTRY = "no entry"
    DISQUALIFIED = "disqualified"
    BASELINE_MISSING = "the rule names a baseline that is not on the private board"


@dataclass(frozen=True)
class Standings:
    """The exact scores of one board, as a grading rule reads them."""

    scores: dict[int, float]
    """By team, without the baselines."""
    ranks: dict[int, int]
    baselines: dict[str, float]
    """Under the names that the rule gives them."""

    @classmethod
    def of(cls, contest: Contest, name: BoardName, rule: GradingRule) -> Self:
        rows = boards.derive(contest, name).rows
        scores = {row.team_id: row.score for row in rows if not row.baseline}
        posted = {name_key(row.team): row.score for row in rows if row.baseline}
        baselines = {n: posted[name_key(n)] for n in rule.baselines if name_key(n) in posted}
        return cls(scores, rules.shared_ranks(scores), baselines)

    def missing_baselines(self, rule: GradingRule) -> list[str]:
        return [name for name in rule.baselines if name not in self.baselines]


def visible_standings(contest: Contest, state: State) -> Standings:
    """The public board, or the private one once it is revealed."""
    name = BoardName.PRIVATE if state.revealed_at else BoardName.PUBLIC
    rule = state.settings.grading_rule
    return state.cached("standings", lambda: Standings.of(contest, name, rule))


@dataclass(frozen=True)
class Grade:
    points: float | None
    """None while the contest cannot be graded."""
    remark: Remark | None = None


@dataclass(frozen=True)
class ContestGrades:
    contest: Contest
    rule: GradingRule
    by_account: Mapping[int, Grade]
    otherwise: Grade

    def of(self, account: Account | None) -> Grade:
        return self.by_account.get(account.id, self.otherwise) if account else self.otherwise


def _grade_contest(contest: Contest, state: State) -> ContestGrades:
    rule = state.settings.grading_rule
    if not state.revealed_at:
        return ContestGrades(contest, rule, {}, Grade(None, Remark.NOT_REVEALED))
    standings = visible_standings(contest, state)
    if standings.missing_baselines(rule):
        return ContestGrades(contest, rule, {}, Grade(None, Remark.BASELINE_MISSING))
    by_team = {
        team_id: Grade(rule.points(score, standings.ranks[team_id], standings.baselines))
        for team_id, score in standings.scores.items()
    }
    absent, members = (
        Grade(0.0, Remark.NO_ENTRY),
        select(Account.id, Team.id, Team.disqualified).join(Team),
    )
    with contest.database.connect() as connection:
        by_account = {
            account_id: Grade(0.0, Remark.DISQUALIFIED)
            if disqualified
            else by_team.get(team_id, absent)
            for account_id, team_id, disqualified in connection.execute(members)
        }
    return ContestGrades(contest, rule, by_account, absent)


def grade_contest(contest: Contest) -> ContestGrades:
    """Teams are fixed by the reveal, and a later member has no entry, so this can be cached."""
    state = contest.state()
    return state.cached("grades", lambda: _grade_contest(contest, state))


def grade_course(course: Course) -> list[ContestGrades]:
    """Each open contest that has a grading rule."""
    return [grades for grades in map(grade_contest, open_contests(course)) if grades.rule]


def total(grades: Sequence[Grade]) -> float | None:
    """Of the revealed contests. None if one of those cannot be graded."""
    if any(grade.remark is Remark.BASELINE_MISSING for grade in grades):
        return None
    return add_points(*(grade.points or 0 for grade in grades))
