"""Everything an organiser does, from the page, `kion admin` or Python. Each action is audited.

Only the actions that score or tabulate import Polars and NumPy, so that the others start quickly.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import select
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_server import accounts, backup, credentials, intake, results, teams
from kion_server.contest import ORGANISER, Contest, State, contest_row
from kion_server.credentials import Kind
from kion_server.errors import NotFound
from kion_server.people import read_people
from kion_server.rules import Phase
from kion_server.schema import MAX_ID, Entry, Invitation
from kion_server.settings import ContestSettings
from kion_server.text import MAX_NOTE, limited

if TYPE_CHECKING:
    import polars as pl

MOST_AT_ONCE = 100_000


@dataclass(frozen=True)
class Organiser:
    contest: Contest
    actor: str = "python"
    """Who the audit log names."""

    @contextmanager
    def _action(self, action: str, detail: str = "") -> Iterator[Session]:
        detail = limited(detail, "A reason", MAX_NOTE)
        with self.contest.change() as session:
            yield session
            self.contest.audit(session, self.actor, action, detail)

    @contextmanager
    def _correction(self, action: str, subject: str, reason: str) -> Iterator[Session]:
        """An action that, after the reveal, revises the final ranks."""
        detail = limited(f"{subject}: {reason}" if reason else subject, "A reason", MAX_NOTE)
        with self._action(action, detail) as session:
            yield session
            contest_row(session).note_correction(f"{action} {detail}")
        results.store_correction(self.contest, self.actor)

    def _note(self, action: str, detail: str) -> None:
        with self.contest.database.write() as session:
            self.contest.audit(session, self.actor, action, detail)

    def configure(self, typed: Mapping[str, str]) -> ContestSettings:
        """Change the named settings, given as a person types them."""
        with self.contest.change() as session:
            state = State.read(session)
            old, new = state.settings, state.settings.changed(typed)
            if state.revealed_at and (old.opens_at, old.deadline) != (new.opens_at, new.deadline):
                raise KionError("The dates cannot change once the results are revealed.")
            contest_row(session).settings = new.model_dump(mode="json")
            for name, text in new.as_typed().items():
                if getattr(old, name) != getattr(new, name):
                    change = f"{old.as_typed()[name] or 'empty'} to {text or 'empty'}"
                    detail = name if name == "rules" else f"{name} from {change}"
                    self.contest.audit(session, self.actor, "set", detail)
        return new

    def close(self) -> None:
        """Make this instant the deadline."""
        now = self.contest.now()
        if (phase := self.contest.state().phase(now)) is not Phase.RUNNING:
            raise KionError(f"The contest is {phase}, so it cannot be closed.")
        self.configure({"deadline": now.isoformat()})

    def reveal(self) -> None:
        results.reveal(self.contest, self.actor)

    def add_team(self, name: str, baseline: bool = False) -> str:
        """A team with one account of the same name. Gives its API token."""
        with self._action("add baseline" if baseline else "add team", name) as session:
            account = accounts.create(session, name, teams.create(session, name, baseline))
            return credentials.issue(session, account, Kind.TOKEN, self.contest.now(), "organiser")

    def sign_in_link(self, name: str = ORGANISER) -> str:
        """The path, after the server's address, that signs one browser in as this account."""
        return self._link(Kind.SIGN_IN_LINK, "link", name)

    def reset_link(self, name: str) -> str:
        """The path, after the server's address, at which this account sets a new password."""
        return self._link(Kind.RESET_LINK, "reset", name)

    def _link(self, kind: Kind, page: str, name: str) -> str:
        with self._action(f"{kind} link", name) as session:
            account = accounts.named(session, name)
            return f"/{page}?code={credentials.issue(session, account, kind, self.contest.now())}"

    def invite(self, uses: int | None = None) -> str:
        """A code for so many people, or for any number."""
        if uses is not None and not 1 <= uses <= MOST_AT_ONCE:
            raise KionError(f"An invitation is for 1 to {MOST_AT_ONCE} people.")
        with self._action("invite", f"uses: {uses or 'any'}") as session:
            session.add(invitation := Invitation(code=teams.new_code(), uses_left=uses, person={}))
            return invitation.code

    def invite_roster(self, roster: Path) -> int:
        """A personal code for each row that has none yet. Gives how many are new."""
        people = read_people(roster)
        with self._action("invite roster", f"{len(people)} people") as session:
            known = {frozenset(row.items()) for row in session.scalars(select(Invitation.person))}
            new = [person for person in people if frozenset(person.items()) not in known]
            session.add_all(Invitation(code=teams.new_code(), uses_left=1, person=p) for p in new)
            return len(new)

    def revoke_invitation(self, code: str) -> None:
        with self._action("revoke invitation", code) as session:
            invitation = session.scalar(select(Invitation).filter_by(code=teams.typed_code(code)))
            if invitation is None:
                raise NotFound("There is no such invitation code.")
            invitation.uses_left = 0

    def grant(self, team: str, attempts: int) -> None:
        if not 1 <= attempts <= MOST_AT_ONCE:
            raise KionError(f"Grant 1 to {MOST_AT_ONCE} attempts.")
        with self._action("grant", f"{team}: {attempts}") as session:
            teams.named(session, team).extra_attempts += attempts

    def set_void(self, entry_id: int, void: bool, reason: str = "") -> None:
        action = "void" if void else "restore"
        with self._correction(action, f"entry {entry_id}", reason) as session:
            entry = session.get(Entry, entry_id) if 0 < entry_id <= MAX_ID else None
            if entry is None:
                raise NotFound(f"There is no entry {entry_id}.")
            entry.void = void

    def set_disqualified(self, team: str, disqualified: bool, reason: str = "") -> None:
        action = "disqualify" if disqualified else "reinstate"
        with self._correction(action, team, reason) as session:
            teams.named(session, team).disqualified = disqualified

    def post_baseline(self, name: str, path: Path, file_name: str = "") -> Entry:
        """An entry that is marked on the boards and bound by neither quota nor dates."""
        from kion_server import submitting

        with self.contest.database.read() as session:
            team = teams.find(session, name)
        if team and not team.baseline:
            raise KionError(f"{team.name!r} is a participant's team. Choose another name.")
        if team is None:
            # A file that is refused must not leave an empty team behind.
            self.contest.scorer(self.contest.state().scoring).check(path)
            self.add_team(name, baseline=True)
        with self.contest.database.read() as session:
            account = accounts.named(session, teams.members(session, teams.named(session, name))[0])
        with path.open("rb") as file, intake.in_flight(self.contest) as receipt:
            upload = submitting.Upload(file, file_name or path.name, "", receipt)
            entry, _ = submitting.submit(self.contest, account, upload)
        self._note("post baseline", f"{account.name}: entry {entry.id}")
        return entry

    def table(self, name: str) -> "pl.DataFrame":
        """One of `exports.TABLES`. Several show private scores early, so each look is audited."""
        from kion_server import exports

        if name not in exports.TABLES:
            raise NotFound(f"There is no table {name!r}. Choose from {', '.join(exports.TABLES)}.")
        frame = exports.TABLES[name](self.contest)
        self._note("view", name)
        return frame

    def rescore(self, corrected_log: str | Path | None = None) -> int:
        """Score every entry again, with labels rebuilt from a log if one is given."""
        from kion_server import scoring

        with self.contest.lock("labels"):
            count = scoring.rescore(self.contest, self.actor, corrected_log)
        results.store_correction(self.contest, self.actor)
        return count

    def recover(self) -> None:
        """Finish what a killed process left undone, and catch up with labels changed by hand."""
        intake.sweep(self.contest)
        with self.contest.lock("recovery"):
            if self.contest.load_scorer().fingerprint != self.contest.state().scoring.fingerprint:
                self.rescore()
        results.store_correction(self.contest, self.actor)

    def back_up(self, out: Path) -> None:
        backup.back_up(self.contest, out)
        self._note("back up", out.name)


def restore(archive: Path, out: Path, database_url: str | None, actor: str) -> None:
    backup.restore(archive, out, database_url)
    with closing(Contest(out, database_url)) as contest, contest.database.write() as session:
        contest.audit(session, actor, "restore backup", archive.name)
