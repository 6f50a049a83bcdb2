import csv
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from wildtally.seasons import shards
from wildtally.seasons.plan import Retraining
from wildtally.seasons.report import publish
from wildtally.seasons.shards import plan_season
from wildtally.seasons.store import SeasonStore
from wildtally.study.loading import load_study

# The bay was not flown in 2024, and the cape was flown twice.
FLIGHTS = ["2023/bay/a", "2023/cape/a", "2024/cape/a", "2024/cape/b", "2025/bay/a", "2025/cape/a"]


class Archive:
    """Three seasons of photos, and the library's part of the pipeline to run on them."""

    def __init__(self, folder, task, bundle):
        self.folder, self.out, self.bundle = folder, folder / "out", bundle
        self.labelled = task.study.images
        self._photos = (Path(s.files.image) for s in task.data.samples("train") if s.count)
        self._runs = count()
        self.study = folder / "study.yaml"
        self.study.write_text(
            f"name: seals\ntask: regression\nimages: {self.labelled}\n"
            'surveys: "archive/{season}/{site}/{survey}/*.jpg"\nseason: {quiet_minutes: 0}\n'
        )
        for flight in FLIGHTS:
            self.add(flight)

    def add(self, flight, photos=3):
        folder = self.folder / "archive" / flight
        folder.mkdir(parents=True, exist_ok=True)
        for _ in range(photos):
            shutil.copy2(next(self._photos), folder)
        return folder

    def plan(self, *overrides, bundle=None, version=1, season=""):
        planned = self.folder / f"plan-{next(self._runs)}"
        (store := SeasonStore(self.out)).claim()
        study, uri = load_study(self.study, overrides), f"models:/seals/{version}"
        bundle = bundle or self.bundle
        plan = plan_season(
            study, bundle, uri, store, planned, season=season, retraining=Retraining()
        )
        return plan, planned

    def finish(self, plan, planned):
        for shard in range(len(plan.shards)):
            shards.count_shard(planned, shard, self.out)
        return publish(plan, self.out, planned / "draft", run_id=planned.name)

    def run(self, *overrides, **options):
        return self.finish(*self.plan(*overrides, **options))

    def rows(self, name="totals.csv"):
        with (self.out / name).open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        keys = [key for key in ("season", "site", "survey") if key in rows[0]]
        return {"/".join(row[key] for key in keys): row for row in rows}

    def count_folders(self):
        return sorted(self.out.glob("counts/*/*"))


def as_if_proven(bundle):
    """So that a season has no remark of its own on a tiny model."""
    return replace(bundle, card=bundle.card.model_copy(update={"unproven": ""}))


@pytest.fixture
def archive(tmp_path, tiny_model):
    task, bundle = tiny_model("seals")
    return Archive(tmp_path, task, as_if_proven(bundle))


@pytest.fixture
def other_bundle(tiny_model):
    return as_if_proven(tiny_model("seals", "training.epochs=1")[1])


@pytest.fixture
def inferred(monkeypatch):
    """Every image that has gone through a model."""
    images, count_images = [], shards.count_images

    def spy(bundle, table, *arguments, **options):
        images.extend(table["image"])
        return count_images(bundle, table, *arguments, **options)

    monkeypatch.setattr(shards, "count_images", spy)
    return images
