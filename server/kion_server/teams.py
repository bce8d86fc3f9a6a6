"""Teams. Everyone starts in a team of one, so joining a team and merging two are the same act."""

import secrets

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_server import rules
from kion_server.contest import Contest, State
from kion_server.errors import Forbidden, NotFound
from kion_server.schema import Account, Entry, Team
from kion_server.text import name_key, one_line, valid_name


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
        raise KionError(f"There is already a team named {name!r}. Choose another name.")
    return name


def create(session: Session, name: str, baseline: bool = False) -> Team:
    name = _free_name(session, name)
    team = Team(name=name, name_key=name_key(name), join_code=new_code(), baseline=baseline)
    session.add(team)
    session.flush()
    return team


def team_of(session: Session, account: Account) -> Team:
    """The team as it is in this transaction: it may have merged since the account was read."""
    if team := session.scalar(select(Team).join(Account).where(Account.id == account.id)):
        return team
    raise Forbidden("The organiser is in no team. Post a baseline on the organiser's page.")


def members(session: Session, team: Team) -> list[str]:
    return list(
        session.scalars(select(Account.name).filter_by(team_id=team.id).order_by(Account.id))
    )


def attempts(session: Session, team: Team) -> list[rules.Attempt]:
    own = select(Entry.received_at, Entry.sandbox, Entry.granted).filter_by(team_id=team.id)
    return [rules.Attempt(*row) for row in session.execute(own)]


def changeable_team(contest: Contest, session: Session, account: Account) -> Team:
    if not rules.teams_may_change(State.read(session).phase(contest.now())):
        raise Forbidden("Teams and their finals were fixed at the deadline.")
    return team_of(session, account)


def rename(contest: Contest, account: Account, name: str) -> None:
    with contest.change() as session:
        team = changeable_team(contest, session, account)
        name = _free_name(session, name, team)
        contest.audit(session, account.name, "rename team", f"{team.name} to {name}")
        team.name, team.name_key = name, name_key(name)


def replace_code(contest: Contest, account: Account) -> None:
    with contest.database.write() as session:
        team_of(session, account).join_code = new_code()


def merge(contest: Contest, account: Account, code: str) -> str:
    """Move this account's whole team, with its entries and grants, into the team with `code`."""
    with contest.change() as session:
        own = changeable_team(contest, session, account)
        host = session.scalar(select(Team).filter_by(join_code=typed_code(code)))
        if host is None or host is own:
            raise KionError("That is not another team's code. Its members see it on their account.")
        if any(team.disqualified or team.baseline for team in (own, host)):
            raise Forbidden("A baseline or a disqualified team cannot merge.")
        people = len(members(session, own) + members(session, host))
        entries = attempts(session, own) + attempts(session, host)
        if objection := rules.merge_objection(people, entries, State.read(session).settings):
            raise KionError(objection)
        session.execute(update(Account).filter_by(team_id=own.id).values(team_id=host.id))
        # The host's picks stand, so that the team never has more than two.
        moved = update(Entry).filter_by(team_id=own.id)
        session.execute(moved.values(team_id=host.id, picked=False))
        host.extra_attempts += own.extra_attempts
        contest.audit(session, account.name, "merge teams", f"{own.name} into {host.name}")
        session.delete(own)
        return host.name
