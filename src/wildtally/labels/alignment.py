"""Brings label files into one space, in which distances between their points mean something."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import CRS, Transformer
from scipy.spatial import KDTree

from wildtally import progress
from wildtally.errors import ImageError, WildtallyError
from wildtally.imagery.files import read_facts
from wildtally.imagery.formats import IMAGE_SUFFIXES
from wildtally.imagery.geo import Georeference, reproject
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.imagery.inventory import take_inventory
from wildtally.labels.ambiguity import (
    Facts,
    in_their_space,
    lie_outside,
    on_upright_images,
    require_crs,
    require_inside,
)
from wildtally.labels.checked import require_whole_images
from wildtally.labels.marks import FRACTIONS, where
from wildtally.labels.placement import ANY_IMAGE, UNKNOWN, ImageNames, before_upload
from wildtally.labels.readers.base import image_called
from wildtally.labels.repeats import without_repeats
from wildtally.labels.sources import UNKNOWN_CRS, LabelSet
from wildtally.storage.listing import is_file, resolve
from wildtally.storage.paths import AnyPath, as_path, in_s3
from wildtally.study.base import Distance

# Each image has its own level on the last axis, so one pass matches all images, each apart.
AXES = ["x", "y", "z", "level"]
_LONGITUDE_LATITUDE = "EPSG:4326"
_ELSEWHERE_M = 10_000


class OtherImagesError(WildtallyError):
    """Two files have no image in common."""


def comparable(
    sides: Sequence[LabelSet], radius: Distance, *, images: str | AnyPath | None = None
) -> list[LabelSet]:
    """The marks with AXES in the unit of `radius`, and a `target` for each image, or else -1.

    Points on the map get Earth-centred coordinates, which give true metres everywhere, also
    across zones and the 180th meridian. They are matched across images unless every file names
    images, and the files have some in common. `images` is where to look for those that they name.
    """
    for side in sides:
        require_whole_images(side.marks)
    try:
        paths, sides = _with_targets(sides, images)
    except OtherImagesError:
        if not all(side.is_on_map for side in sides):
            raise
        progress.note("the files name different images, so points are matched by their place alone")
        paths, sides = [], [side.assign(image="", named=ANY_IMAGE) for side in sides]
    facts = _facts(paths, sides, is_wanted=bool(images) or radius.unit == "m")
    sides = [in_their_space(side, facts) for side in sides]
    on_map = [side for side in sides if side.is_on_map]
    unnamed = [side for side in sides if (side.marks["named"] < 0).any()]
    if on_map and radius.unit == "px":
        raise WildtallyError(f"{on_map[0].path} is in map coordinates: give a radius in metres")
    if unnamed and not on_map and len(paths) > 1:
        raise WildtallyError(
            f"{unnamed[0].path} needs an `image` column, as the others have. If it has one by "
            "another name, give --set columns.image=NAME"
        )
    sides = [_as_we_read(side, paths, facts) for side in sides]

    if on_map:
        frames = [_on_earth(_with_crs(side, on_map), paths, facts) for side in sides]
        _require_one_place(sides, frames)
    else:
        frames = [side.marks.assign(z=0.0) for side in sides]
        for frame in frames if radius.unit == "m" else ():
            own = frame["named"][frame["x"].notna()].unique()
            metres = {named: _georeference(named, paths, facts).resolution_m for named in own}
            frame[["x", "y"]] = frame[["x", "y"]].mul(frame["named"].map(metres), axis=0)
    if unnamed:
        frames = [frame.assign(target=-1) for frame in frames]
    return [
        replace(side, marks=frame.assign(level=frame["target"] * 2 * radius.value))
        for side, frame in zip(sides, frames, strict=True)
    ]


def countable(side: LabelSet) -> LabelSet:
    """For counts, to which it does not matter where in its image a point lies."""
    require_whole_images(side.marks)
    _, (side,) = _with_targets([side], None)
    return _claimed_once(side, side.marks)


def image_keys(
    columns: Sequence[tuple[AnyPath, pd.Series]], known: Sequence[str] = ()
) -> list[pd.Series]:
    """The image column of each file, rewritten so that one image has one path in all of them."""
    paths, indices = list(known), list[dict[str, int]]()
    for file, column in columns:
        names = [name for name in column.unique() if name]
        in_full = {name.rpartition(".")[0]: name for name in names}
        located = {name: _locate(in_full.get(name, name), file) for name in names}
        on_disk = {name for name in names if is_file(located[name])}
        asked = [located[name] if name in on_disk else name for name in names]
        bases = {before_upload(path) for path in paths}
        # An earlier file may have named the same images without their extensions.
        asked = [name.rpartition(".")[0] if _stem(name) in bases else name for name in asked]
        # Two spellings of one path must not pass for two images that both claim it.
        distinct = list(dict.fromkeys(asked))
        found = dict(zip(distinct, ImageNames(paths).find(distinct, file), strict=True))
        index_of = {name: found[one] for name, one in zip(names, asked, strict=True)}
        earlier = {index for theirs in indices for index in theirs.values()}
        if names and earlier and earlier.isdisjoint(index_of.values()):
            raise OtherImagesError(
                f"{file} has no image in common with {columns[0][0]}: "
                f"it names {names[0]!r}, where the other means {paths[min(earlier)]}"
            )
        new: dict[str, int] = {}
        for name, index in index_of.items():
            if index == UNKNOWN:
                index_of[name] = new.setdefault(located[name], len(paths) + len(new))
            elif name in on_disk:
                paths[index] = located[name]
        paths += new
        indices.append(index_of)
    return [
        column.map({"": "", **{name: paths[index] for name, index in index_of.items()}})
        for (_, column), index_of in zip(columns, indices, strict=True)
    ]


def _stem(name: str) -> str:
    return before_upload(name).rpartition(".")[0]


def _locate(name: str, file: AnyPath) -> str:
    """Paths start from their file's folder, except that `count` writes them from where it ran."""
    paths = [resolve(name, file.parent), resolve(name, Path.cwd())]
    if not name.endswith(f"/{before_upload(name)}") and name != before_upload(name):
        paths.append(resolve(before_upload(name), file.parent))
    if found := next(filter(is_file, paths), None):
        return found
    is_stem = not name.lower().endswith(IMAGE_SUFFIXES)
    return str((is_stem and image_called(as_path(paths[0]))) or paths[0])


