"""The one HTML shell for reports: a single file that loads nothing and runs no script."""

import io
import re
import threading
import warnings
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import Any

import matplotlib
import polars as pl
from matplotlib.figure import Figure

COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#a16207", "#64748b")
_INK, _RULE = "#334155", "#cbd5e1"

Block = str | pl.DataFrame | Figure

# Saving reads matplotlib's global settings, which two threads must not swap at once.
_saving = threading.Lock()


class Section:
    """A heading over paragraphs (text), tables (frames) and plots (figures)."""

    def __init__(self, heading: str, *blocks: Block) -> None:
        self.heading = heading
        self.blocks = blocks


def new_figure(
    rows: int = 1, columns: int = 1, *, width: float = 9, height: float = 3.4, **subplots: Any
) -> tuple[Figure, Any]:
    """A figure in the house style, sized in inches, and its axes as `subplots` gives them."""
    figure = Figure(figsize=(width, height), layout="constrained")
    grid = figure.subplots(rows, columns, **subplots)
    for axes in figure.axes:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(_RULE)
        axes.tick_params(which="both", color=_RULE, labelcolor=_INK, labelsize=9)
        axes.grid(color=_RULE, alpha=0.45, linewidth=0.6)
        axes.set_axisbelow(True)
    return figure, grid


def plot_label(text: object, width: int = 40) -> str:
    """Users' text, shortened, with nothing that matplotlib would read as markup."""
    plain = "".join(letter if letter.isprintable() else " " for letter in str(text))
    short = plain if len(plain) <= width else plain[: width - 1] + "…"
    return short.replace("$", r"\$")


def render(title: str, sections: Sequence[Section], simulated: bool = False) -> str:
    """The whole page. All text is escaped."""
    style = files("kion_kit.report").joinpath("page.css").read_text(encoding="utf-8")
    banner = '<p class="simulated">Simulated data: it shows speed and format, not quality.</p>'
    links = "".join(
        f'<a href="#section-{number}">{escape(section.heading)}</a>'
        for number, section in enumerate(sections)
    )
    body = "\n".join(
        f'<section id="section-{number}"><h2>{escape(section.heading)}</h2>\n'
        + "\n".join(map(_block, section.blocks))
        + "</section>"
        for number, section in enumerate(sections)
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style></head>\n"
        f"<body><main><h1>{escape(title)}</h1>{banner if simulated else ''}<nav>{links}</nav>\n"
        f"{body}</main></body></html>\n"
    )


def _block(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    if isinstance(block, pl.DataFrame):
        return _table(block)
    return f"<figure>{_svg(block)}</figure>"


def _table(frame: pl.DataFrame) -> str:
    sides = [' class="number"' if _holds_numbers(column) else "" for column in frame]

    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(sides, cells, strict=True)
        return f"<tr>{''.join(f'<{tag}{side}>{escape(cell)}</{tag}>' for side, cell in pairs)}</tr>"

    body = "\n".join(
        row("td", [_cell(name, value) for name, value in values.items()])
        for values in frame.iter_rows(named=True)
    )
    head = row("th", frame.columns)
    return f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'


def _holds_numbers(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return column.str.contains(r"^[-+±\d.,%×() ]*$").all() and (column != "").any()
    return column.dtype.is_numeric()


def _cell(column: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 1 else f"{value:,.2f}"
    if type(value) is int and not column.endswith("_id"):
        return f"{value:,}"
    return str(value)


def _svg(figure: Figure) -> str:
    drawing = io.StringIO()
    # Text stays text, so the browser's fonts draw any script; the salt makes the bytes repeat.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "kion"}
    with _saving, matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from font")
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(drawing, format="svg", metadata=no_metadata)
    svg = drawing.getvalue()
    # Inside HTML, the prologue and the namespaces are not needed.
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)
