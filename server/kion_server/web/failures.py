"""Every failure as a message: JSON for the API, a page for the rest."""

import errno
import logging
import math
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_server.messages.errors import NotSignedIn, TooMany
from kion_server.storage.database import DatabaseFailure
from kion_server.web.rendering import page, status_of, templates
from kion_server.web.requests.visit import Visit

log = logging.getLogger("kion.server")


def _answer(
    request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    visit = Visit(request)
    if visit.is_api:
        return JSONResponse({"detail": detail}, status, headers)
    if status == 401:
        return visit.redirect("/signin")
    if status >= 500:
        # The usual frame reads the database, which may be what failed.
        html = templates.get_template("outage.html").render(root=visit.root, detail=detail)
        return HTMLResponse(html, status)
    response = page(visit, "error", detail=detail)
    response.status_code = status
    response.headers.update(headers or {})
    return response


def _refused(request: Request, error: KionError) -> Response:
    headers, detail = {}, str(error)
    if isinstance(error, NotSignedIn):
        headers["WWW-Authenticate"] = "Bearer"
        # Only a page's own script sends this header, and its reader has no use for a token.
        if "x-csrf-token" in request.headers:
            detail = _("Your session has ended. Reload the page and sign in again.")
    if isinstance(error, TooMany) and error.retry_after:
        headers["Retry-After"] = str(math.ceil(error.retry_after))
    return _answer(request, status_of(error), detail, headers)


def _storage_failed(request: Request, error: Exception) -> Response:
    log.error("%s", error)
    code = getattr(error, "errno", None)
    if code in (errno.ENOSPC, errno.EDQUOT) or (isinstance(error, DatabaseFailure) and error.full):
        detail = _("The server's disk is full, and no attempt was used. Tell the organiser.")
        return _answer(request, 507, detail)
    detail = _(
        "The server's storage failed. Trying again is safe; if it lasts, tell the organiser."
    )
    return _answer(request, 503, detail)


def _malformed(request: Request, error: RequestValidationError) -> Response:
    if not Visit(request).is_api:
        name = error.errors()[0]["loc"][-1]
        detail = _("This address has a wrong value for “%(name)s”. Check the link.", name=name)
        return _answer(request, 422, detail)
    # The input is not echoed: it may be a password.
    problems = [f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors()[:5]]
    return _answer(request, 422, "; ".join(problems))


def _http(request: Request, error: HTTPException) -> Response:
    for_pages = {
        404: _("There is no page at this address."),
        405: _("This address cannot be opened in this way. Use the site's links and buttons."),
        413: _("The form is too large. Shorten what you typed."),
    }
    detail = error.detail
    if not Visit(request).is_api:
        detail = for_pages.get(error.status_code, detail)
    return _answer(request, error.status_code, detail, error.headers)


def _cut_off(request: Request, error: ClientDisconnect) -> Response:
    return Response(status_code=400)


def explain_failures(app: FastAPI) -> None:
    app.exception_handler(KionError)(_refused)
    app.exception_handler(DatabaseFailure)(_storage_failed)
    app.exception_handler(OSError)(_storage_failed)
    app.exception_handler(RequestValidationError)(_malformed)
    app.exception_handler(HTTPException)(_http)
    app.exception_handler(ClientDisconnect)(_cut_off)
