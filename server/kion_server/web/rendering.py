"""Templates, and the values that every page shows."""

import secrets
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from babel.numbers import format_decimal
from fastapi import Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from kion_kit.errors import KionError
from kion_kit.support.translation import _, current_language, format_count
from kion_scorer import TooLargeError
from kion_server.entries import views
from kion_server.languages import dates
from kion_server.languages.catalogues import LANGUAGE_NAMES, translate_templates
from kion_server.languages.negotiation import is_english_only
from kion_server.messages.errors import Refusal
from kion_server.policy import rules
from kion_server.web.requests.visit import Visit, digest


@lru_cache(maxsize=64)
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


def metric_name(label: str) -> str:
    name, k = label.split("@")
    spelt = name.upper() if name in ("map", "ndcg", "mrr") else name.replace("_", " ").capitalize()
    return f"{spelt}@{k}"


def _file_size(size: int) -> str:
    units = [_("bytes"), _("kB"), _("MB"), _("GB")]
    power = min((len(str(size)) - 1) // 3, len(units) - 1)
    return f"{format_decimal(size / 1000**power, '0.#', current_language().code)} {units[power]}"


templates = Environment(
    loader=PackageLoader("kion_server.web"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
translate_templates(templates)
templates.filters.update(
    markdown=_markdown,
    time=_time,
    score=_score,
    metric=metric_name,
    digest=digest,
    thousands=format_count,
    file_size=_file_size,
    log_time=dates.format_log_time,
)
templates.globals.update(
    new_form_id=lambda: secrets.token_hex(24),
    current_language=current_language,
    format_period=dates.format_period,
)


def status_of(error: KionError) -> int:
    if isinstance(error, Refusal):
        return error.status
    return 413 if isinstance(error, TooLargeError) else 422


def _frame_values(visit: Visit) -> dict[str, Any]:
    """A course's own pages belong to no contest, so they have only a title."""
    if not visit.has_contest:
        return {"title": visit.course.settings().title or visit.course.folder.name, "team": None}
    contest, account, state = visit.contest, visit.account, visit.state
    return {
        "title": state.settings.title or contest.manifest.name,
        "team": views.own_team(contest, state, account) if account and account.team else None,
        "manifest": contest.manifest,
        "settings": state.settings,
        "scoring": state.scoring,
        "revealed_at": state.revealed_at,
        "phase": visit.phase,
        "may_change": rules.teams_may_change(visit.phase),
    }


def page(visit: Visit, name: str, /, **values: Any) -> Response:
    values.setdefault("page_query", dict(visit.request.query_params))
    html = templates.get_template(f"{name}.html").render(
        page=name,
        visit=visit,
        root=visit.root,
        account=visit.account,
        **_frame_values(visit),
        languages={} if is_english_only(visit.request.scope) else LANGUAGE_NAMES,
        **values,
    )
    return visit.with_cookie(HTMLResponse(html, status_of(visit.error) if visit.error else 200))
