"""Reading a multipart body: after authentication, under the size cap, and onto the disk."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Request
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_scorer import TooLargeError
from kion_server.web.requests.visit import Visit

NO_FIXED_LIMIT = 2**62
"""For routes that read their body through `receive`, whose cap is a setting."""
_ROOM_FOR_FIELDS = 16_384


@asynccontextmanager
async def receive(visit: Visit, megabytes: int) -> AsyncIterator[FormData]:
    request = visit.request
    room = megabytes * 1_000_000 + _ROOM_FOR_FIELDS
    too_large = TooLargeError(
        _("An upload may have %(size)s MB. Compress it with gzip or zip.", size=megabytes)
    )
    if int(request.headers.get("content-length", 0)) > room:
        raise too_large

    async def counted() -> Message:
        nonlocal room
        message = await request.receive()
        room -= len(message.get("body", b""))
        if room < 0:
            raise too_large
        return message

    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise KionError(_("Send the file as multipart/form-data, in the field `file`."))
    async with Request(request.scope, counted).form(max_files=1, max_fields=8) as form:
        yield form


def file_in(form: FormData) -> UploadFile:
    file = form.get("file")
    if not isinstance(file, UploadFile):
        raise KionError(_("No file was sent. It goes in the multipart field `file`."))
    return file
