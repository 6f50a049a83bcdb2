"""Labels that can be read in two ways. Each is read as the user has said, or else refused.

A study, `score` and `observers` all pass their marks through here. The marks have in `named` the
position of their image in `facts`, or a negative number, and a fact is None where it is not known.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFacts
from wildtally.imagery.masks import footprint
from wildtally.labels.marks import AS_STORED, EITHER, FRACTIONS, PIXELS, ambiguous, where
from wildtally.labels.matching import spacing
from wildtally.labels.readers.vectors import can_hold, parse_crs
from wildtally.labels.sources import UNKNOWN_CRS, LabelSet

Facts = Sequence[ImageFacts | None]

_DEGREES = "EPSG:4326"
# No two animals are this close in pixels, and in degrees it is 5 km.
_LEAST_SPACING_PX = 0.05
# Coordinates beyond any image that we know of, and beyond any image at all.
_LARGE_PX, _HUGE_PX = 1e5, 1e6

# By EXIF orientation: whether x and y change places, and then whether each is mirrored.
_TURNS = np.zeros((9, 3), bool)
_TURNS[[5, 6, 7, 8], 0] = _TURNS[[2, 3, 6, 7], 1] = _TURNS[[3, 4, 7, 8], 2] = True
_SHAPE_TOLERANCE = 0.01

# A click this near the edge is a slip of the hand, and says nothing about the others.
_EDGE_PX = 2
# How many points must lie outside, and what share: in an image, a file, or all files of a source.
_MANY_OUTSIDE = [(["origin", "named"], 3, 0.25), (["origin"], 2, 0.1), (["path"], 3, 0.1)]


def in_their_space(labels: LabelSet, facts: Facts) -> LabelSet:
    """Give a `crs` to the marks of tables that hold degrees or metres, not pixels."""
    files, marks = labels.files, labels.marks
    tables = files.index[(files["space"] == "unstated") & (files["crs"] != PIXELS)]
    points = marks.loc[marks["origin"].isin(tables) & marks["x"].notna(), ["x", "y", "origin"]]
    xy = points[["x", "y"]]
    by_file = points.assign(reach=xy.abs().max(axis=1), is_fine=(xy.round(2) != xy).any(axis=1))
    traits = by_file.groupby("origin").agg(
        most=("reach", "max"), usual=("reach", "median"), is_fine=("is_fine", "any")
    )
    traits["may_be_degrees"] = (traits["most"] <= 360) & traits["is_fine"]
    traits = traits.join(files[["file", "crs"]])
    is_odd = traits["may_be_degrees"] | (traits["most"] < 1) | (traits["usual"] > _LARGE_PX)

    known = [image for image in facts if image]
    largest_px = max((max(image.width, image.height, _LARGE_PX) for image in known), default=0)
    lies_on_images, on_map = _ground_test(known), {}
    for table in traits[is_odd | (traits["crs"] != "")].itertuples():
        rows, given = marks.loc[points.index[points["origin"] == table.Index]], table.crs
        is_metres = table.usual > (largest_px or (_LARGE_PX if given else _HUGE_PX))
        on_ground = table.may_be_degrees and lies_on_images(rows, _DEGREES)
        is_degrees = on_ground or (table.may_be_degrees and _are_huddled(rows))
        if given and lies_on_images(rows, given):
            on_map[table.Index] = given
        elif given and (is_metres or is_degrees):
            if not can_hold(given, rows) or is_degrees != parse_crs(given).is_geographic:
                raise WildtallyError(
                    f"the coordinates in {table.file} cannot be in {given}: name its own CRS, and "
                    "see that x is the longitude or easting"
                )
            on_map[table.Index] = given
        elif len(rows) > 2 and 0 < table.most < 1 and not on_ground:
            raise WildtallyError(
                f"every coordinate in {table.file} is below 1: give pixels, not fractions of the "
                "image"
            )
        elif is_degrees or is_metres:
            raise _on_map_or_not(rows.iloc[0], known, is_degrees=is_degrees)
    if not on_map:
        return labels
    crs = marks["crs"].mask(marks["origin"].isin(on_map), labels.setting("crs", marks))
    space = files["space"].mask(files.index.isin(list(on_map)), "map")
    return replace(labels, files=files.assign(space=space), marks=marks.assign(crs=crs))


def require_crs(marks: pd.DataFrame) -> None:
    if len(lacking := marks["file"][marks["crs"] == UNKNOWN_CRS]):
        raise ambiguous(
            f"{lacking.iloc[0]} does not state its coordinate system",
            {"crs=EPSG:32724": "with the code of its own"},
            otherwise="give a shapefile its .prj file",
        )


def on_upright_images(labels: LabelSet, facts: Facts) -> pd.DataFrame:
    """The marks, undoing a tool's ignoring of EXIF and its working on a smaller or larger copy."""
    marks = labels.marks
    width, height, orientation = _measures(marks, facts).T
    is_altered = (orientation > 1) | ((marks["frame_width"] > 0) & (orientation > 0))
    chosen = (is_altered & (marks["crs"] == "") & marks["x"].notna()).to_numpy()
    if not chosen.any():
        return marks
    part, size = marks[chosen], np.column_stack([width, height])[chosen]
    frame = part[["frame_width", "frame_height"]].to_numpy()
    is_fraction = (frame == FRACTIONS).all(axis=1)
    is_stated = (frame > 0).all(axis=1)

    turns = _TURNS[orientation[chosen].astype(int)]
    turns &= _were_unturned(labels, part, size, turns)[:, None]
    xy, extent, frame = (
        np.where(turns[:, :1], pair[:, ::-1], pair)
        for pair in (part[["x", "y"]].to_numpy(), part[["width", "height"]].to_numpy(), frame)
    )
    scale = size / np.where(is_stated[:, None], frame, size)
    misfit = ~is_fraction & (np.abs(scale[:, 0] / scale[:, 1] - 1) > _SHAPE_TOLERANCE)
    if misfit.any():
        mark, (across, down) = part[misfit].iloc[0], size[misfit][0]
        raise WildtallyError(
            f"{where(mark)}: made on an image of {mark['frame_width']:g} × "
            f"{mark['frame_height']:g} pixels, but {mark['image']} is {across:g} × {down:g}; "
            "give the images that were labelled, as a study's `images` or with --images"
        )
    marks = marks.copy()
    marks.loc[part.index, ["x", "y"]] = np.where(turns[:, 1:], size - xy * scale, xy * scale)
    marks.loc[part.index, ["width", "height"]] = extent * scale
    return marks


