"""The ASGI application of a lone contest or of a course."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import TypeVar

from anyio import CapacityLimiter
from fastapi import APIRouter, FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from kion_server.contest import IDLE_AFTER, Contest, loaded_contests, served_course
from kion_server.course import Course
from kion_server.guide.wheel import running_wheel
from kion_server.languages.negotiation import LanguageMiddleware
from kion_server.organiser import recover
from kion_server.web import api
from kion_server.web.admin import pages as admin_pages
from kion_server.web.failures import explain_failures
from kion_server.web.pages import account_pages, course_pages, solution_pages, start_pages
from kion_server.web.pages import contest_pages as pages
from kion_server.web.requests.dispatch import ContestDispatcher
from kion_server.web.requests.middleware import Envelope

App = TypeVar("App", bound=FastAPI)

MAX_FORM_BYTES = 1_000_000
SLOTS = {"scoring": 2, "preparing": 4, "writing": 20}
IDLE_CHECK_SECONDS = 60

_EVERYWHERE = (account_pages.router, admin_pages.router, course_pages.grades, start_pages.package)
CONTEST_ROUTERS = (
    *(api.shared, api.anyone, api.members, pages.router),
    *(solution_pages.router, start_pages.router),
    *_EVERYWHERE,
)
COURSE_ROUTERS = (api.shared, course_pages.home, *_EVERYWHERE)


class _App(FastAPI):
    contests: FastAPI | None = None
    """In a course, the one application that answers for every contest."""

    def build_middleware_stack(self) -> ASGIApp:
        stack = super().build_middleware_stack()
        if self.contests:
            stack = ContestDispatcher(stack, self.contests, self.state.course)
        # Outermost, so that it also covers what FastAPI's own layers answer.
        return Envelope(LanguageMiddleware(stack))


@asynccontextmanager
async def _unloading_idle_contests(app: FastAPI) -> AsyncIterator[None]:
    async def watch() -> None:
        while True:
            await asyncio.sleep(IDLE_CHECK_SECONDS)
            for contest in loaded_contests(app.state.course):
                contest.unload_scorer(if_idle_for=IDLE_AFTER)

    task = asyncio.create_task(watch())
    yield
    task.cancel()


def _build(kind: type[App], routers: Sequence[APIRouter]) -> App:
    app = kind(
        title="kion-kit",
        version=version("kion-kit"),
        # The interactive docs load scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        max_body_size=MAX_FORM_BYTES,
        lifespan=_unloading_idle_contests,
    )
    for router in routers:
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("kion_server.web", "static")]))
    explain_failures(app)
    return app


def create_app(contest: Contest | Course) -> FastAPI:
    """Takes a lone contest or a course."""
    course = served_course(contest)
    recover(course)
    running_wheel()  # Packed now, while the files on disk are the code that runs.
    app = _build(_App, CONTEST_ROUTERS if course.is_lone else COURSE_ROUTERS)
    app.state.course = course
    app.state.contest = loaded_contests(course)[0] if course.is_lone else None
    app.state.slots = {kind: CapacityLimiter(count) for kind, count in SLOTS.items()}
    if not course.is_lone:
        app.router.default = course_pages.no_such_page
        app.contests = _build(FastAPI, CONTEST_ROUTERS)
        app.contests.state = app.state
    return app
