"""Templates, and the values that every page shows."""

import secrets
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from fastapi import Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from kion_kit.errors import KionError
from kion_scorer import TooLargeError
from kion_server import rules
from kion_server.entries import views
from kion_server.errors import Refusal
from kion_server.web.visit import Visit, digest


@lru_cache(maxsize=1)
def _markdown(text: str) -> Markup:
    # This preset escapes raw HTML and drops links that run scripts.
    return Markup(MarkdownIt("js-default").render(text))


def _time(instant: datetime, style: str = "short") -> Markup:
    """In UTC; the page's script rewrites it in the reader's zone, in the given style."""
    utc = instant.astimezone(UTC)
    tag = Markup('<time datetime="{}" data-style="{}">{}</time>')
    return tag.format(utc.isoformat(timespec="seconds"), style, f"{utc:%Y-%m-%d %H:%M} UTC")


def _score(value: float | None, decimals: int) -> str:
    return "–" if value is None else f"{value:.{decimals}f}"


def _metric(label: str) -> str:
    name, _, k = label.partition("@")
    spelt = name.upper() if name in ("map", "ndcg", "mrr") else name.replace("_", " ").capitalize()
    return f"{spelt}@{k}"


templates = Environment(
    loader=PackageLoader("kion_server.web"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(
    markdown=_markdown, time=_time, score=_score, metric=_metric, digest=digest
)
templates.globals.update(new_form_id=lambda: secrets.token_hex(24))


def status_of(error: KionError) -> int:
    if isinstance(error, Refusal):
        return error.status
    return 413 if isinstance(error, TooLargeError) else 422


def page(visit: Visit, name: str, /, **values: Any) -> Response:
    account, state = visit.account, visit.state
    team = views.own_team(visit.contest, state, account) if account and account.team else None
    html = templates.get_template(f"{name}.html").render(
        page=name,
        visit=visit,
        root=visit.root,
        account=account,
        team=team,
        title=state.settings.title or visit.contest.manifest.name,
        manifest=visit.contest.manifest,
        settings=state.settings,
        scoring=state.scoring,
        revealed_at=state.revealed_at,
        phase=visit.phase,
        may_change=rules.teams_may_change(visit.phase),
        **values,
    )
    return visit.with_cookie(HTMLResponse(html, status_of(visit.error) if visit.error else 200))
