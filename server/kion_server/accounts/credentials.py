"""Sessions, API tokens and one-time links: random secrets of which only a hash is stored."""

import hashlib
import secrets
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_server.storage.schema import Account, Credential

MAX_TOKENS = 50


class Kind(StrEnum):
    SESSION = "session"
    TOKEN = "token"
    SIGN_IN_LINK = "sign-in"
    RESET_LINK = "reset"


LIFETIME = {
    Kind.SESSION: timedelta(days=30),
    Kind.SIGN_IN_LINK: timedelta(days=1),
    Kind.RESET_LINK: timedelta(days=3),
}


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(
    session: Session,
    account: Account,
    kind: Kind,
    now: datetime,
    label: str = "",
    token_id: int | None = None,
) -> str:
    """A new secret, which can never be shown again."""
    session.execute(delete(Credential).where(Credential.expires_at <= now))
    if kind is Kind.TOKEN and len(tokens(session, account)) >= MAX_TOKENS:
        raise KionError(
            _(
                "You have %(max_tokens)s tokens. Revoke one on the account page first.",
                max_tokens=MAX_TOKENS,
            )
        )
    secret = f"kion_{secrets.token_hex(24)}"
    session.add(
        Credential(
            digest=_digest(secret),
            kind=kind,
            label=label,
            account_id=account.id,
            token_id=token_id,
            created_at=now,
            expires_at=now + LIFETIME[kind] if kind in LIFETIME else None,
        )
    )
    return secret


def holder(session: Session, kind: Kind, secret: str, now: datetime) -> Account | None:
    return session.scalar(
        select(Account)
        .join(Credential)
        .where(Credential.digest == _digest(secret), Credential.kind == kind)
        .where(or_(Credential.expires_at.is_(None), Credential.expires_at > now))
    )


def find_token(session: Session, secret: str) -> Credential | None:
    return session.scalar(select(Credential).filter_by(digest=_digest(secret), kind=Kind.TOKEN))


def tokens(session: Session, account: Account) -> list[Credential]:
    own = select(Credential).filter_by(account_id=account.id, kind=Kind.TOKEN)
    return list(session.scalars(own.order_by(Credential.id)))


def revoke(session: Session, secret: str) -> None:
    session.execute(delete(Credential).filter_by(digest=_digest(secret)))


def revoke_token(session: Session, token: Credential) -> None:
    """With the browser sessions that it opened."""
    session.execute(delete(Credential).filter_by(token_id=token.id))
    session.delete(token)


def revoke_all(session: Session, account: Account, *kinds: Kind) -> None:
    own = delete(Credential).filter_by(account_id=account.id)
    session.execute(own.where(Credential.kind.in_(kinds)))
