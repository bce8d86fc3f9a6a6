"""The people on the roster. Each has at most one account, or else at most one live code."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_server.accounts import roster_changes, teams
from kion_server.accounts.roster_changes import RosterChanges, StoredPerson, label
from kion_server.messages.errors import NotFound
from kion_server.storage.schema import Account, Invitation, Person


def stored(session: Session) -> list[StoredPerson]:
    return [
        StoredPerson(person.id, person.fields, person.account_id is not None, person.gone)
        for person in session.scalars(select(Person).order_by(Person.id))
    ]


def listed(session: Session) -> list[Person]:
    return list(session.scalars(select(Person).filter_by(gone=False).order_by(Person.id)))


def find(session: Session, typed: str) -> Person | None:
    """By email, student number or name."""
    found = [p for p in listed(session) if roster_changes.is_known_as(p.fields, typed)]
    if len(found) > 1:
        names = ", ".join(label(person.fields) for person in found[:5])
        raise KionError(
            f"{typed!r} could be any of these people: {names}. Give an email or number."
        )
    return found[0] if found else None


def named(session: Session, typed: str) -> Person:
    if person := find(session, typed):
        return person
    raise NotFound(f"Nobody on the roster has the email, student number or name {typed!r}.")


def with_accounts(session: Session) -> list[tuple[Person | None, Account | None]]:
    """Everyone on the roster, joined or not, and then each participant who is not on it."""
    participants = select(Account).filter_by(organiser=False, baseline=False).order_by(Account.id)
    accounts: dict[int | None, Account] = {each.id: each for each in session.scalars(participants)}
    everyone = session.scalars(select(Person).order_by(Person.id))
    pairs = [(person, accounts.pop(person.account_id, None)) for person in everyone]
    on_roster = [(person, account) for person, account in pairs if not person.gone]
    return [*on_roster, *((None, account) for account in accounts.values())]


def revoke_code(session: Session, person: Person) -> None:
    live = update(Invitation).filter_by(person_id=person.id, uses_left=1)
    session.execute(live.values(revoked=True))


def issue_code(session: Session, person: Person) -> str:
    """The person's earlier code stops working."""
    revoke_code(session, person)
    session.add(invitation := Invitation(code=teams.new_code(), uses_left=1, person_id=person.id))
    return invitation.code


def apply(session: Session, changes: RosterChanges) -> None:
    for old in changes.gone:
        person = session.get_one(Person, old.id)
        person.gone = True
        revoke_code(session, person)
    for old, fields in changes.changed:
        person = session.get_one(Person, old.id)
        person.fields, person.gone = dict(fields), False
        if old.gone and not old.has_account:
            issue_code(session, person)
    session.add_all(added := [Person(fields=dict(fields)) for fields in changes.added])
    session.flush()
    session.add_all(Invitation(code=teams.new_code(), uses_left=1, person_id=p.id) for p in added)