def lie_outside(marks: pd.DataFrame, facts: Facts) -> pd.Series:
    """Which marks in pixels are clearly beyond the edge of their image."""
    measures, xy = _measures(marks, facts), marks[["x", "y"]].to_numpy()
    beyond = ((xy < -_EDGE_PX) | (xy > measures[:, :2] + _EDGE_PX)).any(axis=1)
    return (marks["crs"] == "") & (measures[:, 2] > 0) & beyond


def require_inside(labels: LabelSet, marks: pd.DataFrame, is_outside: pd.Series) -> None:
    """Where many points miss their image, those that hit it are unlikely to be on animals."""
    if not is_outside.any():
        return
    marks = marks[(marks["named"] >= 0) & marks["x"].notna()]
    marks = marks[labels.setting("outside", marks) != "drop"]
    marks = marks.assign(is_outside=is_outside, path=labels.setting("path", marks))
    for keys, least, share in _MANY_OUTSIDE:
        groups = marks.groupby(keys)["is_outside"]
        n, among = groups.transform("sum"), groups.transform("size")
        if (many := marks["is_outside"] & (n >= least) & (n > share * among)).any():
            mark = marks.loc[first := many.idxmax()]
            raise ambiguous(
                f"{where(mark)}: ({mark['x']:.9g}, {mark['y']:.9g}) is outside {mark['image']}, "
                f"as are {n[first]:,} of the {among[first]:,} points with it. They may have been "
                "made on a larger copy, or x and y may have changed places",
                {"outside=drop": "if the rest are right"},
                otherwise="give the images that were labelled, or name x and y with `columns`",
            )


