"""The organiser's actions on what all contests of a course share: people, links and backups."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import select

from kion_kit.errors import KionError
from kion_server.accounts import accounts, credentials, people, roster_changes, teams
from kion_server.accounts.credentials import Kind
from kion_server.accounts.roster_changes import Fields, label
from kion_server.admin import backup
from kion_server.admin.audit import AuditLog
from kion_server.contest import Contest, course_of
from kion_server.course import ORGANISER, Course
from kion_server.messages.errors import NotFound, Stale
from kion_server.messages.outcomes import Confirm, Outcome, Question, refuse_if_risky
from kion_server.policy.settings import CourseSettings
from kion_server.storage.schema import Account, CourseRow, Invitation, Person

if TYPE_CHECKING:
    import polars as pl

MOST_AT_ONCE = 100_000


class CourseActions:
    """These can be asked of the course or of any contest in it."""

    def __init__(self, store: Course | Contest, actor: str, confirm: Confirm) -> None:
        """The audit log names `actor`. `confirm` is asked before a change that is hard to undo."""
        self.store, self.actor, self.confirm = store, actor, confirm
        self.course = course_of(store)
        self._log = AuditLog(store, actor)
        self._course_log = AuditLog(self.course, actor)

    def sign_in_link(self, name: str = ORGANISER) -> str:
        """The path, after the server's address, that signs one browser in as this account."""
        return self._link(Kind.SIGN_IN_LINK, "link", name)

    def reset_link(self, name: str) -> str:
        """The path, after the server's address, at which this account sets a new password."""
        return self._link(Kind.RESET_LINK, "reset", name)

    def _link(self, kind: Kind, page: str, name: str) -> str:
        with self._course_log.action(f"{kind} link", name) as session:
            account = accounts.named(session, name)
            return f"/{page}?code={credentials.issue(session, account, kind, self.course.now())}"

    def add_assistant(self, name: str) -> str:
        """A new account with the organiser's rights. Gives the path of its reset link."""
        with self._course_log.action("add assistant", name) as session:
            accounts.create(session, name, organiser=True)
        return self.reset_link(name)

    def remove_assistant(self, name: str) -> Outcome:
        with self._course_log.action("remove assistant", name) as session:
            account = accounts.named(session, name)
            if not account.organiser or account.name == ORGANISER:
                raise KionError(f"{account.name} is not an assistant.")
            credentials.revoke_all(session, account, *Kind)
            session.delete(account)
        return Outcome(f"The assistant {account.name} is removed and signed out.")

    def assistants(self) -> list[str]:
        query = select(Account.name).where(Account.organiser, Account.name != ORGANISER)
        with self.course.database.read() as session:
            return list(session.scalars(query.order_by(Account.id)))

    def invite(self, uses: int | None = None) -> str:
        """A code for so many people, or for any number."""
        if uses is not None and not 1 <= uses <= MOST_AT_ONCE:
            raise KionError(f"An invitation is for 1 to {MOST_AT_ONCE} people.")
        with self._course_log.action("invite", f"uses: {uses or 'any'}") as session:
            session.add(invitation := Invitation(code=teams.new_code(), uses_left=uses))
            return invitation.code

    def revoke_invitation(self, code: str) -> Outcome:
        code = teams.typed_code(code)
        with self._course_log.change() as session:
            invitation = session.scalar(select(Invitation).filter_by(code=code))
            if invitation is None:
                raise NotFound("There is no such invitation code.")
            if invitation.status != "live":
                return Outcome.unchanged(f"The invitation {code} is {invitation.status} already.")
            invitation.revoked = True
            self._course_log.record(session, "revoke invitation", code)
        return Outcome(f"The invitation {code} is revoked.")

    def invite_roster(self, roster: Path, keep_unlisted: bool = False) -> Outcome:
        """Make the file's people the roster, and give each new person a code."""
        from kion_server.accounts.roster_file import read_people

        return self.set_roster(read_people(roster), keep_unlisted)

    def set_roster(self, listed: Sequence[Fields], keep_unlisted: bool = False) -> Outcome:
        with self.course.database.read() as session:
            stored = people.stored(session)
        changes = roster_changes.compare(stored, listed, keep_unlisted)
        if not changes:
            return Outcome.unchanged("The roster has these people already.")
        if stored:
            question = Question(str(changes), "Update the roster?", changes.is_risky, repr(changes))
            self.confirm(question)
        with self._course_log.action("invite roster", changes.counts) as session:
            if people.stored(session) != stored:
                raise Stale("The roster changed meanwhile, so nothing was done. Send it again.")
            people.apply(session, changes)
        return Outcome(f"The roster is saved: {changes.counts}. The table `roster` has the codes.")

    def reissue(self, who: str) -> str:
        """A new personal code, in place of one that was lost or revoked."""
        with self._course_log.action("reissue code", who) as session:
            person = people.named(session, who)
            if person.account_id:
                raise KionError(
                    f"{label(person.fields)} has the account "
                    f"{session.get_one(Account, person.account_id).name}. Send them a reset link, "
                    "or unlink the account if it is not theirs."
                )
            return people.issue_code(session, person)

    def link_account(self, who: str, account_name: str) -> Outcome:
        """Make an existing account that of a person on the roster."""
        with self._course_log.change() as session:
            person, account = people.named(session, who), accounts.named(session, account_name)
            name = label(person.fields)
            if person.account_id == account.id:
                return Outcome.unchanged(f"{name} has the account {account.name} already.")
            if account.organiser or account.baseline:
                raise KionError(f"{account.name} is not a participant's account.")
            if person.account_id:
                raise KionError(f"{name} has another account. Unlink that one first.")
            if holder := session.scalar(select(Person).filter_by(account_id=account.id)):
                if not holder.gone:
                    raise KionError(f"{account.name} is the account of {label(holder.fields)}.")
                holder.account_id = None
                session.flush()
            person.account_id = account.id
            people.revoke_code(session, person)
            self._course_log.record(session, "link account", f"{who}: {account.name}")
        return Outcome(f"{name} now has the account {account.name}.")

    def unlink_account(self, who: str) -> Outcome:
        """The account stays, with its entries, and the person gets a new code."""
        with self._course_log.change() as session:
            person = people.named(session, who)
            name = label(person.fields)
            if person.account_id is None:
                return Outcome.unchanged(f"{name} has no account.")
            account = session.get_one(Account, person.account_id)
            person.account_id = None
            code = people.issue_code(session, person)
            self._course_log.record(session, "unlink account", f"{who}: {account.name}")
        return Outcome(
            f"{account.name} is no longer the account of {name}, whose new code is {code}."
        )

    def table(self, name: str) -> "pl.DataFrame":
        """One of `tables.names`. Several show private scores early, so each look is audited."""
        from kion_server.admin import tables

        frame = tables.build(self.store, name)
        self._log.note("view", name)
        return frame

    def back_up(self, out: Path) -> Outcome:
        """A contest cannot be restored without its accounts, so this holds the whole course."""
        missing = backup.back_up(self.course, out)
        self._course_log.note("back up", out.name)
        message = f"The backup {out.name} is made."
        if not self.course.is_lone:
            message += " It holds the whole course."
        if missing:
            message += f" Entries that have their scores in it but no file: {missing}."
        return Outcome(message)


class CourseOrganiser(CourseActions):
    def __init__(
        self, course: Course, actor: str = "python", confirm: Confirm = refuse_if_risky
    ) -> None:
        super().__init__(course, actor, confirm)

    def settings(self) -> CourseSettings:
        return self.course.settings()

    def configure(self, typed: Mapping[str, str]) -> Outcome:
        """Change the named settings, given as a person types them."""
        with self._log.change() as session:
            old = self.course.read_settings(session)
            new = old.changed(typed)
            session.scalars(select(CourseRow)).one().settings = new.model_dump(mode="json")
            return self._log.record_settings(session, old, new)
