"""The ground that a georeferenced survey covers, and what was counted on a part of it."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from pydantic import BaseModel

from wildtally.counting.folder import Counted, open_counted, read_summary
from wildtally.imagery.geo import Georeference, reproject
from wildtally.imagery.masks import read_area, valid_area
from wildtally.recounts.sampling import Values
from wildtally.recounts.units import Unit, read_points
from wildtally.storage.files import write_text
from wildtally.storage.formats import Stored
from wildtally.storage.paths import AnyPath

GROUND = "ground.json"
# Outlines that hold this much more than was surveyed have nodata in them.
_WITH_NODATA = 1.005
_EXACT_TO_PX = 2

Polygon = Any


class PlacedImage(BaseModel):
    place: Georeference
    area: str
    """Where it was counted, as WKT in its pixels."""

    def on_map(self, crs: str) -> Polygon:
        place, area = self.place, shapely.from_wkt(self.area)
        moved = shapely.transform(
            area, lambda xy: reproject(place.to_map(xy), source=place.crs, target=crs)
        )
        is_in_reach = np.isfinite(shapely.get_coordinates(moved)).all()
        return shapely.make_valid(moved) if is_in_reach else shapely.Polygon()

    def within(self, outline: Polygon, crs: str) -> Polygon:
        """The part of its area that lies in an outline on the map."""
        place = self.place
        inside = shapely.transform(
            outline.intersection(self.on_map(crs)),
            lambda xy: place.to_pixels(reproject(xy, source=crs, target=place.crs)),
        )
        return shapely.make_valid(inside)


class SurveyGround(Stored):
    images: list[PlacedImage]
    """In the order of the count's own."""

    @classmethod
    def load(cls, folder: AnyPath) -> Self | None:
        try:
            return cls.read(folder / GROUND, cure="delete its folder, and run `season` again")
        except FileNotFoundError:
            return None

    def outline(self, crs: str) -> Polygon:
        return shapely.union_all([image.on_map(crs) for image in self.images])

    def total_within(self, counted: Counted, inside: Sequence[Polygon]) -> float:
        """`inside` is a part of each image. A model without points is taken to count evenly."""
        if (points := read_points(counted)) is None:
            shares = self.shares(inside, range(len(inside)), [Unit("", None)] * len(inside))
            return float(shares @ counted.predicted[:, 0])
        return float(
            sum(
                shapely.intersects_xy(part, *points[image][:, :2].T).sum()
                for image, part in zip(counted.images["image"], inside, strict=True)
                if image in points
            )
        )

    def shares(
        self, inside: Sequence[Polygon], rows: Sequence[int], units: Sequence[Unit]
    ) -> Values:
        """How much of each unit lies in `inside`, by area."""
        areas = shapely.from_wkt([image.area for image in self.images])

        def share(row: int, unit: Unit) -> float:
            whole, part = areas[row], inside[row]
            if tile := unit.tile:
                box = shapely.box(tile.col, tile.row, tile.right, tile.bottom)
                whole, part = whole.intersection(box), part.intersection(box)
            return min(float(part.area / whole.area), 1) if whole.area else 0

        return np.array([share(row, unit) for row, unit in zip(rows, units, strict=True)])


def record_ground(folder: Path) -> None:
    """While the images are at hand. Nothing is written unless all of them are georeferenced."""
    if not (surveyed_m2 := read_summary(folder)["surveyed_m2"]):
        return
    counted, places, areas = Counted.load(folder), [], []
    for row, outlines in enumerate(counted.images[["mask", "labelled_area"]].to_numpy()):
        with open_counted(counted, row) as image:
            facts = image.facts
        if facts.georeference is None:
            return
        places.append(facts.georeference)
        masks = [read_area(outline, facts) for outline in outlines if outline]
        areas.append(
            reduce(shapely.intersection, masks, shapely.box(0, 0, facts.width, facts.height))
        )
    outlined_m2 = shapely.area(areas) @ np.square([place.resolution_m for place in places])
    if outlined_m2 > _WITH_NODATA * surveyed_m2:
        for row in np.flatnonzero(shapely.area(areas)).tolist():
            with open_counted(counted, row) as image:
                valid = valid_area(image, areas[row])
            areas[row] = areas[row].intersection(valid.simplify(_EXACT_TO_PX))
    images = [PlacedImage(place=p, area=area.wkt) for p, area in zip(places, areas, strict=True)]
    write_text(folder / GROUND, SurveyGround(images=images).model_dump_json())
