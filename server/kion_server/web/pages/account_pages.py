"""Joining, signing in, and the account with its team and tokens."""

from fastapi import APIRouter, Response

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_server.accounts import accounts, credentials, teams
from kion_server.accounts.credentials import Kind
from kion_server.messages.errors import Forbidden
from kion_server.messages.outcomes import Outcome
from kion_server.web.rendering import page
from kion_server.web.requests import forms
from kion_server.web.requests.visit import Asked, Posted, Visit

router = APIRouter(include_in_schema=False)


@router.get("/join")
def join_page(visit: Asked) -> Response:
    if visit.account and not visit.error:
        return visit.redirect("/account")
    return page(visit, "join", open_signup=visit.course.settings().open_signup)


@router.post("/join")
async def join(visit: Posted) -> Response:
    return await forms.handle(visit, _join, join_page)


def _join(visit: Visit) -> Outcome:
    if visit.account:
        raise KionError(
            _("You are signed in as %(name)s, and need no second account.", name=visit.account.name)
        )
    name, password, code, team = map(visit.field, ("name", "password", "code", "team"))
    account = accounts.join(visit.course, name, password, code, team, visit.address)
    visit.start_session(account, "/")
    return Outcome()


@router.get("/signin")
def sign_in_page(visit: Asked) -> Response:
    return page(visit, "signin")


@router.post("/signin")
async def sign_in(visit: Posted) -> Response:
    return await forms.handle(visit, _sign_in, sign_in_page)


def _sign_in(visit: Visit) -> Outcome:
    if token := visit.field("token").strip():
        account, cookie = accounts.open_session_with_token(visit.course, token)
        visit.start_session(account, "/submissions", cookie)
    else:
        name, password = visit.field("name"), visit.field("password")
        account = accounts.check_password(visit.course, name, password, visit.address)
        visit.start_session(account, "/submissions")
    return Outcome()


@router.post("/signout")
async def sign_out(visit: Posted) -> Response:
    return await forms.handle(visit, _sign_out, account_page)


def _sign_out(visit: Visit) -> Outcome:
    was_signed_in = visit.account is not None
    accounts.sign_out(visit.course, visit.cookie)
    visit.cookie, visit.next_page = "", "/"
    return Outcome(changed=was_signed_in)


@router.get("/link")
async def follow_link(visit: Asked, code: str = "") -> Response:
    return await visit.in_slot("writing", lambda: _follow_link(visit, code))


def _follow_link(visit: Visit, code: str) -> Response:
    try:
        visit.start_session(accounts.follow_link(visit.course, code), "/leaderboard")
    except Forbidden:
        # Browsers fetch a pasted address ahead of time, which spends the link and signs them in.
        if visit.account is None:
            raise
        return visit.redirect(visit.first_page(visit.account, "/leaderboard"))
    return visit.redirect(visit.next_page)


@router.get("/reset")
def reset_page(visit: Asked) -> Response:
    with visit.course.database.read() as session:
        code = visit.request.query_params.get("code", "")
        accounts.link_holder(visit.course, session, Kind.RESET_LINK, code)
    return page(visit, "reset")


@router.post("/reset")
async def reset(visit: Posted) -> Response:
    return await forms.handle(visit, _reset, reset_page)


def _reset(visit: Visit) -> Outcome:
    code, password = visit.request.query_params.get("code", ""), visit.field("password")
    account = accounts.reset_password(visit.course, code, password, visit.address)
    visit.start_session(account, "/account")
    return Outcome()


@router.get("/account")
def account_page(visit: Asked) -> Response:
    if visit.outcome and visit.account is None:
        # The visitor has revoked the token that opened this session.
        return sign_in_page(visit)
    account = visit.signed_in()
    with visit.course.database.read() as session:
        tokens = credentials.tokens(session, account)
    return page(visit, "account", tokens=tokens)


@router.post("/account")
async def change_account(visit: Posted) -> Response:
    return await forms.handle(visit, _change_account, account_page)


def _change_account(visit: Visit) -> Outcome:
    course, account = visit.course, visit.signed_in()
    if team := account.team:
        forms.require_current(visit, "team", team.name, _("Your team or its name"))
        forms.require_current(visit, "code", team.join_code, _("Your team's code"))
    match visit.field("do"):
        case "rename":
            return teams.rename(visit.contest, account, visit.field("team"))
        case "merge":
            return teams.merge(visit.contest, account, visit.field("code"))
        case "new-code":
            teams.replace_code(visit.contest, account)
            return Outcome(_("The old team code no longer works."))
        case "token":
            visit.secret = accounts.issue(course, account, Kind.TOKEN, visit.field("label"))
            return Outcome(_("Copy this token now. It is not shown again."))
        case "revoke":
            return accounts.revoke_token(course, account, visit.number("token"))
        case "password":
            old, new = visit.field("old"), visit.field("new")
            accounts.change_password(course, account, old, new, visit.address)
            visit.cookie = accounts.issue(course, account, Kind.SESSION)
            return Outcome(_("Password saved. Other browsers are signed out."))
    raise KionError(_("This page has no such action."))
