"""The organiser's pages: forms over `Organiser`, and its tables."""

import hashlib
import io
import math
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from kion_kit.errors import KionError
from kion_kit.spreadsheet import write_csv
from kion_server import exports
from kion_server.errors import NotFound
from kion_server.organiser import Organiser, restore
from kion_server.settings import ContestSettings
from kion_server.web import uploads
from kion_server.web.rendering import page
from kion_server.web.visit import Asked, Posted, Visit

ACTOR = "organiser's page"
ROWS_PER_PAGE = 200


def _organiser_only(visit: Asked) -> None:
    visit.require_organiser()


router = APIRouter(
    prefix="/admin", include_in_schema=False, dependencies=[Depends(_organiser_only)]
)


def _backups(visit: Visit) -> dict[str, Path]:
    newest_first = sorted((visit.contest.home / "backups").glob("backup-*.zip"), reverse=True)
    return {path.name: path for path in newest_first}


def _backup(visit: Visit, name: str) -> Path:
    if path := _backups(visit).get(name):
        return path
    raise NotFound("There is no such backup.")


def _digest(text: str) -> str:
    """Stands in the form for a setting as it was shown, whatever a browser does to line ends."""
    return hashlib.sha256("\n".join(text.splitlines()).encode()).hexdigest()


@router.get("")
def admin(visit: Asked) -> Response:
    return page(
        visit,
        "admin",
        fields=ContestSettings.model_fields,
        typed=visit.state.settings.as_typed(),
        digest=_digest,
        tables=exports.TABLES,
        backups=_backups(visit),
    )


@router.post("")
def act(visit: Posted) -> Response:
    with visit.showing_outcome():
        visit.message = _perform(visit, Organiser(visit.contest, ACTOR))
    return admin(visit)


def _perform(visit: Visit, organiser: Organiser) -> str:
    field, home = visit.field, visit.contest.home
    match action := field("do"):
        case "settings":
            names = ContestSettings.model_fields.keys() & visit.form.keys()
            # A form left open must not undo what was set elsewhere meanwhile.
            edited = (name for name in names if _digest(field(name)) != field(f"was-{name}"))
            organiser.configure({name: field(name) for name in edited})
            return "Settings saved."
        case "close":
            organiser.close()
            return "The contest is closed."
        case "reveal":
            organiser.reveal()
            return "The results are revealed, and the sandbox is open."
        case "invite":
            code = organiser.invite(visit.number("uses") if field("uses") else None)
            visit.secret = f"{visit.site}/join?code={code}"
            return "Send people this invitation."
        case "revoke-invitation":
            organiser.revoke_invitation(field("code"))
            return "Invitation revoked."
        case "add-team":
            visit.secret = organiser.add_team(field("team"))
            return "Team added. Copy its API token now. It is not shown again."
        case "reset-link":
            visit.secret = visit.site + organiser.reset_link(field("account"))
            return "Send this link. It works once, within three days."
        case "grant":
            organiser.grant(field("team"), visit.number("attempts"))
            return "Attempts granted."
        case "void" | "unvoid":
            organiser.set_void(visit.number("entry"), action == "void", field("reason"))
            return "Entry voided." if action == "void" else "Entry restored."
        case "disqualify" | "reinstate":
            organiser.set_disqualified(field("team"), action == "disqualify", field("reason"))
            return "Team disqualified." if action == "disqualify" else "Team reinstated."
        case "rescore":
            return f"Entries scored again: {organiser.rescore(field('log').strip() or None)}."
        case "backup":
            organiser.back_up(home / "backups" / f"backup-{visit.contest.now():%Y%m%d-%H%M%S}.zip")
            return "Backup made. Download it, and keep it on another machine."
        case "restore":
            archive = _backup(visit, field("backup"))
            restore(archive, out := home / "restored" / archive.stem, None, ACTOR)
            visit.secret = str(out)
            return "Restored into this new folder, for `kion serve`. The live contest is unchanged."
    raise KionError("This page has no such action.")


@router.post("/upload", max_body_size=uploads.NO_FIXED_LIMIT)
async def act_on_file(visit: Asked) -> Response:
    megabytes = await run_in_threadpool(lambda: visit.state.settings.max_upload_mb)
    async with uploads.receive(visit, megabytes) as visit.form:
        visit.check_csrf(visit.field("csrf"))
        return await visit.in_slot("scoring", lambda: _use_file(visit))


def _use_file(visit: Visit) -> Response:
    organiser = Organiser(visit.contest, ACTOR)
    with visit.showing_outcome(), tempfile.TemporaryDirectory() as folder:
        sent, path = uploads.file_in(visit.form), Path(folder) / "upload"
        with path.open("wb") as file:
            shutil.copyfileobj(sent.file, file)
        if visit.field("do") == "baseline":
            entry = organiser.post_baseline(visit.field("name"), path, sent.filename or "")
            visit.message = f"Baseline posted as entry {entry.id}."
        else:
            count = organiser.invite_roster(path)
            visit.message = f"New personal codes: {count}. They are in the table of invitations."
    return admin(visit)


@router.get("/tables/{name}.csv")
def export(visit: Asked, name: str) -> Response:
    write_csv(Organiser(visit.contest, ACTOR).table(name), file := io.BytesIO())
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(file.getvalue(), media_type="text/csv", headers=headers)


@router.get("/tables/{name}")
def table(
    visit: Asked, name: str, number: Annotated[int, Query(alias="page", ge=1, le=10**6)] = 1
) -> Response:
    frame = Organiser(visit.contest, ACTOR).table(name)
    if name in ("audit", "entries"):
        frame = frame.reverse()
    return page(
        visit,
        "table",
        name=name,
        tables=exports.TABLES,
        frame=frame.slice((number - 1) * ROWS_PER_PAGE, ROWS_PER_PAGE),
        number=number,
        pages=math.ceil(frame.height / ROWS_PER_PAGE),
    )


@router.get("/backups/{name}")
def download_backup(visit: Asked, name: str) -> Response:
    return FileResponse(_backup(visit, name), filename=name)
