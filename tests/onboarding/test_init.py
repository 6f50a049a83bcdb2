import shutil

import pytest
import yaml

from wildtally import init
from wildtally.datasets.validation import validate_study
from wildtally.errors import WildtallyError
from wildtally.onboarding.synthetic.albatrosses import make_albatross_survey
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.study.loading import load_study


def drafted(folder, **options):
    draft = init(folder, **options)
    validation = validate_study(load_study(draft["study"]))
    assert validation.errors == ()
    return validation.dataset, " ".join(draft["assumed"])


@pytest.fixture
def photos(tmp_path):
    """A folder of six photos, and nothing else."""
    make_seal_survey(tmp_path / "source", n_photos=6, size_px=64)
    return shutil.copytree(tmp_path / "source/photos", tmp_path / "Île [2024]/photos").parent


def names_in(folder):
    return sorted(path.name for path in folder.glob("*/*.jpg"))


@pytest.mark.parametrize("prefix", ["photos/", "", "D:\\survey\\"])
def test_a_table_of_counts_gives_regression_under_its_own_names(photos, prefix):
    rows = [f"{prefix}{name};{count}" for count, name in enumerate(names_in(photos))]
    (photos / "images.csv").write_text(text := "\n".join(["Filename;Label", *rows]))
    dataset, assumed = drafted(photos)
    assert (dataset.study.task, dataset.study.name) == ("regression", "Île-2024")
    assert dataset.images["count"].tolist() == [0, 1, 2, 3, 4, 5]
    assert "`label` is the count" in assumed
    assert (photos / "images.csv").read_text() == text


def test_photos_alone_give_a_table_to_fill_in(photos):
    draft = init(photos)
    assert not draft["has_labels"]
    assert any("fill in the `count`" in line for line in draft["assumed"])
    header, *rows = (photos / "images.csv").read_text().splitlines()
    assert (header, len(rows)) == ("image,site,group,count", 6)
    with pytest.raises(WildtallyError, match="exists already"):
        init(photos)


def test_labels_in_two_formats_count_once_and_folders_give_the_split(photos):
    (photos / "photos").rename(photos / "Train")
    for name in names_in(photos):
        (photos / "Train" / name).with_suffix(".csv").write_text("xmin,ymin,xmax,ymax\n0,0,20,20")
    (photos / "old.pnt").write_text(f'{{"points": {{"{name}": {{"a": [{{"x": 9, "y": 9}}]}}}}}}')
    dataset, assumed = drafted(photos)
    study = yaml.safe_load((photos / "study.yaml").read_text(encoding="utf-8"))
    assert (study["labels"], study["match_radius"]) == ("Train/{image}.csv", "10 px")
    assert dataset.images[["count", "split"]].to_numpy().tolist() == [[1, "train"]] * 6
    assert "only repeat labels of another format: old.pnt" in assumed


def test_observers_and_pan_files_are_recognised_by_their_names(tmp_path):
    study = make_albatross_survey(tmp_path, n_islands=2, size_px=192)
    by_hand = validate_study(load_study(study)).dataset
    for path in (study, tmp_path / "scenes.csv", *tmp_path.glob("new-survey/**/*.*")):
        path.unlink()
    (tmp_path / "observers/island1/island1_sim1_count.prj").unlink()
    dataset, assumed = drafted(tmp_path)
    assert dataset.bands == by_hand.bands
    assert dataset.clicks.drop(columns="size_px").equals(by_hand.clicks.drop(columns="size_px"))
    assert "different observers: sim1, sim2, sim3, sim4" in assumed
    assert "state no CRS" in assumed


def test_a_folder_without_images_is_refused(tmp_path):
    with pytest.raises(WildtallyError, match="no images"):
        init(tmp_path)


@pytest.mark.parametrize(
    ("name", "animals", "bands"),
    [("nir-tagged-alpha", 79, 4), ("nodata-255", 61, 3), ("uint16", 43, 1)],
)
def test_real_folders_give_studies_that_validate(reference_data, tmp_path, name, animals, bands):
    dataset, _ = drafted(reference_data / "rasters" / name, out=tmp_path)
    assert (len(dataset.truth), len(dataset.bands)) == (animals, bands)


def test_the_drafted_image_table_is_not_taken_for_one_of_the_labels_beside_it(photos):
    for name in names_in(photos):
        (photos / "photos" / name).with_suffix(".csv").write_text("x,y\n5,5\n30,30")
    assert drafted(photos / "photos")[0].images["count"].tolist() == [2] * 6
