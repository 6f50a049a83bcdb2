"""What an audit can draw for a recount, and the stored plan of what it drew."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import shapely
from pydantic import Field

from wildtally.counting.folder import (
    AUDIT,
    COUNTS,
    DETECTIONS,
    DISTINCT,
    DRIFT,
    Counted,
    open_counted,
)
from wildtally.datasets.inspection import NOWHERE
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFacts
from wildtally.imagery.masks import area_mask
from wildtally.progress import track
from wildtally.recounts.sampling import AuditSample, Mask, Values, draw
from wildtally.storage.digests import digest_of
from wildtally.storage.files import write_text
from wildtally.storage.formats import Stored
from wildtally.storage.listing import resolve
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import read_table
from wildtally.storage.transfers import on_disk

TILE_PX = 512
LEAST_TILE_PX = 64
_TILES_WORTH_CUTTING = 4
_DRIFTED_SHARE = 0.25


@dataclass(frozen=True)
class Unit:
    image_key: str
    tile: Window | None

    @property
    def key(self) -> str:
        return f"{self.image_key}-{self.tile.col}-{self.tile.row}" if self.tile else self.image_key

    def random_number(self, seed: int, model_digest: str) -> float:
        """Uniform on (0, 1], and the same whatever other units there are.

        Each model has numbers of its own, or it might be audited on the recounts it learnt from.
        """
        return (int(digest_of(seed, model_digest, self.key)[:13], 16) + 1) / 2**52


@dataclass(frozen=True)
class TileGrid:
    """Where an image is cut, in its pixels."""

    step: float
    col: float = 0
    row: float = 0

    def tiles(self, extent: Window) -> list[Window]:
        """
        >>> [tile.width for tile in TileGrid(100, col=-30).tiles(Window(0, 0, 250, 50))]
        [70, 100, 80]
        """

        def spans(start: float, length: int) -> list[tuple[int, int]]:
            inner = np.arange(start % self.step, length, self.step).round().astype(int)
            return list(pairwise(sorted({0, *inner.tolist(), length})))

        return [
            Window(left, top, right - left, bottom - top)
            for top, bottom in spans(self.row, extent.height)
            for left, right in spans(self.col, extent.width)
        ]


def list_units(
    counted: Counted, grid_of: Callable[[ImageFacts], TileGrid], *, known: Collection[str]
) -> Iterator[Unit]:
    """The units of each image that is not `known`. A regressor's photo stays whole."""
    for row, key in enumerate(counted.image_keys):
        facts = counted.inspections[row].facts
        assert facts is not None
        if key in known or counted.inspections[row].area == NOWHERE:
            continue
        grid = grid_of(facts)
        is_large = facts.width * facts.height > _TILES_WORTH_CUTTING * grid.step**2
        if is_large and (counted.has_points or facts.georeference):
            yield from (Unit(key, tile) for tile in _surveyed_tiles(counted, row, grid))
        else:
            yield Unit(key, None)


def _surveyed_tiles(counted: Counted, row: int, grid: TileGrid) -> Iterator[Window]:
    """Nobody should be sent to recount a tile that is all nodata, or outside the mask."""
    area = shapely.from_wkt(counted.inspections[row].area or None)
    with open_counted(counted, row) as image:
        tiles = grid.tiles(image.facts.extent)
        for tile in track(tiles, "Cutting into tiles", total=len(tiles)):
            inside = np.True_ if area is None else area_mask(area, tile)
            if inside.any() and image.may_hold_nodata:
                inside = inside & image.read(tile).valid_mask
            if inside.any():
                yield tile


def read_drifted(folder: AnyPath) -> dict[str, list[Window]]:
    """The regions that a count flagged, by image."""
    regions: dict[str, list[Window]] = {}
    if (folder / DRIFT).is_file():
        boxes = read_table(folder / DRIFT, expected=["image", "x"]).rows
        for image, *box in boxes[["image", "x", "y", "width", "height"]].itertuples(index=False):
            regions.setdefault(image, []).append(Window(*map(int, box)))
    return regions


def drifted_units(counted: Counted, units: Sequence[Unit], rows: Sequence[int]) -> Mask:
    """A whole image that the count flagged, or a tile that lies in good part in flagged regions."""
    flags = read_table(counted.folder / COUNTS, expected=["image", "count"]).rows
    flags = flags[flags["drift"] != ""] if "drift" in flags else flags[:0]
    flagged = {resolve(image, counted.folder) for image in flags["image"]}
    regions = read_drifted(counted.folder)

    def is_drifted(tile: Window | None, image: str) -> bool:
        if tile is None:
            return image in flagged
        shared = (tile.intersection(region) for region in regions.get(image, ()))
        area = sum(part.width * part.height for part in shared)
        return area >= _DRIFTED_SHARE * tile.width * tile.height

    images = counted.images["image"].to_numpy()[list(rows)]
    return np.array([is_drifted(u.tile, i) for u, i in zip(units, images, strict=True)], bool)


