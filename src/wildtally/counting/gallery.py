"""The report's pictures of the imagery, with the detections or the heat on them."""

import io
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np
import PIL.Image

from wildtally.counting.highlights import Highlights, View
from wildtally.counting.previews import CLOSE_UP_PX, WHOLE_PX, Preview, Previews, Rgb
from wildtally.counting.uncertainty import borderline
from wildtally.imagery.geo import Window
from wildtally.models.bundle import Card
from wildtally.reports.heat import LEAST_PEAK, heat_map_overlay
from wildtally.reports.page import Block, Circles, Gallery, Picture, total_text

_COLOURS = ("#ffd400", "#35e0ff", "#ff5fd2", "#7dff5a", "#ff8a3d", "#ffffff", "#b79bff", "#ff4040")
_BORDERLINE, _HEAT_OPACITY = 0.5, 0.6


def picture_blocks(
    highlights: Highlights,
    previews: Previews,
    rows: Collection[int],
    card: Card,
    name: Callable[[str], str],
) -> dict[str, list[Block]]:
    """By the title of their section. `name` shortens an image's path."""
    whole, crowded, doubtful = highlights.choose(rows)
    wanted = {whole: Preview.whole(whole)} if whole else {}
    wanted |= {view: Preview.close_up(view) for view in crowded + doubtful}
    read = previews.read([*wanted.values()])
    pixels = {view: read[one] for view, one in wanted.items() if one in read}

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
        caption = "The image with the highest count."
        if whole not in pixels:
            caption += " The ground is shown if a scene has overviews, which `gdaladdo` adds."
        overview = gallery(caption, [whole], is_wide=True)
    what = "The fullest parts of the images" if whole else "The images"
    return {
        "Most crowded": overview + gallery(f"{what} with the highest counts.", crowded),
        "Most doubtful": gallery("Of the rest, these are the most worth checking.", doubtful),
    }


def _picture(
    view: View,
    rgb: Rgb | None,
    card: Card,
    threshold: float,
    name: Callable[[str], str],
    is_wide: bool,
) -> Picture:
    window, side_px = view.window, WHOLE_PX if is_wide else CLOSE_UP_PX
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
