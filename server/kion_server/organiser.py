"""Everything an organiser does, from the page, `kion admin` or Python. Each change is audited.

Only the actions that score or tabulate import Polars and NumPy, so that the others start quickly.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import select
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_server import backup, rules
from kion_server.accounts import accounts, credentials, teams
from kion_server.accounts.credentials import Kind
from kion_server.boards import boards, results
from kion_server.boards.boards import BoardName, FinalRow
from kion_server.contest import ORGANISER, Contest, State, contest_row
from kion_server.entries import intake, pruning
from kion_server.errors import NotFound, Stale
from kion_server.outcomes import Confirm, Outcome, Question, refuse_if_risky
from kion_server.rules import Phase
from kion_server.storage.database import DatabaseFailure
from kion_server.storage.schema import MAX_ID, Entry, Invitation, Team
from kion_server.text import MAX_NOTE, limited, one_line

if TYPE_CHECKING:
    import polars as pl

    from kion_server.entries.label_changes import LabelChange

log = logging.getLogger("kion.server")

MOST_AT_ONCE = 100_000


@dataclass(frozen=True)
class Organiser:
    contest: Contest
    actor: str = "python"
    """Who the audit log names."""
    confirm: Confirm = refuse_if_risky
    """Asked before new labels, and before a deadline that closes the contest."""

    @contextmanager
    def _change(self) -> Iterator[Session]:
        self.contest.make_room()
        with self.contest.change() as session:
            yield session

    def _audit(self, session: Session, action: str, detail: str) -> None:
        self.contest.audit(session, self.actor, action, limited(detail, "A reason", MAX_NOTE))

    @contextmanager
    def _action(self, action: str, detail: str = "") -> Iterator[Session]:
        """A change that is audited unless it raises."""
        with self._change() as session:
            yield session
            self._audit(session, action, detail)

    def _audit_correction(self, session: Session, action: str, subject: str, reason: str) -> None:
        """For an action that, after the reveal, revises the final ranks."""
        detail = one_line(f"{subject}: {reason}" if reason else subject)
        self._audit(session, action, detail)
        contest_row(session).note_correction(f"{action} {detail}")

    def _note(self, action: str, detail: str) -> None:
        """Audit something that is done already, and that a full disk must not undo or hide."""
        self.contest.make_room()
        try:
            with self.contest.database.write() as session:
                self.contest.audit(session, self.actor, action, detail)
        except DatabaseFailure as failure:
            if not failure.full:
                raise
            log.warning("The disk is full, so this is not in the audit log: %s %s", action, detail)

    def configure(self, typed: Mapping[str, str]) -> Outcome:
        """Change the named settings, given as a person types them."""
        state, now = self.contest.state(), self.contest.now()
        new = state.settings.changed(typed)
        closed = rules.phase_at(now, new, state.revealed_at) is Phase.CLOSED
        if closed and state.phase(now) is not Phase.CLOSED:
            facts = (
                f"The deadline {new.as_typed()['deadline']} has passed, so the contest closes at "
                "once. A later deadline opens it again."
            )
            self.confirm(Question(facts, "Set this deadline and close the contest?"))
        return self._configure(typed)

    def _configure(self, typed: Mapping[str, str]) -> Outcome:
        with self._change() as session:
            state = State.read(session)
            old, new = state.settings, state.settings.changed(typed)
            if state.revealed_at and (old.opens_at, old.deadline) != (new.opens_at, new.deadline):
                raise KionError("The dates cannot change once the results are revealed.")
            contest_row(session).settings = new.model_dump(mode="json")
            changed = [name for name, value in new if value != getattr(old, name)]
            for name in changed:
                before, after = (each.as_typed()[name] or "empty" for each in (old, new))
                detail = name if name == "rules" else f"{name} from {before} to {after}"
                self._audit(session, "set", detail)
        if not changed:
            return Outcome.unchanged("The settings have these values already.")
        return Outcome(f"Settings saved: {', '.join(changed)}.")

    def close(self) -> Outcome:
        """Make this instant the deadline."""
        now = self.contest.now()
        if (phase := self.contest.state().phase(now)) is not Phase.RUNNING:
            raise KionError(f"The contest is {phase}, so it cannot be closed.")
        self._configure({"deadline": now.isoformat()})
        return Outcome("The contest is closed.")

    def reveal(self) -> Outcome:
        self.contest.make_room()
        results.reveal(self.contest, self.actor)
        message = "The results are revealed, and the sandbox is open."
        rows = boards.derive(self.contest, BoardName.PRIVATE).rows
        if untested := [row.team for row in rows if isinstance(row, FinalRow) and row.low is None]:
            message += (
                f" These teams are ranked by their stored scores with no interval, which needs "
                f"their file and two users or more: {', '.join(untested)}."
            )
        return Outcome(message)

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

    def invite_roster(self, roster: Path) -> Outcome:
        """A personal code for each row that has none yet."""
        from kion_server.accounts.people import read_people

        people = read_people(roster)
        with self._change() as session:
            known = {frozenset(row.items()) for row in session.scalars(select(Invitation.person))}
            new = [person for person in people if frozenset(person.items()) not in known]
            if not new:
                return Outcome.unchanged("Everyone on this roster has a code already.")
            session.add_all(Invitation(code=teams.new_code(), uses_left=1, person=p) for p in new)
            self._audit(session, "invite roster", f"{len(new)} people")
        return Outcome(f"New personal codes: {len(new)}. They are in the table of invitations.")

    def revoke_invitation(self, code: str) -> Outcome:
        code = teams.typed_code(code)
        with self._change() as session:
            invitation = session.scalar(select(Invitation).filter_by(code=code))
            if invitation is None:
                raise NotFound("There is no such invitation code.")
            if invitation.uses_left == 0:
                return Outcome.unchanged(f"The invitation {code} is revoked or used up already.")
            invitation.uses_left = 0
            self._audit(session, "revoke invitation", code)
        return Outcome(f"The invitation {code} is revoked.")

    def grant(self, team: str, attempts: int) -> Outcome:
        if not 1 <= attempts <= MOST_AT_ONCE:
            raise KionError(f"Grant 1 to {MOST_AT_ONCE} attempts.")
        with self._action("grant", f"{team}: {attempts}") as session:
            found, phase = teams.named(session, team), State.read(session).phase(self.contest.now())
            if found.baseline:
                raise KionError(f"Nothing was granted: {found.name} is a baseline, with no quota.")
            if found.disqualified:
                raise KionError(f"Nothing was granted: {found.name} is disqualified.")
            if phase is Phase.CLOSED:
                raise KionError(
                    f"Nothing was granted: the contest is closed, so {found.name} cannot upload. "
                    "Move the deadline first."
                )
            found.extra_attempts += attempts
            where = " in the sandbox" if phase is Phase.REVEALED else ""
            return Outcome(f"Attempts granted to {found.name}{where}: {attempts}.")

    def set_void(self, entry_id: int, void: bool, reason: str = "") -> Outcome:
        with self._change() as session:
            entry = session.get(Entry, entry_id) if 0 < entry_id <= MAX_ID else None
            if entry is None:
                raise NotFound(f"There is no entry {entry_id}.")
            subject = f"Entry {entry_id} of {session.get_one(Team, entry.team_id).name}"
            if entry.void == void:
                return Outcome.unchanged(f"{subject} is {'void already' if void else 'not void'}.")
            entry.void = void
            action = "void" if void else "restore"
            self._audit_correction(session, action, f"entry {entry_id}", reason)
            message = f"{subject} is {'void' if void else 'restored'}."
            if entry.outdated and not void:
                message += " It stays off the boards, as it had no file when the labels changed."
        results.store_correction(self.contest, self.actor)
        return Outcome(message)

    def set_disqualified(self, team: str, disqualified: bool, reason: str = "") -> Outcome:
        with self._change() as session:
            found = teams.named(session, team)
            name = found.name
            if found.disqualified == disqualified:
                status = "disqualified already" if disqualified else "not disqualified"
                return Outcome.unchanged(f"Team {name} is {status}.")
            found.disqualified = disqualified
            action = "disqualify" if disqualified else "reinstate"
            self._audit_correction(session, action, name, reason)
        results.store_correction(self.contest, self.actor)
        return Outcome(f"Team {name} is {'disqualified' if disqualified else 'reinstated'}.")

    def post_baseline(self, name: str, path: Path, file_name: str = "") -> Outcome:
        """An entry that is marked on the boards and bound by neither quota nor dates."""
        from kion_server import submitting

        with self.contest.database.read() as session:
            team = teams.find(session, name)
        if team and not team.baseline:
            raise KionError(f"{team.name!r} is a participant's team. Choose another name.")
        if team and team.disqualified:
            raise KionError(f"The baseline {team.name} is disqualified. Reinstate it first.")
        if team is None:
            # A file that is refused must not leave an empty team behind.
            self.contest.scorer(self.contest.state().scoring).check(path)
            self.add_team(name, baseline=True)
        with self.contest.database.read() as session:
            account = accounts.named(session, teams.members(session, teams.named(session, name))[0])
        with path.open("rb") as file, intake.in_flight(self.contest) as receipt:
            upload = submitting.Upload(file, file_name or path.name, "", receipt)
            entry, is_new = submitting.submit(self.contest, account, upload)
        if not is_new:
            known = f"The baseline {account.name} has these predictions as entry {entry.id}"
            if entry.void:
                raise KionError(f"Nothing was posted. {known}, which is void. Restore that entry.")
            if entry.stored_as != receipt.path.name:
                return Outcome.unchanged(f"{known}.")
        self._note("post baseline", f"{account.name}: entry {entry.id}")
        return Outcome(f"Posted {account.name} as entry {entry.id}.")

    def table(self, name: str) -> "pl.DataFrame":
        """One of `exports.TABLES`. Several show private scores early, so each look is audited."""
        from kion_server.boards import exports

        if name not in exports.TABLES:
            raise NotFound(f"There is no table {name!r}. Choose from {', '.join(exports.TABLES)}.")
        frame = exports.TABLES[name](self.contest)
        self._note("view", name)
        return frame

    def rescore(self, corrected_log: str | Path | None = None) -> Outcome:
        """Score every entry again, with labels rebuilt from a log if one is given."""
        from kion_server.entries import label_changes

        if corrected_log is None:
            return self._rescore(None)
        change = label_changes.from_log(self.contest, corrected_log)
        if change.scorer.fingerprint == change.replaces == self.contest.load_scorer().fingerprint:
            return Outcome.unchanged("This log gives the labels that the contest has already.")
        return self._rescore(change)

    def undo_rescore(self) -> Outcome:
        """Go back to the labels from before the last corrected log, and score every entry again."""
        from kion_server.entries import label_changes

        return self._rescore(label_changes.undo(self.contest))

    def _rescore(self, change: "LabelChange | None") -> Outcome:
        from kion_server.entries import scoring

        if change:
            self.confirm(change.question)
        with self.contest.lock("labels"):
            if change and change.replaces != self.contest.state().scoring.fingerprint:
                raise Stale("The labels were changed by someone else meanwhile. Start again.")
            done = scoring.rescore(self.contest, self.actor, change)
        results.store_correction(self.contest, self.actor)
        message = f"Entries scored again: {done.scored}."
        if kept := done.without_file - done.outdated:
            message += f" Entries with no readable file, which keep their scores: {kept}."
        if done.outdated:
            message += f" Entries with no readable file, which are off the boards: {done.outdated}."
        if change:
            return Outcome(f"{change.reason.capitalize()}. {message}")
        return Outcome(message) if done.changed else Outcome.unchanged(message)

    def prune(self, unpicked: bool = False) -> Outcome:
        """Delete the files of entries that cannot decide a rank."""
        done = pruning.prune(self.contest, unpicked)
        rest = ""
        if done.still_pickable:
            rest = (
                f" Files that teams may still pick as finals: {done.still_pickable}. "
                "To delete these too, prune the unpicked files (--unpicked)."
            )
        if not done.files:
            return Outcome.unchanged(f"There is no file to delete.{rest}")
        freed = f"{done.files}, of {done.size / 1e6:,.1f} MB in all"
        self._note("prune", f"files: {freed}")
        return Outcome(f"Files deleted: {freed}. No score or quota changed.{rest}")

    def recover(self) -> None:
        """Finish what a killed process left undone, and catch up with labels changed by hand."""
        intake.sweep(self.contest)
        with self.contest.lock("recovery"):
            if self.contest.load_scorer().fingerprint != self.contest.state().scoring.fingerprint:
                self.rescore()
            results.store_correction(self.contest, self.actor)
            results.add_missing_tests(self.contest)

    def back_up(self, out: Path) -> Outcome:
        missing = backup.back_up(self.contest, out)
        self._note("back up", out.name)
        lacking = (
            f" Entries that have their scores in it but no file: {missing}." if missing else ""
        )
        return Outcome(f"The backup {out.name} is made.{lacking}")


def restore(archive: Path, out: Path, database_url: str | None, actor: str) -> None:
    backup.restore(archive, out, database_url)
    with closing(Contest(out, database_url)) as contest, contest.database.write() as session:
        contest.audit(session, actor, "restore backup", archive.name)
