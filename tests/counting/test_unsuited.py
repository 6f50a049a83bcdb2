"""A stored model counts an island alike however it is saved, or fails it and says what to do."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import PIL.Image
import pyogrio.raw
import pytest
import rasterio
import shapely
from rasterio.warp import Resampling, calculate_default_transform, reproject

from tests.imagery.rasters import UTM, read_all, write_raster
from tests.stored.projects import unpack
from wildtally import count
from wildtally.counting.folder import Counted, open_counted
from wildtally.datasets.catalog import files_of_row, list_images, read_catalog
from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFiles, Scaling
from wildtally.inference.counter import Target
from wildtally.inference.light import Levels, TrainingLight
from wildtally.inference.loading import load_counter
from wildtally.inference.peaks import Detections
from wildtally.inference.suitability import Suitability
from wildtally.models.bundle import Bundle

BANDS = ("red", "green", "blue", "nir", "pan")
FORMAT_1 = Path(__file__).parents[1] / "stored/format-1"
WEST, NORTH = 500_000, 2_790_000  # At 65° S.


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    unpack("194294c", folder := tmp_path_factory.mktemp("project"))
    colour, pan = sorted((folder / "albatrosses/new-survey/scenes").glob("*.tif"))
    values = read_all(colour, pan=str(pan))[1].values
    model = folder / "albatrosses/run/model"
    counter = load_counter(Bundle.load(model))

    def counted(path, **stated):
        return next(counter.count([Target(ImageFiles(str(path), **stated))]))

    birds = counted(scene(folder / "island.tif", values)).count
    assert birds > 20
    return SimpleNamespace(model=model, values=values, birds=birds, count=counted, counter=counter)


def scene(path, values, *, pixel_m=0.31, col=0, names=BANDS, nodata=0):
    grid = (pixel_m, 0, WEST + col * pixel_m, 0, -pixel_m, NORTH)
    return write_raster(path, values, transform=grid, names=names, nodata=nodata)


def resized(values, factor):
    size = [round(side * factor) for side in values.shape[1::-1]]
    planes = (PIL.Image.fromarray(band) for band in values.astype(np.float32).transpose(2, 0, 1))
    return np.dstack([plane.resize(size, PIL.Image.Resampling.LANCZOS) for plane in planes])


@pytest.mark.parametrize("factor", [1e-4, 1 / 100, 1 / 8, 8, 32, 1000])
def test_another_value_scale_fails_until_it_is_stated(island, tmp_path, factor):
    path = scene(tmp_path / "a.tif", (island.values * float(factor)).astype(np.float32))
    assert "on another scale" in island.count(path).reason
    assert "once multiplied by" in island.count(path, value_scale=0.001 / factor).reason
    assert island.count(path, value_scale=1 / factor).count == island.birds
    assert island.count(path, value_scale=1).count != island.birds


def test_an_empty_scene_in_reflectance_fails_too(island, tmp_path):
    sea = np.full((64, 64, 5), (0.009, 0.015, 0.02, 0.006, 0.013), np.float32)
    assert "on another scale" in island.count(scene(tmp_path / "a.tif", sea)).reason


@pytest.mark.parametrize("task", ["detection", "regression"])
def test_a_model_of_format_1_refuses_dark_photos_and_flags_dusk(tmp_path, task):
    photo = PIL.Image.open(FORMAT_1 / "photos/new_0004.jpg")
    for name, factor in [("dark", 1 / 8), ("dusk", 0.4)]:
        photo.point(lambda value, factor=factor: value * factor).save(tmp_path / f"{name}.png")
    count(FORMAT_1 / task, tmp_path / "*.png", out=tmp_path / "out")
    dark, dusk = pd.read_csv(tmp_path / "out/counts.csv").itertuples()
    assert (dark.status, dusk.status) == ("failed", "ok")
    assert "on another scale" in dark.note
    assert dusk.drift_share == 1


NOVELTIES = {
    "dusk": lambda values: 0.4 * values,
    "sun": lambda values: 2 * values,
    "haze": lambda values: 0.5 * values + 500,
    "snow": lambda values: 0.5 * values + 3000,
    "empty sea": lambda values: np.random.default_rng(0).normal(
        (50, 90, 130, 20, 70), 3, values.shape
    ),
    "desert": lambda values: values[..., [4] * 5] * (2, 1.6, 1.1, 2.2, 1.7),
}


@pytest.mark.parametrize("novelty", NOVELTIES)
def test_mere_novelty_is_counted(island, tmp_path, novelty):
    values = NOVELTIES[novelty](island.values).astype(np.uint16)
    assert island.count(scene(tmp_path / "a.tif", values, names=())).surveyed_px


@pytest.mark.parametrize(("ground", "score", "is_swap"), [(-0.3, 0.01, True), (0.3, -0.03, False)])
def test_a_bluer_year_is_told_from_swapped_bands_by_the_network(
    island, tmp_path, ground, score, is_swap
):
    path = scene(tmp_path / "a.tif", island.values[..., [3, 0, 1, 2, 4]], names=())
    (tally,) = island.counter.count_all([Target(ImageFiles(path))])
    doubts = island.counter.suitability.doubts
    (doubt,) = doubts(tally.target.files, tally.facts, tally.levels, tally.regions)

    def outcome(birds, ground, score):
        detections = Detections(np.zeros((birds, 2)), np.full(birds, 0.5 + score), np.zeros(birds))
        regions = [replace(tally.regions[0], values=np.array([0, 0, 0, 0.5 + ground]))]
        return replace(tally, counts=np.array([birds]), detections=detections, regions=regions)

    assert doubt.is_borne_out(outcome(40, 0, 0), outcome(46, ground, score)) == is_swap


def test_dim_light_is_flagged(island, tmp_path):
    tally = island.count(scene(tmp_path / "a.tif", island.values // 3))
    assert all(region.values.max() > 1 for region in tally.regions)


@pytest.mark.parametrize("order", [(2, 1, 0, 3, 4), (3, 0, 1, 2, 4), (4, 2, 1, 0, 3)])
def test_another_band_order_fails_until_it_is_stated_or_named(island, tmp_path, order):
    values, names = island.values[..., order], tuple(BANDS[at] for at in order)
    path = scene(tmp_path / "a.tif", values, names=())
    assert f"look like {','.join(names)}" in island.count(path).reason
    assert island.count(path, band_order=names).count == island.birds
    assert "name every band" in island.count(path, band_order=names[:3]).reason
    assert island.count(scene(tmp_path / "b.tif", values, names=names)).count == island.birds


def test_unnamed_bands_in_the_models_order_are_counted(island, tmp_path):
    assert island.count(scene(tmp_path / "a.tif", island.values, names=())).count == island.birds


def test_what_is_stated_reaches_the_table_and_the_pyfunc_model(island, tmp_path):
    from wildtally.tracking.pyfunc import CountingModel

    values = (island.values[..., [2, 1, 0, 3, 4]] / 1e4).astype(np.float32)
    path, out = scene(tmp_path / "a.tif", values, names=()), tmp_path / "out"
    stated = {"band_order": "blue, green, red, nir, pan", "value_scale": 10_000}
    assert not count(island.model, path, out=out, heat_maps=True)["complete"]
    assert not list(out.glob("heat-maps/*"))
    assert count(island.model, path, out=out, **stated)["total"] == island.birds
    assert count(island.model, out / "counts.csv", out=out)["total"] == island.birds
    with open_counted(Counted.load(out), 0) as shown:
        assert shown.facts.bands == ("blue", "green", "red", "nir", "pan")
    with pytest.raises(WildtallyError, match="above 0"):
        count(island.model, path, out=out, value_scale=-1)

    (model := CountingModel()).load_context(SimpleNamespace(artifacts={"bundle": island.model}))
    rows = model.predict(None, pd.DataFrame([{"image": path}, {"image": path, **stated}]))
    assert rows["status"].tolist() == ["failed", "ok"]
    assert rows["count"][1] == island.birds


def test_labelled_imagery_is_scored_as_it_is_and_says_that_it_is_unsuited(island, tmp_path):
    path = scene(tmp_path / "a.tif", (island.values / 1e4).astype(np.float32))
    (tally,) = island.counter.count_all([Target(ImageFiles(path))])
    assert "on another scale" in tally.unsuited


@pytest.mark.parametrize("pixel_m", [0.15, 0.29, 0.32, 0.33, 0.35])
def test_a_near_or_finer_resolution_counts_alike(island, tmp_path, pixel_m):
    path = scene(tmp_path / "a.tif", resized(island.values, 0.31 / pixel_m), pixel_m=pixel_m)
    assert island.count(path).count == pytest.approx(island.birds, rel=0.08)


@pytest.mark.parametrize(
    ("pixel_m", "cause"), [(0.5, "finer imagery"), (2, "finer imagery"), (3e-6, "its units")]
)
def test_pixels_far_from_the_models_size_fail(island, tmp_path, pixel_m, cause):
    reason = island.count(scene(tmp_path / "a.tif", island.values, pixel_m=pixel_m)).reason
    assert f"pixels of {pixel_m:g} m, and the model learnt from 0.31 m" in reason
    assert cause in reason


def test_a_scene_in_degrees_at_65_south_counts_as_in_metres(island, tmp_path):
    with rasterio.open(scene(tmp_path / "a.tif", island.values)) as source:
        grid, width, height = calculate_default_transform(
            UTM, "EPSG:4326", source.width, source.height, *source.bounds, resolution=2.78e-6
        )
        warped = np.zeros((5, height, width), np.uint16)
        placed = {"dst_crs": "EPSG:4326", "dst_transform": grid}
        reproject(
            rasterio.band(source, source.indexes), warped, resampling=Resampling.cubic, **placed
        )
    values = warped.transpose(1, 2, 0)
    path = write_raster(
        tmp_path / "b.tif", values, crs="EPSG:4326", transform=grid[:6], names=BANDS
    )
    assert island.count(path).count == pytest.approx(island.birds, rel=0.08)


def test_a_stored_model_that_learnt_oblong_pixels_goes_on_seeing_them(island):
    pixel_m = (0.13, 0.31)
    stored = Bundle.load(island.model).card.imagery
    in_degrees = stored.model_copy(update={"resolution_m": np.sqrt(0.13 * 0.31)})
    assert in_degrees.rescaling(pixel_m) == (1, 1)
    squared = in_degrees.model_copy(update={"square_pixels": True})
    assert squared.rescaling(pixel_m) == pytest.approx((0.648, 1.544), abs=0.001)
    assert stored.rescaling(pixel_m) == pytest.approx((0.419, 1), abs=0.001)


@pytest.mark.parametrize("fill", [0, 65535])
def test_an_untagged_collar_takes_no_ground_from_its_neighbour(island, tmp_path, fill):
    middle, summaries = island.values.shape[1] // 2, []
    west = island.values.copy()
    west[:, middle:] = fill
    for name, nodata in [("tagged", fill), ("untagged", None)]:
        (folder := tmp_path / name).mkdir()
        scene(folder / "a.tif", west, nodata=nodata)
        scene(folder / "b.tif", island.values[:, middle - 80 :], col=middle - 80)
        summaries.append(count(island.model, folder, out=tmp_path / f"{name}-out"))
    tagged, untagged = summaries
    assert untagged["complete"]
    assert untagged["total"] == tagged["total"] == pytest.approx(island.birds, abs=1)
    assert untagged["surveyed_m2"] == pytest.approx(tagged["surveyed_m2"], rel=0.001)


def test_a_mask_that_misses_fails_its_scene_but_not_a_tile_beside_the_colony(island, tmp_path):
    width = island.values.shape[1]
    for name, col in [("colony", 0), ("beside", width), ("elsewhere", 10 * width)]:
        scene(tmp_path / f"{name}.tif", np.roll(island.values, col // width * 7, axis=0), col=col)
    outline = shapely.to_wkb([shapely.box(WEST, NORTH - 500, WEST + 0.3 * width, NORTH)])
    pyogrio.raw.write(tmp_path / "mask.gpkg", outline, [], [], geometry_type="Polygon", crs=UTM)
    table = pd.DataFrame({"image": ["colony.tif", "beside.tif", "elsewhere.tif"]})
    table.assign(mask="mask.gpkg").to_csv(tmp_path / "scenes.csv", index=False)
    count(island.model, tmp_path / "scenes.csv", out=tmp_path / "out")
    rows = pd.read_csv(tmp_path / "out/counts.csv")
    assert rows["status"].tolist() == ["ok", "ok", "failed"]
    assert rows["count"][1] == 0
    assert "covers no part of" in rows["note"][2]


def test_two_seasons_in_one_folder_are_neither_merged_nor_added(island, tmp_path):
    for season, values in [("2023", island.values), ("2024", island.values[::-1])]:
        (tmp_path / "archive" / season).mkdir(parents=True)
        scene(tmp_path / "archive" / season / "island.tif", values)
    summary = count(island.model, tmp_path / "archive", out=tmp_path / "out")
    assert (summary["total"], summary["failed"]) == (None, 2)
    assert "two visits" in (tmp_path / "out/report.html").read_text()
    apart = count(island.model, f"{tmp_path}/archive/{{season}}/*.tif", out=tmp_path / "out")
    assert apart["complete"]
    assert apart["by_survey"][0]["total"] == island.birds


def test_a_regressor_counts_oblong_pixels_as_square_ones(tmp_path):
    stored = Bundle.load(FORMAT_1 / "regression")
    imagery = stored.card.imagery.model_copy(update={"resolution_m": 0.5})
    counter = load_counter(
        Bundle(stored.folder, stored.card.model_copy(update={"imagery": imagery}))
    )
    photos = [PIL.Image.open(path) for path in sorted(FORMAT_1.glob("photos/*.jpg"))[:2]]
    beach = PIL.Image.fromarray(np.hstack([photo.resize((64, 64)) for photo in photos]))
    counts = []
    for width, height in [(128, 64), (256, 64), (128, 96)]:
        values = np.array(beach.resize((width, height), PIL.Image.Resampling.LANCZOS))
        grid = (64 / width, 0, WEST, 0, -32 / height, NORTH)
        path = write_raster(tmp_path / "a.tif", values, transform=grid)
        counts.append(next(counter.count([Target(ImageFiles(path))])).count)
    assert counts[0] > 3
    assert counts == pytest.approx([counts[0]] * 3, rel=0.1)


def test_an_empty_sea_beside_the_ice_that_a_model_learnt_is_in_no_doubt(island, tmp_path):
    ice = Scaling(mean=(9000, 9200, 9400, 8000, 9000), std=(900,) * 5)
    suitability = Suitability(island.counter.suitability.card, light=TrainingLight.of(ice, None))
    facts = read_all(scene(tmp_path / "a.tif", island.values))[0]
    for means, doubted in [((150, 300, 450, -5, 220), False), ((0.9, 0.92, 0.94, 0.8, 0.9), True)]:
        levels = Levels(1, 1, np.array(means))
        assert any(suitability.doubts(ImageFiles("a.tif"), facts, levels, ())) == doubted


def test_a_table_for_training_takes_no_value_scale(tmp_path):
    (table := tmp_path / "images.csv").write_text("image;count;value_scale\na.tif;3;0,5\n")
    assert files_of_row(next(list_images(str(table)).itertuples())).value_scale == 0.5
    with pytest.raises(WildtallyError, match="row 2 has a `value_scale`, which only counting"):
        read_catalog(str(table), {})
