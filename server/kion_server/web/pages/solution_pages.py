"""Handing in a team's code."""

from datetime import datetime

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from starlette.datastructures import UploadFile

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_server.entries import solutions
from kion_server.messages.errors import Forbidden, NotFound
from kion_server.messages.outcomes import Outcome
from kion_server.web.rendering import page, templates
from kion_server.web.requests import forms, uploads
from kion_server.web.requests.visit import Asked, Visit

router = APIRouter(prefix="/code", include_in_schema=False)

templates.globals.update(solution_of=solutions.of_account, code_megabytes=solutions.MAX_MEGABYTES)


def _require_team_and_request(visit: Visit) -> None:
    if visit.signed_in().team is None:
        raise Forbidden(_("The organiser is in no team. The organiser's page has all teams' code."))
    if not visit.state.settings.ask_for_code:
        raise NotFound(_("This contest does not ask for code."))


@router.get("")
def code_page(visit: Asked) -> Response:
    _require_team_and_request(visit)
    return page(visit, "course/code")


@router.post("", max_body_size=uploads.NO_FIXED_LIMIT)
async def send_code(visit: Asked) -> Response:
    await run_in_threadpool(_require_team_and_request, visit)
    async with uploads.receive(visit, solutions.MAX_MEGABYTES) as visit.form:
        at = visit.contest.now()
        return await visit.in_slot(
            "preparing", lambda: forms.respond(visit, lambda _: _send(visit, at), code_page)
        )


def _send(visit: Visit, at: datetime) -> Outcome:
    contest, account = visit.contest, visit.signed_in()
    file, link = visit.form.get("file"), visit.field("link").strip()
    if not (isinstance(file, UploadFile) and file.filename):
        return solutions.send_link(contest, account, link, at)
    if link:
        raise KionError(_("Send either a file or a link. To send both, put the link in the file."))
    return solutions.send_file(contest, account, file.file, file.filename, at)


@router.get("/file")
def own_file(visit: Asked) -> Response:
    path, name = solutions.own_file(visit.contest, visit.signed_in())
    return FileResponse(path, filename=name, media_type="application/octet-stream")
