"""A course's own pages: its list of contests, and a participant's grades."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from kion_kit.support.translation import _
from kion_server.accounts import teams
from kion_server.boards import gradebook
from kion_server.contest import Contest, State, open_contests
from kion_server.messages.errors import NotFound
from kion_server.policy.rules import Phase
from kion_server.web.rendering import page, templates
from kion_server.web.requests.dispatch import FAILURE_KEY
from kion_server.web.requests.visit import Asked, Visit

home = APIRouter(include_in_schema=False)
grades = APIRouter(include_in_schema=False)
"""A lone contest has this page too."""


def _points(value: float | None) -> str:
    return "–" if value is None else f"{value:.6f}".rstrip("0").rstrip(".")


templates.filters.update(points=_points)
templates.globals.update(visible_standings=gradebook.visible_standings)


@dataclass(frozen=True)
class Listing:
    contest: Contest
    state: State
    phase: Phase


def _listing(visit: Visit, contest: Contest) -> Listing:
    state = contest.state()
    if state.extended_until and visit.account:
        with contest.database.read() as session:
            state = state.for_team(teams.team_if_any(session, visit.account))
    return Listing(contest, state, state.phase(contest.now()))


@home.get("/")
def home_page(visit: Asked) -> Response:
    listings = [_listing(visit, contest) for contest in open_contests(visit.course)]
    return page(visit, "course/home", listings=listings, about=visit.course.settings().rules)


@grades.get("/grades")
def own_grades(visit: Asked) -> Response:
    account = visit.signed_in()
    if account.organiser:
        return visit.redirect("/admin/tables/grades")
    rows = [(each, each.of(account)) for each in gradebook.grade_course(visit.course)]
    total = gradebook.total([grade for _, grade in rows])
    return page(visit, "course/grades", rows=rows, total=total, remarks=gradebook.Remark)


async def no_such_page(scope: Scope, receive: Receive, send: Send) -> None:
    """The answer to an address that neither the course nor one of its contests has."""
    if failure := scope.get(FAILURE_KEY):
        raise failure
    visit = Visit(Request(scope))
    if visit.is_api:
        raise NotFound(
            _(
                "%(site)s is the address of a course. Its open contests are: %(names)s. "
                "Add one of these names to the address, or give it to kion as --contest NAME.",
                site=visit.site,
                names=", ".join(each.name for each in open_contests(visit.course)) or "–",
            )
        )
    raise HTTPException(404)
