import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import shapely

from tests.imagery.rasters import HALF_METRE, noise, write_raster
from wildtally.datasets.dataset import SplitData
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.imagery.files import read_facts
from wildtally.imagery.image import ImageFiles

RADIUS_M = 2


@pytest.fixture
def scenes(survey):
    """A dataset from each scene's offset to the east in pixels, and any other columns."""

    def scenes(east_px, *, side_px=640, **columns):
        names, points = [], []
        for seed, east in enumerate(east_px):
            names.append(f"scene{seed}.tif")
            transform = np.add(HALF_METRE, (0, 0, east / 2, 0, 0, 0))
            values = noise(side_px, side_px, 1, seed=seed)
            write_raster(survey.folder / names[-1], values, transform=transform)
            xy = np.random.default_rng(seed).uniform(0, side_px, (200, 2))
            points.append(pd.DataFrame({"image": names[-1], "x": xy[:, 0], "y": xy[:, 1]}))
        table = pd.DataFrame({"image": names, **columns}).to_csv(index=False)
        return survey.dataset(
            table, f"match_radius={RADIUS_M} m", points=pd.concat(points).to_csv()
        )

    return scenes


def ground(data, split):
    return shapely.union_all(
        [
            shapely.transform(
                sample.area, read_facts(ImageFiles(sample.files.image)).georeference.to_map
            )
            for sample in data.samples(split)
        ]
    )


@pytest.mark.parametrize(
    "east_px", [[0], [0, 640, 1280], [0, 37]], ids=["one", "mosaic", "seasons"]
)
def test_splits_stay_apart_on_the_ground_across_scenes(scenes, east_px):
    dataset = scenes(east_px)
    data, _ = split_dataset(dataset, Ledger())
    for one, other in combinations([ground(data, split) for split in ("train", "val", "test")], 2):
        assert one.distance(other) >= 2 * RADIUS_M
    found = [
        len(data.truth.of(s)) for split in ("train", "val", "test") for s in data.samples(split)
    ]
    assert 0.8 * len(dataset.truth) < sum(found) == data.table["count"].sum() <= len(dataset.truth)


def test_ground_keeps_its_split_in_a_later_season(scenes, tmp_path):
    before, ledger = split_dataset(scenes([0]), Ledger())
    before.save(tmp_path / "split")
    after, _ = split_dataset(
        scenes([0, 101, 5000]), Ledger.model_validate_json(ledger.model_dump_json())
    )
    earlier = SplitData.load(tmp_path / "split")
    assert (
        ground(earlier, "train").intersection(ground(after, "test") | ground(after, "val")).is_empty
    )
    assert ground(earlier, "test").intersection(ground(after, "train")).is_empty


def test_neighbouring_scenes_in_named_groups_stay_whole_and_in_place(scenes):
    dataset = scenes([0, 640, 1280], group=["a", "b", "c"])
    first, ledger = split_dataset(dataset, Ledger())
    assert first.table.groupby("image")["split"].nunique().tolist() == [1, 1, 1]
    assert first.table["count"].sum() == len(dataset.truth)
    assert split_dataset(dataset, ledger)[0].digest == first.digest


def test_ground_that_the_user_trains_on_is_not_tested_through_another_scene(scenes):
    data, _ = split_dataset(scenes([0, 500], split=["train", ""]), Ledger())
    assert ground(data, "train").intersection(ground(data, "test") | ground(data, "val")).is_empty


def test_blocks_cover_only_where_observers_looked(scenes, survey):
    west_half = shapely.box(500_000, 3_999_680, 500_160, 4_000_000)
    crs = {"type": "name", "properties": {"name": "EPSG:32721"}}
    survey.write("looked.geojson", json.dumps({**west_half.__geo_interface__, "crs": crs}))
    data, _ = split_dataset(scenes([0], labelled_area="looked.geojson"), Ledger())
    covered = shapely.union_all([ground(data, split) for split in ("train", "val", "test")])
    assert west_half.buffer(0.01).covers(covered)
    assert covered.area > 0.8 * west_half.area


def test_small_tiles_of_the_same_ground_share_a_split_but_neighbours_need_not(scenes):
    linked = scenes([0, 10, 60, 200], side_px=64).images["linked"]
    assert pd.factorize(linked)[0].tolist() == [0, 0, 1, 2]
