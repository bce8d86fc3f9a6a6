"""The organiser's pages, for a contest or for a course: forms, tables and downloads."""

import math
import tempfile
from datetime import datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse
from starlette.background import BackgroundTask

from kion_kit.errors import KionError
from kion_server.accounts import roster_file
from kion_server.admin import spreadsheets, tables
from kion_server.contest import Contest, find_contest
from kion_server.course import contest_folders
from kion_server.organiser import Organiser
from kion_server.web.admin import actions
from kion_server.web.rendering import page
from kion_server.web.requests import forms, uploads
from kion_server.web.requests.visit import Asked, Posted, Visit

ROWS_PER_PAGE = 200
_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def _organiser_only(visit: Asked) -> None:
    visit.require_organiser()


router = APIRouter(
    prefix="/admin", include_in_schema=False, dependencies=[Depends(_organiser_only)]
)


def _contests_or_faults(visit: Visit) -> dict[str, Contest | str | None]:
    """A folder that cannot be served is listed with the reason."""
    found: dict[str, Contest | str | None] = {}
    for folder in contest_folders(visit.course.folder):
        try:
            found[folder.name] = find_contest(visit.course, folder.name)
        except KionError as error:
            found[folder.name] = str(error)
    return found


@router.get("")
def admin(visit: Asked) -> Response:
    organiser = actions.organiser_for(visit)
    settings = organiser.settings()
    fields = dict(type(settings).model_fields)
    if visit.has_contest and not visit.course.is_lone:
        del fields["open_signup"]
    return page(
        visit,
        "admin",
        fields=fields,
        typed=settings.as_typed(),
        edited=actions.edited_settings(visit, fields),
        tables=tables.names(visit.store),
        backups=actions.backups(visit),
        assistants=organiser.assistants(),
        contests={} if visit.has_contest else _contests_or_faults(visit),
    )


@router.post("")
async def act(visit: Posted) -> Response:
    return await forms.handle(visit, actions.perform, admin)


def _largest_upload(visit: Visit) -> int:
    if visit.has_contest:
        return visit.state.settings.max_upload_mb
    return math.ceil(roster_file.MAX_BYTES / 1e6)


@router.post("/upload", max_body_size=uploads.NO_FIXED_LIMIT)
async def act_on_file(visit: Asked) -> Response:
    megabytes = await run_in_threadpool(_largest_upload, visit)
    async with uploads.receive(visit, megabytes) as visit.form:
        return await visit.in_slot("scoring", lambda: forms.respond(visit, actions.use_file, admin))


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


@router.get("/tables/{name}.csv")
def export_csv(visit: Asked, name: str) -> Response:
    content = spreadsheets.as_csv(actions.organiser_for(visit).table(name))
    return Response(content, media_type="text/csv", headers=_attachment(f"{name}.csv"))


@router.get("/tables/{name}.xlsx")
def export_xlsx(visit: Asked, name: str) -> Response:
    content = spreadsheets.as_xlsx(actions.organiser_for(visit).table(name))
    return Response(content, media_type=_XLSX, headers=_attachment(f"{name}.xlsx"))


@router.get("/tables/{name}")
def table(
    visit: Asked, name: str, number: Annotated[int, Query(alias="page", ge=1, le=10**6)] = 1
) -> Response:
    frame = actions.organiser_for(visit).table(name)
    if name in ("audit", "entries"):
        frame = frame.reverse()
    return page(
        visit,
        "table",
        name=name,
        tables=tables.names(visit.store),
        frame=frame.slice((number - 1) * ROWS_PER_PAGE, ROWS_PER_PAGE),
        time_columns=() if name in tables.WITH_ROSTER_COLUMNS else tables.TIME_COLUMNS,
        entry_columns=() if name in tables.WITH_ROSTER_COLUMNS else tables.ENTRY_COLUMNS,
        parse_time=datetime.fromisoformat,
        number=number,
        pages=math.ceil(frame.height / ROWS_PER_PAGE),
    )


@router.get("/code.zip")
def download_code(visit: Asked) -> Response:
    organiser = Organiser(visit.contest, actions.organiser_for(visit).actor)
    # The response closes the file when it is sent.
    file = tempfile.TemporaryFile()  # noqa: SIM115
    organiser.export_code(file)
    file.seek(0)
    return StreamingResponse(
        iter(partial(file.read, 1 << 20), b""),
        headers=_attachment("code.zip"),
        media_type="application/zip",
        background=BackgroundTask(file.close),
    )


@router.get("/backups/{name}")
def download_backup(visit: Asked, name: str) -> Response:
    return FileResponse(actions.backup_named(visit, name), filename=name)
