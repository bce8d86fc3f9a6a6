"""The contest's pages: overview, data and submissions. The leaderboard is in `board_page`."""

from collections.abc import Callable

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from kion_kit.errors import KionError
from kion_kit.release.folder import RELEASE
from kion_kit.support.translation import _
from kion_server.boards import boards
from kion_server.boards.boards import BoardName, Row
from kion_server.entries import entries, finals, views
from kion_server.guide.example import worked_example
from kion_server.guide.release_facts import ReleaseFacts, describe_tables, release_facts
from kion_server.messages.errors import Refusal
from kion_server.messages.outcomes import Outcome
from kion_server.web import downloads
from kion_server.web.pages import board_page
from kion_server.web.rendering import page
from kion_server.web.requests import forms
from kion_server.web.requests.visit import Asked, Posted, Visit

WINNERS = 3

# The report is one file with inline styles and pictures, and needs no script.
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"

router = APIRouter(include_in_schema=False)
router.include_router(board_page.router)


def _release_facts(visit: Visit) -> ReleaseFacts:
    return release_facts(visit.contest.folder / RELEASE, downloads.stamp(visit.contest))


def _passes(check: Callable[[], None]) -> bool:
    """For a page that leaves out a part, where another route would refuse the request."""
    try:
        check()
    except Refusal:
        return False
    return True


def _winners(visit: Visit) -> list[Row]:
    if not (visit.state.revealed_at and _passes(visit.require_board_access)):
        return []
    final = boards.published(visit.contest, visit.state, BoardName.PRIVATE)
    return [row for row in final.rows if not row.baseline][:WINNERS]


@router.get("/")
def overview(visit: Asked) -> Response:
    return page(
        visit,
        "overview",
        facts=_release_facts(visit),
        example=worked_example(visit.contest.manifest),
        winners=_winners(visit),
    )


@router.get("/data")
def data(visit: Asked) -> Response:
    """Anyone may read what the files hold. Their rows are for those who may download them."""
    sizes = {name: path.stat().st_size for name, path in downloads.files(visit.contest).items()}
    return page(
        visit,
        "data",
        facts=_release_facts(visit),
        tables=describe_tables(visit.contest.folder / RELEASE, downloads.stamp(visit.contest)),
        sizes=sizes,
        archive=downloads.ARCHIVE,
        has_access=_passes(visit.require_data_access),
    )


@router.get("/report")
async def report(visit: Asked) -> Response:
    await run_in_threadpool(visit.require_data_access)
    html = await visit.in_slot(
        "preparing", lambda: downloads.report(visit.contest).read_text(encoding="utf-8")
    )
    # The stored report knows neither the site's address nor the reader's language.
    top = Markup('<main><nav><a href="{}/data">← {}</a></nav>')
    html = html.replace("<main>", top.format(visit.root, _("Back to the data")), 1)
    return HTMLResponse(html, headers={"Content-Security-Policy": _REPORT_POLICY})


@router.get("/submissions")
def submissions(visit: Asked) -> Response:
    sent = views.own_entries(visit.contest, visit.signed_in())
    board = boards.published(visit.contest, visit.state, board_page.leading_board(visit))
    return page(
        visit,
        "submissions",
        entries=sent,
        own=board_page.own_row(visit, board),
        ranked_teams=sum(not row.baseline for row in board.rows),
    )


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
            forms.require_current(visit, "note", note, _("The note of entry %(id)s", id=entry_id))
            return entries.set_note(contest, account, entry_id, visit.field("note"))
    raise KionError(_("This page has no such action."))
