import shutil

import pytest
from PIL import Image

import wildtally
from infra.programs import ROOT
from tests.labels.samples import BESIDE, YOLO, dot_mask, write, write_photo
from wildtally.counting.count import open_model
from wildtally.datasets.recounts import Recount, add_recounts, read_recounts
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.errors import WildtallyError
from wildtally.models.bundle import Bundle
from wildtally.onboarding.synthetic.albatrosses import make_albatross_survey
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.storage.copies import original
from wildtally.storage.transfers import upload
from wildtally.study.loading import load_study

ARCHIVE = "surveys=s3://archive/{season}/*.jpg"
RECOUNT = Recount(
    picture="p", image="a.jpg", purpose="test", earlier_count=1, outcome="unusable", sheet="1"
)


@pytest.fixture
def seals(tmp_path):
    make_seal_survey(tmp_path / "my seals é", n_photos=40, size_px=64)
    return tmp_path / "my seals é"


@pytest.fixture
def submitted(server, store):
    """Submits a study, and gives it as the cluster's steps would read it."""

    def submit(study, *overrides):
        wildtally.train(study, overrides=overrides, cluster=server.url)
        [uri] = server.kubeflow.all("run")[-1]["runtime_config"]["parameters"].values()
        assert uri.startswith(f"{store}/uploads/")
        return load_study(uri)

    return submit


def dataset(study):
    validation = validate_study(study)
    assert not validation.errors
    return validation.dataset


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: make_seal_survey(folder, n_photos=40, size_px=64),
        lambda folder: make_albatross_survey(folder, size_px=320),
    ],
    ids=["photos and a table", "scenes, masks and shapefiles"],
)
def test_the_cluster_gets_the_same_data_and_splits_without_this_disk(submitted, tmp_path, make):
    make(folder := tmp_path / "survey")
    here = load_study(folder, ["training.epochs=3"])
    expected = split_dataset(dataset(here), Ledger())[0].digest
    there = submitted(folder, "training.epochs=3")
    shutil.rmtree(folder)
    assert split_dataset(dataset(there), Ledger())[0].digest == expected
    assert (there.training, there.model) == (here.training, here.model)


def test_of_two_copies_of_a_picture_the_cluster_keeps_the_same_one(submitted, seals):
    for photo in list(seals.glob("photos/*"))[:10]:
        shutil.copy(photo, photo.with_name(f"copy of {photo.name}"))
    rows = "".join(f"{photo},3,{photo.stem}\n" for photo in seals.glob("photos/*"))
    (seals / "all.csv").write_text(f"image,count,site\n{rows}")
    here, there = load_study(seals, ["images=all.csv"]), submitted(seals, "images=all.csv")
    assert dataset(there).digest == dataset(here).digest


def test_only_what_changed_is_sent_again_and_it_keeps_its_split(submitted, seals, s3_proxy):
    def sent():
        names = [path.rpartition("/")[2] for method, path in s3_proxy.requests if method == "PUT"]
        s3_proxy.requests.clear()
        return names

    _, ledger = split_dataset(dataset(first := submitted(seals)), Ledger())
    assert len(sent()) > 40
    assert (submitted(seals), sent()) == (first, [])
    photo = next(p for p in sorted(seals.glob("photos/*")) if ledger.splits[str(p)] == "test")
    Image.open(photo).save(photo, quality=50)
    second = submitted(seals)
    assert sent() == [photo.name, "images.csv", "study.yaml"]
    images = dataset(second).images
    again = images[images["image"].map(original) == str(photo)]
    assert list(ledger.recall(again.assign(key="new", group="new"))) == ["test"]


def test_a_local_study_of_data_on_s3_sends_only_itself(submitted, seals, s3, store):
    upload(seals, s3 / "seals")
    table = load_study(seals).images.replace(str(seals), str(s3 / "seals"))
    assert len(dataset(submitted(seals, f"images={table}")).images) == 40
    assert [file.name for file in (store / "uploads").files()] == ["study.yaml"]


def test_a_tables_own_column_names_and_recounts_go_along(submitted, seals):
    rows = "".join(f"{photo};3;=north\n" for photo in seals.glob("photos/*"))
    (seals / "mine.csv").write_text(f"File;Seals;site\n{rows}")
    add_recounts(load_study(seals), [RECOUNT])
    there = submitted(seals, "images=mine.csv", "columns={image: File, count: Seals}")
    assert set(zip(*dataset(there).images[["count", "site"]].to_numpy().T, strict=True)) == {
        (3, "=north")
    }
    assert read_recounts(there) == {"p": RECOUNT}


