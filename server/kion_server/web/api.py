"""The JSON API."""

import gzip
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from kion_kit.manifest import BOARDS
from kion_kit.support.translation import _
from kion_scorer import SubmissionError
from kion_server import submitting
from kion_server.accounts import accounts
from kion_server.accounts.credentials import Kind
from kion_server.boards import boards
from kion_server.boards.boards import Board, BoardName
from kion_server.contest import open_contests
from kion_server.entries import entries, finals, intake, views
from kion_server.entries.views import EntryView, TeamView
from kion_server.messages.errors import NotFound
from kion_server.messages.text import MAX_NAME, MAX_NOTE
from kion_server.policy.rules import Phase
from kion_server.storage.schema import MAX_ID
from kion_server.web import downloads
from kion_server.web.requests import uploads
from kion_server.web.requests.visit import Asked


class Problem(BaseModel):
    detail: str = Field(description="The cause and, where there is one, the remedy.")


class ContestView(BaseModel):
    title: str
    phase: Phase
    opens_at: datetime | None
    deadline: datetime | None
    metric: str
    decimals: dict[str, int]
    daily_quota: int
    total_quota: int | None
    max_upload_mb: int
    simulated: bool
    release: str = Field(description="Changes when a file of the release does.")


class CourseView(BaseModel):
    contests: list[str] = Field(description="The names of the course's open contests.")
    current: str | None = Field(description="This address's contest. Null at the course's own.")


class SignIn(BaseModel):
    name: str = Field(max_length=4 * MAX_NAME)
    password: str = Field(max_length=accounts.MAX_PASSWORD)
    label: str = Field("kion login", max_length=MAX_NAME)


class Token(BaseModel):
    token: str


class Note(BaseModel):
    note: str = Field(max_length=MAX_NOTE)


class Finals(BaseModel):
    entries: list[int] = Field(description="Up to two ids. None leaves it to the public scores.")


class DataFile(BaseModel):
    name: str
    size: int


EntryId = Annotated[int, Path(ge=1, le=MAX_ID)]

_REFUSED: dict[int | str, Any] = {"4XX": {"model": Problem, "description": "Refused"}}
_BEARER = Security(HTTPBearer(auto_error=False))
_BYTES: dict[int | str, Any] = {200: {"content": {"application/octet-stream": {}}}}
_FIELDS = {"file": {"type": "string", "format": "binary"}, "note": {"type": "string"}}
_FORM = {"schema": {"type": "object", "required": ["file"], "properties": _FIELDS}}

shared = APIRouter(prefix="/api", responses=_REFUSED)
"""These answer at the address of a course as well as at those of its contests."""
anyone = APIRouter(prefix="/api", responses=_REFUSED)
members = APIRouter(prefix="/api", responses=_REFUSED, dependencies=[_BEARER])


@shared.get("/health")
def health(visit: Asked) -> dict[str, str]:
    """200 while this process can read its database, and no writer has stalled on PostgreSQL."""
    if visit.has_contest:
        visit.contest.state()
    else:
        visit.course.settings()
    visit.course.database.check_writer()
    return {"status": "ok"}


@anyone.get("/leaderboard", response_model=Board)
def leaderboard(visit: Asked, board: BoardName = BoardName.PUBLIC) -> Response:
    """The public board; after the reveal, the private and sandbox boards too."""
    visit.require_board_access()
    packed = "gzip" in visit.request.headers.get("accept-encoding", "")

    def encoded() -> bytes:
        body = boards.published(visit.contest, visit.state, board).model_dump_json().encode()
        return gzip.compress(body, 6, mtime=0) if packed else body

    headers = {"Vary": "Accept-Encoding"} | ({"Content-Encoding": "gzip"} if packed else {})
    body = visit.state.cached(("json", board, packed), encoded)
    return Response(body, media_type="application/json", headers=headers)


@anyone.get("/contest")
def contest(visit: Asked) -> ContestView:
    """The phase, dates, metric and limits."""
    state, manifest = visit.state, visit.contest.manifest
    shown = BOARDS if state.revealed_at else ["public"]
    described = {
        "title": state.settings.title or manifest.name,
        "phase": visit.phase,
        "opens_at": state.settings.opens_at and state.settings.opens_at.astimezone(UTC),
        "deadline": state.settings.deadline and state.settings.deadline.astimezone(UTC),
        "metric": state.scoring.metric,
        "decimals": dict.fromkeys(shown, state.settings.decimals),
        "simulated": manifest.simulated,
        "release": downloads.stamp(visit.contest),
    }
    return ContestView(**state.settings.model_dump() | described)


