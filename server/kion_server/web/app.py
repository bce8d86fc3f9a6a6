"""The ASGI application of one contest."""

from importlib.metadata import version

from anyio import CapacityLimiter
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from kion_server.contest import Contest
from kion_server.organiser import Organiser
from kion_server.web import account_pages, admin_pages, api, pages
from kion_server.web.failures import explain_failures
from kion_server.web.middleware import Envelope

MAX_FORM_BYTES = 1_000_000
SCORING_SLOTS = 2


def create_app(contest: Contest) -> FastAPI:
    Organiser(contest, "server").recover()
    app = FastAPI(
        title="kion-kit",
        version=version("kion-kit"),
        # The interactive docs load scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        max_body_size=MAX_FORM_BYTES,
    )
    app.state.contest = contest
    app.state.scoring_slots = CapacityLimiter(SCORING_SLOTS)
    for router in (api.anyone, api.members, pages.router, account_pages.router, admin_pages.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("kion_server.web", "static")]))
    app.add_middleware(Envelope)
    explain_failures(app)
    return app
