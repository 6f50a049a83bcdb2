"""Writes what `features` reads, unless it is there.

python -m benchmarks.breadth.archives FEATURE SIZE FOLDER
"""

import shutil
import sys
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.breadth.calls import MODELS
from wildtally.models.bundle import Bundle, ScaleResponse
from wildtally.onboarding.synthetic.drone import Ground, save_photo, true_tags
from wildtally.onboarding.synthetic.painting import noise
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.storage.files import whole

STUDY = """name: champion
task: {task}
images: images.csv
surveys: photos/{{season}}/{{site}}/{{survey}}/*
season: {{retrain: false, quiet_minutes: 0}}
"""
rng = np.random.default_rng(0)


def survey_folder(folder, season=2025, site=0):
    (survey := folder / f"photos/{season}/site-{site}/first").mkdir(parents=True)
    return survey


def write_apart(surveys, n_photos):
    """So many in each, of which no two show the same ground."""
    with TemporaryDirectory() as scratch:
        make_seal_survey(Path(scratch), n_photos=n_photos * len(surveys), size_px=64)
        for photo, survey in zip(sorted(Path(scratch).glob("photos/*")), cycle(surveys)):
            shutil.copy(photo, survey)


def inventory(folder, n_photos):
    write_apart([survey := survey_folder(folder)], n_photos)
    (survey / "@eaDir").mkdir()
    for photo in list(survey.glob("*.jpg")):
        photo.with_suffix(".dng").write_bytes(rng.bytes(100))
        photo.with_suffix(".xmp").write_text("<x:xmpmeta/>")
        shutil.copy(photo, survey / "@eaDir")
    return "regression"


def linking(folder, n_photos):
    survey, size = survey_folder(folder), (256, 192)
    side_px = round(np.sqrt(n_photos * np.prod(size) * 0.35 * 0.55) + 150)
    grey = (128 + 35 * noise(rng, side_px, 14, falloff=2.5)).clip(0, 255).astype(np.uint8)
    ground = Ground(np.dstack([grey] * 3), 0.1)
    for number, camera in zip(range(n_photos), ground.route(rng, size), strict=False):
        path = survey / f"{number:06}.jpg"
        save_photo(ground.photograph(camera), path, true_tags(camera, number))
    return "detection"


def scale(folder, n_sites):
    places = product(range(2023, 2026), range(n_sites))
    write_apart([survey_folder(folder, *place) for place in places], 12)
    return "detection"


def trends(folder, n_sites):
    sites, seasons = np.indices((n_sites, 20)).reshape(2, -1)
    totals = rng.poisson(rng.gamma(2, 50, n_sites)[sites] * 0.98**seasons)
    table = pd.DataFrame({"site": sites, "season": 2005 + seasons, "total": totals})
    table[rng.random(len(table)) < 0.7].to_csv(folder / "counts.csv", index=False)


def write_model_and_study(folder, task):
    bundle = Bundle.load(shutil.copytree(MODELS / task, folder / "model"))
    if task == "detection":
        response = {"scale_response": ScaleResponse(peak=1, sureness=0.3)}
        imagery = bundle.card.imagery.model_copy(update=response)
        card = bundle.card.model_copy(update={"imagery": imagery})
        Bundle(bundle.folder, card).describe(bundle.provenance())
    photos = [path.relative_to(folder) for path in sorted(folder.glob("photos/*/*/*/*.jpg"))]
    pd.DataFrame({"image": photos, "count": 1}).to_csv(folder / "images.csv", index=False)
    labels = "labels: points.csv\nmatch_radius: 4 px\n" * (task == "detection")
    (folder / "season.yaml").write_text(STUDY.format(task=task) + labels)


if __name__ == "__main__":
    feature, size, folder = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    if not folder.exists():
        with whole(folder) as draft:
            draft.mkdir()
            if task := globals()[feature](draft, size):
                write_model_and_study(draft, task)