def predict_units(counted: Counted, units: Sequence[Unit], rows: Sequence[int]) -> Values:
    """Each unit's share of the counts of its image, which is at one of `rows`.

    Tiles share by their detections. A regressor has none, so its tiles share by area.
    """
    predicted = counted.predicted[rows]
    tiles = pd.DataFrame(
        {"row_of_image": row, **vars(unit.tile), "position": position}
        for position, (unit, row) in enumerate(zip(units, rows, strict=True))
        if unit.tile
    )
    if tiles.empty:
        return predicted
    points = read_points(counted)
    for row, own in tiles.groupby("row_of_image"):
        if points is None:
            areas = (own["width"] * own["height"]).to_numpy()
            predicted[own["position"]] *= (areas / areas.sum())[:, None]
        else:
            found = points.get(counted.images["image"][row], np.empty((0, 3)))
            predicted[own["position"]] = _points_by_tile(found, own, len(counted.classes))
    return predicted


def read_points(counted: Counted) -> dict[str, Values] | None:
    """x, y and the number of the class, by image."""
    if not counted.has_points:
        return None
    text = {"image": "category", "class": "category"}
    wanted = {"x", "y", DISTINCT, *text}
    with on_disk(counted.folder / DETECTIONS) as file:
        points = pd.read_csv(
            file, usecols=lambda name: name in wanted, dtype=text, keep_default_na=False
        )
    if DISTINCT in points:
        points = points[points.pop(DISTINCT) == 1]
    points["class"] = points["class"].cat.set_categories(counted.classes).cat.codes
    # One scene may have been counted under two masks that overlap.
    by_image = points.drop_duplicates().groupby("image")
    return {image: own[["x", "y", "class"]].to_numpy() for image, own in by_image}


def _points_by_tile(points: Values, tiles: pd.DataFrame, classes: int) -> Values:
    corners, cells = [], []
    for axis, (start, length) in enumerate([("col", "width"), ("row", "height")]):
        edges = np.union1d(tiles[start], tiles[start] + tiles[length])
        corners.append(np.searchsorted(edges, tiles[start], "right"))
        cells.append(np.searchsorted(edges, points[:, axis], "right"))
    tile = pd.MultiIndex.from_arrays(corners).get_indexer(pd.MultiIndex.from_arrays(cells))
    kinds = [np.True_, *(points[:, 2] == kind for kind in range(classes))]
    counts = [np.bincount(tile[(tile >= 0) & kind], minlength=len(tiles)) for kind in kinds]
    return np.column_stack(counts).astype(float)


PLAN = Path(AUDIT, "plan.json")


@dataclass(frozen=True)
class Entry:
    unit: Unit
    predicted: dict[str, float]
    """By column of counts.csv, when the unit entered the audit."""
    size: float
    random_number: float
    probability: float = 0.0
    stratum: int = 0
    ground: str = ""
    """In a series, the key of the first unit that lay on the same ground."""
    centre: tuple[float, float] | None = None
    """In a series, where that ground is."""


@dataclass(frozen=True)
class CutOut:
    name: str
    """What the sheet calls the unit."""
    file: str
    pictures: tuple[str, ...]
    """The digests of the image and of the cut-out, under which a model may have trained on it."""


class AuditPlan(Stored):
    format: int = 2
    """The first had no strata, and its sizes were √(prediction + ½)."""
    seed: int
    tile_px: int
    model_uri: str
    model_digest: str
    n: int = 0
    count_digest: str = ""
    image_keys: list[str] = Field([], description="Of that count's images, in its order.")
    entries: list[Entry] = Field([])
    decodes: bool = Field(True, description="Earlier audits did, and keep those keys.")
    cut_outs: dict[str, CutOut] = Field({}, description="By unit: drawn now, or ever recounted.")

    @classmethod
    def load(cls, folder: AnyPath) -> Self | None:
        try:
            return cls.read(folder / PLAN, cure="restore it from a copy")
        except FileNotFoundError:
            return None

    def save(self, folder: AnyPath) -> None:
        write_text(folder / PLAN, self.model_dump_json())

    def keyed(self, counted: Counted) -> Counted:
        """The count, with its images known as they are here."""
        return replace(counted, decodes=True) if self.decodes else counted

    def sample(self) -> AuditSample:
        sizes, numbers = np.transpose([(entry.size, entry.random_number) for entry in self.entries])
        return draw(sizes, np.array([entry.stratum for entry in self.entries]), numbers, self.n)

    def drawn(self) -> list[Entry]:
        return [self.entries[index] for index in self.sample().drawn]

    def drawn_cut_outs(self) -> list[CutOut]:
        return [self.cut_outs[entry.unit.key] for entry in self.drawn()]

    def sheet_names(self) -> list[str]:
        return [cut_out.name for cut_out in self.cut_outs.values()]
