"""Puts marks on images: by name if they are in pixels, by location if they are on the map."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from wildtally.errors import WildtallyError
from wildtally.imagery.georeferencing import reproject
from wildtally.imagery.image import ImageFacts
from wildtally.labels.image_names import UNKNOWN, ImageNames
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.storage.places import place as file_at

ANY_IMAGE = -2


def named_images(marks: pd.DataFrame, images: pd.DataFrame) -> NDArray[np.intp]:
    """The index of the image that each mark names, UNKNOWN, or ANY_IMAGE if it names none."""
    names = ImageNames(images["image"].tolist())
    places = images[PLACE_COLUMNS].to_numpy().tolist()

    def fits(said: Sequence[str], index: int) -> bool:
        return all(a == b or not a or not b for a, b in zip(said, places[index], strict=True))

    text, named = marks["image"].to_numpy(), np.full(len(marks), ANY_IMAGE)
    for (file, *said), rows in marks.groupby(["file", *PLACE_COLUMNS]).indices.items():
        if text[rows[0]]:
            code, distinct = pd.factorize(text[rows])
            found = names.find(distinct, file_at(file), fits=partial(fits, said))
            named[rows] = np.array(found)[code]
    return named


def place(marks: pd.DataFrame, images: pd.DataFrame, facts: Sequence[ImageFacts]) -> pd.DataFrame:
    """A row of mark, target (both indices), x, y and size_px wherever a mark lies on an image."""
    in_pixels = marks[(marks["crs"] == "") & (marks["named"] >= 0)]
    parts = [
        in_pixels[["x", "y"]].assign(
            mark=in_pixels.index,
            target=in_pixels["named"],
            size_px=np.sqrt(in_pixels["width"] * in_pixels["height"]),
        )
    ]
    on_map = marks[(marks["crs"] != "") & (marks["named"] != UNKNOWN)]
    for crs, group in on_map.groupby("crs"):
        parts += _by_location(group, crs, facts)
    placed = pd.concat(parts, ignore_index=True)

    mark, target = placed["mark"].to_numpy(), placed["target"].to_numpy()
    named = marks["named"].to_numpy()[mark]
    xy = placed[["x", "y"]].to_numpy()
    size = np.array([(image.width, image.height) for image in facts], float).reshape(-1, 2)[target]
    # The far edge belongs to the next tile, unless the mark says that it was made on this one.
    keep = ((xy >= 0) & ((xy < size) | ((xy == size) & (named == target)[:, None]))).all(axis=1)
    keep &= (named == target) | (named == ANY_IMAGE)
    for column in PLACE_COLUMNS:
        said, actual = marks[column].array[mark], images[column].array[target]
        keep &= (said == actual) | (said == "") | (actual == "") | (named == target)
    placed[["x", "y"]] = np.minimum(xy, np.nextafter(size, 0))
    return placed[keep].sort_values(["mark", "target"], ignore_index=True)


def _by_location(marks: pd.DataFrame, crs: str, facts: Sequence[ImageFacts]) -> list[pd.DataFrame]:
    """Each mark on every image whose bounding box holds it."""
    grids = {index: image.georeference for index, image in enumerate(facts) if image.georeference}
    if not grids:
        raise WildtallyError(
            f"{marks['file'].iloc[0]} is in map coordinates, but no image is georeferenced: "
            "give the labels as a table of pixels, with columns image, x and y"
        )
    centre = marks[["x", "y"]].to_numpy()
    extent = marks[["width", "height"]].fillna(0).to_numpy()
    # With the ends of its two sides, a polygon's size carries over to any grid.
    triples = np.stack([centre, centre + extent * (1, 0), centre + extent * (0, 1)], axis=1)
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)

    parts = []
    for image_crs in sorted({grid.crs for grid in grids.values()}):
        targets = np.array([index for index, grid in grids.items() if grid.crs == image_crs])
        outlines = [grids[i].to_map(corners * (facts[i].width, facts[i].height)) for i in targets]
        there = reproject(triples.reshape(-1, 2), source=crs, target=image_crs).reshape(-1, 3, 2)
        usable = np.flatnonzero(np.isfinite(there).all(axis=(1, 2)))
        tree = shapely.STRtree(shapely.polygons(np.array(outlines)))
        point, outline = tree.query(shapely.points(there[usable, 0]))
        mark, target = usable[point], targets[outline]
        pixels = there[mark]
        for index, rows in pd.Series(target).groupby(target).indices.items():
            pixels[rows] = grids[index].to_pixels(pixels[rows].reshape(-1, 2)).reshape(-1, 3, 2)
        size_px = np.sqrt(np.linalg.norm(pixels[:, 1:] - pixels[:, :1], axis=2).prod(axis=1))
        # Rounding keeps a point on the border of two tiles from falling on both, or on neither.
        x, y = pixels[:, 0].round(6).T
        found = pd.DataFrame({"x": x, "y": y, "mark": marks.index[mark], "target": target})
        parts.append(found.assign(size_px=np.where(size_px > 0, size_px, np.nan)))
    return parts
