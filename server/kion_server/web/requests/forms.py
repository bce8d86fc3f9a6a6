"""The one way in which a page's form is handled.

- A second click: each form carries a random `form_id`, so a repeat gets the first answer again.
- A stale tab: a form that replaces a value carries a digest of the value that its page showed.
- A question: the page shows it, and sends the same form again with the question's digest.
"""

import hashlib
import json
from collections.abc import Callable
from datetime import datetime, timedelta

from fastapi import Response
from pydantic import BaseModel
from starlette.datastructures import FormData, UploadFile

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_server.messages.errors import Stale
from kion_server.messages.outcomes import Outcome, Question
from kion_server.storage.database import DatabaseFailure
from kion_server.web.requests.form_receipts import Receipt
from kion_server.web.requests.visit import Visit, digest

Action = Callable[[Visit], Outcome]
Page = Callable[[Visit], Response]

_DOUBLE_CLICK = timedelta(seconds=10)
"""A repeat that comes later is from the Back button, and is told that it was not run again."""


class _Answer(BaseModel):
    """All that an action leaves on its visit."""

    at: datetime
    outcome: Outcome
    secret: str
    cookie: str
    next_page: str


class _Unconfirmed(Exception):
    pass


async def handle(visit: Visit, action: Action, page: Page) -> Response:
    return await visit.in_slot("writing", lambda: respond(visit, action, page))


def respond(visit: Visit, action: Action, page: Page) -> Response:
    """Run the action at most once, and show the page with its outcome or its refusal."""
    if visit.field("form_id"):
        _run_once(visit, action)
    else:
        _run(visit, action)
    visit.forget_what_was_read()
    return visit.redirect(visit.next_page) if visit.next_page else page(visit)


def _run_once(visit: Visit, action: Action) -> None:
    receipt, now = Receipt(visit.course, _key(visit)), visit.course.now()
    with receipt.locked():
        if stored := receipt.answer():
            _repeat(visit, _Answer.model_validate_json(stored))
        elif (outcome := _run(visit, action)) and outcome.changed:
            answer = _Answer(
                at=now,
                outcome=outcome,
                secret=visit.secret,
                cookie=visit.cookie,
                next_page=visit.next_page,
            )
            receipt.record(answer.model_dump_json().encode())


def _run(visit: Visit, action: Action) -> Outcome | None:
    """After a refusal or a question, the form stays, so that the page can show what was typed."""
    visit.check_csrf(visit.field("csrf"))
    try:
        visit.outcome = action(visit)
        visit.form = FormData()
    except _Unconfirmed:
        pass
    except DatabaseFailure:
        raise
    except KionError as error:
        visit.error = error
    return visit.outcome


def _repeat(visit: Visit, answer: _Answer) -> None:
    # The first answer may have reached the browser, and replaced the cookie that the form is for.
    if visit.cookie != answer.cookie or visit.from_another_site:
        visit.check_csrf(visit.field("csrf"))
    visit.outcome, visit.secret = answer.outcome, answer.secret
    visit.cookie, visit.next_page = answer.cookie, answer.next_page
    visit.form = FormData()
    if visit.course.now() - answer.at > _DOUBLE_CLICK:
        earlier = _("This form was sent before, so it was not run again. Its answer then was:")
        visit.outcome = Outcome(f"{earlier}\n{answer.outcome.message}", changed=False)


def _key(visit: Visit) -> str:
    """The same form with other values is another request."""

    def content(value: str | UploadFile) -> str:
        if isinstance(value, str):
            return value
        checksum = hashlib.file_digest(value.file, "sha256")  # type: ignore[call-overload]
        value.file.seek(0)
        return checksum.hexdigest()

    fields = [(name, content(value)) for name, value in visit.form.multi_items()]
    return json.dumps([visit.request.url.path, visit.request.url.query, fields])


def require_current(visit: Visit, name: str, current: object, what: str) -> None:
    """Refuse a form whose page showed another value of `name` than the current one."""
    shown = visit.field(f"was-{name}")
    if shown and shown != digest(current):
        raise Stale(
            _(
                "%(what)s has changed since you opened this page, so nothing was done. "
                "Check it, and send the form again if you still want to.",
                what=what,
            )
        )


def confirm(visit: Visit, question: Question) -> None:
    """Go on only if the visitor has agreed to exactly this question."""
    if visit.field("confirmed") != digest(question):
        visit.question = question
        raise _Unconfirmed
