"""The ASGI application of one contest."""

from importlib.metadata import version

from anyio import CapacityLimiter
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from kion_server.contest import Contest
from kion_server.languages.negotiation import LanguageMiddleware
from kion_server.organiser import Organiser
from kion_server.web import account_pages, admin_pages, api, pages
from kion_server.web.failures import explain_failures
from kion_server.web.middleware import Envelope

MAX_FORM_BYTES = 1_000_000
SLOTS = {"scoring": 2, "preparing": 4, "writing": 20}


class _App(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        # Outermost, so that it also covers what FastAPI's own layers answer.
        return Envelope(LanguageMiddleware(super().build_middleware_stack()))


def create_app(contest: Contest) -> FastAPI:
    Organiser(contest, "server").recover()
    app = _App(
        title="kion-kit",
        version=version("kion-kit"),
        # The interactive docs load scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        max_body_size=MAX_FORM_BYTES,
    )
    app.state.contest = contest
    app.state.slots = {kind: CapacityLimiter(count) for kind, count in SLOTS.items()}
    for router in (api.anyone, api.members, pages.router, account_pages.router, admin_pages.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("kion_server.web", "static")]))
    explain_failures(app)
    return app