def _were_unturned(
    labels: LabelSet, marks: pd.DataFrame, size: NDArray[np.float64], turns: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """For each mark, whether its tool showed the photo as it is stored."""
    frame, xy = marks[["frame_width", "frame_height"]].to_numpy(), marks[["x", "y"]].to_numpy()
    is_sideways, shown = turns[:, 0], marks["shown"].to_numpy()
    # The size that a file states tells, if turning changes it.
    agreement = np.nan_to_num(np.diff(frame) * np.diff(size)).ravel() * is_sideways

    # A table is upright, unless its points fit only the photo as it is stored.
    fit = pd.DataFrame({"upright": (xy <= size + _EDGE_PX).all(axis=1)}, marks.index)
    fit["stored"] = is_sideways & (xy <= size[:, ::-1] + _EDGE_PX).all(axis=1)
    fit = fit.groupby([marks["origin"], marks["named"]]).transform("all")
    misfits = (fit["stored"] & ~fit["upright"]).groupby(marks["origin"]).transform("any")
    shown = np.where(np.isnan(shown) & misfits, EITHER, shown)

    in_doubt = turns.any(axis=1) & (agreement == 0) & (shown == EITHER)
    said = labels.setting("orientation", marks).to_numpy()
    if (unsaid := in_doubt & (said == "")).any():
        mark = marks[unsaid].iloc[0]
        raise ambiguous(
            f"{where(mark)}: the photo {mark['image']} is turned by its EXIF, and the file does "
            "not show whether its tool turned it too",
            {
                "orientation=stored": "if it did not, like Fiji",
                "orientation=upright": "if it showed the photo as a viewer does, like plain ImageJ",
            },
        )
    unturned = np.where(in_doubt, said == "stored", shown == AS_STORED)
    return np.asarray(np.where(agreement == 0, unturned, agreement < 0), bool)


def _measures(marks: pd.DataFrame, facts: Facts) -> NDArray[np.float64]:
    """The width, height and EXIF orientation of each mark's image, or zeros."""
    table = [
        (one.width, one.height, one.orientation) if one else (0, 0, 0) for one in (*facts, None)
    ]
    return np.asarray(np.array(table)[marks["named"].clip(lower=-1).to_numpy(int)], float)


def _are_huddled(rows: pd.DataFrame) -> bool:
    """Whether they are too close together to be pixels."""
    rows = rows.drop_duplicates(["x", "y"])
    if len(rows) < 2:
        return False
    sets = [own.to_numpy() for _, own in rows.groupby(["image", "observer"])[["x", "y"]]]
    extent = np.ptp(rows[["x", "y"]].to_numpy(), axis=0).max()
    return bool(extent < 1 or 0 < spacing(sets) < _LEAST_SPACING_PX)


def _ground_test(facts: Sequence[ImageFacts]) -> Callable[[pd.DataFrame, str], bool]:
    """Whether most points, if they are in that CRS, lie on some image."""

    @functools.cache
    def ground(crs: str) -> Any:
        parse_crs(crs)
        return shapely.STRtree([footprint(image, crs) for image in facts if image.georeference])

    def test(rows: pd.DataFrame, crs: str) -> bool:
        found = ground(crs).query(shapely.points(rows[["x", "y"]].to_numpy()), "intersects")[0]
        return 2 * len(set(found)) > len(rows)

    return test


def _on_map_or_not(
    mark: pd.Series, facts: Sequence[ImageFacts], *, is_degrees: bool
) -> WildtallyError:
    grids = (CRS(image.georeference.crs).to_string() for image in facts if image.georeference)
    crs = _DEGREES if is_degrees else next((c for c in grids if len(c) < 20), "EPSG:32724")
    return ambiguous(
        f"{where(mark)}: x and y look like {'degrees' if is_degrees else 'map coordinates'}, such "
        f"as ({mark['x']:.9g}, {mark['y']:.9g}), but a table is read as pixels",
        {f"crs={crs}": "or whichever CRS they are in", f"crs={PIXELS}": "if they are pixels"},
    )
