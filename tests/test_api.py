"""The Python API as a notebook uses it. Its docstrings' examples are run in test_manual.py."""

import gc
import inspect
import re
from pathlib import Path
from shutil import copytree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import wildtally
from infra.programs import ROOT
from tests.manual.pages import PUBLIC_FUNCTIONS
from tests.stored.projects import RELEASES, unpack
from tests.typed import assert_typed
from wildtally import WildtallyError
from wildtally.imagery.image import ImageFiles
from wildtally.models.bundle import Bundle
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.storage.files import read_json
from wildtally.storage.tables import read_table
from wildtally.storage.transfers import upload
from wildtally.study.inputs import as_file

STORED = Path(__file__).parent / "stored/format-1"
SETTINGS = {"name": "seals", "task": "regression", "images": "images.csv"}


@pytest.fixture(autouse=True)
def _in_a_folder_with_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "workspace"))
    copytree(STORED / "photos", "new")


@pytest.fixture(scope="module")
def models():
    return {task: wildtally.load_model(STORED / task) for task in ("regression", "detection")}


@pytest.mark.parametrize("function", PUBLIC_FUNCTIONS, ids=lambda function: function.__name__)
def test_a_public_function_documents_its_arguments_and_is_in_the_manual(function):
    arguments = inspect.getdoc(function).partition("Args:\n")[2].partition("\n\n")[0]
    named = [name for name in inspect.signature(function).parameters if name != "self"]
    assert re.findall(r"^    (\w+): ", arguments, re.MULTILINE) == named
    assert f"`{function.__name__}" in (ROOT / "docs/python.md").read_text()


def test_a_result_with_a_key_too_many_or_too_few_is_found():
    found = wildtally.count(STORED / "regression", "new", out="counts")
    assert_typed(wildtally.count, found)
    for wrong in [
        {**found, "new": 1},
        {**found, "drift": {**found["drift"], "new": 1}},
        {**found, "complete": "yes"},
        {key: value for key, value in found.items() if key != "total"},
    ]:
        with pytest.raises(ValueError, match="validation error"):
            assert_typed(wildtally.count, wrong)


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("task", ["regression", "detection"])
def test_a_study_is_the_same_as_a_file_a_dict_and_a_study(task, recipe):
    Path("seals.yaml").write_text(
        f"name: seals\ntask: {task}\nrecipe: {recipe}\nimages: images.csv\nmatch_radius: 6 px\n"
        "labels: [a.csv, {path: 'by/{observer}.csv', site: '007'}]\n"
        "model: {input_size: [64, 96]}\nsearch: {trials: 3}\n"
    )
    more = {
        "task": task,
        "recipe": recipe,
        "match_radius": "6 px",
        "labels": [Path("a.csv"), {"path": "by/{observer}.csv", "site": "007"}],
        "model": {"input_size": np.array([64, 96])},
        "search": {"trials": np.int64(3)},
    }
    study = wildtally.load_study("seals.yaml")
    assert wildtally.load_study(SETTINGS | more) == study == wildtally.load_study(study)
    assert wildtally.load_study(study, ["seed=3"]) == study.model_copy(update={"seed": 3})


def test_a_study_takes_its_tables_as_dataframes_and_a_pipeline_can_read_it(monkeypatch, tmp_path):
    make_seal_survey(tmp_path / "seals", n_photos=8, size_px=64)
    monkeypatch.chdir("seals")
    images, points = pd.read_csv("images.csv"), pd.read_csv("points.csv")
    study = SETTINGS | {"task": "detection", "labels": "points.csv", "match_radius": "6 px"}
    frames = {
        "images": images.rename(columns={"image": "File"}).set_index("File"),
        "columns": {"image": "File"},
        "labels": points,
    }
    found = assert_typed(wildtally.validate, wildtally.validate(study | frames))
    assert found == wildtally.validate(study)
    assert (found["images"], found["animals"]) == (8, images["count"].sum())

    def launch(pipeline, arguments):
        monkeypatch.chdir(tmp_path)
        assert wildtally.validate(arguments["study_uri"])["animals"] == found["animals"]
        raise KeyboardInterrupt

    monkeypatch.setattr("wildtally.api.run_locally", launch)
    with pytest.raises(KeyboardInterrupt):
        wildtally.train(study | frames)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text('a0=+-@,;"é ', min_size=1).map(str.strip).filter(bool), min_size=1))
def test_a_dataframes_text_reaches_the_reader_unchanged(sites):
    frame = pd.DataFrame({"image": "a.jpg", "site": sites, "count": pd.NA})
    with as_file(frame) as path:
        rows = read_table(path, expected=list(frame.columns)).rows
    assert rows["site"].tolist() == sites
    assert set(rows["count"]) == {""}


def test_count_takes_a_dataframe_a_column_and_a_generator_as_it_takes_a_folder():
    frame = pd.DataFrame({"image": sorted(Path("new").iterdir()), "site": ["a", "a", "b"]})
    totals = [
        wildtally.count(STORED / "detection", inputs, out=f"counts-{index}")
        for index, inputs in enumerate([frame, "new", frame["image"], Path("new").glob("*.jpg")])
    ]
    assert len({summary["total"] for summary in totals}) == 1
    assert [row["images"] for row in assert_typed(wildtally.count, totals[0])["by_survey"]] == [
        2,
        1,
    ]


