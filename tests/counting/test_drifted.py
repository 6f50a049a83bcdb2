"""What `count` says about drift, with models that have learnt the synthetic surveys."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from PIL import Image, ImageFilter, ImageOps

from wildtally import audit_estimate, audit_plan, count
from wildtally.imagery.geo import Window
from wildtally.inference.counter import Target
from wildtally.inference.drift import PROFILE, DriftProfile
from wildtally.inference.loading import load_counter
from wildtally.models.bundle import Bundle
from wildtally.models.checksums import CHECKSUMS

CHANGES = {
    "hazy": lambda photo: Image.blend(photo, Image.new("RGB", photo.size, "#eee"), 0.6),
    "blurred": lambda photo: photo.filter(ImageFilter.GaussianBlur(2)),
    "other": lambda photo: ImageOps.colorize(photo.convert("L"), "black", "lime"),
}


@pytest.fixture(scope="module")
def seals(tiny_model):
    task, bundle = tiny_model("seals")
    return bundle, [sample.files.image for sample in task.data.samples("test")]


def test_ordinary_photos_are_checked_and_seldom_flagged(seals, tmp_path):
    bundle, photos = seals
    summary = count(bundle.folder, photos, out=tmp_path)
    assert summary["drift"]["checked"] == len(photos)
    # This model's limits come from 16 photos of four passes, so they are rough.
    assert summary["flagged"] <= len(photos) / 4


@pytest.mark.parametrize("sign", CHANGES)
def test_changed_photos_are_flagged_in_every_output(seals, sign, tmp_path):
    bundle, photos = seals
    (tmp_path / "photos").mkdir()
    for number, photo in enumerate(photos[:6]):
        CHANGES[sign](Image.open(photo)).save(tmp_path / f"photos/<b>{number}.png")
    (tmp_path / "photos/broken.jpg").write_text("no photo")
    summary = count(bundle.folder, tmp_path / "photos", out=tmp_path / "out")

    counts = pd.read_csv(tmp_path / "out/counts.csv").dropna(subset="drift")
    assert counts["drift"].str.contains(sign).sum() == 6
    assert [one["image"] for one in summary["drift"]["images"]] == counts["image"].tolist()
    assert summary["drift"]["count"] == pytest.approx(summary["total"], abs=0.01)
    assert summary == json.loads((tmp_path / "out/summary.json").read_text())
    page = (tmp_path / "out/report.html").read_text()
    assert all(text in page for text in ("&lt;b&gt;5.png", "broken.jpg", "Total (incomplete)"))
    assert "<b>" not in page


def test_a_model_with_no_profile_counts_the_same_and_claims_no_check(seals, tmp_path):
    bundle, photos = seals
    bare = shutil.copytree(
        bundle.folder, tmp_path / "model", ignore=lambda *_: [PROFILE, CHECKSUMS]
    )
    summary = count(bare, photos, out=tmp_path / "out")
    assert summary["drift"]["checked"] == 0
    assert summary["total"] == count(bundle.folder, photos, out=tmp_path / "out")["total"]


def test_a_fog_bank_is_mapped_where_it_lies(tiny_model, tmp_path):
    task, bundle = tiny_model("albatrosses")
    files = task.data.samples("train")[0].files
    # The tiny survey has too few regions for a profile, so this one is of smaller pieces.
    pieces = [Target(files, region=piece) for piece in Window(0, 0, 320, 320).tiles(80, 80)]
    tallies = load_counter(bundle, appraise=lambda found: found).count_all(pieces)
    seen = np.array([region.values for tally in tallies for region in tally.regions])
    model = shutil.copytree(bundle.folder, tmp_path / "model")
    DriftProfile.fit(seen[::2], seen[1::2], bands=5).save(model)
    Bundle(model, bundle.card).describe(bundle.provenance())
    for name, source in [("ms", files.image), ("pan", files.pan)]:
        with rasterio.open(source) as scene:
            pixels, profile, bounds = np.tile(scene.read(), (1, 1, 3)), scene.profile, scene.bounds
        fog = pixels[..., 2 * scene.width :]
        fog[:] = 0.2 * fog + pixels.max()
        with rasterio.open(
            tmp_path / f"{name}.tif", "w", **profile | {"width": 3 * scene.width}
        ) as file:
            file.write(pixels)
    (tmp_path / "scenes.csv").write_text("image,pan\nms.tif,pan.tif\n")
    count(model, tmp_path / "scenes.csv", out=tmp_path / "out")

    _, _, shapes, (_, signs, *_) = pyogrio.raw.read(tmp_path / "out/detections.gpkg", layer="drift")
    hazy = shapely.union_all(shapely.from_wkb(shapes)[["hazy" in text for text in signs]])
    left, _, right, _ = (np.array(hazy.bounds) - bounds.left) / (bounds.right - bounds.left)
    assert 1.9 < left < 2.4
    assert right == pytest.approx(3)
    assert len(pd.read_csv(tmp_path / "out/drift.csv")) == len(shapes)


def test_counting_again_keeps_the_audit_and_skips_its_cut_outs(seals, tmp_path):
    bundle, photos = seals
    for photo in photos:
        shutil.copy(photo, tmp_path)
    count(bundle.folder, tmp_path, out=tmp_path)
    sheet = Path(audit_plan(tmp_path, n=5)["sheet"])
    pd.read_csv(sheet).assign(count=3).to_csv(sheet, index=False)
    before = audit_estimate(tmp_path)
    assert count(bundle.folder, tmp_path, out=tmp_path)["images"] == len(photos)
    assert audit_estimate(tmp_path) == before
