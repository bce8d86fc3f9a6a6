"""What participants are told of each revision of the final ranks."""

import re
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from kion_kit.support.translation import _
from kion_server.contest import Contest, State
from kion_server.storage.schema import Revision


@dataclass(frozen=True)
class RevisionSummary:
    number: int
    created_at: datetime
    audit_reason: str

    @property
    def public_reason(self) -> str:
        """The kinds of correction. The organiser's own words are for the audit log alone."""
        sentences = {
            "reveal$": _("The results were revealed."),
            "void entry ": _("An entry was made void."),
            "restore entry ": _("A void entry was restored."),
            "disqualify ": _("A team was disqualified."),
            "reinstate ": _("A team was reinstated."),
            "labels (corrected|restored)|scored again": _("The entries were scored again."),
            "an entry by ": _("An entry that was sent in time was added."),
        }
        found = [text for start, text in sentences.items() if self._has_action(start)]
        return " ".join(found) or _("The organiser made a correction.")

    def _has_action(self, start: str) -> bool:
        return re.search(f"(^|; )({start})", self.audit_reason) is not None


def summaries(contest: Contest, state: State) -> list[RevisionSummary]:
    """Oldest first. There is none before the reveal."""

    def read() -> list[RevisionSummary]:
        query = select(Revision.number, Revision.created_at, Revision.reason)
        with contest.database.read() as session:
            rows = session.execute(query.order_by(Revision.number))
            return [RevisionSummary(*row) for row in rows]

    return state.cached("revisions", read)
