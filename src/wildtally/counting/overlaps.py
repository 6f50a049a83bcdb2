"""Ground that several scenes of one survey show is counted in just one of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from wildtally.errors import ImageError
from wildtally.imagery.files import is_known_to_be_plain
from wildtally.imagery.image import Image, ImageFacts, ImageFiles
from wildtally.imagery.masks import carry_over, footprint, read_area, valid_area
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.progress import track
from wildtally.storage.prefetch import fetched_ahead
from wildtally.storage.threads import map_ahead

# A scene's edge cuts animals in two, so the seam keeps this far from it where it can.
_RIM_PX = 32
_USUAL_SHARE = 0.5
# No survey takes the same frame twice. This is of the two outlines' union.
_SAME_FRAME = 0.9

Opener = Callable[[ImageFiles], Image]


@dataclass(frozen=True)
class Scene:
    row: int
    files: ImageFiles
    facts: ImageFacts
    area: Any
    """Its frame within its mask, in its pixels."""

    @property
    def rank(self) -> tuple[float, str, str]:
        """The finer scene comes first."""
        assert self.facts.georeference
        resolution_m = float(f"{self.facts.georeference.resolution_m:.2g}")
        return resolution_m, self.files.image, self.files.mask or ""


@dataclass(frozen=True)
class Overlap:
    scene: Scene
    ceded: Any
    """The part of the scene, in its pixels, that other scenes count."""
    repeats: Scene | None = None
    """A scene of the same frame, which is taken for another visit."""

    @property
    def own_area(self) -> Any:
        return self.scene.area - self.ceded

    @property
    def warning(self) -> str:
        """Neighbours share a strip. Scenes that share most of their ground may be two visits."""
        if self.repeats:
            return (
                f"it has the frame of {Path(self.repeats.files.image).name}, so it is taken for "
                "another visit, and the total holds both; in an image table, `survey` says which"
            )
        if (share := self.ceded.area / self.scene.area.area) < _USUAL_SHARE:
            return ""
        return (
            f"{share:.0%} of its ground is counted in other scenes; if it is from another visit, "
            "give it its own `season` or `survey` in an image table, or count it apart"
        )

    def save(self, path: Path) -> None:
        """As a polygon file of all that is not ceded. A border keeps it from being empty."""
        import pyogrio.raw

        facts, place = self.scene.facts, self.scene.facts.georeference
        assert place
        kept = shapely.box(-2, -2, facts.width + 2, facts.height + 2) - self.ceded
        parts = shapely.get_parts(shapely.transform(kept, place.to_map))
        path.parent.mkdir(exist_ok=True)
        pyogrio.raw.write(
            path, shapely.to_wkb(parts), [], [], geometry_type="Unknown", crs=place.crs
        )


def find_overlaps(images: pd.DataFrame, open_image: Opener) -> dict[int, Overlap]:
    """By row of the image table. Scenes are of one survey if site, season and survey agree."""
    overlaps = {}
    for (_, *visit), survey in images.groupby(PLACE_COLUMNS):
        if len(survey) == 1:
            continue
        rows = (
            row for row in survey.itertuples() if row.pan or not is_known_to_be_plain(row.image)
        )
        fetched = fetched_ahead(rows, lambda row: [row.image, row.pan, row.mask])
        found = map_ahead(lambda row: _scene(row, open_image), fetched)
        scenes = sorted(filter(None, found), key=lambda scene: scene.rank)
        neighbours = _neighbours(scenes)
        for own, others in track(neighbours.items(), "Sharing out ground", total=len(neighbours)):
            scene, near = scenes[own], [scenes[other] for other in others]
            repeats = [other for other in near if not any(visit) and _same_frame(scene, other)]
            ceded = _ceded(scene, [other for other in near if other not in repeats], open_image)
            if repeats or ceded.area >= 1:
                overlaps[scene.row] = Overlap(scene, ceded, next(iter(repeats), None))
    return overlaps


def _same_frame(scene: Scene, other: Scene) -> bool:
    theirs = carry_over(other.area, other.facts, scene.facts)
    return bool((scene.area & theirs).area > _SAME_FRAME * (scene.area | theirs).area)


def _scene(row: Any, open_image: Opener) -> Scene | None:
    files = ImageFiles(row.image, row.pan or None, row.mask or None)
    with suppress(ImageError), open_image(files) as image:  # Counting reports the fault.
        if image.facts.georeference:
            frame = shapely.box(0, 0, image.facts.width, image.facts.height)
            area = frame & read_area(row.mask, image.facts) if row.mask else frame
            return Scene(row.Index, files, image.facts, area)
    return None


def _neighbours(scenes: list[Scene]) -> dict[int, list[int]]:
    if len(scenes) < 2:
        return {}
    place = scenes[0].facts.georeference
    assert place
    outlines = np.array([footprint(scene.facts, place.crs) for scene in scenes], object)
    one, other = shapely.STRtree(outlines).query(outlines, "intersects")
    return dict(pd.Series(other[one != other]).groupby(one[one != other]).agg(list))


def _ceded(scene: Scene, others: list[Scene], open_image: Opener) -> Any:
    """Ground goes to the first scene that shows it away from its rim, or else to the first."""
    certain, unless_inner = [], []
    for other in others:
        theirs = other.area & carry_over(scene.area, scene.facts, other.facts)
        if theirs.buffer(-0.25).is_empty:  # Tiles that only touch.
            continue
        with suppress(ImageError):  # A damaged scene will fail, and so takes nothing.
            shown, inner = (
                carry_over(area & other.area, other.facts, scene.facts)
                for area in _shown(other, theirs, open_image)
            )
            certain.append(inner if other.rank < scene.rank else None)
            unless_inner.append(shown if other.rank < scene.rank else inner)
    doubtful = shapely.union_all(unless_inner) & scene.area
    if doubtful.area:
        with suppress(ImageError):
            doubtful -= _shown(scene, doubtful, open_image)[1]
    # Reprojection leaves slivers, which hold the centre of no pixel.
    ceded = shapely.union_all([*certain, doubtful]).buffer(0.01, join_style="mitre")
    return ceded & scene.area


def _shown(scene: Scene, around: Any, open_image: Opener) -> tuple[Any, Any]:
    """Near `around`: where the scene holds data, and that less its rim."""
    with open_image(scene.files) as image:
        shown = valid_area(image, around.buffer(2 * _RIM_PX, join_style="bevel"))
    return shown, shown.buffer(-_RIM_PX, join_style="mitre")
