import json
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import wildtally
from tests.faults import first
from tests.s3_inputs.conftest import asked, listed
from wildtally.cli.main import app
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.errors import StoreError, WildtallyError
from wildtally.onboarding.synthetic.albatrosses import make_albatross_survey
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.storage import prefetch, transfers
from wildtally.storage.files import read_text
from wildtally.storage.tables import read_table
from wildtally.study.loading import load_study
from wildtally.tracking.pyfunc import CountingModel


@pytest.fixture
def seals(tmp_path, mirror):
    make_seal_survey(folder := tmp_path / "seals", n_photos=24, size_px=64)
    mirror(folder)
    return folder


@pytest.fixture
def albatrosses(tmp_path, mirror):
    make_albatross_survey(folder := tmp_path / "albatrosses", size_px=256)
    mirror(folder)
    return folder


def split(study, *overrides):
    validation = validate_study(load_study(study, overrides))
    assert not validation.errors
    return split_dataset(validation.dataset, Ledger())[0]


def test_scenes_with_pan_files_masks_and_shapefiles_split_as_on_a_disk(s3, albatrosses, by_window):
    assert split(s3, "snap=1 m").digest == split(albatrosses, "snap=1 m").digest


def test_a_new_machine_fetches_only_the_photos_that_changed(
    s3, s3_proxy, seals, tmp_path, monkeypatch
):
    monkeypatch.setenv("WILDTALLY_STORE", f"{s3}-store")
    before = split(s3, "labels=points.csv", "snap=1 px", "overlap=none")
    assert before.digest == split(seals, "labels=points.csv", "snap=1 px", "overlap=none").digest
    assert (len(asked(s3_proxy, ending=".jpg")), asked(s3_proxy, "HEAD", ".jpg")) == (24, [])

    changed = before.dataset.images["image"][0].removeprefix(f"{s3}/")
    (s3 / changed).write_bytes((seals / changed).read_bytes() + b"\0")
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "another"))
    prefetch._spool_of.cache_clear()
    s3_proxy.requests.clear()
    assert split(s3, "labels=points.csv", "snap=1 px", "overlap=none").digest == before.digest
    assert asked(s3_proxy, ending=".jpg") == [f"/{s3.bucket}/{s3.key}/{changed}"]


def test_a_new_machine_does_not_look_for_overlaps_again(s3, s3_proxy, seals, tmp_path, monkeypatch):
    monkeypatch.setenv("WILDTALLY_STORE", f"{s3}-store")
    before = split(s3)
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "another"))
    prefetch._spool_of.cache_clear()
    s3_proxy.requests.clear()
    assert split(s3).digest == before.digest
    assert asked(s3_proxy, ending=".jpg") == []


def counted(model, inputs, out):
    summary = wildtally.count(model, inputs, out=out)
    return summary, pd.read_csv(out / "counts.csv")


def test_photos_count_as_on_a_disk_for_one_request_each(s3, s3_proxy, seals, tiny_model, tmp_path):
    bundle = tiny_model("seals")[1]
    transfers.upload(bundle.folder, s3 / "model")
    _, here = counted(bundle.folder, seals / "images.csv", tmp_path / "here")
    summary, there = counted(f"{s3}/model/", f"{s3}/images.csv", tmp_path / "there")
    pd.testing.assert_frame_equal(there, here.replace(str(seals), str(s3), regex=True))
    assert summary["model_uri"] == f"{s3}/model"
    assert len(listed(s3_proxy)) < 10
    assert (len(asked(s3_proxy, ending=".jpg")), asked(s3_proxy, "HEAD", ".jpg")) == (24, [])
    with pytest.raises(WildtallyError, match="no model folder"):
        counted(f"{s3}/modle", f"{s3}/images.csv", tmp_path / "there")


def test_a_bad_object_fails_its_image_and_an_outage_the_work(
    s3, s3_proxy, seals, tiny_model, tmp_path, monkeypatch
):
    model = tiny_model("seals")[1].folder
    missing, cut, lost = pd.read_csv(seals / "images.csv")["image"][:3]
    (s3 / missing).unlink()
    (s3 / cut).write_bytes((seals / cut).read_bytes()[:900])
    monkeypatch.setenv("WILDTALLY_PATIENCE_S", "0")
    s3_proxy.refuses = lambda _, path: path.endswith(lost)
    with pytest.raises(StoreError):
        counted(model, f"{s3}/images.csv", tmp_path / "out")
    with pytest.raises(StoreError):
        validate_study(load_study(s3))

    monkeypatch.delenv("WILDTALLY_PATIENCE_S")
    s3_proxy.refuses = first(2, "GET", lost)
    _, counts = counted(model, f"{s3}/images.csv", tmp_path / "out")
    assert counts["image"][counts["status"] != "ok"].tolist() == [f"{s3}/{missing}", f"{s3}/{cut}"]


def test_an_archived_object_fails_alone(s3, s3_proxy, seals, tiny_model, tmp_path):
    archived = pd.read_csv(seals / "images.csv")["image"][1]
    s3_proxy.archived = lambda _, path: path.endswith(archived)
    summary, _ = counted(tiny_model("seals")[1].folder, f"{s3}/images.csv", tmp_path / "out")
    (failure,) = summary["failures"]
    assert (failure["image"], summary["complete"]) == (f"{s3}/{archived}", False)
    assert "must be restored" in failure["note"]


def test_the_pyfunc_model_sees_an_object_that_came_since_it_last_looked(s3, seals, tiny_model):
    model, photo = CountingModel(), next(seals.rglob("*.jpg"))
    model.load_context(SimpleNamespace(artifacts={"bundle": tiny_model("seals")[1].folder}))
    assert model.predict(None, [f"{s3}/new.jpg"])["status"].tolist() == ["failed"]
    (s3 / "new.jpg").upload(photo)
    there, here = model.predict(None, [f"{s3}/new.jpg", str(photo)])["count"]
    assert there == here


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_observers_and_score_read_shapefiles_in_s3(s3, albatrosses, tmp_path):
    here = sorted(min((albatrosses / "observers").iterdir()).glob("*.shp"))
    there = [s3 / file.relative_to(albatrosses) for file in here]
    for command, n in [(["observers", "--out", tmp_path], len(here)), (["score"], 2)]:
        options = [*command, "--radius", "1.5 m"]
        assert run(*options, *there[:n]) == run(*options, *here[:n])


def test_init_drafts_the_same_study_in_s3(s3, seals, tmp_path):
    for root in (seals, s3):
        (root / "study.yaml").unlink()
        assert run("init", root)["study"] == f"{root}/study.yaml"
    here, there = (yaml.safe_load(read_text(root / "study.yaml")) for root in (seals, s3))
    assert there == here | {"name": s3.name}
    local_study = run("init", s3, "--out", tmp_path / "near")["study"]
    assert run("validate", local_study, "--out", tmp_path)["images"] == 24


def test_a_workbook_is_read_from_s3(s3, tmp_path, mirror):
    pd.DataFrame({"image": ["a.jpg"]}).to_excel(tmp_path / "a.xlsx", index=False)
    mirror()
    assert read_table(s3 / "a.xlsx", expected=["image"]).rows["image"].tolist() == ["a.jpg"]
