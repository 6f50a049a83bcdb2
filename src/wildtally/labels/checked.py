"""Labels that speak for only some of an image's ground, or that come with their split."""

from itertools import combinations

import numpy as np
import pandas as pd
import shapely

from wildtally.errors import WildtallyError
from wildtally.labels.marks import CHECKED_AREA, where

# Stands for a blank area, which is all of an image.
_EVERYWHERE = shapely.box(-1e7, -1e7, 1e7, 1e7)
_SLIVER_PX = 1.0


def checked_areas(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """From marks on images, the marks again, and the `image`, `area` and `split` of each piece.

    An area is WKT in pixels, or blank for a whole image. Images that are labelled whole, with no
    split, have no pieces. People who share an image's ground out do not vote on it, so there they
    become one observer, with all of their names.
    """
    says = (rows[CHECKED_AREA] != "") | (rows["split"] != "")
    observers, pieces = rows["observer"].copy(), []
    for image, own in rows[rows["image"].isin(rows["image"][says])].groupby("image"):
        is_piece = says[own.index] | own["x"].isna()
        has_pieces = is_piece.groupby([own["origin"], own["observer"]]).transform("any")
        stated = own[is_piece | ~has_pieces].drop_duplicates([CHECKED_AREA, "split", "observer"])
        if _is_shared_out(stated):
            observers[own.index] = " + ".join(sorted(set(own["observer"])))
        # Blank is last, so that ground keeps any split that someone gave it.
        distinct = stated.sort_values("split", ascending=False).drop_duplicates(CHECKED_AREA)
        pieces += [(image, *piece) for piece in distinct[[CHECKED_AREA, "split"]].to_numpy()]
    found = pd.DataFrame(sorted(pieces), columns=["image", "area", "split"], dtype="str")
    return rows.assign(observer=observers), found


def _is_shared_out(stated: pd.DataFrame) -> bool:
    """False for one observer, and for several who all looked at the same ground."""
    shapes = np.array([shapely.from_wkt(it) if it else _EVERYWHERE for it in stated[CHECKED_AREA]])
    grounds = [
        shapely.union_all(shapes[own]) for own in stated.groupby("observer").indices.values()
    ]
    is_same = all((a ^ b).area < _SLIVER_PX for a, b in combinations(grounds, 2))
    names, splits, areas = (stated[key].to_numpy() for key in ("observer", "split", CHECKED_AREA))
    for one, other in shapely.STRtree(shapes).query(shapes, "intersects").T:
        if one >= other or (shapes[one] & shapes[other]).area < _SLIVER_PX:
            continue
        given = {splits[one], splits[other]} - {""}
        if len(given) > 1 or (given and areas[one] != areas[other]):
            cure = "give it one `checked_area` and one `split`"
        elif not is_same and names[one] != names[other]:
            cure = "observers must check the same ground of an image, or each their own"
        else:
            continue
        first, second = stated.iloc[one], stated.iloc[other]
        raise WildtallyError(
            f"{where(first)} and {where(second)} label some of the same ground of "
            f"{first['image']}: {cure}"
        )
    return not is_same


def require_whole_images(marks: pd.DataFrame) -> None:
    """Against labels of a part, all that was found on the rest of an image would seem false."""
    if len(partial := marks[marks[CHECKED_AREA] != ""]):
        raise WildtallyError(
            f"{where(partial.iloc[0])} labels only a part of its image, so it cannot be compared "
            "with all of that image: `wildtally train` scores a model on just the checked ground"
        )
