"""The report's pictures of the imagery, with the detections or the heat on them."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from wildtally.counting.highlights import Highlights, View
from wildtally.counting.uncertainty import borderline
from wildtally.errors import ImageError
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, ImageFiles
from wildtally.imagery.preview import to_rgb
from wildtally.models.bundle import Card
from wildtally.reports.heat import LEAST_PEAK, heat_map_overlay
from wildtally.reports.page import Block, Circles, Gallery, Picture, total_text
from wildtally.storage.threads import map_ahead

_CLOSE_UP_PX, _WHOLE_PX = 480, 1000
# A larger scene is shown whole only from its overviews, or it would be read a second time.
_MOST_READ_PX = 25_000_000
_COLOURS = ("#ffd400", "#35e0ff", "#ff5fd2", "#7dff5a", "#ff8a3d", "#ffffff", "#b79bff", "#ff4040")
_BORDERLINE, _HEAT_OPACITY = 0.5, 0.6

Rgb = NDArray[np.uint8]


def picture_blocks(
    highlights: Highlights, rows: Collection[int], card: Card, name: Callable[[str], str]
) -> dict[str, list[Block]]:
    """By the title of their section. `name` shortens an image's path."""
    whole, crowded, doubtful = highlights.choose(rows)
    pixels = _read_close_ups([*crowded, *doubtful], card)

    def gallery(caption: str, views: Sequence[View], *, is_wide: bool = False) -> list[Block]:
        pictures = [
            _picture(view, pixels.get(view), card, highlights.threshold, name, is_wide)
            for view in views
            if is_wide or view in pixels
        ]
        legend = [
            Circles(label=kind, colour=_colour(number))
            for number, kind in enumerate(card.classes)
            if len(card.classes) > 1
            and any(view.points is not None and number in view.points.classes for view in views)
        ]
        if any(view.points is not None for view in views):
            caption += " A ring is a detection, and a broken one barely passed the threshold."
            caption += " Click to enlarge, and hold to hide the rings." * (not is_wide)
        if any(view.heat is not None for view in views):
            caption += " Animals glow, from purple to yellow where a picture has the most."
        shown = Gallery(caption=caption, pictures=pictures, legend=legend, is_wide=is_wide)
        return [shown] if pictures else []

    overview: list[Block] = []
    if whole:
        pixels |= _read_whole(whole, card)
        caption = "The image with the highest count."
        if whole not in pixels:
            caption += " The ground is shown if a scene has overviews, which `gdaladdo` adds."
        overview = gallery(caption, [whole], is_wide=True)
    what = "The fullest parts of the images" if whole else "The images"
    return {
        "Most crowded": overview + gallery(f"{what} with the highest counts.", crowded),
        "Most doubtful": gallery("Of the rest, these are the most worth checking.", doubtful),
    }


def _read_close_ups(views: Sequence[View], card: Card) -> dict[View, Rgb]:
    """An image that can no longer be read has been counted all the same, and is not shown."""
    by_image: dict[ImageFiles, list[View]] = defaultdict(list)
    for view in sorted(views, key=lambda view: view.window.row):
        by_image[view.files].append(view)

    def read(own: list[View]) -> dict[View, Rgb]:
        with suppress(ImageError), card.imagery.open(own[0].files) as image:
            windows = [view.window for view in own]
            return dict(zip(own, read_reduced(image, windows, _CLOSE_UP_PX), strict=True))
        return {}

    return {view: rgb for part in map_ahead(read, by_image.values()) for view, rgb in part.items()}


def read_reduced(image: Image, windows: Sequence[Window], least_px: int) -> list[Rgb]:
    """Windows of about one size, by a whole factor, which spares most the import of SciPy."""
    factor = max(max(windows[0].width, windows[0].height) // least_px, 1)
    view = image.resized(*image.facts.scaled_size(1 / factor))

    def reduced(box: Window) -> Window:
        width, height = (max(side // factor, 1) for side in (box.width, box.height))
        return Window(box.col // factor, box.row // factor, width, height)

    return [to_rgb(view.read(reduced(window)), image.facts.bands) for window in windows]


def _read_whole(view: View, card: Card) -> dict[View, Rgb]:
    window = view.window
    factor = max(max(window.width, window.height) // _WHOLE_PX, 1)
    with suppress(ImageError), card.imagery.open(view.files) as image:
        if factor > 1 and (small := image.overview(factor)):
            return {view: to_rgb(small.read(small.facts.extent), image.facts.bands)}
        if window.width * window.height <= _MOST_READ_PX:
            return {view: read_reduced(image, [window], _WHOLE_PX)[0]}
    return {}


def _picture(
    view: View,
    rgb: Rgb | None,
    card: Card,
    threshold: float,
    name: Callable[[str], str],
    is_wide: bool,
) -> Picture:
    window, side_px = view.window, _WHOLE_PX if is_wide else _CLOSE_UP_PX
    scale = side_px / max(window.width, window.height)
    size = math.ceil(window.width * scale), math.ceil(window.height * scale)
    photo = PIL.Image.new("RGB", size, "#46525a") if rgb is None else PIL.Image.fromarray(rgb)
    photo = photo.resize(size, PIL.Image.Resampling.BICUBIC)
    if view.heat is not None:
        glowing = heat_map_overlay(np.asarray(photo), view.heat, least_peak=LEAST_PEAK)
        # The animals under the heat are what the reader has come to see.
        photo = PIL.Image.blend(photo, PIL.Image.fromarray(glowing), _HEAT_OPACITY)
    photo.save(file := io.BytesIO(), "JPEG", quality=82)

    detail, rings = f"{total_text(view.count)} counted", []
    if (points := view.points) is not None:
        is_borderline = borderline(points.scores, threshold) > _BORDERLINE
        detail += f", {is_borderline.sum():,} borderline" * bool(is_borderline.any())
        radius = np.clip(0.25 * math.sqrt(math.prod(size) / max(len(points), 1)), 3, 11)
        circles = np.full((len(points), 3), 4 if is_wide else radius, float)
        circles[:, :2] = (points.xy - (window.col, window.row)) * scale
        rings = [
            Circles(
                colour=_colour(kind),
                style="broken" if is_broken else "ring",
                circles=circles[(points.classes == kind) & (is_borderline == is_broken)]
                .round(1)
                .tolist(),
            )
            for kind in np.unique(points.classes).tolist()
            for is_broken in (False, True)
        ]
    if not view.is_whole:
        detail += f" in {part_text(window)}"
    return Picture(
        title=name(view.files.image), detail=detail, size=size, image=file.getvalue(), marks=rings
    )


def _colour(kind: int) -> str:
    return _COLOURS[kind % len(_COLOURS)]


def part_text(window: Window) -> str:
    return f"{window.width}×{window.height} px at {window.col}, {window.row}"
