"""What every response gets: protective headers, and one line in the log."""

import logging
import time
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger("kion.requests")

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "no-referrer",
    "cache-control": "private, no-cache",
}


class Envelope:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def send_enveloped(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
                # Links carry their secret in the query, so only the path is logged.
                log.info(
                    "%s %s %s %d %.0f ms",
                    quote((scope.get("client") or "-")[0], safe=":"),
                    scope["method"],
                    quote(scope["path"], errors="replace"),
                    message["status"],
                    1000 * (time.perf_counter() - started),
                )
            await send(message)

        await self.app(scope, receive, send_enveloped)
