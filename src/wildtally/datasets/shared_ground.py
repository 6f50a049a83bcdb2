"""Labelled photos that overlap: keeping ground that a model learnt out of its test."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from wildtally.flights.cameras import Camera
from wildtally.flights.ground import frame_of, in_photo, on_ground
from wildtally.flights.survey import find_flights, photo_resolutions
from wildtally.study.settings import Study

# Of a sample's area. Less than this is within the error of a photo's place.
_SLIVER = 0.02
# A stretch is about a test split's share of the photos.
_STRETCHES = 7


def with_cameras(study: Study, images: pd.DataFrame) -> pd.DataFrame:
    """Add each photo's `resolution_m`, and the `plane` and `camera` of those that may overlap.

    Surveys are not told apart, since a model also knows the rocks of last year's beach.
    """
    photos = images[~images["is_scene"]].drop_duplicates("picture")
    flights = find_flights(photos, []) if study.overlap == "find" else None
    placed = {
        photos.at[flight.rows[photo], "picture"]: flight.layout.placements[photo]
        for flight in flights or []
        for together in flight.layout.planes().values()
        for photo in together * (len(together) > 1)
    }
    by_picture = dict(zip(photos["picture"], photo_resolutions(photos, flights), strict=True))
    own = [placed.get(picture) for picture in images["picture"]]
    return images.drop(columns=["is_scene", "scene_m"]).assign(
        resolution_m=images["scene_m"].fillna(images["picture"].map(by_picture)).astype(float),
        plane=[one.plane if one else np.nan for one in own],
        camera=[" ".join(map(str, astuple(one.camera)[1:])) if one else "" for one in own],
    )


def camera_of(sample: Any) -> Camera:
    centre, reach, stretch, tilt, barrel = map(complex, sample.camera.split())
    return Camera((sample.width, sample.height), centre, reach, stretch, tilt, barrel.real)


def _area(sample: Any) -> Any:
    return shapely.from_wkt(sample.area) if sample.area else frame_of(camera_of(sample))


def _planes(samples: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, Any, NDArray[np.intp]]]:
    """The samples on each plane, their ground, and the pairs of other photos that overlap."""
    for _, own in samples.groupby("plane") if "plane" in samples else ():
        grounds = np.array([on_ground(_area(one), camera_of(one)) for one in own.itertuples()])
        pairs, pictures = shapely.STRtree(grounds).query(grounds, "intersects"), own["picture"]
        yield own, grounds, pairs[:, np.not_equal(*pictures.to_numpy()[pairs])]


def in_stretches(images: pd.DataFrame, is_free: pd.Series, earlier: pd.Series) -> pd.DataFrame:
    """The images, with the free ones that overlap `linked` together, and so drawn together.

    A flight that is much of the study is cut into stretches, or it could not be split at all.
    Photos whose `earlier` splits differ are never joined, so that each keeps its own.
    """
    free = images[is_free]
    units, names = pd.factorize(free["linked"])
    ends = [np.empty((2, 0), np.intp)]
    for own, grounds, pairs in _planes(free):
        shared = shapely.area(shapely.intersection(*grounds[pairs]))
        pairs = pairs[:, shared > _SLIVER * shapely.area(grounds)[pairs[0]]]
        pairs = pairs[:, np.equal(*earlier[own.index].to_numpy()[pairs])]
        ends.append(units[free.index.get_indexer(own.index)][pairs])
    edges = np.hstack(ends)
    if not (edges[0] != edges[1]).any():
        return images
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(names),) * 2).tocsr()
    # This order sweeps through a flight from one end to the other.
    order = reverse_cuthill_mckee(graph)
    swept = pd.DataFrame(
        {"flight": connected_components(graph, directed=False)[1], "size": np.bincount(units)},
        index=names,
    ).iloc[order]
    sizes = swept.groupby("flight")["size"]
    whole = sizes.transform("sum")
    pieces = (whole * _STRETCHES / len(images)).round().clip(lower=1)
    swept["stretch"] = (sizes.cumsum() - swept["size"]) * pieces // whole
    stretch = swept.index.to_series().groupby([swept["flight"], swept["stretch"]]).transform("min")
    return images.assign(linked=images["linked"].map(stretch).where(is_free, images["linked"]))


_RANKS = {"train": 0, "val": 1, "test": 2}


def keep_apart(samples: pd.DataFrame, is_fixed: pd.Series, *, can_crop: bool) -> pd.DataFrame:
    """Take ground that two splits share from one of them, and mark what is then `new_ground`.

    A sample that is fixed keeps its ground. Between two that are not, the held-out one does.
    A count cannot be cropped with its photo, so without `can_crop` the sample is left out.
    """
    samples = samples.copy()
    ranks = samples["split"].map(_RANKS) + len(_RANKS) * is_fixed
    for own, grounds, pairs in _planes(samples):
        splits, rank = own["split"].to_numpy(), ranks[own.index].to_numpy()
        yields = (splits[pairs[0]] != splits[pairs[1]]) & (rank[pairs[0]] < rank[pairs[1]])
        pairs = pairs[:, yields & ~is_fixed[own.index].to_numpy()[pairs[0]]]
        for sample, lost in _covered(own, grounds, pairs):
            left = _area(sample) - lost
            if can_crop or lost.area > _SLIVER * _area(sample).area:
                is_kept = can_crop and left.area > _SLIVER * _area(sample).area
                samples.at[sample.Index, "area"] = left.wkt if is_kept else None
    samples = samples.dropna(subset="area").assign(new_ground=True)
    for own, grounds, pairs in _planes(samples):
        splits = own["split"].to_numpy()
        pairs = pairs[:, (splits[pairs[0]] == "test") & (splits[pairs[1]] == "train")]
        for sample, seen in _covered(own, grounds, pairs):
            samples.at[sample.Index, "new_ground"] = seen.area <= _SLIVER * _area(sample).area
    return samples


def _covered(own: pd.DataFrame, grounds: Any, pairs: NDArray[np.intp]) -> Iterator[tuple[Any, Any]]:
    """Each first sample of the pairs, and the part of it that the second ones show, in pixels."""
    rows = list(own.itertuples())
    for place, others in pd.Series(pairs[1]).groupby(pairs[0]):
        shared = grounds[place] & shapely.union_all(grounds[others.to_numpy()])
        yield rows[place], in_photo(shared, camera_of(rows[place])) & _area(rows[place])
