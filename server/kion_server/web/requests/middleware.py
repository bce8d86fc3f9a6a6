"""What every response gets: protective headers, a line in the log, and time to be read."""

import logging
import time
from urllib.parse import quote

from anyio import move_on_after
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger("kion.requests")

LINGER_SECONDS = 10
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
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = time.perf_counter()
        closing = (
            scope["http_version"] == "1.0"
            or "close" in Headers(scope=scope).get("connection", "").lower()
        )
        unread = closing and scope["method"] == "POST"

        async def receive_noted() -> Message:
            nonlocal unread
            message = await receive()
            unread = unread and message.get("more_body", False)
            return message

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
            elif unread and not message.get("more_body"):
                # Closing on a client that is still sending resets the connection, and it would
                # never see why its upload was refused.
                await send({**message, "more_body": True})
                with move_on_after(LINGER_SECONDS):
                    while unread:
                        await receive_noted()
                message = {"type": "http.response.body"}
            await send(message)

        return await self.app(scope, receive_noted, send_enveloped)
