"""`make test-kubeflow` runs these. Each makes studies with names of their own, and deletes none."""

import os
import random
import shutil
import uuid
from contextlib import chdir

import pandas as pd
import pytest
import yaml

from studies.public import write_seals
from tests.conftest import REFERENCE
from tests.real_kubeflow.installation import Installation
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.storage.transfers import upload
from wildtally.storage.workspace import store

TILES = {"train": 400, "val": 200, "test": 60}
SURVEYS = ("2026/north", "2026/south", "2027/north", "2027/south")


@pytest.fixture(scope="session")
def kubeflow(tmp_path_factory):
    given = [os.environ.get(name) for name in ("CLUSTER", "CONTEXT", "NAMESPACE")]
    if not all(given):
        pytest.skip("`make test-kubeflow` runs these")
    with (
        chdir(tmp_path_factory.mktemp("laptop")),
        Installation(*given) as installation,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in installation.environment().items():
            patch.setenv(name, value)
        yield installation


@pytest.fixture(scope="session")
def seals(tmp_path_factory):
    """Labelled photos, and others to count: the real elephant seals where they are to be had."""
    folder = tmp_path_factory.mktemp("seals")
    if not (real := (REFERENCE / "data" / "seals").resolve()).is_dir():
        make_seal_survey(folder, n_photos=320, size_px=96)
        table = pd.read_csv(folder / "images.csv")
        table["image"] = [str(folder / name) for name in table["image"]]
        return table, sorted(folder.glob("new-survey/*.jpg"))
    write_seals(real, folder)
    table = pd.read_csv(folder / "images.csv").sample(frac=1, random_state=0)
    chosen = table[table.groupby("split").cumcount() < table["split"].map(TILES)]
    return chosen, list(table.drop(chosen.index).query("split == 'test'")["image"][:48])


@pytest.fixture(scope="session")
def new_study(kubeflow, seals, tmp_path_factory):
    """Writes a study on this disk. Gives its path, and its prefix in the store."""
    labelled, photos = seals

    def write(table=labelled, **settings):
        folder, name = tmp_path_factory.mktemp("study"), f"check-{uuid.uuid4().hex[:6]}"
        remote = store() / "checks" / name
        for number, survey in enumerate(SURVEYS):
            (folder / "archive" / survey).mkdir(parents=True)
            for photo in photos[number :: len(SURVEYS)]:
                shutil.copy(photo, folder / "archive" / survey)
        upload(folder / "archive", remote / "archive")
        table.to_csv(folder / "images.csv", index=False)
        study = {
            "name": name,
            "task": "regression",
            "images": "images.csv",
            # Or the cluster would find the model that an earlier check has trained.
            "seed": random.randrange(2**30),
            "model": {"input_size": [160, 160]},
            "training": {"epochs": 6},
            "surveys": f"{remote}/archive/{{season}}/{{site}}/*.jpg",
            "season": {"quiet_minutes": 0, "shards": 2},
            "refinement": {"folder": f"{remote}/recounts", "each_way": 4, "epochs": 1},
        }
        (folder / "study.yaml").write_text(yaml.safe_dump(study | settings))
        return folder / "study.yaml", remote

    return write
