"""What each form on the organiser's page does."""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from starlette.datastructures import FormData

from kion_kit.errors import KionError
from kion_server.accounts.roster_file import read_people
from kion_server.admin.course_actions import CourseOrganiser
from kion_server.course import ORGANISER
from kion_server.messages.errors import NotFound, Stale
from kion_server.messages.outcomes import Outcome
from kion_server.messages.text import one_line
from kion_server.organiser import Organiser, organiser_of, restore
from kion_server.storage.files import durable
from kion_server.web.requests import forms, uploads
from kion_server.web.requests.visit import Visit, digest


def organiser_for(visit: Visit) -> Organiser | CourseOrganiser:
    """The audit log names an assistant by their own name."""
    name = visit.signed_in().name
    actor = "organiser's page" if name == ORGANISER else name
    return organiser_of(visit.store, actor, partial(forms.confirm, visit))


def backups(visit: Visit) -> dict[str, Path]:
    newest_first = sorted((visit.course.home / "backups").glob("backup-*.zip"), reverse=True)
    return {path.name: path for path in newest_first}


def backup_named(visit: Visit, name: str) -> Path:
    if path := backups(visit).get(name):
        return path
    raise NotFound("There is no such backup.")


def edited_settings(visit: Visit, names: Iterable[str]) -> list[str]:
    """Only these are saved, so that a form left open does not undo what was set elsewhere."""
    sent = (name for name in names if name in visit.form)
    return [name for name in sent if digest(visit.field(name)) != visit.field(f"was-{name}")]


def perform(visit: Visit) -> Outcome:
    organiser = organiser_for(visit)
    outcome = _on_people(visit, organiser) or _on_settings_and_backups(visit, organiser)
    if outcome is None and isinstance(organiser, Organiser):
        outcome = _on_contest(visit, organiser)
    if outcome is None:
        raise KionError("This page has no such action.")
    return outcome


def _on_people(visit: Visit, organiser: Organiser | CourseOrganiser) -> Outcome | None:
    field, site = visit.field, visit.course_site
    match field("do"):
        case "invite":
            code = organiser.invite(visit.number("uses") if field("uses") else None)
            visit.secret = f"{site}/join?code={code}"
            return Outcome("Send people this invitation.")
        case "revoke-invitation":
            return organiser.revoke_invitation(field("code"))
        case "confirm-roster":
            return _set_waiting_roster(visit)
        case "reissue":
            visit.secret = f"{site}/join?code={organiser.reissue(field('person'))}"
            return Outcome(f"Send this to {one_line(field('person'))}. Their old code is revoked.")
        case "link-account":
            return organiser.link_account(field("person"), field("account"))
        case "unlink-account":
            return organiser.unlink_account(field("person"))
        case "reset-link":
            visit.secret = site + organiser.reset_link(name := one_line(field("account")))
            return Outcome(f"Send this link to {name}. It works once, within three days.")
        case "add-assistant":
            visit.secret = site + organiser.add_assistant(name := one_line(field("account")))
            return Outcome(f"{name} is an assistant. Send them this link to set a password.")
        case "remove-assistant":
            return organiser.remove_assistant(field("account"))
    return None


def _on_settings_and_backups(
    visit: Visit, organiser: Organiser | CourseOrganiser
) -> Outcome | None:
    home = visit.course.home
    match visit.field("do"):
        case "settings":
            current = organiser.settings().as_typed()
            edited = edited_settings(visit, current)
            for name in edited:
                forms.require_current(visit, name, current[name], f"The setting {name}")
            return organiser.configure({name: visit.field(name) for name in edited})
        case "backup":
            name = f"backup-{visit.course.now():%Y%m%d-%H%M%S}.zip"
            made = organiser.back_up(home / "backups" / name)
            return Outcome(f"{made.message} Download it, and keep it on another machine.")
        case "restore":
            archive = backup_named(visit, visit.field("backup"))
            visit.secret = str(out := home / "restored" / archive.stem)
            if out.exists():
                return Outcome.unchanged("This backup was restored before, into this folder.")
            restore(archive, out, None, organiser.actor)
            return Outcome(
                "Restored into this new folder, for `kion serve`. The live site is unchanged."
            )
    return None


def _on_contest(visit: Visit, organiser: Organiser) -> Outcome | None:
    field = visit.field
    match action := field("do"):
        case "open":
            return organiser.open()
        case "close":
            return organiser.close()
        case "reveal":
            return organiser.reveal()
        case "add-team":
            visit.secret = organiser.add_team(name := one_line(field("team")))
            return Outcome(f"Team {name} is added. Copy its API token now. It is not shown again.")
        case "grant":
            return organiser.grant(field("team"), visit.number("attempts"))
        case "extend":
            return organiser.extend(field("who"), field("until"))
        case "void" | "unvoid":
            return organiser.set_void(visit.number("entry"), action == "void", field("reason"))
        case "disqualify" | "reinstate":
            disqualified = action == "disqualify"
            return organiser.set_disqualified(field("team"), disqualified, field("reason"))
        case "rescore":
            return organiser.rescore(field("log").strip() or None)
        case "undo-rescore":
            return organiser.undo_rescore()
        case "prune":
            return organiser.prune(unpicked="unpicked" in visit.form)
    return None


def use_file(visit: Visit) -> Outcome:
    """Post a baseline, or take a roster."""
    organiser, sent = organiser_for(visit), uploads.file_in(visit.form)
    with tempfile.TemporaryDirectory() as folder:
        # A reader may go by the suffix; the rest of the sender's name is not trusted as a path.
        suffix = re.search(r"(\.\w{1,8})?\Z", sent.filename or "", re.ASCII)
        path = Path(folder) / f"upload{suffix[0] if suffix else ''}"
        with path.open("wb") as file:
            shutil.copyfileobj(sent.file, file)
        if visit.field("do") == "baseline" and isinstance(organiser, Organiser):
            return organiser.post_baseline(visit.field("name"), path, sent.filename or "")
        roster = json.dumps(read_people(path)).encode()
    # A question's form cannot send the file again, so the server keeps it until the answer comes.
    with durable(_waiting_roster(visit)) as file:
        file.write(roster)
    fields = {"do": "confirm-roster", "roster": hashlib.sha256(roster).hexdigest()}
    visit.form = FormData(fields | ({"add": "yes"} if "add" in visit.form else {}))
    return _set_waiting_roster(visit)


def _waiting_roster(visit: Visit) -> Path:
    return visit.course.home / f"roster-from-{visit.signed_in().id}.json"


def _set_waiting_roster(visit: Visit) -> Outcome:
    path = _waiting_roster(visit)
    roster = path.read_bytes() if path.exists() else b""
    if not roster or hashlib.sha256(roster).hexdigest() != visit.field("roster"):
        raise Stale("This roster is no longer waiting for an answer. Upload it again.")
    outcome = organiser_for(visit).set_roster(json.loads(roster), "add" in visit.form)
    path.unlink(missing_ok=True)
    return outcome
