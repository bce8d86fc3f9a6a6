"""The "Get started" page, and the wheel and the notebooks that it offers."""

from urllib.parse import quote, unquote

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

from kion_kit.release.folder import RELEASE
from kion_kit.support.translation import _
from kion_server.guide.notebooks import NOTEBOOKS, render_notebook
from kion_server.guide.wheel import running_wheel
from kion_server.messages.errors import NotFound
from kion_server.web import downloads
from kion_server.web.rendering import metric_name, page
from kion_server.web.requests.visit import Asked, Visit

router = APIRouter(include_in_schema=False)
package = APIRouter(include_in_schema=False)
"""This answers at a course's own address too, so one command serves all its contests."""


def _wheel_address(visit: Visit) -> str:
    return f"{visit.course_site}/api/package/{running_wheel().file_name}"


def _file_prefix(visit: Visit) -> str:
    """A student keeps the files of several contests of a course side by side."""
    return "" if visit.course.is_lone else f"{visit.contest.name}-"


@router.get("/start")
def get_started(visit: Asked) -> Response:
    return page(
        visit,
        "start",
        wheel_address=_wheel_address(visit),
        # Windows' cmd would read the escapes in an address, such as %CD%, as variables.
        contest_address=unquote(visit.site),
        prefix=_file_prefix(visit),
    )


@router.get("/start/{notebook}.ipynb")
def notebook_file(visit: Asked, notebook: str) -> Response:
    """Open to anyone: it tells no more than the overview and the data page do."""
    if notebook not in NOTEBOOKS:
        raise HTTPException(404)
    contest = visit.contest
    content = render_notebook(
        notebook,
        contest.folder / RELEASE,
        downloads.stamp(contest),
        title=contest.title,
        metric=metric_name(contest.manifest.metric_label),
        address=visit.site,
        wheel_address=_wheel_address(visit),
    )
    file_name = quote(f"{_file_prefix(visit)}{notebook}.ipynb")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{file_name}"}
    return Response(content, media_type="application/x-ipynb+json", headers=headers)


@package.get("/api/package/{name}")
def wheel_file(name: str) -> Response:
    """Open to anyone, since pip has no account."""
    wheel = running_wheel()
    if name != wheel.file_name:
        raise NotFound(
            _("The server runs another version now. Copy the command from “Get started” again.")
        )
    return Response(wheel.content, media_type="application/octet-stream")
