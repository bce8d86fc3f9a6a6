"""Joining, signing in, and the account with its team and tokens."""

from fastapi import APIRouter, Response

from kion_kit.errors import KionError
from kion_server import accounts, credentials, teams
from kion_server.credentials import Kind
from kion_server.errors import Forbidden
from kion_server.web.rendering import page
from kion_server.web.visit import Asked, Posted

router = APIRouter(include_in_schema=False)


@router.get("/join")
def join_page(visit: Asked) -> Response:
    return page(visit, "join")


@router.post("/join")
def join(visit: Posted) -> Response:
    with visit.showing_outcome():
        name, password, code, team = map(visit.field, ("name", "password", "code", "team"))
        account = accounts.join(visit.contest, name, password, code, team, visit.address)
        return visit.start_session(account, "/")
    return join_page(visit)


@router.get("/signin")
def sign_in_page(visit: Asked) -> Response:
    return page(visit, "signin")


@router.post("/signin")
def sign_in(visit: Posted) -> Response:
    with visit.showing_outcome():
        if token := visit.field("token").strip():
            account = accounts.check_token(visit.contest, token)
        else:
            name, password = visit.field("name"), visit.field("password")
            account = accounts.check_password(visit.contest, name, password, visit.address)
        return visit.start_session(account, "/submissions")
    return sign_in_page(visit)


@router.post("/signout")
def sign_out(visit: Posted) -> Response:
    accounts.sign_out(visit.contest, visit.cookie)
    visit.cookie = ""
    return visit.redirect("/")


@router.get("/link")
def follow_link(visit: Asked, code: str = "") -> Response:
    try:
        return visit.start_session(accounts.follow_link(visit.contest, code), "/leaderboard")
    except Forbidden:
        # Browsers fetch a pasted address ahead of time, which spends the link and signs them in.
        if visit.account is None:
            raise
        return visit.redirect("/admin" if visit.account.organiser else "/leaderboard")


@router.get("/reset")
def reset_page(visit: Asked) -> Response:
    return page(visit, "reset")


@router.post("/reset")
def reset(visit: Posted, code: str = "") -> Response:
    with visit.showing_outcome():
        password = visit.field("password")
        account = accounts.reset_password(visit.contest, code, password, visit.address)
        return visit.start_session(account, "/account")
    return reset_page(visit)


@router.get("/account")
def account_page(visit: Asked) -> Response:
    account = visit.signed_in()
    with visit.contest.database.read() as session:
        tokens = credentials.tokens(session, account)
    return page(visit, "account", tokens=tokens)


@router.post("/account")
def change_account(visit: Posted) -> Response:
    contest, account = visit.contest, visit.signed_in()
    with visit.showing_outcome():
        match visit.field("do"):
            case "rename":
                teams.rename(contest, account, visit.field("team"))
                visit.message = "Team renamed."
            case "merge":
                visit.message = (
                    f"You are now in {teams.merge(contest, account, visit.field('code'))}."
                )
            case "new-code":
                teams.replace_code(contest, account)
                visit.message = "The old team code no longer works."
            case "token":
                visit.secret = accounts.issue(contest, account, Kind.TOKEN, visit.field("label"))
                visit.message = "Copy this token now. It is not shown again."
            case "revoke":
                accounts.revoke_token(contest, account, visit.number("token"))
                visit.message = "Token revoked."
            case "password":
                old, new = visit.field("old"), visit.field("new")
                accounts.change_password(contest, account, old, new, visit.address)
                visit.cookie = accounts.issue(contest, account, Kind.SESSION)
                visit.message = "Password saved. Other browsers are signed out."
            case _:
                raise KionError("This page has no such action.")
    return account_page(visit)
