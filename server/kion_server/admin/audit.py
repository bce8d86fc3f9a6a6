"""Making the organiser's changes to a course or a contest, and recording each of them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy.orm import Session

from kion_server.messages.outcomes import Outcome
from kion_server.messages.text import MAX_NOTE, limited
from kion_server.policy.settings import TypedSettings
from kion_server.storage.database import DatabaseFailure
from kion_server.storage.store import Store

log = logging.getLogger("kion.server")


@dataclass(frozen=True)
class AuditLog:
    store: Store
    actor: str

    @contextmanager
    def change(self) -> Iterator[Session]:
        """A change that calls `record` itself."""
        self.store.make_room()
        with self.store.change() as session:
            yield session

    def record(self, session: Session, action: str, detail: str) -> None:
        self.store.audit(session, self.actor, action, limited(detail, "A reason", MAX_NOTE))

    @contextmanager
    def action(self, action: str, detail: str = "") -> Iterator[Session]:
        """A change that is recorded unless it raises."""
        with self.change() as session:
            yield session
            self.record(session, action, detail)

    def note(self, action: str, detail: str) -> None:
        """Record something that is done already, and that a full disk must not undo or hide."""
        self.store.make_room()
        try:
            with self.store.database.write() as session:
                self.store.audit(session, self.actor, action, detail)
        except DatabaseFailure as failure:
            if not failure.full:
                raise
            log.warning("The disk is full, so this is not in the audit log: %s %s", action, detail)

    def record_settings(self, session: Session, old: TypedSettings, new: TypedSettings) -> Outcome:
        changed = [name for name, value in new if value != getattr(old, name)]
        for name in changed:
            before, after = (each.as_typed()[name][:200] or "empty" for each in (old, new))
            detail = name if name == "rules" else f"{name} from {before} to {after}"
            self.record(session, "set", detail)
        if not changed:
            return Outcome.unchanged("The settings have these values already.")
        return Outcome(f"Settings saved: {', '.join(changed)}.")
