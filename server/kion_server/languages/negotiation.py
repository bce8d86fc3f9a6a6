"""Choose each request's language: by the switch, then by its cookie, then by the browser."""

import re

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kion_kit.support.translation import ENGLISH, using_language
from kion_server.languages.catalogues import LANGUAGE_NAMES, load_language

COOKIE = "kion_language"
_COOKIE_SECONDS = 365 * 24 * 3600
_MAX_HEADER_LENGTH = 1000
_LANGUAGE_RANGE = re.compile(r"\s*([a-z]+)[\w-]*\s*(?:;\s*q=([01](?:\.\d*)?))?\s*")


def preferred_language(accept_language: str) -> str:
    """The site's language with the highest weight in an `Accept-Language` header."""
    ranges = map(_LANGUAGE_RANGE.fullmatch, accept_language[:_MAX_HEADER_LENGTH].lower().split(","))
    weighted = [(match[1], float(match[2] or 1)) for match in ranges if match]
    offered = [(code, weight) for code, weight in weighted if code in LANGUAGE_NAMES and weight]
    return max(offered, key=lambda pair: pair[1])[0] if offered else ENGLISH.code


def is_english_only(scope: Scope) -> bool:
    """Whether this is one of the organiser's pages, which are not translated."""
    return "admin" in scope["path"].removeprefix(scope.get("root_path", "")).split("/")


class LanguageMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_english_only(scope):
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        switched = request.query_params.get("lang", "")
        code = switched if switched in LANGUAGE_NAMES else request.cookies.get(COOKIE, "")
        if code not in LANGUAGE_NAMES:
            code = preferred_language(request.headers.get("accept-language", ""))

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{COOKIE}={code}; Max-Age={_COOKIE_SECONDS}; Path=/; SameSite=Lax"
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        with using_language(load_language(code)):
            return await self.app(scope, receive, send_with_cookie if switched == code else send)