def _with_targets(
    sides: Sequence[LabelSet], images: str | AnyPath | None
) -> tuple[list[str], list[LabelSet]]:
    """The images' paths, and in each side's `named` their positions."""
    known = [str(one.path) for one in take_inventory([str(images)]).imagery] if images else []
    keys = image_keys([(as_path(side.files["file"][0]), _names(side)) for side in sides], known)
    paths = pd.Index(list(dict.fromkeys(path for key in keys for path in key.unique() if path)))
    return list(paths), [
        side.assign(named=paths.get_indexer(key)) for side, key in zip(sides, keys, strict=True)
    ]


def _names(side: LabelSet) -> pd.Series:
    """Files in several folders may each have an image of one name beside them."""
    marks = side.marks
    if len({as_path(file).parent for file in side.files["file"]}) == 1:
        return marks["image"]
    pairs = marks[["file", "image"]].drop_duplicates()
    located = [name and _locate(name, as_path(file)) for file, name in pairs.to_numpy()]
    pairs["name"] = pairs["image"].mask([bool(p) and is_file(p) for p in located], located)
    return marks[["file", "image"]].merge(pairs, how="left")["name"].set_axis(marks.index)


def _facts(paths: Sequence[str], sides: Sequence[LabelSet], *, is_wanted: bool) -> Facts:
    """Of each image that is at hand, or else the size that the first file to state one gives it."""
    columns = ["named", "frame_width", "frame_height", "shown"]
    marks = pd.concat([s.marks.loc[s.marks["x"].notna(), columns].drop_duplicates() for s in sides])
    from_tools = set(marks["named"][marks["shown"].notna()])
    facts: list[ImageFacts | None] = [None] * len(paths)
    for index, path in progress.track(enumerate(paths), "Reading images", total=len(paths)):
        # To open a photo in S3 is to fetch it, which two tables of pixels do not need.
        if is_wanted or index in from_tools or not in_s3(path):
            with suppress(ImageError):
                facts[index] = read_facts(ImageFiles(path))
    stating = marks[(marks["named"] >= 0) & (marks["frame_width"] > FRACTIONS[0])]
    for index, width, height, _ in stating[stating["frame_height"] > 0].itertuples(index=False):
        facts[index] = facts[index] or ImageFacts(int(width), int(height), (), "", None)
    return facts


