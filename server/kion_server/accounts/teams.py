"""Teams. Everyone starts in a team of one, so joining a team and merging two are the same act."""

import itertools
import secrets
from datetime import datetime

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_server.contest import Contest, State, contest_row
from kion_server.messages.errors import Forbidden, NotFound
from kion_server.messages.outcomes import Outcome
from kion_server.messages.text import MAX_NAME, name_key, one_line, valid_name
from kion_server.policy import rules
from kion_server.storage.schema import Account, Entry, Solution, Team


def new_code() -> str:
    """A code that is easy to read out and type."""
    return "-".join(secrets.token_hex(2) for _ in range(4))


def typed_code(text: str) -> str:
    return one_line(text).lower()


def find(session: Session, name: str) -> Team | None:
    return session.scalar(select(Team).filter_by(name_key=name_key(name)))


def named(session: Session, name: str) -> Team:
    if team := find(session, name):
        return team
    raise NotFound(f"There is no team {name!r}.")


def _free_name(session: Session, typed: str, holder: Team | None = None) -> str:
    name = valid_name(typed)
    if find(session, name) not in (None, holder):
        raise KionError(
            _("There is already a team named %(name)s. Choose another name.", name=repr(name))
        )
    return name


def create(session: Session, name: str, baseline: bool = False) -> Team:
    name = _free_name(session, name)
    team = Team(name=name, name_key=name_key(name), join_code=new_code(), baseline=baseline)
    session.add(team)
    session.flush()
    return team


def enrol(session: Session, account: Account, team: Team | None = None) -> Account:
    """The contest's row for one of the course's accounts. A new row gets a team of one."""
    member = session.get(Account, account.id)
    if member is None:
        member = Account(id=account.id, name=account.name, name_key=account.name_key)
        member.baseline = account.baseline
    if member.team is None:
        numbered = (f"{account.name[: MAX_NAME - 5]} {number}" for number in itertools.count(2))
        free = (n for n in itertools.chain([account.name], numbered) if not find(session, n))
        member.team = team or create(session, next(free), account.baseline)
        session.add(member)
        session.flush()
    return member


def take_part(contest: Contest, account: Account) -> Account:
    """The account with its team in this contest, which it gets when it first comes here."""
    if account.organiser or account.team:
        return account
    with contest.database.read() as session:
        if member := session.get(Account, account.id):
            return member
    with contest.database.write() as session:
        return enrol(session, account)


def set_deadline(session: Session, team: Team, deadline: datetime | None) -> None:
    team.deadline = deadline
    contest_row(session).extended_until = session.scalar(select(func.max(Team.deadline)))


def team_if_any(session: Session, account: Account) -> Team | None:
    return session.scalar(select(Team).join(Account).where(Account.id == account.id))


def team_of(session: Session, account: Account) -> Team:
    """The team as it is in this transaction: it may have merged since the account was read."""
    if team := team_if_any(session, account):
        return team
    raise Forbidden(_("The organiser is in no team. Post a baseline on the organiser's page."))


def members(session: Session, team: Team) -> list[str]:
    return list(
        session.scalars(select(Account.name).filter_by(team_id=team.id).order_by(Account.id))
    )


def attempts(session: Session, team: Team) -> list[rules.Attempt]:
    own = select(Entry.received_at, Entry.sandbox, Entry.granted).filter_by(team_id=team.id)
    return [rules.Attempt(*row) for row in session.execute(own)]


def changeable_team(contest: Contest, session: Session, account: Account) -> Team:
    team = team_of(session, account)
    _require_before_deadline(contest, session, team)
    return team


def _require_before_deadline(contest: Contest, session: Session, team: Team) -> None:
    if not rules.teams_may_change(State.read(session).for_team(team).phase(contest.now())):
        raise Forbidden(_("Teams and their finals were fixed at the deadline."))


def rename(contest: Contest, account: Account, name: str) -> Outcome:
    with contest.change() as session:
        team = changeable_team(contest, session, account)
        if team.disqualified:
            raise Forbidden(_("A disqualified team cannot change its name."))
        name = _free_name(session, name, team)
        if name == team.name:
            return Outcome.unchanged(_("Your team is named %(name)s already.", name=name))
        contest.audit(session, account.name, "rename team", f"{team.name} to {name}")
        team.name, team.name_key = name, name_key(name)
    return Outcome(_("Your team is now named %(name)s.", name=name))


def replace_code(contest: Contest, account: Account) -> None:
    with contest.database.write() as session:
        team_of(session, account).join_code = new_code()


def _merge_picks(session: Session, host: Team, joiner: Team) -> list[int]:
    """The host's picks stand, and the joiner's fill any free place. Gives the ids left out."""
    picks = session.scalars(
        select(Entry)
        .where(Entry.picked, Entry.team_id.in_([host.id, joiner.id]))
        .order_by(Entry.team_id != host.id, Entry.public_score.desc(), Entry.id)
    ).all()
    predictions = {entry.id: entry.predictions for entry in picks if entry.eligible}
    kept = rules.first_distinct(predictions, predictions)
    for entry in picks:
        entry.picked = entry.id in kept
    return sorted(predictions.keys() - kept)


def _merge_solutions(session: Session, host: Team, joiner: Team) -> None:
    """The host's code stands. If it sent none, the joiner's is kept."""
    if session.scalar(select(Solution.id).filter_by(team_id=host.id)):
        session.execute(delete(Solution).filter_by(team_id=joiner.id))
    session.execute(update(Solution).filter_by(team_id=joiner.id).values(team_id=host.id))


def merge(contest: Contest, account: Account, code: str) -> Outcome:
    """Move this account's whole team, with its entries and grants, into the team with `code`."""
    with contest.change() as session:
        own = changeable_team(contest, session, account)
        host = session.scalar(select(Team).filter_by(join_code=typed_code(code)))
        if host is own:
            return Outcome.unchanged(_("You are in %(name)s already.", name=own.name))
        if host is None:
            raise KionError(
                _("That is not another team's code. Its members see it on their account.")
            )
        _require_before_deadline(contest, session, host)
        if any(team.disqualified or team.baseline for team in (own, host)):
            raise Forbidden(_("A baseline or a disqualified team cannot merge."))
        people = len(members(session, own) + members(session, host))
        entries = attempts(session, own) + attempts(session, host)
        if objection := rules.merge_objection(people, entries, State.read(session).settings):
            raise KionError(objection)
        session.execute(update(Account).filter_by(team_id=own.id).values(team_id=host.id))
        dropped = _merge_picks(session, host, own)
        session.execute(update(Entry).filter_by(team_id=own.id).values(team_id=host.id))
        host.extra_attempts += own.extra_attempts
        _merge_solutions(session, host, own)
        contest.audit(session, account.name, "merge teams", f"{own.name} into {host.name}")
        message = _("You are now in %(name)s.", name=host.name)
        if own.deadline != host.deadline:
            message += " " + _("The team has the earlier of your two deadlines.")
        deadline = rules.merged_extension(own.deadline, host.deadline)
        session.delete(own)
        set_deadline(session, host, deadline)
    if dropped:
        message += " " + _(
            "A team has %(finals)s different finals, and the picks of the team you joined "
            "come first. No longer picked: %(entries)s.",
            finals=rules.FINALS,
            entries=_(" and ").join(_("entry %(id)s", id=each) for each in dropped),
        )
    return Outcome(message)
