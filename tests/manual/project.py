"""A tiny project that has every file, folder and model that the manual names."""

from pathlib import Path
from shutil import copyfile, copytree

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from PIL import Image

import wildtally
from wildtally.models.bundle import Bundle
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.seasons.plan import Retraining
from wildtally.seasons.report import publish
from wildtally.seasons.shards import count_shard, plan_season
from wildtally.seasons.store import SeasonStore
from wildtally.study.loading import load_study
from wildtally.tracking.registration import register
from wildtally.tracking.runs import Run

STORED = Path(__file__).parents[1] / "stored/format-1"
NAME = "elephant-seals"
STUDY = (
    f"name: {NAME}\ntask: detection\nimages: images.csv\nlabels: points.csv\nmatch_radius: 6 px\n"
)
_VERSIONS = {NAME: ["regression", "detection"], "demo-seals": ["regression"]}
_CRS, _WEST_M, _NORTH_M = "EPSG:32724", 500_000, 4_000_000


def register_models():
    for name, tasks in _VERSIONS.items():
        for task in tasks:
            register(name, Bundle.load(STORED / task), run_id=Run.start(name, pipeline="train").id)
        wildtally.promote(name, 1)


def make_project(folder):
    make_seal_survey(folder, n_photos=32, size_px=64).write_text(STUDY)
    (folder / "token").write_text("t0ken.of.ours")
    (folder / "survey").mkdir()
    for number, photo in enumerate(sorted(folder.glob("photos/*")), 1):
        copyfile(photo, folder / f"survey/{number:04}.jpg")
    for copy in ("archive/2025/north/june", f"{NAME}/flight", f"{NAME}/archive/2025/north"):
        copytree(folder / "new-survey", folder / copy)
    _count_scenes(folder)
    (folder / "colonies.csv").write_text("season,total\n2022,410\n2023,395\n2024,371\n")
    _publish_a_season(folder)


def _publish_a_season(folder):
    archive = ["surveys='archive/{season}/{site}/{survey}/*.jpg'", "season.quiet_minutes=0"]
    study, bundle = load_study(folder / "study.yaml", archive), Bundle.load(STORED / "regression")
    (store := SeasonStore(folder / f"runs/{NAME}/season")).claim()
    planned = folder.parent / "planned"
    plan = plan_season(study, bundle, NAME, store, planned, season="", retraining=Retraining())
    count_shard(planned, 0, store.root)
    publish(plan, store.root, planned / "draft", run_id="")


def make_buckets(folder):
    """A folder for each bucket."""
    study = make_seal_survey(folder / "surveys/seals", n_photos=8, size_px=64)
    study.write_text(f"{STUDY}surveys: '../../archive/{{season}}/{{site}}/*.jpg'\n")
    make_seal_survey(folder / "surveys/new-colony", n_photos=8, size_px=64).unlink()
    copytree(folder / "surveys/seals/new-survey", folder / "archive/2025/north")
    copytree(STORED / "photos", folder / "archive/2026/north")
    copytree(STORED / "regression", folder / "models/seals")


def _count_scenes(folder):
    """A detector's count on the map, with truths and observers to set beside it."""
    (folder / "scenes").mkdir()
    for index, photo in enumerate(sorted(STORED.glob("photos/*"))):
        pixels = np.array(Image.open(photo)).transpose(2, 0, 1)
        layout = dict(zip(("count", "height", "width"), pixels.shape, strict=True))
        grid = rasterio.Affine(0.1, 0, _WEST_M + 100 * index, 0, -0.1, _NORTH_M)
        path = folder / f"scenes/{index}.tif"
        with rasterio.open(path, "w", dtype="uint8", crs=_CRS, transform=grid, **layout) as scene:
            scene.write(pixels)
    wildtally.count(STORED / "detection", folder / "scenes", out=folder / "counts")
    (folder / "truth.csv").write_text(f"image,count\n{path},2\n")
    points = shapely.to_wkb(shapely.points([(_WEST_M + m, _NORTH_M - m) for m in (2, 4, 6)]))
    for name in ("truth.gpkg", *(f"BI_ob{number}_count.shp" for number in (1, 2, 3))):
        pyogrio.raw.write(folder / name, points, [], [], geometry_type="Point", crs=_CRS)
