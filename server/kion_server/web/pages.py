"""The contest's pages: overview, data, submissions and leaderboard."""

import math
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse

from kion_kit.errors import KionError
from kion_server.boards import boards
from kion_server.boards.boards import BoardName
from kion_server.entries import entries, finals, views
from kion_server.outcomes import Outcome
from kion_server.text import name_key
from kion_server.web import downloads, forms
from kion_server.web.chart import best_over_time
from kion_server.web.rendering import page
from kion_server.web.visit import Asked, Posted, Visit

ROWS_PER_PAGE = 100

# The report is one file with inline styles and pictures, and needs no script.
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(visit: Asked) -> Response:
    return page(visit, "overview")


@router.get("/data")
def data(visit: Asked) -> Response:
    visit.require_data_access()
    sizes = {name: path.stat().st_size for name, path in downloads.files(visit.contest).items()}
    return page(visit, "data", sizes=sizes, archive=downloads.ARCHIVE)


@router.get("/report")
async def report(visit: Asked) -> Response:
    await run_in_threadpool(visit.require_data_access)
    path = await visit.in_slot("preparing", lambda: downloads.report(visit.contest))
    return FileResponse(path, headers={"Content-Security-Policy": _REPORT_POLICY})


@router.get("/submissions")
def submissions(visit: Asked) -> Response:
    sent = views.own_entries(visit.contest, visit.signed_in())
    return page(visit, "submissions", entries=sent)


@router.post("/submissions")
async def change_submissions(visit: Posted) -> Response:
    return await forms.handle(visit, _change_entry, submissions)


def _change_entry(visit: Visit) -> Outcome:
    contest, account, entry_id = visit.contest, visit.signed_in(), visit.number("entry")
    match visit.field("do"):
        case "pick":
            return finals.set_picked(contest, account, entry_id, "picked" in visit.form)
        case "note":
            with contest.database.read() as session:
                note = entries.own(session, account, entry_id).note
            forms.require_current(visit, "note", note, f"The note of entry {entry_id}")
            return entries.set_note(contest, account, entry_id, visit.field("note"))
    raise KionError("This page has no such action.")


@router.get("/leaderboard")
def leaderboard(
    visit: Asked,
    board: BoardName | None = None,
    q: Annotated[str, Query(max_length=200)] = "",
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
) -> Response:
    visit.require_board_access()
    name = board or (BoardName.PRIVATE if visit.state.revealed_at else BoardName.PUBLIC)
    if visit.account or q or number > 1:
        return _board_page(visit, name, q, number)
    # Most requests are visitors who reload the first page, and it is the same for all of them.
    key = "page", name, visit.phase, visit.root
    return HTMLResponse(visit.state.cached(key, lambda: _board_page(visit, name, "", 1).body))


def _board_page(visit: Visit, name: BoardName, query: str, number: int) -> Response:
    state = visit.state
    board = boards.published(visit.contest, state, name)
    wanted = name_key(query)
    found = [row for row in board.rows if wanted in name_key(row.team)] if wanted else board.rows
    pages = max(1, math.ceil(len(found) / ROWS_PER_PAGE))
    number = min(number, pages)
    own_team = visit.account and visit.account.team_id
    return page(
        visit,
        "leaderboard",
        board=board,
        rows=found[(number - 1) * ROWS_PER_PAGE : number * ROWS_PER_PAGE],
        own=next((row for row in board.rows if row.team_id == own_team), None),
        chart=state.cached(("chart", name), lambda: best_over_time(visit.contest, board)),
        query=query,
        number=number,
        pages=pages,
    )