@shared.get("/course", dependencies=[_BEARER])
def course(visit: Asked) -> CourseView:
    """The course that this address belongs to, or 404 for a contest that is in none."""
    if visit.course.is_lone:
        raise NotFound(_("This contest is not part of a course."))
    visit.signed_in()
    names = [contest.name for contest in open_contests(visit.course)]
    return CourseView(contests=names, current=visit.contest.name if visit.has_contest else None)


@shared.post("/tokens", status_code=201)
async def create_token(visit: Asked, body: SignIn) -> Token:
    """Exchange a name and a password for an API token."""

    def exchange() -> Token:
        account = accounts.check_password(visit.course, body.name, body.password, visit.address)
        return Token(token=accounts.issue(visit.course, account, Kind.TOKEN, body.label))

    return await visit.in_slot("writing", exchange)


@members.get("/team")
def team(visit: Asked) -> TeamView:
    """Your team and its attempts left."""
    return views.own_team(visit.contest, visit.state, visit.signed_in())


@members.post(
    "/submissions",
    status_code=201,
    max_body_size=uploads.NO_FIXED_LIMIT,
    openapi_extra={"requestBody": {"required": True, "content": {"multipart/form-data": _FORM}}},
    responses={
        200: {"model": EntryView, "description": "Your team sent these predictions before"},
        403: {"model": Problem, "description": "Too early, too late or disqualified"},
        413: {"model": Problem, "description": "Too large"},
        422: {"model": Problem, "description": "Invalid"},
        429: {"model": Problem, "description": "Over quota, or too many uploads"},
    },
)
async def submit(visit: Asked, response: Response) -> EntryView:
    """Upload predictions and get their score. Only a 201 costs an attempt, so retrying is safe."""
    contest = visit.contest

    def score(upload: submitting.Upload) -> EntryView:
        entry, is_new = submitting.submit(contest, account, upload)
        response.status_code = 201 if is_new else 200
        return views.own_entry(contest, account, entry.id)

    account = await run_in_threadpool(visit.writer)
    megabytes = await run_in_threadpool(submitting.admit, contest, account)
    try:
        async with uploads.receive(visit, megabytes) as visit.form:
            file, note = uploads.file_in(visit.form), visit.field("note")
            with intake.in_flight(contest) as receipt:
                upload = submitting.Upload(file.file, file.filename or "", note, receipt)
                return await visit.in_slot("scoring", lambda: score(upload))
    except SubmissionError:
        await visit.in_slot("writing", lambda: submitting.count_refusal(contest, account))
        raise


@members.get("/submissions")
def submissions(visit: Asked) -> list[EntryView]:
    """Your team's entries, newest first."""
    return views.own_entries(visit.contest, visit.signed_in())


@members.patch("/submissions/{entry_id}", status_code=204)
async def set_note(visit: Asked, entry_id: EntryId, body: Note) -> None:
    """Replace the note of one of your entries."""
    await visit.in_slot(
        "writing", lambda: entries.set_note(visit.contest, visit.writer(), entry_id, body.note)
    )


@members.get("/submissions/{entry_id}/file", response_class=FileResponse, responses=_BYTES)
def submission_file(visit: Asked, entry_id: EntryId) -> Response:
    """One of your entries, byte for byte as it was uploaded."""
    account = visit.signed_in()
    with visit.contest.database.read() as session:
        entry = entries.own(session, account, entry_id)
    if not (path := visit.contest.file_of(entry)).is_file():
        raise NotFound(
            _("The server no longer has the file of entry %(entry_id)s.", entry_id=entry_id)
        )
    return FileResponse(path, filename=entry.file_name, media_type="application/octet-stream")


@members.put("/finals", status_code=204)
async def pick_finals(visit: Asked, body: Finals) -> None:
    """Choose the entries that count on the private board, until the deadline."""
    await visit.in_slot(
        "writing", lambda: finals.replace_picks(visit.contest, visit.writer(), set(body.entries))
    )


@members.get("/data")
def data_files(visit: Asked) -> list[DataFile]:
    """The release's files."""
    visit.require_data_access()
    files = downloads.files(visit.contest).items()
    return [DataFile(name=name, size=path.stat().st_size) for name, path in files]


@members.get("/data/{name}", response_class=FileResponse, responses=_BYTES)
async def data_file(visit: Asked, name: str) -> Response:
    """One file of the release, or `release.zip` with all of them."""
    await run_in_threadpool(visit.require_data_access)
    path = await visit.in_slot("preparing", lambda: downloads.file(visit.contest, name))
    return FileResponse(path, filename=name, media_type="application/octet-stream")
