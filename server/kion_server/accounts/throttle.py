"""Rate limits, kept in the database so that they hold across workers and replicas."""

import hashlib
import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from kion_kit.support.translation import _
from kion_server.messages.errors import TooMany
from kion_server.storage.schema import Strike

WINDOW = timedelta(minutes=10)


@dataclass(frozen=True)
class Limit:
    """At most `most` events of one kind by one subject in any ten minutes."""

    what: str
    subject: str
    most: int

    @property
    def _key(self) -> str:
        # People type passwords into the name field, so the subject is not stored.
        return hashlib.sha256(f"{self.what}:{self.subject}".encode()).hexdigest()

    def check(self, session: Session, now: datetime) -> None:
        recent = select(Strike.at).where(Strike.key == self._key, Strike.at > now - WINDOW)
        if oldest := session.scalar(
            recent.order_by(Strike.at.desc()).offset(self.most - 1).limit(1)
        ):
            seconds = (oldest + WINDOW - now).total_seconds()
            minutes = math.ceil(seconds / 60)
            raise TooMany(
                _(
                    "Too many %(what)s. Try again in %(minutes)s min.",
                    what=_(self.what),
                    minutes=minutes,
                ),
                seconds,
            )

    def strike(self, session: Session, now: datetime) -> None:
        session.execute(delete(Strike).where(Strike.at <= now - WINDOW))
        session.add(Strike(key=self._key, at=now))

    def forgive(self, session: Session) -> None:
        """Take back the last strike."""
        last = select(func.max(Strike.id)).where(Strike.key == self._key).scalar_subquery()
        session.execute(delete(Strike).where(Strike.id == last))
