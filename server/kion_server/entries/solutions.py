"""The code that a team hands in with its finals. It is stored, and never opened or run."""

import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_server.accounts import teams
from kion_server.contest import Contest, State
from kion_server.messages.errors import Forbidden, NotFound
from kion_server.messages.outcomes import Outcome
from kion_server.messages.text import MAX_NOTE, limited
from kion_server.policy.rules import Phase
from kion_server.storage.files import durable, new_zip
from kion_server.storage.schema import Account, Solution, Team

MAX_MEGABYTES = 50
_MAX_FILE_NAME = 60


def of_account(contest: Contest, account: Account) -> Solution | None:
    with contest.database.read() as session:
        return session.scalar(
            select(Solution).filter_by(team_id=teams.team_of(session, account).id)
        )


def own_file(contest: Contest, account: Account) -> tuple[Path, str]:
    """Where the file of this account's team is, and its name."""
    solution = of_account(contest, account)
    if solution and solution.stored_as and (contest.solutions / solution.stored_as).is_file():
        return contest.solutions / solution.stored_as, solution.file_name or "code"
    raise NotFound(_("Your team has not sent a file with its code."))


def _sending_team(session: Session, account: Account, at: datetime) -> Team:
    state, team = State.read(session), teams.team_of(session, account)
    if not state.settings.ask_for_code:
        raise Forbidden(_("This contest does not ask for code."))
    if state.for_team(team).phase(at) is not Phase.RUNNING:
        raise Forbidden(_("Code can be sent only between the start and the deadline."))
    return team


def _safe_name(text: str) -> str:
    """A name that every file system takes, and that cannot lead out of its folder."""
    return re.sub(r"[^\w .,+-]", "_", text)[-_MAX_FILE_NAME:].strip(" .") or "_"


def send_link(contest: Contest, account: Account, link: str, at: datetime) -> Outcome:
    link = limited(link, _("A link"), MAX_NOTE)
    if not re.fullmatch(r"https?://[^\s/]+\S*", link, re.IGNORECASE):
        raise KionError(_("Choose a file, or give a link that starts with https://."))
    with _changing_files(contest):
        return _replace(contest, account, Solution(link=link, received_at=at))


def send_file(
    contest: Contest, account: Account, file: BinaryIO, name: str, at: datetime
) -> Outcome:
    if not file.read(1):
        raise KionError(_("This file is empty. Choose a notebook, a script or an archive."))
    file.seek(0)
    file_name = _safe_name(re.split(r"[/\\]", name)[-1])
    with _changing_files(contest):
        with durable(path := contest.solutions / secrets.token_hex(16)) as stored:
            shutil.copyfileobj(file, stored)
        solution = Solution(stored_as=path.name, file_name=file_name, received_at=at)
        return _replace(contest, account, solution)


def _replace(contest: Contest, account: Account, solution: Solution) -> Outcome:
    with contest.database.write() as session:
        team = _sending_team(session, account, solution.received_at)
        session.execute(delete(Solution).filter_by(team_id=team.id))
        solution.team_id, solution.sent_by = team.id, account.name
        session.add(solution)
    return Outcome(_("Your team's code is saved."))


@contextmanager
def _changing_files(contest: Contest) -> Iterator[None]:
    """Afterwards, the files that were replaced or refused are deleted."""
    with contest.lock("solutions"):
        contest.solutions.mkdir(mode=0o700, exist_ok=True)
        try:
            yield
        finally:
            with contest.database.read() as session:
                recorded = set(session.scalars(select(Solution.stored_as)))
            for path in contest.solutions.iterdir():
                if path.name not in recorded:
                    path.unlink()


def write_archive(contest: Contest, target: BinaryIO) -> int:
    """A zip with a folder for each team that sent code. Gives the number of those teams."""
    with contest.lock("solutions"), new_zip(target) as archive:
        with contest.database.read() as session:
            query = select(Solution, Team).join(Team).order_by(Team.name_key)
            sent = [(s, team, teams.members(session, team)) for s, team in session.execute(query)]
        for solution, team, members in sent:
            names = team.name if members == [team.name] else f"{team.name} - {', '.join(members)}"
            # The id keeps two teams apart when only the replaced characters differ.
            folder = f"{_safe_name(names[:_MAX_FILE_NAME])} ({team.id})"
            if solution.link:
                archive.writestr(f"{folder}/link.txt", solution.link + "\n")
            elif (path := contest.solutions / str(solution.stored_as)).is_file():
                archive.write(path, f"{folder}/{solution.file_name}")
            else:
                archive.writestr(
                    f"{folder}/lost.txt", f"The server has lost {solution.file_name}.\n"
                )
    return len(sent)
