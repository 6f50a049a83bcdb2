"""Ground that several scenes of one survey show is counted in just one of them.

Where scenes overlap and that cannot be done safely, they are refused.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from wildtally.counting.visits import Visits
from wildtally.datasets.catalog import files_of_row
from wildtally.errors import ImageError
from wildtally.imagery.files import is_known_to_be_plain
from wildtally.imagery.image import Image, ImageFacts, ImageFiles
from wildtally.imagery.likeness import same_picture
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
# Tiles that only touch seem to share this much: in pixels across, and where their place is rough,
# as a share of their area.
_SLIVER_PX, _ROUGH_SLIVER = 2, 0.005

Opener = Callable[[ImageFiles], Image]


_NOTHING = shapely.Polygon()


@dataclass(frozen=True, eq=False)
class Scene:
    row: int
    files: ImageFiles
    facts: ImageFacts
    """A rough place stands as its `georeference` too."""
    area: Any
    """Its frame within its mask, in its pixels."""

    @property
    def rank(self) -> tuple[float, str, str]:
        """The finer scene comes first."""
        assert self.facts.georeference
        resolution_m = float(f"{self.facts.georeference.resolution_m:.2g}")
        return resolution_m, self.files.image, self.files.mask or ""


Neighbours = dict[Scene, list[Scene]]


@dataclass(frozen=True)
class Overlap:
    scene: Scene
    ceded: Any
    """The part of the scene, in its pixels, that other scenes count."""
    refusal: str = ""
    """Why it cannot be counted with the others."""

    @property
    def own_area(self) -> Any:
        return self.scene.area - self.ceded

    @property
    def warning(self) -> str:
        """Neighbours share a strip. Scenes that share most of their ground may be two visits."""
        if (share := self.ceded.area / max(self.scene.area.area, 1)) < _USUAL_SHARE:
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
    overlaps: dict[int, Overlap] = {}
    for (_, season, survey), rows in images.groupby(PLACE_COLUMNS):
        if len(rows) == 1:
            continue
        unknown = (r for r in rows.itertuples() if r.pan or not is_known_to_be_plain(r.image))
        fetched = fetched_ahead(unknown, lambda row: [row.image, row.pan, row.mask])
        found = map_ahead(lambda row: _scene(row, open_image), fetched)
        scenes = sorted(filter(None, found), key=lambda scene: scene.rank)
        on_map = [scene for scene in scenes if _crs(scene)]
        neighbours = _neighbours(on_map, _crs(on_map[0])) if on_map else {}
        refusals = dict(_badly_placed(scenes, neighbours))
        if not survey:
            refusals = _repeat_visits(neighbours, open_image, in_one_season=bool(season)) | refusals
        overlaps |= {s.row: Overlap(s, _NOTHING) for s in _beside_their_masks(neighbours)}
        overlaps |= {s.row: Overlap(s, _NOTHING, why) for s, why in refusals.items()}
        for scene, near in track(neighbours.items(), "Sharing out ground", total=len(neighbours)):
            if scene in refusals or scene.facts.rough_place:
                continue
            others = [o for o in near if o not in refusals and not o.facts.rough_place]
            if (ceded := _ceded(scene, others, open_image)).area >= 1:
                overlaps[scene.row] = Overlap(scene, ceded)
    return overlaps


def _scene(row: Any, open_image: Opener) -> Scene | None:
    files = files_of_row(row)
    with suppress(ImageError), open_image(files) as image:  # Counting reports the fault.
        facts = image.facts
        if place := facts.georeference or facts.rough_place:
            frame = shapely.box(0, 0, facts.width, facts.height)
            area = frame & read_area(row.mask, facts) if row.mask else frame
            return Scene(row.Index, files, replace(facts, georeference=place), area)
    return None


def _crs(scene: Scene) -> str:
    assert scene.facts.georeference
    return scene.facts.georeference.crs


def _neighbours(scenes: list[Scene], crs: str) -> Neighbours:
    """Of each scene that has any, those whose frames meet its own."""
    outlines = np.array([footprint(scene.facts, crs) for scene in scenes], object)
    neighbours: Neighbours = {}
    for one, other in sorted(shapely.STRtree(outlines).query(outlines, "intersects").T.tolist()):
        if one != other:
            neighbours.setdefault(scenes[one], []).append(scenes[other])
    return neighbours


def _shared(scene: Scene, other: Scene) -> Any:
    """In the first one's pixels, and empty for tiles that only touch."""
    shared = scene.area & carry_over(other.area, other.facts, scene.facts)
    return _NOTHING if shared.buffer(-_SLIVER_PX / 2).is_empty else shared


