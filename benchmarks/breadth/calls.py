"""The cases that are not commands: Python, pyfunc, and the steps of a pipeline one by one.

python -m benchmarks.breadth.calls NAME ARGUMENT...
"""

import os
import sys
from pathlib import Path

import wildtally

MODELS = Path(__file__).parents[2] / "tests/stored/format-1"


def make_champion(model=MODELS / "regression"):
    from wildtally.models.bundle import Bundle
    from wildtally.tracking.registration import register
    from wildtally.tracking.runs import Run

    run, bundle = Run.start("champion", pipeline="train"), Bundle.load(Path(model))
    wildtally.promote("champion", register("champion", bundle, run_id=run.id))


def python_count(photos, out, model=MODELS / "regression"):
    assert wildtally.count(model, photos, out=out)["complete"]


def python_trend(table):
    assert wildtally.trend(table)["totals"]


def pyfunc(table):
    import mlflow.pyfunc

    from wildtally.datasets.catalog import list_images
    from wildtally.tracking.client import connect

    with connect():
        model = mlflow.pyfunc.load_model("models:/champion@champion")
    assert (model.predict(list_images(table)[["image"]])["status"] == "ok").all()


def fill_in(counted):
    from wildtally.storage.paths import as_path
    from wildtally.storage.tables import read_table, write_table

    sheet = as_path(counted) / "recount.csv"
    write_table(sheet, read_table(sheet, expected=["image"]).rows.assign(count=7))


def write_large_files(folder):
    from wildtally.storage.files import whole
    from wildtally.storage.paths import as_path

    for number in range(50):
        with whole(as_path(folder) / f"{number}.jpg") as draft:
            draft.write_bytes(os.urandom(10_000_000))


def digest_files(folder):
    from wildtally.counting.duplicates import contents_of
    from wildtally.datasets.catalog import list_images
    from wildtally.storage.digests import DigestMemo

    with DigestMemo() as memo:
        contents_of(list_images(folder), memo)


def validate_step(study, work):
    from wildtally.steps.validate import validate

    run_id = validate(study, "", f"{work}/results", "train", Path(work, "dataset"))
    Path(work, "run").write_text(run_id)


def split_step(work):
    from wildtally.steps.split import split

    split(Path(work, "run").read_text(), Path(work, "dataset"), Path(work, "data"))


def evaluate_step(work, model):
    from wildtally.steps.evaluate import evaluate

    run_id, data = Path(work, "run").read_text(), Path(work, "data")
    evaluate(run_id, data, MODELS / model, f"{work}/results", Path(work, "assessment"))


def register_step(work, model):
    from wildtally.steps.register import register

    register(Path(work, "run").read_text(), Path(work, "data"), MODELS / model)


def gate_step(work, model):
    from wildtally.steps.gate import gate

    inputs = Path(work, "data"), MODELS / model, Path(work, "assessment")
    gate(Path(work, "run").read_text(), *inputs, 1, f"{work}/results", Path(work, "page"))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
