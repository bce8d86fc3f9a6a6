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
from matplotlib.ticker import MaxNLocator

COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#a16207", "#64748b")
_INK, _RULE = "#334155", "#cbd5e1"
_CSS_VARIABLES = {"#ffffff": "card", "#000000": "ink", _INK: "soft", _RULE: "axis"} | {
    colour: f"series-{number}" for number, colour in enumerate(COLOURS, 1)
}
"""In a plot, each of these colours gives way to a variable of `page.css`, which has a dark mode."""
_PHONE_INCHES = 4.4
_MAX_PHONE_LETTERS = 32
"""Labels along the x axis are slanted if together they are longer than this."""
_MAX_PHONE_COLUMNS = 4
"""On a phone, a table with more columns shows each row as a list of labelled values."""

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


def new_small_figure(height: float) -> tuple[Figure, Any]:
    """One panel that fits a phone. It is drawn once, while a wide figure needs two layouts."""
    return new_figure(width=_PHONE_INCHES, height=height)


def plot_label(text: object, width: int = 40) -> str:
    """Users' text, shortened, with nothing that matplotlib would read as markup."""
    plain = "".join(letter if letter.isprintable() else " " for letter in str(text))
    short = plain if len(plain) <= width else plain[: width - 1] + "…"
    return short.replace("$", r"\$")


def render(title: str, sections: Sequence[Section], simulated: bool = False) -> str:
    """The whole page. All text is escaped. The figures are left in their layout for a phone."""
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
    if block.get_figwidth() <= _PHONE_INCHES:
        return f'<figure class="small">{_svg(block)}</figure>'
    wide = _svg(block)
    _fit_to_phone(block)
    return f'<figure class="wide">{wide}</figure><figure class="narrow">{_svg(block)}</figure>'


def _fit_to_phone(figure: Figure) -> None:
    """Stack the panels in one column with the legend below, so that text keeps its size."""
    panels = [(axes, place) for axes in figure.axes if (place := axes.get_subplotspec())]
    if not panels:
        return
    panel_height = figure.get_figheight() / panels[0][1].get_gridspec().nrows
    column = figure.add_gridspec(len(panels), 1)
    for row, (axes, place) in enumerate(panels):
        axes.set_subplotspec(column[row])
        if not place.is_first_col():
            axes.tick_params(labelleft=True)
        if isinstance(locator := axes.xaxis.get_major_locator(), MaxNLocator):
            locator.set_params(nbins=4)
        if sum(len(label.get_text()) for label in axes.get_xticklabels()) > _MAX_PHONE_LETTERS:
            axes.tick_params(axis="x", labelrotation=45)
        for text in axes.texts:
            text.set_fontsize(7)
    legend_height = 0.0
    for legend in figure.legends:
        legend.set_loc("outside lower center")
        legend_height += 0.22 * len(legend.get_texts())
    figure.set_size_inches(_PHONE_INCHES, panel_height * len(panels) + legend_height)


def _table(frame: pl.DataFrame) -> str:
    sides = [' class="number"' if _holds_numbers(column) else "" for column in frame]

    stacked = frame.width > _MAX_PHONE_COLUMNS
    labels = [f' data-label="{escape(name)}"' if stacked else "" for name in frame.columns]

    def row(tag: str, cells: Sequence[str]) -> str:
        attributes = sides if tag == "th" else map(str.__add__, labels, sides)
        pairs = zip(attributes, cells, strict=True)
        return f"<tr>{''.join(f'<{tag}{each}>{escape(cell)}</{tag}>' for each, cell in pairs)}</tr>"

    body = "\n".join(row("td", cells) for cells in zip(*map(_cells, frame), strict=True))
    head = row("th", frame.columns)
    table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    return f'<div class="table{" stacked" if stacked else ""}">{table}</div>'


def _holds_numbers(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return column.str.contains(r"^([-+±<\d.,%×() ]|to )*$").all() and (column != "").any()
    return column.dtype.is_numeric()


def _cells(column: pl.Series) -> list[str]:
    """A column of scores or shares gets four decimals, and one of larger numbers gets two."""
    is_small = column.dtype.is_float() and (column.abs() <= 1).all()
    return [_cell(column.name, value, 4 if is_small else 2) for value in column.to_list()]


def _cell(column: str, value: object, decimals: int) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:,.{decimals}f}"
    if type(value) is int and not column.endswith("_id"):
        return f"{value:,}"
    return str(value)


def _with_css_variables(tag: re.Match[str]) -> str:
    styled = tag[0]
    for colour, variable in _CSS_VARIABLES.items():
        styled = styled.replace(f": {colour}", f": var(--{variable}, {colour})")
    return styled


def _svg(figure: Figure) -> str:
    drawing = io.StringIO()
    # Text stays text, so the browser's fonts draw any script; the salt makes the bytes repeat.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "kion"}
    with _saving, matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from font")
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(drawing, format="svg", metadata=no_metadata)
    svg = re.sub(r'<\w[^<>]* style="[^"]*"', _with_css_variables, drawing.getvalue())
    # Inside HTML, the prologue and the namespaces are not needed.
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)