def _badly_placed(scenes: list[Scene], neighbours: Neighbours) -> Iterator[tuple[Scene, str]]:
    """Scenes that overlap another, and whose place is too unsure to share out the ground."""
    for scene, near in neighbours.items():
        for other in near if scene.facts.rough_place else ():
            if _shared(scene, other).area > _ROUGH_SLIVER * min(scene.area.area, other.area.area):
                reason = (
                    f"{scene.files.image} overlaps {other.files.image}, and its RPCs or control "
                    "points place it too roughly to count their shared ground once: rectify it "
                    "with `gdalwarp`, or give each its own `survey` in an image table"
                )
                yield scene, reason
    if all(map(_crs, scenes)):
        return
    # One of a product's tiles may have lost its CRS, so all are compared by their bare numbers.
    bare = {_without_crs(scene): scene for scene in scenes}
    for scene, near in _neighbours(list(bare), "").items():
        for other in () if _crs(bare[scene]) else near:
            if not (_shared(scene, other).is_empty or all(map(_is_at_origin, (scene, other)))):
                reason = (
                    f"{scene.files.image} has no CRS, and its coordinates overlap those of "
                    f"{other.files.image}: give it one with a .prj or `gdal_edit -a_srs`, or, if "
                    "they show different ground, give each its own `survey` in an image table"
                )
                yield bare[scene], reason


def _without_crs(scene: Scene) -> Scene:
    assert scene.facts.georeference
    place = replace(scene.facts.georeference, crs="")
    return replace(scene, facts=replace(scene.facts, georeference=place))


def _is_at_origin(scene: Scene) -> bool:
    """Software gives pictures that lie nowhere a grid with a left corner at zero."""
    assert scene.facts.georeference
    col, row = scene.facts.georeference.to_pixels(np.zeros((1, 2)))[0]
    return bool(abs(col) <= 1 and min(abs(row), abs(row - scene.facts.height)) <= 1)


def _repeat_visits(
    neighbours: Neighbours, open_image: Opener, *, in_one_season: bool
) -> dict[Scene, str]:
    """Merging these would lose animals that moved, and adding them would count the rest twice."""
    visits, refusals = Visits(), dict[Scene, str]()
    for scene, near in neighbours.items():
        for other in near:
            if scene in refusals or (shared := _shared(scene, other)).is_empty:
                continue
            paths = scene.files.image, other.files.image
            when = visits.difference(*paths, in_one_season=in_one_season)
            is_repeat = not in_one_season and paths[0] != paths[1] and _is_retaken(scene, other)
            least = 0 if when else _USUAL_SHARE
            if (when or is_repeat) and _shown_by_both(scene, other, shared, open_image) > least:
                for one, another in [(scene, other), (other, scene)]:
                    refusals[one] = (
                        f"{one.files.image} shows the same ground as {another.files.image}, and "
                        f"they look like two visits ({when or 'they have the same frame'}). Count "
                        "them apart, or list them in an image table: with a different `season` "
                        "or `survey` each counts in full, and with the same `survey` shared "
                        "ground counts once"
                    )
    return refusals


def _is_retaken(scene: Scene, other: Scene) -> bool:
    """The same frame, and not the same picture saved again."""
    theirs = carry_over(other.area, other.facts, scene.facts)
    same_frame = (scene.area & theirs).area > _SAME_FRAME * (scene.area | theirs).area
    return bool(same_frame) and not same_picture(scene.files, other.files)


def _shown_by_both(scene: Scene, other: Scene, shared: Any, open_image: Opener) -> float:
    """Of the data that the emptier one holds in `shared`. Strips may be padded to one frame."""
    with suppress(ImageError):  # A damaged scene will fail by itself.
        ours = _shown(scene, shared, open_image)[0] & shared
        theirs = _shown(other, carry_over(shared, scene.facts, other.facts), open_image)[0]
        theirs = carry_over(theirs, other.facts, scene.facts) & shared
        both = (ours & theirs).buffer(-_SLIVER_PX / 2)
        return float(both.area / max(min(ours.area, theirs.area), 1))
    return 0


def _beside_their_masks(neighbours: Neighbours) -> list[Scene]:
    """Tiles that their mask misses, but that join up with one that the same mask covers."""
    reached = {scene for scene in neighbours if scene.files.mask and scene.area.area >= 1}
    waiting, beside = list(reached), []
    while waiting:
        scene = waiting.pop()
        for other in neighbours[scene]:
            if other.files.mask == scene.files.mask and other not in reached:
                reached.add(other)
                waiting.append(other)
                beside.append(other)
    return beside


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