def _as_we_read(side: LabelSet, paths: Sequence[str], facts: Facts) -> LabelSet:
    """A tool may have shown a photo turned or reduced, which the photo tells if it is at hand."""
    if len(paths) == 1:
        side = side.assign(named=side.marks["named"].mask(side.marks["crs"] == "", 0))
    marks = side.marks
    fractions = marks[(marks["frame_width"] == FRACTIONS[0]) & marks["x"].notna()]
    for file, named in fractions[["file", "named"]].drop_duplicates().itertuples(index=False):
        if not facts[named]:
            raise WildtallyError(
                f"{file} gives fractions of an image that is not at hand, {paths[named]}: "
                "say where the images are with --images"
            )
    marks = on_upright_images(side, facts)
    require_inside(side, marks, is_outside := lie_outside(marks, facts))
    if is_outside.any():
        progress.note(f"points of {side.path} outside their image are left out: {is_outside.sum()}")
        marks = marks.assign(x=marks["x"].mask(is_outside), y=marks["y"].mask(is_outside))
    return _claimed_once(side, marks)


def _claimed_once(side: LabelSet, marks: pd.DataFrame) -> LabelSet:
    if marks["observer"].nunique() > 1 and (marks.groupby("named")["observer"].nunique() > 1).any():
        raise WildtallyError(f"{side.path} holds several observers' points: give each a file")
    for warning in side.warnings:
        progress.note(warning)
    marks = without_repeats(side, marks.assign(target=marks["named"].clip(lower=-1)))
    return replace(side, marks=marks)


def _with_crs(side: LabelSet, on_map: Sequence[LabelSet]) -> pd.DataFrame:
    """A file that states no CRS takes that of the others, if they agree and it lies among them."""
    marks, is_lacking = side.marks, side.marks["crs"] == UNKNOWN_CRS
    if not is_lacking.any():
        return marks
    theirs = pd.concat([other.marks[["x", "y", "crs"]] for other in on_map])
    theirs = theirs[~theirs["crs"].isin(["", UNKNOWN_CRS])]
    systems, xy = [CRS(crs) for crs in theirs["crs"].unique()], theirs[["x", "y"]]
    middle = marks.loc[is_lacking, ["x", "y"]].median()
    lies_among = ((xy.min() <= middle) & (middle <= xy.max())).all()
    if not lies_among or any(system != systems[0] for system in systems):
        require_crs(marks)
    name = as_path(side.path).name
    progress.note(f"{name} states no CRS; using that of the others, {systems[0].name}")
    return marks.assign(crs=marks["crs"].mask(is_lacking, theirs["crs"].iloc[0]))


def _on_earth(marks: pd.DataFrame, paths: Sequence[str], facts: Facts) -> pd.DataFrame:
    xy = marks[["x", "y"]].to_numpy(np.float64, copy=True)
    for (crs, named), rows in marks.groupby(["crs", "named"]).indices.items():
        if not crs and not np.isnan(xy[rows]).all():
            grid = _georeference(named, paths, facts)
            crs, xy[rows] = grid.crs, grid.to_map(xy[rows])
        xy[rows] = reproject(
            xy[rows], source=crs or _LONGITUDE_LATITUDE, target=_LONGITUDE_LATITUDE
        )
    geocentric = Transformer.from_crs("EPSG:4979", "EPSG:4978", always_xy=True)
    x, y, z = geocentric.transform(xy[:, 0], xy[:, 1], np.zeros(len(xy)))
    if (lost := marks["x"].notna() & ~np.isfinite(x)).any():
        raise WildtallyError(f"{where(marks[lost].iloc[0])} is nowhere on Earth: check its CRS")
    return marks.assign(x=np.where(np.isfinite(x), x, np.nan), y=y, z=z)


def _georeference(named: int, paths: Sequence[str], facts: Facts) -> Georeference:
    cure = "give the radius in pixels, such as '20 px', to compare tables of pixels"
    if named < 0:
        raise WildtallyError(f"a table with no `image` column has no scale in metres: {cure}")
    try:
        known = facts[named]
        grid = (
            known if known and known.bands else read_facts(ImageFiles(paths[named]))
        ).georeference
    except ImageError as error:
        raise WildtallyError(
            f"metres need each image's georeference ({error}): give --images, or {cure}"
        ) from None
    if grid is None:
        raise WildtallyError(f"{paths[named]} is not georeferenced: {cure}")
    return grid


def _require_one_place(sides: Sequence[LabelSet], frames: Sequence[pd.DataFrame]) -> None:
    points = [frame[["x", "y", "z"]].dropna().to_numpy() for frame in frames]
    located = [(side.path, xyz) for side, xyz in zip(sides, points, strict=True) if len(xyz)]
    for path, xyz in located[1:]:
        gap_m = KDTree(located[0][1]).query(xyz[:: len(xyz) // 1000 + 1])[0].min()
        if gap_m > _ELSEWHERE_M:
            raise WildtallyError(
                f"{path} is {gap_m / 1000:,.0f} km from {located[0][0]}: "
                "check that they are of the same site, and the CRS of each"
            )
