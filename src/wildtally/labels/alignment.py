"""Brings label files into one space, in which distances between their points mean something."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pyproj import CRS, Transformer
from scipy.spatial import KDTree

from wildtally import progress
from wildtally.errors import ImageError, WildtallyError
from wildtally.imagery.files import read_facts
from wildtally.imagery.geo import Georeference, reproject
from wildtally.imagery.image import ImageFiles
from wildtally.labels.marks import Marks
from wildtally.labels.placement import OtherImagesError, image_keys, onto_images
from wildtally.storage.listing import is_file
from wildtally.study.base import Distance

# Each image has its own level on the last axis, so one pass matches all images, each apart.
AXES = ["x", "y", "z", "level"]
_LONGITUDE_LATITUDE = "EPSG:4326"
_ELSEWHERE_M = 10_000


def comparable(files: Sequence[Marks], radius: Distance) -> list[pd.DataFrame]:
    """Each file's rows with AXES in the unit of `radius`, and one name for each `image`.

    Points on the map get Earth-centred coordinates, which give true metres everywhere, also
    across zones and the 180th meridian. They share the image "" unless every file names images,
    and the files have some in common.
    """
    for marks in files:
        marks.require_one_observer()
    keys = _image_keys(files)
    files = [replace(m, rows=m.rows.assign(image=key)) for m, key in zip(files, keys, strict=True)]
    files = [_as_we_read(marks) for marks in files]
    on_map = [marks for marks in files if marks.space == "map"]
    unnamed = [marks for marks in files if (marks.rows["image"] == "").any()]

    if on_map:
        if radius.unit == "px":
            raise WildtallyError(f"{on_map[0].path} is in map coordinates: give a radius in metres")
        frames = [_on_earth(_with_crs(marks, on_map)) for marks in files]
        _require_one_place(files, frames)
    else:
        if unnamed and any(marks.rows["image"].nunique() > 1 for marks in files):
            raise WildtallyError(f"{unnamed[0].path} needs an `image` column, as the others have")
        frames = [marks.rows.assign(z=0.0) for marks in files]
        if radius.unit == "m":
            images = {image for frame in frames for image in frame["image"].unique()}
            metres = {image: _georeference(image).resolution_m for image in sorted(images)}
            for frame in frames:
                frame[["x", "y"]] = frame[["x", "y"]].mul(frame["image"].map(metres), axis=0)
    if unnamed:
        frames = [frame.assign(image="") for frame in frames]
    order = pd.Index(pd.concat([frame["image"] for frame in frames]).unique())
    return [f.assign(level=order.get_indexer(f["image"]) * 2 * radius.value) for f in frames]


def _image_keys(files: Sequence[Marks]) -> list[pd.Series]:
    try:
        return image_keys([(marks.path, marks.rows["image"]) for marks in files])
    except OtherImagesError:
        if any(marks.space == "pixels" for marks in files):
            raise
    progress.note("the files name different images, so points are matched by their place alone")
    return [pd.Series("", marks.rows.index, dtype="str") for marks in files]


def _as_we_read(marks: Marks) -> Marks:
    """A tool may have shown a photo turned or reduced, which the photo tells if it is at hand."""
    rows = marks.rows
    from_tool = rows["image"][rows["as_stored"].notna()].unique()
    at_hand = pd.Index([image for image in from_tool if is_file(image)], dtype="str")
    rows = rows.assign(file=str(marks.path), named=at_hand.get_indexer(rows["image"]))
    return replace(marks, rows=onto_images(rows, [read_facts(ImageFiles(i)) for i in at_hand]))


def _with_crs(marks: Marks, on_map: Sequence[Marks]) -> Marks:
    """A file that states no CRS takes that of the others, if they agree and it lies among them."""
    stating = [other for other in on_map if other.crs and len(other.rows)]
    if marks.space == "pixels" or marks.crs or marks.rows.empty or not stating:
        return marks
    shared = CRS(stating[0].crs)
    theirs = pd.concat([other.rows[["x", "y"]] for other in stating])
    middle = marks.rows[["x", "y"]].median()
    lies_among = ((theirs.min() <= middle) & (middle <= theirs.max())).all()
    if not lies_among or any(shared != CRS(other.crs) for other in stating):
        return marks
    progress.note(f"{marks.path.name} states no CRS; using that of the others, {shared.name}")
    return replace(marks, crs=stating[0].crs)


def _on_earth(marks: Marks) -> pd.DataFrame:
    xy = marks.rows[["x", "y"]].to_numpy(np.float64, copy=True)
    if marks.space == "pixels":
        for image, rows in marks.rows.groupby("image").indices.items():
            grid = _georeference(image)
            xy[rows] = reproject(grid.to_map(xy[rows]), source=grid.crs, target=_LONGITUDE_LATITUDE)
    elif len(xy):
        xy = reproject(xy, source=marks.known_crs(), target=_LONGITUDE_LATITUDE)
    geocentric = Transformer.from_crs("EPSG:4979", "EPSG:4978", always_xy=True)
    x, y, z = geocentric.transform(xy[:, 0], xy[:, 1], np.zeros(len(xy)))
    if (lost := marks.rows["x"].notna() & ~np.isfinite(x)).any():
        row = marks.rows["row"][lost].iloc[0]
        raise WildtallyError(f"{marks.path}, row {row} is nowhere on Earth: check the file's CRS")
    return marks.rows.assign(x=x, y=y, z=z)


def _georeference(image: str) -> Georeference:
    cure = "give the radius in pixels, such as '20 px', to compare tables of pixels"
    if not image:
        raise WildtallyError(f"a table with no `image` column has no scale in metres: {cure}")
    try:
        grid = read_facts(ImageFiles(image)).georeference
    except ImageError as error:
        raise WildtallyError(f"metres need each image's georeference ({error}): {cure}") from None
    if grid is None:
        raise WildtallyError(f"{image} is not georeferenced: {cure}")
    return grid


def _require_one_place(files: Sequence[Marks], frames: Sequence[pd.DataFrame]) -> None:
    points = [frame[["x", "y", "z"]].dropna().to_numpy() for frame in frames]
    located = [(marks.path, xyz) for marks, xyz in zip(files, points, strict=True) if len(xyz)]
    for path, xyz in located[1:]:
        gap_m = KDTree(located[0][1]).query(xyz[:: len(xyz) // 1000 + 1])[0].min()
        if gap_m > _ELSEWHERE_M:
            raise WildtallyError(
                f"{path} is {gap_m / 1000:,.0f} km from {located[0][0]}: "
                "check that they are of the same site, and the CRS of each"
            )
