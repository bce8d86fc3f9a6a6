"""The "Get started" page, and the wheel that it offers."""

from urllib.parse import unquote

from fastapi import APIRouter, Response

from kion_kit.support.translation import _
from kion_server.guide.wheel import running_wheel
from kion_server.messages.errors import NotFound
from kion_server.web.rendering import page
from kion_server.web.requests.visit import Asked

router = APIRouter(include_in_schema=False)
package = APIRouter(include_in_schema=False)
"""This answers at a course's own address too, so one command serves all its contests."""


@router.get("/start")
def get_started(visit: Asked) -> Response:
    return page(
        visit,
        "start",
        wheel_address=f"{visit.course_site}/api/package/{running_wheel().file_name}",
        # Windows' cmd would read the escapes in an address, such as %CD%, as variables.
        contest_address=unquote(visit.site),
    )


@package.get("/api/package/{name}")
def wheel_file(name: str) -> Response:
    """Open to anyone, since pip has no account."""
    wheel = running_wheel()
    if name != wheel.file_name:
        raise NotFound(
            _("The server runs another version now. Copy the command from “Get started” again.")
        )
    return Response(wheel.content, media_type="application/octet-stream")
