"""Sending each request to the course's own pages, or to those of the contest that it names."""

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from kion_kit.errors import KionError
from kion_server.contest import Contest, find_contest, loaded_contest, open_contests
from kion_server.course import Course, is_contest_name
from kion_server.web.requests.visit import CONTEST_KEY, Visit

FAILURE_KEY = "kion.failure"


class ContestDispatcher:
    """A draft gets the same answers as a name that no contest has, except for an organiser."""

    def __init__(self, course_app: ASGIApp, contest_app: ASGIApp, course: Course) -> None:
        self.course_app, self.contest_app, self.course = course_app, contest_app, course

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.course_app(scope, receive, send)
        root = scope.get("root_path", "")
        name, slash, _ = scope["path"].removeprefix(root).removeprefix("/").partition("/")
        contest = loaded_contest(self.course, name)
        if not (contest and contest.known_to_be_open):
            try:
                contest = await run_in_threadpool(self._visible, scope, name)
            except (KionError, OSError) as error:
                # The course's application explains it, as it does any other failure.
                scope[FAILURE_KEY], contest = error, None
        if contest is None:
            return await self.course_app(scope, receive, send)
        if not slash:
            return await RedirectResponse(f"{root}{contest.path}/")(scope, receive, send)
        inner = {**scope, "root_path": f"{root}/{name}", CONTEST_KEY: contest}
        return await self.contest_app(inner, receive, send)

    def _visible(self, scope: Scope, name: str) -> Contest | None:
        if not is_contest_name(name):
            return None
        account = Visit(Request(scope)).account
        if account and account.organiser:
            return find_contest(self.course, name)
        return next((each for each in open_contests(self.course) if each.name == name), None)
