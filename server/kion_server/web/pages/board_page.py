"""The leaderboard's page: its search, its pages, and the rows that are always in sight."""

import math
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from kion_kit.support.translation import _, current_language
from kion_server.boards import boards, revisions
from kion_server.boards.boards import Board, BoardName, Row
from kion_server.messages.errors import NotFound
from kion_server.messages.text import search_key
from kion_server.web.pages.chart import best_over_time
from kion_server.web.rendering import page
from kion_server.web.requests.visit import Asked, Visit

ROWS_PER_PAGE = 100

router = APIRouter(include_in_schema=False)


def leading_board(visit: Visit) -> BoardName:
    """The board that decides the ranks in this phase."""
    return BoardName.PRIVATE if visit.state.revealed_at else BoardName.PUBLIC


def own_row(visit: Visit, board: Board) -> Row | None:
    own_team = visit.account and visit.account.team_id
    return next((row for row in board.rows if row.team_id == own_team), None)


@router.get("/leaderboard")
def leaderboard(
    visit: Asked,
    board: BoardName | None = None,
    q: Annotated[str, Query(max_length=200)] = "",
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
    revision: int | None = None,
) -> Response:
    visit.require_board_access()
    name = board or leading_board(visit)
    if visit.account or q or number > 1 or revision is not None:
        return _render(visit, name, q, number, revision)
    # Most requests are visitors who reload the first page, and it is the same for all of them.
    key = "page", name, visit.phase, visit.root, current_language().code
    return HTMLResponse(visit.state.cached(key, lambda: _render(visit, name, "", 1, None).body))


def _search(rows: list[Row], query: str) -> list[Row]:
    """A baseline is also found by the word on its badge."""
    wanted = search_key(query)
    wants_baselines = any(wanted in search_key(word) for word in ("baselines", _("baseline")))
    return [r for r in rows if wanted in search_key(r.team) or (r.baseline and wants_baselines)]


def _reference_rows(visit: Visit, board: Board) -> list[Row]:
    """The scores to compare with: the baselines and, in the sandbox, the contest's winner."""
    rows = {row.team_id: row for row in board.rows if row.baseline}
    if board.board is BoardName.SANDBOX:
        final = boards.published(visit.contest, visit.state, BoardName.PRIVATE)
        rows = {row.team_id: row for row in final.rows if row.baseline or row.rank == 1} | rows
    return sorted(rows.values(), key=lambda row: -row.score)


def _render(
    visit: Visit, name: BoardName, query: str, number: int, revision: int | None
) -> Response:
    contest, state = visit.contest, visit.state
    board = boards.published(contest, state, name)
    history = revisions.summaries(contest, state) if name is BoardName.PRIVATE else []
    if revision is not None:
        if revision not in (each.number for each in history):
            raise NotFound(_("This board has no such revision."))
        board = boards.at_revision(contest, state, revision)
    rows: list[Row] = _search(list(board.rows), query) if query else list(board.rows)
    pages = max(1, math.ceil(len(rows) / ROWS_PER_PAGE))
    number = min(number, pages)
    view = {"board": name, "revision": revision, "q": query}
    view = {key: value for key, value in view.items() if value}
    return page(
        visit,
        "leaderboard",
        board=board,
        rows=rows[(number - 1) * ROWS_PER_PAGE : number * ROWS_PER_PAGE],
        own=own_row(visit, board),
        references=_reference_rows(visit, board),
        revisions=history,
        chart=state.cached(("chart", name), lambda: best_over_time(contest, board)),
        query=query,
        number=number,
        pages=pages,
        view=view,
        # A cached page must not repeat the query string of the visitor who asked first.
        page_query=view | {"page": number},
    )
