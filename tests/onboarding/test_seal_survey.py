import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from wildtally.onboarding.synthetic.seals import make_seal_survey


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_seal_survey(tmp_path_factory.mktemp("seals"), n_photos=120).parent


@pytest.fixture(scope="module")
def images(folder):
    study = yaml.safe_load((folder / "study.yaml").read_text())
    return pd.read_csv(folder / study["images"], index_col="image")


def test_counts_are_skewed_and_some_photos_are_empty(images):
    counts = images["count"]
    assert len(counts) == 120
    assert counts.min() == 0
    assert 15 <= counts.max() <= 22
    assert counts.median() < counts.mean()


def test_a_group_is_one_pass_over_one_site(images):
    groups = images.groupby("group")
    assert (groups.size() == 4).all()
    assert (groups[["site", "season"]].nunique() == 1).all(axis=None)


def test_each_counted_seal_has_a_point(folder, images):
    points = pd.read_csv(folder / "points.csv")
    marked = points["image"].value_counts().reindex(images.index, fill_value=0)
    assert marked.tolist() == images["count"].tolist()
    assert set(points["class"]) == {"adult", "pup"}


def test_points_lie_on_seals(folder):
    for image, points in pd.read_csv(folder / "points.csv").groupby("image"):
        grey = np.asarray(Image.open(folder / image).convert("L"))
        under_points = grey[points["y"].astype(int), points["x"].astype(int)]
        assert (under_points < np.quantile(grey, 0.75) - 10).all()


def test_every_new_photo_has_a_true_count(folder):
    truth = pd.read_csv(folder / "new-survey-truth.csv")
    assert [folder / image for image in truth["image"]] == sorted(folder.glob("new-survey/*"))
    assert truth["count"].sum() > 0


def test_the_seed_alone_decides_the_files(tmp_path):
    def files(name, seed):
        make_seal_survey(tmp_path / name, n_photos=5, size_px=48, seed=seed)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))]

    assert files("first", 1) == files("again", 1) != files("other", 2)
