"""From an upload to an entry: store, check, score, then charge and record in one transaction."""

import math
import shutil
from dataclasses import dataclass
from datetime import datetime
from typing import Any, BinaryIO

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kion_kit.support.translation import N_, _
from kion_scorer.checking import Submission
from kion_server.accounts import teams
from kion_server.accounts.throttle import Limit
from kion_server.boards import results
from kion_server.contest import Contest, State, contest_row
from kion_server.entries import entries, intake
from kion_server.entries.scoring import score_columns
from kion_server.messages.errors import Forbidden, TooMany
from kion_server.messages.text import MAX_NOTE, limited, one_line
from kion_server.policy.rules import Phase
from kion_server.policy.settings import format_instant
from kion_server.storage.files import private_file, sync
from kion_server.storage.schema import Account, Entry, Team

MAX_FILE_NAME = 120


@dataclass(frozen=True)
class Upload:
    file: BinaryIO
    name: str
    note: str
    receipt: intake.Receipt


def _refusals(state: State, account: Account) -> Limit:
    return Limit(N_("refused files"), str(account.team_id), state.settings.refusal_limit)


def _repeats(state: State, account: Account) -> Limit:
    what = N_("repeated, late or over-quota uploads")
    return Limit(what, str(account.team_id), state.settings.repeat_limit)


def _count(contest: Contest, limit: Limit) -> None:
    with contest.database.write() as session:
        limit.strike(session, contest.now())


def count_refusal(contest: Contest, account: Account) -> None:
    _count(contest, _refusals(contest.state(), account))


def _require_within_limits(contest: Contest, account: Account) -> None:
    """Uploads that cost no attempt still cost the server a file's reading."""
    state = contest.state()
    with contest.database.read() as session:
        for limit in (_refusals, _repeats):
            limit(state, account).check(session, contest.now())


def admit(contest: Contest, account: Account) -> int:
    """Refuse what can be refused before a byte is read, and give the size cap in megabytes."""
    _require_within_limits(contest, account)
    state = contest.state()
    with contest.database.read() as session:
        team = teams.team_of(session, account)
        # A team with entries may be sending one again, which is answered at any time.
        if not teams.attempts(session, team):
            _require_open(state, team, contest.now())
    longest_valid = contest.scorer(state.scoring).checker.max_bytes
    return min(state.settings.max_upload_mb, math.ceil(longest_valid / 1e6))


def _require_open(state: State, team: Team, at: datetime) -> None:
    if team.baseline:
        return
    if team.disqualified:
        raise Forbidden(_("Your team is disqualified. Ask the organiser."))
    state = state.for_team(team)
    typed = state.settings.as_typed()
    if state.phase(at) is Phase.UPCOMING:
        raise Forbidden(
            _("The contest opens at %(opens_at)s. Upload then.", opens_at=typed["opens_at"])
        )
    if state.phase(at) is Phase.CLOSED:
        raise Forbidden(
            _(
                "The deadline was %(deadline)s. The sandbox opens when results are revealed.",
                deadline=typed["deadline"],
            )
        )


def _charge(session: Session, state: State, team: Team, at: datetime) -> bool:
    """Whether the entry takes an extra attempt. Raises if the team cannot make one at all."""
    _require_open(state, team, at)
    if team.baseline:
        return False
    quota = entries.quota_of(session, state, team, at)
    if quota.left:
        return not quota.regular
    if quota.total_left == 0:
        raise TooMany(
            _(
                "Your team has used all %(total_quota)s of its attempts. "
                "The organiser can grant more.",
                total_quota=state.settings.total_quota,
            )
        )
    raise TooMany(
        _(
            "Your team has used its %(daily_quota)s attempts for today. "
            "Send this again after %(time)s.",
            daily_quota=state.settings.daily_quota,
            time=format_instant(quota.resets_at, state.settings.zone),
        ),
        (quota.resets_at - at).total_seconds(),
    )


def submit(contest: Contest, account: Account, upload: Upload) -> tuple[Entry, bool]:
    """The entry for these predictions, and whether it is new. Nothing else costs an attempt."""
    # Again, because any number of uploads can be admitted before the first of them is counted.
    _require_within_limits(contest, account)
    path = upload.receipt.path
    try:
        note = limited(upload.note, _("A note"), MAX_NOTE)
        with private_file(path) as stored:
            shutil.copyfileobj(upload.file, stored, 1 << 20)
        submission = contest.scorer(contest.state().scoring).check(path)
        sync(path)
        while True:
            scorer = contest.scorer(contest.state().scoring)
            columns = score_columns(scorer, submission) | {"note": note}
            try:
                entry, is_new = _record(contest, account, upload, submission, columns)
                break
            except _LabelsChanged:
                continue
    except (Forbidden, TooMany):
        _count(contest, _repeats(contest.state(), account))
        raise
    finally:
        # A commit can succeed and still raise, so only the database knows if the file is needed.
        intake.discard_unless_recorded(contest, path.name)
    if not is_new:
        _count(contest, _repeats(contest.state(), account))
    elif not entry.sandbox:
        results.store_correction(contest, "server")
    return entry, is_new


class _LabelsChanged(Exception):
    pass


def _record(
    contest: Contest,
    account: Account,
    upload: Upload,
    submission: Submission,
    columns: dict[str, Any],
) -> tuple[Entry, bool]:
    at = upload.receipt.received_at
    with contest.change() as session:
        state, team = State.read(session), teams.team_of(session, account)
        if state.scoring.fingerprint != columns["scored_with"]:
            raise _LabelsChanged
        sandbox = state.phase(at) is Phase.REVEALED
        same = {"team_id": team.id, "sandbox": sandbox, "predictions": submission.fingerprint}
        base_name = one_line(upload.name).replace("\\", "/").rpartition("/")[2]
        file = {
            "stored_as": upload.receipt.path.name,
            "file_name": base_name[-MAX_FILE_NAME:] or "submission",
        }
        copies = select(Entry).filter_by(**same).order_by(Entry.void, Entry.id)
        if earlier := session.scalar(copies.limit(1)):
            if not earlier.void and (earlier.outdated or not contest.file_of(earlier).is_file()):
                # The upload takes the place of a file that was pruned or lost.
                restored = columns | file | {"note": earlier.note, "outdated": False}
                session.execute(update(Entry).filter_by(id=earlier.id).values(restored))
                session.refresh(earlier)
            return earlier, False
        entry = Entry(
            granted=_charge(session, state, team, at),
            sent_by=account.name,
            received_at=at,
            notices=submission.notices,
            team_id=team.id,
            sandbox=sandbox,
            **file,
            **columns,
        )
        session.add(entry)
        if not sandbox:
            # Only a replica whose clock is behind can record this after the reveal.
            contest_row(session).note_correction(f"an entry by {team.name} was received in time")
        return entry, True