@pytest.mark.parametrize("whole_paths", [False, True])
def test_labels_find_their_images_among_namesakes(submitted, seals, whole_paths):
    for count, (site, photo) in enumerate(zip("ab", seals.glob("photos/*"), strict=False), start=1):
        (seals / site).mkdir()
        shutil.copy(photo, copy := seals / site / "1.jpg")
        name = copy if whole_paths else copy.name
        rows = "".join(f"{name},{9 * n},9\n" for n in range(count))
        (seals / site / "points.csv").write_text(f"image,x,y\n{rows}")
    for _ in ("new", "already there"):
        images = dataset(submitted(seals, "images='?/1.jpg'", "labels='?/points.csv'")).images
        assert list(images["count"]) == [1, 2]


def test_yolo_takes_its_classes_along_and_a_dot_mask_finds_its_image(submitted, tmp_path):
    study = "name: birds\ntask: detection\nimages: .\nmatch_radius: 5 px\n"
    files = {"train/labels/a.txt": YOLO, "valid/labels/a.txt": "", **BESIDE}
    files |= {"001dots.png": dot_mask(), "study.yaml": f"{study}labels: [data.yaml]"}
    write(folder := tmp_path / "birds", files)
    for name in ("train/images/a.jpg", "valid/images/a.jpg", "001cell.jpg"):
        write_photo(folder / name)
    uploaded = dataset(submitted(folder))
    assert list(uploaded.images["count"]) == [2, 2, 0]
    assert uploaded.classes == ("bull", "green", "pup", "red")


def test_labels_that_would_move_to_another_image_are_refused(submitted, seals, server):
    first, second = sorted(seals.glob("photos/*"))[:2]
    (seals / "unused").mkdir()
    shutil.copy(second, seals / "unused" / first.name)
    (seals / "points.csv").write_text(
        f"image,x,y\nunused/{first.name},5,5\nphotos/{second.name},9,9\n"
    )
    with pytest.raises(WildtallyError, match="would not fall on the same images"):
        submitted(seals, "labels=points.csv")
    assert not server.kubeflow.all("run")


@pytest.mark.parametrize(
    ("command", "arguments", "cure"),
    [
        ("train", {"out": "results"}, "give a folder on s3://"),
        ("refine", {}, "give `refinement.folder` on s3://"),
        ("season", {"overrides": ["surveys=archive/{season}/*.jpg"]}, "put the archive on s3://"),
        ("schedule", {"overrides": [ARCHIVE], "cron": "@daily"}, "copy any sheets there"),
    ],
)
def test_what_a_cluster_cannot_follow_is_refused_at_once(server, seals, command, arguments, cure):
    add_recounts(load_study(seals), [RECOUNT])
    with pytest.raises(WildtallyError, match=cure):
        getattr(wildtally, command)(seals, cluster=server.url, **arguments)
    assert not server.operations


@pytest.mark.parametrize("override", ["images=/data/photos", "images=t.csv", "labels=/data/a.csv"])
def test_a_study_on_s3_may_not_name_local_paths(server, study, s3, override):
    (s3 / "t.csv").write_bytes(b"image,mask\na.jpg,/data/land.shp\n")
    with pytest.raises(WildtallyError, match=r"names /data/.*, which a cluster cannot see"):
        wildtally.train(study, overrides=[override], cluster=server.url)
    assert not server.operations


def test_a_missing_image_or_store_is_refused_before_the_run(server, seals, store, monkeypatch):
    next(seals.glob("photos/*")).unlink()
    with pytest.raises(WildtallyError, match="does not exist"):
        wildtally.train(seals, cluster=server.url)
    monkeypatch.delenv("WILDTALLY_STORE")
    with pytest.raises(WildtallyError, match="set WILDTALLY_STORE"):
        wildtally.train(seals, cluster=server.url)
    assert not server.kubeflow.all("run")
    assert not list(store.files())


def test_a_local_study_is_not_submitted_unread_when_s3_refuses(server, seals, store, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "stranger")
    with pytest.raises(WildtallyError, match="check the AWS keys"):
        wildtally.train(seals, overrides=[f"images={store}/côte"], cluster=server.url)
    assert not server.operations


def test_a_model_to_start_from_is_uploaded_and_a_registered_name_is_left(submitted, seals, store):
    model = shutil.copytree(ROOT / "tests/stored/format-1/regression", seals / "last year")
    digest = Bundle.load(model).digest()
    sent = submitted(seals, "model.start_from=last year").model.start_from
    shutil.rmtree(model)
    with open_model(sent) as (bundle, uri):
        assert (bundle.digest(), uri.startswith(f"{store}/uploads/")) == (digest, True)
    assert submitted(seals, "model.start_from=seals@champion").model.start_from == "seals@champion"
