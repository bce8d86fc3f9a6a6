"""Everything an organiser does, from the page, `kion admin` or Python. Each change is audited.

Only the actions that score or tabulate import Polars and NumPy, so that the others start quickly.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_server.accounts import accounts, credentials, teams
from kion_server.accounts.credentials import Kind
from kion_server.admin import backup, extensions
from kion_server.admin.course_actions import MOST_AT_ONCE, CourseActions, CourseOrganiser
from kion_server.boards import boards, results
from kion_server.boards.boards import BoardName, FinalRow
from kion_server.boards.gradebook import Standings
from kion_server.contest import Contest, State, contest_row, open_contests, open_folder
from kion_server.course import Course
from kion_server.entries import intake, pruning, solutions
from kion_server.messages.errors import NotFound, Stale
from kion_server.messages.outcomes import Confirm, Outcome, Question, refuse_if_risky
from kion_server.messages.text import one_line
from kion_server.policy import rules
from kion_server.policy.grading import GradingRule
from kion_server.policy.rules import Phase
from kion_server.policy.settings import ContestSettings, format_instant
from kion_server.storage.schema import MAX_ID, Entry, Opening, Team

if TYPE_CHECKING:
    from kion_server.entries.label_changes import LabelChange


class Organiser(CourseActions):
    """The actions on one contest, and through it on its course."""

    def __init__(
        self, contest: Contest, actor: str = "python", confirm: Confirm = refuse_if_risky
    ) -> None:
        super().__init__(contest, actor, confirm)
        self.contest = contest

    def _audit_correction(self, session: Session, action: str, subject: str, reason: str) -> None:
        """For an action that, after the reveal, revises the final ranks."""
        detail = one_line(f"{subject}: {reason}" if reason else subject)
        self._log.record(session, action, detail)
        contest_row(session).note_correction(f"{action} {detail}")

    def open(self) -> Outcome:
        """Show a draft to the course's participants. This cannot be undone."""
        from kion_server.admin import leaks

        contest = self.contest
        with self.course.lock("opening"):
            if not contest.is_draft:
                return Outcome.unchanged(f"{contest.name} is not a draft.")
            if found := leaks.new_leaks(contest, contest.state().for_last_team.settings, None):
                raise KionError(
                    " ".join(map(str, found)) + " Nothing was opened. Give the earlier contest a "
                    "deadline and the later one an opens_at after it, or split each from its own "
                    "users with `kion split --user-part`."
                )
            with self._course_log.action("open", contest.name) as session:
                session.add(Opening(identity=contest.identity))
        return Outcome(f"{contest.name} is open, and is {contest.state().phase(contest.now())}.")

    def _confirm_no_leak(self, old: ContestSettings, new: ContestSettings) -> None:
        """New dates can bring about what `open` refuses."""
        same_dates = (old.opens_at, old.deadline) == (new.opens_at, new.deadline)
        if same_dates or self.course.is_lone or self.contest.is_draft:
            return
        from kion_server.admin import leaks

        if found := leaks.new_leaks(self.contest, new, old):
            self.confirm(Question("\n".join(map(str, found)), "Set this date anyway?", risky=True))

    def settings(self) -> ContestSettings:
        return self.contest.state().settings

    def configure(self, typed: Mapping[str, str]) -> Outcome:
        """Change the named settings, given as a person types them."""
        state, now = self.contest.state(), self.contest.now()
        new = state.settings.changed(typed)
        if new.open_signup and not self.course.is_lone:
            raise KionError("Accounts belong to the course, so set open_signup on the course.")
        self._confirm_no_leak(
            state.for_last_team.settings, replace(state, settings=new).for_last_team.settings
        )
        if "points" in typed:
            self._require_baselines(new.grading_rule)
        closed = rules.phase_at(now, new, state.revealed_at) is Phase.CLOSED
        if closed and state.phase(now) is not Phase.CLOSED:
            facts = (
                f"The deadline {new.as_typed()['deadline']} has passed, so the contest closes at "
                "once. A later deadline opens it again."
            )
            self.confirm(Question(facts, "Set this deadline and close the contest?"))
        return self._configure(typed)

    def _require_baselines(self, rule: GradingRule) -> None:
        standings = Standings.of(self.contest, BoardName.PRIVATE, rule)
        if missing := standings.missing_baselines(rule):
            raise KionError(
                f"points: there is no baseline {missing[0]!r} on the boards. Post it first, and "
                "put semicolons between the parts of the rule."
            )

    def _configure(self, typed: Mapping[str, str]) -> Outcome:
        with self._log.change() as session:
            state = State.read(session)
            old, new = state.settings, state.settings.changed(typed)
            if state.revealed_at and (old.opens_at, old.deadline) != (new.opens_at, new.deadline):
                raise KionError("The dates cannot change once the results are revealed.")
            contest_row(session).settings = new.model_dump(mode="json")
            return self._log.record_settings(session, old, new)

    def close(self) -> Outcome:
        """Make this instant the deadline."""
        now = self.contest.now()
        if (phase := self.contest.state().phase(now)) is not Phase.RUNNING:
            raise KionError(f"The contest is {phase}, so it cannot be closed.")
        self._configure({"deadline": now.astimezone(self.settings().zone).isoformat()})
        if self.contest.state().for_last_team.phase(now) is Phase.RUNNING:
            return Outcome("The contest is closed, except for the teams that have an extension.")
        return Outcome("The contest is closed.")

    def extend(self, who: str, until: str) -> Outcome:
        """Give a team, or a person's team, a later deadline. An empty one takes it back."""
        state = self.contest.state()
        deadline = extensions.typed_deadline(until, state)
        if deadline:
            last = state.for_last_team.settings
            latest = rules.extended_deadline(last.deadline, deadline)
            self._confirm_no_leak(last, last.model_copy(update={"deadline": latest}))
        shown = format_instant(deadline, state.settings.zone) if deadline else "the usual deadline"
        with self._log.change() as session:
            if contest_row(session).revealed_at:
                raise KionError("The dates cannot change once the results are revealed.")
            team = extensions.team_meant_by(self.contest, session, who)
            subject = f"Team {team.name} ({', '.join(teams.members(session, team))})"
            if team.deadline == deadline:
                return Outcome.unchanged(f"{subject} has until {shown} already.")
            teams.set_deadline(session, team, deadline)
            self._log.record(session, "extend", f"{team.name}: until {shown}")
        return Outcome(f"{subject} now has until {shown}.")

    def export_code(self, target: BinaryIO) -> Outcome:
        """Write a zip with every team's code."""
        count = solutions.write_archive(self.contest, target)
        self._log.note("view", "code archive")
        return Outcome(f"Teams that sent code: {count}. The table `code` shows who has not.")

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
        with (
            self._log.action("add baseline" if baseline else "add team", name) as session,
            self.contest.course_session(session) as shared,
        ):
            team, account = teams.create(session, name, baseline), accounts.find(shared, name)
            # The baselines of one name in a course's contests share an account.
            if not (account and account.baseline and baseline):
                account = accounts.create(shared, name, baseline=baseline)
            teams.enrol(session, account, team)
            return credentials.issue(shared, account, Kind.TOKEN, self.contest.now(), "organiser")

    def grant(self, team: str, attempts: int) -> Outcome:
        if not 1 <= attempts <= MOST_AT_ONCE:
            raise KionError(f"Grant 1 to {MOST_AT_ONCE} attempts.")
        with self._log.action("grant", f"{team}: {attempts}") as session:
            found = teams.named(session, team)
            phase = State.read(session).for_team(found).phase(self.contest.now())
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
        with self._log.change() as session:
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
        with self._log.change() as session:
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
        self._log.note("post baseline", f"{account.name}: entry {entry.id}")
        return Outcome(f"Posted {account.name} as entry {entry.id}.")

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
        self._log.note("prune", f"files: {freed}")
        return Outcome(f"Files deleted: {freed}. No score or quota changed.{rest}")

    def recover(self) -> None:
        """Finish what a killed process left undone, and catch up with labels changed by hand."""
        intake.sweep(self.contest)
        with self.contest.lock("recovery"):
            if self.contest.load_scorer().fingerprint != self.contest.state().scoring.fingerprint:
                self.rescore()
            results.store_correction(self.contest, self.actor)
            results.add_missing_tests(self.contest)


def organiser_of(
    store: Course | Contest, actor: str, confirm: Confirm = refuse_if_risky
) -> Organiser | CourseOrganiser:
    if isinstance(store, Contest):
        return Organiser(store, actor, confirm)
    return CourseOrganiser(store, actor, confirm)


def recover(course: Course) -> None:
    """Before a server answers. In a course, only one contest's labels are in memory at a time."""
    for contest in open_contests(course):
        Organiser(contest, "server").recover()
        if not course.is_lone:
            contest.unload_scorer()


def restore(archive: Path, out: Path, database_url: str | None, actor: str) -> None:
    backup.restore(archive, out, database_url)
    with open_folder(out, database_url) as store, store.database.write() as session:
        store.audit(session, actor, "restore backup", archive.name)
