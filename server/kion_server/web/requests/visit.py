"""Who is asking, and what they may see."""

import hashlib
import secrets
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Literal, TypeVar

from anyio import to_thread
from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_server.accounts import accounts, teams
from kion_server.accounts.credentials import LIFETIME, Kind
from kion_server.contest import Contest, State
from kion_server.course import Course
from kion_server.messages.errors import Forbidden, NotFound, NotSignedIn
from kion_server.messages.outcomes import Outcome, Question
from kion_server.policy.rules import Phase
from kion_server.storage.schema import Account

T = TypeVar("T")
Slot = Literal["scoring", "preparing", "writing"]

CONTEST_KEY = "kion.contest"
"""Where in a request's scope a course puts the contest that the address names."""


class Visit:
    """One request. Its properties read the database, so use them outside the event loop."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.course: Course = request.app.state.course
        self._contest: Contest | None = request.scope.get(CONTEST_KEY, request.app.state.contest)
        self.course_root: str = request.scope.get("root_path", "")
        if CONTEST_KEY in request.scope:
            self.course_root = self.course_root.rpartition("/")[0]
        self.root = self.course_root + (self._contest.path if self._contest else "")
        """The path that the links of this page start with."""
        self.address = request.client.host if request.client else ""
        # Browsers share cookies between ports, where other contests may be running.
        self.cookie_name = f"kion_session{request.url.port or ''}"
        self.cookie = request.cookies.get(self.cookie_name, "")
        self.form = FormData()
        self.outcome: Outcome | None = None
        self.question: Question | None = None
        self.next_page = ""
        """Where a form leads, if not back to its own page."""
        self.secret = ""
        """A token, code or link that the page shows this once."""
        self.error: KionError | None = None

    @property
    def has_contest(self) -> bool:
        """False on the course's own pages."""
        return self._contest is not None

    @property
    def contest(self) -> Contest:
        if self._contest is None:
            raise NotFound(_("This belongs to a contest. Choose one on the home page."))
        return self._contest

    @property
    def is_api(self) -> bool:
        """In a course, this includes the API of a contest that does not exist."""
        folders = self.request.scope["path"].removeprefix(self.root).split("/")[1:-1]
        return "api" in folders[: 1 if self.has_contest else 2]

    @property
    def store(self) -> Course | Contest:
        return self._contest or self.course

    @cached_property
    def state(self) -> State:
        """With the deadline of the visitor's own team."""
        state = self.contest.state()
        return state.for_team(self.account.team) if state.extended_until and self.account else state

    @property
    def phase(self) -> Phase:
        return self.state.phase(self.contest.now())

    @property
    def token(self) -> str:
        scheme, _space, token = self.request.headers.get("authorization", "").partition(" ")
        return token.strip() if scheme.lower() == "bearer" else ""

    @cached_property
    def course_account(self) -> Account | None:
        """The row that has the password."""
        if self.token:
            return accounts.identify(self.course, Kind.TOKEN, self.token)
        return accounts.identify(self.course, Kind.SESSION, self.cookie) if self.cookie else None

    @cached_property
    def account(self) -> Account | None:
        """On a contest's pages, the row that has the team."""
        account = self.course_account
        return teams.take_part(self._contest, account) if account and self._contest else account

    def signed_in(self) -> Account:
        if self.account:
            return self.account
        if self.token:
            raise NotSignedIn(_("This token is unknown or revoked. Run `kion login` again."))
        raise NotSignedIn(_("Sign in, or send the header `Authorization: Bearer TOKEN`."))

    def writer(self) -> Account:
        """For an API call that changes something: a token, or a session with its CSRF header."""
        account = self.signed_in()
        if not self.token:
            self.check_csrf(self.request.headers.get("x-csrf-token", ""))
        return account

    def require_organiser(self) -> None:
        if not self.signed_in().organiser:
            raise Forbidden(_("This page is the organiser's."))

    def require_data_access(self) -> None:
        if not self.signed_in().organiser and self.phase is Phase.UPCOMING:
            raise Forbidden(_("The data opens when the contest starts."))

    def require_board_access(self) -> None:
        if self.state.settings.board_needs_signin:
            self.signed_in()

    def csrf_token(self) -> str:
        """Tied to the cookie. A visitor who has none gets a random one, which is no session."""
        self.cookie = self.cookie or secrets.token_hex(24)
        return hashlib.sha256(f"csrf {self.cookie}".encode()).hexdigest()

    @property
    def from_another_site(self) -> bool:
        return self.request.headers.get("sec-fetch-site") in ("cross-site", "same-site")

    def check_csrf(self, token: str) -> None:
        matches = secrets.compare_digest(token.encode(), self.csrf_token().encode())
        if self.from_another_site or not matches:
            raise Forbidden(_("This form has expired. Reload the page and try again."))

    def with_cookie(self, response: Response) -> Response:
        if self.cookie != self.request.cookies.get(self.cookie_name, ""):
            response.set_cookie(
                self.cookie_name,
                self.cookie,
                max_age=int(LIFETIME[Kind.SESSION].total_seconds()),
                path=self.course_root or "/",
                secure=self.request.url.scheme == "https",
                httponly=True,
                samesite="lax",
            )
        return response

    def redirect(self, path: str) -> Response:
        return self.with_cookie(RedirectResponse(self.root + path, status_code=303))

    def start_session(self, account: Account, path: str, cookie: str = "") -> None:
        """`cookie` is a session that was opened already."""
        accounts.sign_out(self.course, self.cookie)
        self.cookie = cookie or accounts.issue(self.course, account, Kind.SESSION)
        self.next_page = self.first_page(account, path)

    def first_page(self, account: Account, path: str) -> str:
        """Where signing in leads. `path` is one of a contest's pages."""
        return "/admin" if account.organiser else path if self.has_contest else "/"

    @property
    def site(self) -> str:
        """The address of the contest, or of the course on the course's own pages."""
        return self.course_site + self.root.removeprefix(self.course_root)

    @property
    def course_site(self) -> str:
        """The public address that the organiser gave, or else the one that this visitor used."""
        url = self.request.url
        return self.course.public_site or f"{url.scheme}://{url.netloc}{self.course_root}"

    async def in_slot(self, kind: Slot, work: Callable[[], T]) -> T:
        """Work that can be slow runs a few at a time, so that it leaves threads for the boards."""
        return await to_thread.run_sync(work, limiter=self.request.app.state.slots[kind])

    def field(self, name: str) -> str:
        value = self.form.get(name)
        return value if isinstance(value, str) else ""

    def number(self, name: str) -> int:
        text = self.field(name)
        if not (text.strip().isdecimal() and len(text) < 10):
            raise KionError(
                _("%(text)s is not a whole number of up to nine digits.", text=repr(text[:20]))
            )
        return int(text)

    def forget_what_was_read(self) -> None:
        for outdated in ("state", "account", "course_account"):
            vars(self).pop(outdated, None)


def digest(value: object) -> str:
    """Stands in a form for a value as it was shown, whatever a browser does to line ends."""
    return hashlib.sha256("\n".join(str(value).splitlines()).encode()).hexdigest()


async def _visit(request: Request) -> Visit:
    return Visit(request)


async def _posted(request: Request) -> Visit:
    visit = Visit(request)
    if visit.token:
        # Otherwise a leaked token could make others that outlive its revocation.
        raise Forbidden(_("Forms take a browser session, not an API token."))
    visit.form = await request.form(max_files=0)
    return visit


Asked = Annotated[Visit, Depends(_visit)]
Posted = Annotated[Visit, Depends(_posted)]
"""A page's form, for `forms.handle`, which checks its CSRF token."""
