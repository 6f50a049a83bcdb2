from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import PIL.Image
import pytest

from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.recounts import selection
from wildtally.recounts.refine import advance
from wildtally.study.loading import load_study

SIZES = "refinement: {test_images: 6, start_images: 20, each_way: 3}\n"


class Archive:
    """Photos whose true count is their number modulo 10, with a table that is partly wrong."""

    def __init__(self, folder):
        self.folder, self.ledger, self.champion = folder, Ledger(), None
        self.recounts = folder / "study-recounts"
        random = np.random.default_rng(0)
        names = [f"p{number:02}.png" for number in range(80)]
        for name in names:
            PIL.Image.fromarray(random.integers(0, 255, (24, 32, 3), np.uint8)).save(folder / name)
        errors = random.integers(-9, 10, len(names))
        self.table = pd.DataFrame({"image": names, "verified": False, "split": ""}).assign(
            count=(np.arange(80) % 10 + errors).clip(0), group=[f"g{n // 2}" for n in range(80)]
        )
        self.save()

    def save(self, task="regression"):
        self.table.to_csv(self.folder / "images.csv", index=False)
        study = f"name: test\nimages: images.csv\n{SIZES}task: {task}\n"
        (self.folder / "study.yaml").write_text(study)

    @staticmethod
    def truth(name):
        return int(Path(name).stem[1:3]) % 10

    def study(self, *overrides):
        return load_study(self.folder, overrides)

    def dataset(self, *overrides):
        validation = validate_study(self.study(*overrides))
        assert validation.errors == ()
        return validation.dataset

    def advance(self, **options):
        return advance(self.study(), self.champion, self.ledger, **options)

    def train(self):
        """Split as the pipeline would, and promote a model that counts without fault."""
        data, self.ledger = split_dataset(self.dataset(), self.ledger)
        self.champion = (
            SimpleNamespace(card=SimpleNamespace(data_digest=data.digest)),
            "models:/t/1",
        )
        return data

    def sheet(self, name):
        return pd.read_csv(self.recounts / name / "recount.csv", dtype=str, keep_default_na=False)

    def fill(self, name, *, rows=None, unusable=()):
        sheet = self.sheet(name)
        sheet.loc[sheet.index[:rows], "count"] = sheet["image"].map(self.truth).astype(str)
        sheet.loc[sheet["image"].isin(unusable), ["count", "unusable"]] = ["", "x"]
        sheet.to_csv(self.recounts / name / "recount.csv", index=False)
        return sheet

    def verify(self, rows):
        self.table.loc[rows, "verified"] = True
        self.table.loc[rows, "count"] = self.table["image"][rows].map(self.truth)
        self.save()


@pytest.fixture
def archive(tmp_path, monkeypatch):
    def count_all(targets):
        return (SimpleNamespace(count=Archive.truth(target.files.image)) for target in targets)

    monkeypatch.setattr(selection, "load_counter", lambda _: SimpleNamespace(count_all=count_all))
    # The expectations have tests of their own, and would take most of the time here.
    monkeypatch.setattr("wildtally.datasets.validation.check_images", lambda _: [])
    return Archive(tmp_path)


@pytest.fixture
def trained(archive):
    """One photo of each of the first 30 groups is verified, and the hardest have been asked for."""
    archive.verify(range(0, 60, 2))
    archive.data = archive.train()
    assert archive.advance().move == "recount"
    return archive
