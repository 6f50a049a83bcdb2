"""A flight for people to look at: a rough mosaic with its animals, and its layers for a GIS."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import shapely
from numpy.typing import NDArray
from PIL import ImageDraw, ImageFont

from wildtally.counting.flights import BY_TAGS, Mosaic, Share
from wildtally.counting.writers import write_polygons
from wildtally.errors import ImageError
from wildtally.imagery.geo import Points
from wildtally.imagery.preview import thumbnail
from wildtally.models.bundle import Imagery
from wildtally.reports.page import Block, Figure, Text, counted, total_text
from wildtally.storage.threads import map_ahead


def write_layers(path: Path, mosaics: Sequence[Mosaic]) -> None:
    """Call it once the detections are written: the layers join theirs."""
    on_map = [mosaic for mosaic in mosaics if mosaic.crs]
    shares = [share for mosaic in on_map for share in mosaic.shares.values()]
    fields = {
        "image": np.array([share.image for share in shares], object),
        "count": np.array([share.tally.count for share in shares]),
        "distinct": np.array([share.counts.sum() for share in shares]),
        "placed": np.array([share.placed for share in shares], object),
    }
    write_polygons(path, "photos", [(share.footprint, share.crs) for share in shares], fields)
    gaps = [(gap, mosaic.crs) for mosaic in on_map for gap in mosaic.gaps]
    write_polygons(path, "gaps", gaps, {"area_m2": np.array([gap.area for gap, _ in gaps])})


def gap_figures(mosaics: Sequence[Mosaic]) -> dict[str, float | None]:
    gaps = [gap.area if mosaic.crs else math.nan for mosaic in mosaics for gap in mosaic.gaps]
    return {"gaps": len(gaps), "gaps_m2": None if math.isnan(sum(gaps)) else round(sum(gaps), 2)}


_MOST_SHOWN = 6


def flight_blocks(summary: Any, mosaics: Sequence[Mosaic], imagery: Imagery) -> list[Block]:
    if not mosaics:
        return []
    overlap = summary["overlap"]
    text = (
        f"The images' own counts add up to {total_text(summary['sum_over_images'])}. Each piece of "
        f"ground is counted in the photo whose centre is nearest, which leaves "
        f"{total_text(summary['total'])}. {counted(overlap['linked'], 'photo')} could be linked by "
        "what they show."
    )
    if overlap["placed_by_tags"]:
        text += (
            f" {total_text(overlap['count_by_tags'])} of the total rest on "
            f"{counted(overlap['placed_by_tags'], 'photo')} that only GPS and the camera's tags "
            "could place, which is less exact."
        )
    groups = sorted((one for one in mosaics if len(one.shares) > 1), key=lambda m: -len(m.shares))
    if len(groups) > _MOST_SHOWN:
        text += f" The {_MOST_SHOWN} largest of {len(groups):,} groups of photos are shown."
    figures = [
        Figure(
            name=f"flight-{number}",
            caption=_caption(mosaic),
            image=_draw(mosaic, imagery, max(len(mosaic.shares) / len(groups[0].shares), 0.1)),
        )
        for number, mosaic in enumerate(groups[:_MOST_SHOWN], start=1)
    ]
    return [Text(text=text), *figures]


def _caption(mosaic: Mosaic) -> str:
    shares = list(mosaic.shares.values())
    covered, missed = sum(one.ground.area for one in shares), sum(gap.area for gap in mosaic.gaps)
    total = total_text(sum(float(share.counts.sum()) for share in shares))
    name = " ".join(filter(None, mosaic.survey))
    caption = f"{name}: " * bool(name) + f"{total} in {counted(len(shares), 'photo')}"
    caption += f" of {covered:,.0f} m², with north at the top" if mosaic.crs else ", not on a map"
    is_points = shares[0].is_distinct is not None
    caption += ". A ring is an animal." if is_points else ". Animals glow red."
    if any(share.placed == BY_TAGS for share in shares):
        caption += " Ground that was placed by tags is outlined in blue."
    if not mosaic.gaps:
        return f"{caption} There is no gap between the photos."
    return (
        f"{caption} Pink is ground between them that none shows: {counted(len(mosaic.gaps), 'gap')}"
        f", or {missed / (covered + missed):.1%} of the whole. Its animals are not in the total."
    )


_WIDTH_PX, _HEIGHT_PX, _BORDER_PX = 1200, 900, 24
_GAP, _TAGGED, _ANIMAL, _PLAIN = (255, 105, 180), (0, 110, 255), (255, 30, 0), (190, 190, 190)
# Each has to be decoded again, and of more than these hardly anything would be seen.
_MOST_PICTURED = 500
_MANY_ANIMALS = 2000


@dataclass(frozen=True)
class _Sheet:
    """Where on the drawing the ground lies."""

    corner: Points
    scale: float
    size: tuple[int, int]

    @classmethod
    def around(cls, shapes: Sequence[Any], room: float) -> "_Sheet":
        left, bottom, right, top = shapely.total_bounds(shapes).tolist()
        scale = min(_WIDTH_PX / (right - left), _HEIGHT_PX / (top - bottom)) * math.sqrt(room)
        width, height = (
            round(side * scale) + 2 * _BORDER_PX for side in (right - left, top - bottom)
        )
        return cls(np.array([left, top]), scale, (width, height))

    def to_sheet(self, ground: Points) -> Points:
        return np.asarray((ground - self.corner) * (self.scale, -self.scale) + _BORDER_PX)

    def to_ground(self, xy: Points) -> Points:
        return np.asarray((xy - _BORDER_PX) / (self.scale, -self.scale) + self.corner)

    def outlines(self, shape: Any) -> list[list[float]]:
        rings = shapely.get_exterior_ring(shapely.get_parts(shape))
        corners = [shapely.get_coordinates(ring) for ring in rings]
        return [self.to_sheet(ring).ravel().tolist() for ring in corners if len(ring)]


def _draw(mosaic: Mosaic, imagery: Imagery, room: float) -> bytes:
    """`room` is the share of the full area that the drawing may take."""
    from scipy.ndimage import map_coordinates

    shares = [share for share in mosaic.shares.values() if not share.ground.is_empty]
    sheet = _Sheet.around([share.footprint for share in shares], room)
    canvas = np.full((*sheet.size[::-1], 3), 255, np.uint8)
    hottest = max(
        (float(s.tally.heat.max()) for s in shares if s.tally.heat is not None), default=0
    )

    def piece(share: Share) -> tuple[Any, Any]:
        low, high = np.sort(sheet.to_sheet(np.reshape(share.ground.bounds, (2, 2))), axis=0)
        rows, cols = np.mgrid[int(low[1]) : int(high[1]) + 1, int(low[0]) : int(high[0]) + 1]
        ground = sheet.to_ground(np.stack([cols, rows], axis=-1) + 0.5)
        is_own = shapely.contains_xy(share.ground, ground[..., 0], ground[..., 1])
        places = share.camera.to_pixels(ground[is_own]) / share.camera.size
        colours = np.full((len(places), 3), _PLAIN, np.float32)
        if len(shares) <= _MOST_PICTURED:
            longest_px = math.ceil(2 * abs(share.camera.reach) * sheet.scale)
            with suppress(ImageError), imagery.open(share.tally.target.files) as image:
                colours[:] = _at(thumbnail(image, longest_px), places)
        if share.tally.heat is not None and hottest > 0:
            cells = (places * share.tally.heat.shape[::-1] - 0.5).T[::-1]
            heat = map_coordinates(
                share.tally.heat / np.float32(hottest), cells, order=1, mode="nearest"
            )
            colours += (_ANIMAL - colours) * heat[:, None] ** 1.5
        return (rows[is_own], cols[is_own]), colours

    for where, colours in map_ahead(piece, shares):
        canvas[where] = colours
    picture = PIL.Image.fromarray(canvas)
    _annotate(ImageDraw.Draw(picture), mosaic, sheet)
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def _at(values: NDArray[Any], places: Points) -> NDArray[Any]:
    """`places` are shares of the width and the height."""
    sides = np.array(values.shape[1::-1])
    cols, rows = (places * sides).astype(int).clip(0, sides - 1).T
    return np.asarray(values[rows, cols])


def _annotate(pen: ImageDraw.ImageDraw, mosaic: Mosaic, sheet: _Sheet) -> None:
    animals = [np.empty((0, 2))]
    for share in mosaic.shares.values():
        for ring in sheet.outlines(share.ground) if share.placed == BY_TAGS else ():
            pen.line(ring, _TAGGED, 2)
        if share.tally.detections is not None:
            animals.append(share.to_map(share.tally.detections.xy[share.is_distinct]))
    for gap in mosaic.gaps:
        for ring in sheet.outlines(gap):
            pen.polygon(ring, _GAP)
    places = sheet.to_sheet(np.vstack(animals))
    radius_px = 6 if len(places) < _MANY_ANIMALS else 2
    for place in np.unique(places.round(), axis=0).tolist():
        pen.circle(place, radius_px, outline=_ANIMAL, width=2)
    if mosaic.crs:
        length_m = 10 ** math.floor(math.log10(sheet.size[0] / 2 / sheet.scale))
        end, y = _BORDER_PX + length_m * sheet.scale, sheet.size[1] - _BORDER_PX / 2
        pen.line([_BORDER_PX, y, end, y], "black", 3)
        pen.text((end + 6, y), f"{length_m:g} m", "black", ImageFont.load_default(16), "lm")
