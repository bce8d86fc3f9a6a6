"""Joining, signing in, passwords and tokens."""

import threading
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_kit.support.translation import N_, _
from kion_server.accounts import credentials, teams
from kion_server.accounts.credentials import Kind
from kion_server.accounts.throttle import Limit
from kion_server.course import Course
from kion_server.messages.errors import Forbidden, NotFound, NotSignedIn
from kion_server.messages.outcomes import Outcome
from kion_server.messages.text import MAX_NAME, limited, name_key, valid_name
from kion_server.storage.schema import Account, Invitation, Person

MIN_PASSWORD = 8
MAX_PASSWORD = 256
TRIES_PER_NAME = 10
TRIES_PER_NAME_FROM_ANYWHERE = 100
TRIES_PER_ADDRESS = 1500
"""Enough for each of a class of 150 behind one address to use all of their own tries."""

# OWASP's Argon2id parameters. Each hash takes 19 MB, so only a few run at once.
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_hashing = threading.Semaphore(4)


def _hash(password: str) -> str:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise KionError(
            _(
                "A password has %(min_password)s to %(max_password)s characters.",
                min_password=MIN_PASSWORD,
                max_password=MAX_PASSWORD,
            )
        )
    with _hashing:
        return _hasher.hash(password)


@cache
def _decoy() -> str:
    """Checked in place of a missing hash, so that an unknown name takes as long as a known one."""
    return _hash(teams.new_code())


def _matches(password: str, account: Account | None) -> bool:
    stored = (account and account.password_hash) or _decoy()
    try:
        with _hashing:
            return _hasher.verify(stored, password)
    except VerificationError:
        return False


def find(session: Session, name: str) -> Account | None:
    return session.scalar(select(Account).filter_by(name_key=name_key(name)))


def named(session: Session, name: str) -> Account:
    if account := find(session, name):
        return account
    raise NotFound(_("There is no account %(name)s.", name=repr(name)))


def create(session: Session, name: str, **columns: object) -> Account:
    name = valid_name(name)
    if find(session, name):
        raise KionError(_("The name %(name)s is taken. Choose another.", name=repr(name)))
    account = Account(name=name, name_key=name_key(name), **columns)
    session.add(account)
    session.flush()
    return account


def _count_try(course: Course, *limits: Limit) -> None:
    """Counted before the work, so that parallel guesses cannot pass the limit together."""
    with course.database.write() as session:
        for limit in limits:
            limit.check(session, course.now())
            limit.strike(session, course.now())


def join(
    course: Course, name: str, password: str, code: str, team_name: str, address: str
) -> Account:
    """A new participant. In a lone contest they get their team of one at once."""
    _count_try(course, Limit(N_("sign-ups from this address"), address, TRIES_PER_ADDRESS))
    password_hash = _hash(password)
    code = teams.typed_code(code)
    with course.database.write() as session:
        invitation = session.scalar(select(Invitation).filter_by(code=code))
        needs_invitation = code or not course.read_settings(session).open_signup
        if needs_invitation and (invitation is None or invitation.status != "live"):
            raise Forbidden(_("That invitation code is wrong or used up. Ask the organiser."))
        team = teams.create(session, team_name.strip() or name) if course.is_lone else None
        account = create(session, name, team=team, password_hash=password_hash)
        if invitation and invitation.uses_left:
            invitation.uses_left -= 1
        if invitation and invitation.person_id:
            session.get_one(Person, invitation.person_id).account_id = account.id
        return account


def check_password(course: Course, name: str, password: str, address: str) -> Account:
    with course.database.read() as session:
        account = find(session, name)
    # Guesses count against one password, so a reset or a change ends a lockout.
    target = f"{name_key(name)} {account and account.password_hash}"
    limits = (
        Limit(N_("failed sign-ins"), f"{address} {target}", TRIES_PER_NAME),
        Limit(N_("failed sign-ins to this account"), target, TRIES_PER_NAME_FROM_ANYWHERE),
        Limit(N_("failed sign-ins from this address"), address, TRIES_PER_ADDRESS),
    )
    _count_try(course, *limits)
    if not _matches(password, account) or account is None:
        raise NotSignedIn(_("The name or the password is wrong."))
    with course.database.write() as session:
        for limit in limits:
            limit.forgive(session)
    return account


def identify(course: Course, kind: Kind, secret: str) -> Account | None:
    with course.database.read() as session:
        return credentials.holder(session, kind, secret, course.now())


def open_session_with_token(course: Course, secret: str) -> tuple[Account, str]:
    """A token signs in to the pages only until its account has a password."""
    with course.database.write() as session:
        token = credentials.find_token(session, secret)
        if token is None:
            raise NotSignedIn(_("This token is unknown or revoked."))
        account = session.get_one(Account, token.account_id)
        if account.password_hash:
            raise NotSignedIn(_("This account has a password. Sign in with it."))
        cookie = credentials.issue(session, account, Kind.SESSION, course.now(), token_id=token.id)
        return account, cookie


def issue(course: Course, account: Account, kind: Kind, label: str = "") -> str:
    label = limited(label, _("A label"), MAX_NAME)
    with course.database.write() as session:
        return credentials.issue(session, account, kind, course.now(), label)


def sign_out(course: Course, secret: str) -> None:
    with course.database.write() as session:
        credentials.revoke(session, secret)


def revoke_token(course: Course, account: Account, token_id: int) -> Outcome:
    with course.database.write() as session:
        own = {token.id: token for token in credentials.tokens(session, account)}
        if token_id not in own:
            return Outcome.unchanged(_("That token is revoked already, or is not yours."))
        credentials.revoke_token(session, token := own[token_id])
        named = f" {token.label!r}" if token.label else ""
    return Outcome(
        _(
            "The token%(named)s is revoked, and browsers that signed in with it are signed out.",
            named=named,
        )
    )


def link_holder(course: Course, session: Session, kind: Kind, code: str) -> Account:
    if account := credentials.holder(session, kind, code, course.now()):
        return account
    raise Forbidden(_("This link was used already or has expired. Ask for a new one."))


def _spend_link(course: Course, session: Session, kind: Kind, code: str) -> Account:
    account = link_holder(course, session, kind, code)
    credentials.revoke(session, code)
    return account


def follow_link(course: Course, code: str) -> Account:
    with course.database.write() as session:
        return _spend_link(course, session, Kind.SIGN_IN_LINK, code)


def reset_password(course: Course, code: str, password: str, address: str) -> Account:
    """Someone else may have held the account, so its sessions and tokens end too."""
    _count_try(course, Limit(N_("password resets from this address"), address, TRIES_PER_ADDRESS))
    password_hash = _hash(password)
    with course.database.write() as session:
        account = _spend_link(course, session, Kind.RESET_LINK, code)
        account.password_hash = password_hash
        credentials.revoke_all(session, account, *Kind)
        return account


def change_password(course: Course, account: Account, old: str, new: str, address: str) -> None:
    """Ends every browser session of the account."""
    with course.database.read() as session:
        has_password = session.get_one(Account, account.id).password_hash
    if has_password:
        check_password(course, account.name, old, address)
    password_hash = _hash(new)
    with course.database.write() as session:
        session.get_one(Account, account.id).password_hash = password_hash
        credentials.revoke_all(session, account, Kind.SESSION, Kind.RESET_LINK)
