"""The organiser's pages: forms over `Organiser`, and its tables."""

import io
import math
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from kion_kit.errors import KionError
from kion_kit.support.spreadsheet import write_csv
from kion_server.boards import exports
from kion_server.errors import NotFound
from kion_server.organiser import Organiser, restore
from kion_server.outcomes import Outcome
from kion_server.settings import ContestSettings
from kion_server.text import one_line
from kion_server.web import forms, uploads
from kion_server.web.rendering import page
from kion_server.web.visit import Asked, Posted, Visit, digest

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


def _edited_settings(visit: Visit) -> list[str]:
    """Only these are saved, so that a form left open does not undo what was set elsewhere."""
    sent = (name for name in ContestSettings.model_fields if name in visit.form)
    return [name for name in sent if digest(visit.field(name)) != visit.field(f"was-{name}")]


@router.get("")
def admin(visit: Asked) -> Response:
    return page(
        visit,
        "admin",
        fields=ContestSettings.model_fields,
        typed=visit.state.settings.as_typed(),
        edited=_edited_settings(visit),
        tables=exports.TABLES,
        backups=_backups(visit),
    )


@router.post("")
async def act(visit: Posted) -> Response:
    return await forms.handle(visit, _perform, admin)


def _perform(visit: Visit) -> Outcome:
    field, home = visit.field, visit.contest.home
    organiser = Organiser(visit.contest, ACTOR, partial(forms.confirm, visit))
    match action := field("do"):
        case "settings":
            edited, current = _edited_settings(visit), visit.state.settings.as_typed()
            for name in edited:
                forms.require_current(visit, name, current[name], f"The setting {name}")
            return organiser.configure({name: field(name) for name in edited})
        case "close":
            return organiser.close()
        case "reveal":
            return organiser.reveal()
        case "invite":
            code = organiser.invite(visit.number("uses") if field("uses") else None)
            visit.secret = f"{visit.site}/join?code={code}"
            return Outcome("Send people this invitation.")
        case "revoke-invitation":
            return organiser.revoke_invitation(field("code"))
        case "add-team":
            visit.secret = organiser.add_team(name := one_line(field("team")))
            return Outcome(f"Team {name} is added. Copy its API token now. It is not shown again.")
        case "reset-link":
            visit.secret = visit.site + organiser.reset_link(name := one_line(field("account")))
            return Outcome(f"Send this link to {name}. It works once, within three days.")
        case "grant":
            return organiser.grant(field("team"), visit.number("attempts"))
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
        case "backup":
            name = f"backup-{visit.contest.now():%Y%m%d-%H%M%S}.zip"
            made = organiser.back_up(home / "backups" / name)
            return Outcome(f"{made.message} Download it, and keep it on another machine.")
        case "restore":
            archive = _backup(visit, field("backup"))
            restore(archive, out := home / "restored" / archive.stem, None, ACTOR)
            visit.secret = str(out)
            return Outcome(
                "Restored into this new folder, for `kion serve`. The live contest is unchanged."
            )
    raise KionError("This page has no such action.")


@router.post("/upload", max_body_size=uploads.NO_FIXED_LIMIT)
async def act_on_file(visit: Asked) -> Response:
    megabytes = await run_in_threadpool(lambda: visit.state.settings.max_upload_mb)
    async with uploads.receive(visit, megabytes) as visit.form:
        return await visit.in_slot("scoring", lambda: forms.respond(visit, _use_file, admin))


def _use_file(visit: Visit) -> Outcome:
    organiser, sent = Organiser(visit.contest, ACTOR), uploads.file_in(visit.form)
    with tempfile.TemporaryDirectory() as folder:
        # A reader may go by the suffix; the rest of the sender's name is not trusted as a path.
        suffix = re.search(r"(\.\w{1,8})?\Z", sent.filename or "", re.ASCII)
        path = Path(folder) / f"upload{suffix[0] if suffix else ''}"
        with path.open("wb") as file:
            shutil.copyfileobj(sent.file, file)
        if visit.field("do") == "baseline":
            return organiser.post_baseline(visit.field("name"), path, sent.filename or "")
        return organiser.invite_roster(path)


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