@pytest.mark.parametrize("task", ["regression", "detection"])
def test_predictions_are_those_of_count_for_files_and_for_arrays(models, task):
    arrays = [np.asarray(Image.open(photo)) for photo in sorted(Path("new").iterdir())]
    Path("lossless").mkdir()
    for index, array in enumerate(arrays):
        Image.fromarray(array).save(f"lossless/{index}.png")
    before = set(Path().iterdir())
    tables = [models[task].predict(images) for images in ("lossless", arrays, np.stack(arrays))]
    assert set(Path().iterdir()) - before <= {Path("workspace")}
    wildtally.count(STORED / task, "lossless", out="counts")
    counted = pd.read_csv("counts/counts.csv")
    assert counted["count"].sum() > 0
    for table in tables:
        assert table["count"].tolist() == counted["count"].tolist()
    assert tables[1]["image"].tolist() == ["array 0", "array 1", "array 2"]
    assert models[task].predict(arrays[1])["count"].item() == counted["count"][1]


def test_a_detectors_points_are_those_of_count(models):
    wildtally.count(STORED / "detection", "new", out="counts")
    points = models["detection"].detect("new")
    counted = pd.read_csv("counts/detections.csv", keep_default_na=False)[points.columns]
    assert len(points) > 0
    pd.testing.assert_frame_equal(points, counted, check_dtype=False, atol=1e-4)
    with pytest.raises(WildtallyError, match="regression model, and gives no points"):
        models["regression"].detect("new")


def test_an_array_of_deep_bands_is_counted_as_its_scene_is(tmp_path):
    unpack(RELEASES[-1], tmp_path / "stored")
    folder = tmp_path / "stored/albatrosses"
    files = ImageFiles(*map(str, sorted(folder.glob("new-survey/scenes/*"))))
    with Bundle.load(folder / "run/model").card.imagery.open(files) as image:
        pixels = image.read(image.facts.extent).values
    model = wildtally.load_model(folder / "run/model", fp32=True)
    from_files = model.detect(pd.DataFrame({"image": [files.image], "pan": files.pan}))
    assert len(from_files) > 0
    pd.testing.assert_frame_equal(model.detect(pixels), from_files.assign(image="array 0"))


@pytest.mark.parametrize("task", ["seals", "albatrosses"])
def test_a_real_trainings_metrics_have_the_declared_keys(tmp_path, task):
    unpack(RELEASES[-1], tmp_path / "stored")
    assert_typed(wildtally.train, read_json(tmp_path / "stored" / task / "run/metrics.json"))


def test_an_array_that_fails_has_no_count_and_is_named(models):
    floats = np.asarray(Image.open("new/new_0002.jpg")) / 255
    [row] = models["detection"].predict(floats).to_dict("records")
    assert row["status"] == "failed"
    assert np.isnan(row["count"])
    assert row["note"].startswith("array 0 holds float")
    with pytest.raises(WildtallyError, match="array 0 holds float"):
        models["detection"].detect(floats)


def test_a_model_keeps_its_copy_from_s3_while_it_lives(s3):
    upload(STORED / "regression", s3 / "model")
    model = wildtally.load_model(str(s3 / "model"))
    gc.collect()
    assert set(model.predict("new")["status"]) == {"ok"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wildtally.train(3), "train: `study` cannot be 3"),
        (lambda: wildtally.train("a.yaml", overrides="seed=1"), "`overrides` cannot be a str"),
        (lambda: wildtally.audit_plan("new", n=2.5), "`n` cannot be 2.5; it takes int"),
        (lambda: wildtally.validate({"name": "seals"}), "^`task` must be"),
        (lambda: wildtally.validate(SETTINGS | {"sead": 1}), "^`sead` is not a setting"),
        (lambda: wildtally.validate(SETTINGS | {"seed": object()}), "not a object"),
        (lambda: wildtally.count(STORED / "regression", None, out="a"), "`inputs` cannot be None"),
        (
            lambda: wildtally.count(STORED / "regression", pd.DataFrame({"a": [1]}), out="a"),
            "image",
        ),
        (lambda: wildtally.count(STORED / "regression", "new", out="new/new_0002.jpg/a"), "jpg"),
        (lambda: wildtally.load_model("./new"), "not a wildtally model"),
        (lambda: wildtally.score("truth.csv", "truth.csv"), "truth.csv"),
    ],
)
def test_bad_input_raises_our_error(call, message):
    with pytest.raises(WildtallyError, match=message):
        call()


@pytest.mark.parametrize(
    "images",
    [np.zeros((3, 64, 64), "uint8"), np.zeros((0, 0, 3), "uint8"), np.zeros((8, 8, 3), bool), []],
)
def test_what_is_no_image_is_refused(models, images):
    with pytest.raises(WildtallyError, match=r"array 0|give the images"):
        models["regression"].predict(images)
