"""The look that all figures share, and galleries of pictures."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from wildtally.reports.heat import heat_map_overlay, positive_part
from wildtally.reports.page import Figure, named

INK, GREY, PALE = "#1d2a32", "#7d8b94", "#e3e8eb"
# These stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PINK = "#0f6b8a", "#e08a00", "#009e73", "#cc79a7"

# Every figure has the page's width, so that lettering is one size throughout.
WIDTH_IN = 9.5
# As many as fit on a printed page.
SITES_IN_A_FIGURE = 12

_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "figure.constrained_layout.hspace": 0.05,
    "figure.constrained_layout.wspace": 0.06,
    "font.size": 9.5,
    "grid.color": PALE,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "savefig.dpi": 150,
    "text.color": INK,
    # A file or a site may have dollar signs in its name.
    "text.parse_math": False,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Decorates each function that draws. The user's own matplotlib settings play no part."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the tables have it right.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def panels(count: int, *, columns: int, row_height_in: float) -> tuple[Canvas, list[Axes]]:
    rows = max(1, -(-count // columns))
    canvas = Canvas(figsize=(WIDTH_IN, rows * row_height_in), layout="constrained")
    grid = canvas.add_gridspec(rows, columns)
    return canvas, [canvas.add_subplot(grid[index]) for index in range(count)]


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label y = 0, 1, ... with `names`, from the top down."""
    axes.set_yticks(range(len(names)), [shortened(named(name), 28) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def shortened(text: str, width: int) -> str:
    """One line of at most `width` characters. Names differ at their ends, so the middle goes.

    >>> shortened("4MSL0119-100_png.rf.a1592d0a381bbe98.jpg", 21)
    '4MSL0119-100_p…98.jpg'
    """
    line = " ".join(text.split())
    tail = (width - 1) // 3
    return line if len(line) <= width else f"{line[: width - 1 - tail]}…{line[-tail:]}"


def wrapped(text: str, width: int) -> str:
    """At most three lines of `width` characters, with over-long words shortened."""
    fitting = [" ".join(shortened(word, width) for word in row.split()) for row in text.split("\n")]
    lines = [line for row in fitting for line in textwrap.wrap(row, width, break_on_hyphens=False)]
    return "\n".join([*lines[:2], shortened(" ".join(lines[2:]), width)]).strip()


def to_figure(canvas: Canvas, name: str, caption: str, *, photographic: bool = False) -> Figure:
    file = io.BytesIO()
    if photographic:
        # Full colour resolution keeps thin coloured marks legible.
        canvas.savefig(file, format="jpeg", pil_kwargs={"quality": 80, "subsampling": 0})
    else:
        canvas.savefig(file, format="png")
    return Figure(name=name, caption=caption, image=file.getvalue())


_THUMBNAIL_PX = 480
_CHARACTERS_AN_INCH = 13
_LINE_IN = 0.15

# Shape tells the marks apart as well as colour, and a dark edge shows them on any ground.
_LABEL: dict[str, Any] = {"marker": "o", "markersize": 9, "color": "#35e0ff"}
_DETECTION: dict[str, Any] = {"marker": "x", "markersize": 5, "color": "#ffb000"}
_FOCUS: dict[str, Any] = {"marker": "s", "markersize": 22, "color": "white"}


@dataclass(frozen=True)
class HeatMapItem:
    title: str
    rgb: NDArray[np.uint8]
    heat: NDArray[np.floating]  # Covers the whole picture, on a grid of any size.


@dataclass(frozen=True)
class HeatMapPair:
    titles: tuple[str, str, str]  # Of the picture, and of each map.
    rgb: NDArray[np.uint8]
    heats: tuple[NDArray[np.floating], NDArray[np.floating]]


@dataclass(frozen=True)
class Crop:
    """Points are x, y in pixels of `rgb`. Those outside it are not drawn."""

    title: str
    rgb: NDArray[np.uint8]
    truth: ArrayLike
    detections: ArrayLike
    focus: ArrayLike  # The miss or false alarm that the crop is about.


@house_style()
def heat_map_gallery(name: str, caption: str, items: Sequence[HeatMapItem]) -> Figure:
    """Each image beside its heat map. A key to the colours is added to `caption`."""
    hottest = max((float(positive_part(item.heat).max()) for item in items), default=0.0)
    pairs = [_side_by_side(item, least_peak=hottest / 4) for item in items]
    canvas, _ = _sheet([item.title for item in items], pairs, columns=2)
    key = "In the right half of each pair, yellow adds most to the count and purple a little."
    return to_figure(canvas, name, f"{caption} {key}" if items else caption, photographic=True)


@house_style()
def heat_map_comparison(name: str, caption: str, items: Sequence[HeatMapPair]) -> Figure:
    """A row for each image: itself, and two models' heat maps on one scale."""
    pictures = []
    for item in items:
        peak = max(float(positive_part(heat).max()) for heat in item.heats)
        pictures += [
            item.rgb,
            *(heat_map_overlay(item.rgb, h, least_peak=peak) for h in item.heats),
        ]
    canvas, _ = _sheet([title for item in items for title in item.titles], pictures, columns=3)
    key = "Yellow adds most to the count and purple a little, on one scale in each row."
    return to_figure(canvas, name, f"{caption} {key}", photographic=True)


@house_style()
def crop_gallery(name: str, caption: str, items: Sequence[Crop]) -> Figure:
    """Close-ups with their labels and detections. A key to the marks is added to `caption`."""
    canvas, grid = _sheet([item.title for item in items], [item.rgb for item in items], columns=4)
    for axes, item in zip(grid, items, strict=True):
        for xy, style in [
            (item.truth, _LABEL),
            (item.detections, _DETECTION),
            (item.focus, _FOCUS),
        ]:
            x, y = np.reshape(xy, (-1, 2)).T
            edge = [withStroke(linewidth=2.4, foreground="#000000a0")]
            axes.plot(x, y, linestyle="", fillstyle="none", mew=1.2, path_effects=edge, **style)
    key = (
        "Blue rings are labels and orange crosses are detections. The white square is the case "
        "in question."
    )
    return to_figure(canvas, name, f"{caption} {key}" if items else caption, photographic=True)


def _side_by_side(item: HeatMapItem, *, least_peak: float) -> NDArray[np.uint8]:
    photo = Image.fromarray(item.rgb)
    photo.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    rgb = np.asarray(photo)
    gap = np.full((photo.height, max(1, photo.width // 80), 3), 255, np.uint8)
    return np.hstack([rgb, gap, heat_map_overlay(rgb, item.heat, least_peak=least_peak)])


def _sheet(
    titles: Sequence[str], pictures: Sequence[NDArray[np.uint8]], *, columns: int
) -> tuple[Canvas, list[Axes]]:
    width_in = WIDTH_IN / columns - 0.15
    headings = [wrapped(title, int(width_in * _CHARACTERS_AN_INCH)) for title in titles]
    lines = max((heading.count("\n") + 1 for heading in headings), default=1)
    tallest = max((picture.shape[0] / picture.shape[1] for picture in pictures), default=0)
    height_in = width_in * min(tallest, 1) + lines * _LINE_IN + 0.2
    canvas, grid = panels(len(pictures), columns=columns, row_height_in=height_in)
    for axes, heading, picture in zip(grid, headings, pictures, strict=True):
        axes.imshow(picture, extent=(0, picture.shape[1], picture.shape[0], 0))
        axes.set_title(heading, fontsize=8.5, fontweight="normal", pad=4)
        axes.set_autoscale_on(False)
        axes.set_anchor("SW")
        axes.set_axis_off()
    if not pictures:
        canvas.text(0, 0.5, "There are none to show.", color=GREY, va="center")
    return canvas, grid
