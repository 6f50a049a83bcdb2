"""Writes what the cases read, unless it is there. Every image is synthetic and unlike the others.

python -m benchmarks.breadth.inputs FOLDER tiny | tiles | NUMBER_OF_IMAGES [s3://bucket/folder]
"""

import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image

from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.storage.files import whole
from wildtally.storage.paths import as_path
from wildtally.storage.s3 import CONCURRENCY, call
from wildtally.storage.threads import map_ahead

SIDE_PX, SCRAP_PX, TILE_PX, N_TILES = 64, 8, 500, 11_000
POINTS_AN_IMAGE = 100_000 / 11_000
_SURVEYS = [f"{year}/{site}/first" for year in (2024, 2025) for site in ("east", "north", "west")]
_STUDIES = {
    "counts": "name: counts\ntask: regression\nimages: images.csv\n",
    "points": "name: points\ntask: detection\nimages: images.csv\nlabels: ana.csv\n"
    "match_radius: 4 px\ncolumns: {count: blank}\n",
    "noisy": "name: champion\ntask: regression\nimages: noisy.csv\n",
    "season": "name: champion\ntask: regression\nimages: images.csv\n"
    "surveys: photos/{season}/{site}/{survey}/*.jpg\nseason: {retrain: false, quiet_minutes: 0}\n",
}


def write_tiny(folder):
    study = make_seal_survey(folder, n_photos=96, size_px=SIDE_PX)
    study.write_text(study.read_text() + "model: {pretrained: false}\ntraining: {epochs: 2}\n")


def write_images(folder, tiny, n_images, side_px):
    """Shuffled scraps of the tiny survey's photos, so that none overlap. Returns their table."""
    rng = np.random.default_rng(0)
    photos = np.array([PIL.Image.open(path) for path in sorted(tiny.glob("photos/*"))])
    scraps = photos.reshape(-1, SCRAP_PX, SIDE_PX // SCRAP_PX, SCRAP_PX, 3).swapaxes(1, 2)
    scraps, across = scraps.reshape(-1, SCRAP_PX, SCRAP_PX, 3), math.ceil(side_px / SCRAP_PX)
    surveys = np.sort(np.resize(_SURVEYS, n_images))
    names = [f"photos/{survey}/{number:06}.jpg" for number, survey in enumerate(surveys)]
    for survey in _SURVEYS:
        (folder / "photos" / survey).mkdir(parents=True)
    for name in names:
        rows = rng.choice(scraps, (across, across)).swapaxes(1, 2)
        pixels = rows.reshape(across * SCRAP_PX, -1, 3)[:side_px, :side_px]
        PIL.Image.fromarray(pixels).save(folder / name, quality=90)
    counts = rng.poisson(rng.gamma(2, POINTS_AN_IMAGE / 2, n_images))
    sites = [survey.split("/")[1] for survey in surveys]
    groups = np.arange(n_images) // 10
    images = pd.DataFrame({"image": names, "count": counts, "site": sites, "group": groups})
    images.assign(blank="").to_csv(folder / "images.csv", index=False)
    for name, text in _STUDIES.items():
        (folder / f"{name}.yaml").write_text(text)
    return images


def write_labels(folder, images):
    """Three observers' points, and counts that are not verified. None of them is of the pixels."""
    rng = np.random.default_rng(1)
    images.assign(verified=False).to_csv(folder / "noisy.csv", index=False)
    animals = pd.DataFrame({"image": images["image"].repeat(images["count"])})
    animals["class"] = rng.choice(["adult", "pup"], len(animals))
    xy = rng.uniform(4, SIDE_PX - 4, (len(animals), 2))
    for observer in ("ana", "ben", "cai"):
        x, y = (xy + rng.uniform(-2, 2, xy.shape)).round(1).T
        seen = animals.assign(x=x, y=y)[rng.random(len(animals)) < 0.99]
        seen.to_csv(folder / f"{observer}.csv", index=False)


def upload(folder, target):
    def put(file):
        (target / file.relative_to(folder)).write_bytes(file.read_bytes())

    buckets = call(target, lambda client: client.list_buckets())["Buckets"]
    if target.bucket not in [bucket["Name"] for bucket in buckets]:
        call(target, lambda client: client.create_bucket(Bucket=target.bucket))
    if not (last := target / ".uploaded").is_file():
        # A bucket's first write makes its volumes, and others meanwhile may be refused.
        put(folder / "images.csv")
        list(map_ahead(put, filter(Path.is_file, folder.rglob("*")), threads=CONCURRENCY))
        last.write_bytes(b"")


def write(folder, name):
    if (folder / name).exists():
        return
    with whole(folder / name) as draft:
        if name == "tiny":
            write_tiny(draft)
        elif name == "tiles":
            write_images(draft, folder / "tiny", N_TILES, TILE_PX)
        else:
            write_labels(draft, write_images(draft, folder / "tiny", int(name), SIDE_PX))


if __name__ == "__main__":
    folder, name, *targets = Path(sys.argv[1]), *sys.argv[2:]
    write(folder, "tiny")
    write(folder, name)
    for target in targets:
        upload(folder / name, as_path(target))
