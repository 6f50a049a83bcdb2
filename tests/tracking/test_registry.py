import mlflow
import pandas as pd
import pytest

from wildtally import count, list_models, promote, rollback
from wildtally.datasets.dataset import PointIndex
from wildtally.errors import WildtallyError
from wildtally.tracking.registry import fetch


def test_the_same_bundle_is_one_version(registry):
    assert [registry.add(b) for b in (registry.good, registry.poor, registry.good)] == [1, 2, 1]


def test_rollbacks_retrace_the_promotions(registry):
    for bundle in (registry.good, registry.poor, registry.twin(registry.good)):
        promote(registry.name, registry.add(bundle))
    assert [rollback(registry.name).version for _ in range(2)] == [2, 1]
    assert [version.rolled_back for version in list_models(registry.name)] == [True, True, False]
    with pytest.raises(WildtallyError, match="none to go back to"):
        rollback(registry.name)


def test_every_way_to_name_a_model_gives_its_bundle(registry):
    name = registry.name
    promote(name, registry.add(registry.good))
    registry.add(registry.poor)
    for reference in (name, f"{name}@champion", f"models:/{name}@champion", f"models:/{name}/1"):
        with fetch(reference) as (bundle, uri):
            assert (bundle.digest(), uri) == (registry.good.digest(), f"models:/{name}/1")


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("{name}", "has no champion"),
        ("{name}@staging", "has no staging"),
        ("x' OR name LIKE '%", "no registered model called"),
        ("runs/missing/model", "no model folder"),
        ("models:/{name}/9", "not found"),
    ],
)
def test_a_model_that_is_not_there_is_explained(registry, reference, message):
    registry.add(registry.good)
    with pytest.raises(WildtallyError, match=message), fetch(reference.format(name=registry.name)):
        pass


@pytest.mark.parametrize("survey", ["seals", "albatrosses"])
def test_pyfunc_count_and_evaluation_agree(registry, tiny_model, survey, tmp_path):
    task, bundle = tiny_model(survey)
    promote(registry.name, registry.add(bundle))
    images = task.data.dataset.images[["image", "pan"]]
    images.to_csv(tmp_path / "images.csv", index=False)

    count(registry.name, tmp_path / "images.csv", out=tmp_path / "counts")
    counted = pd.read_csv(tmp_path / "counts" / "counts.csv").set_index("image")["count"]
    served = mlflow.pyfunc.load_model(f"models:/{registry.name}@champion").predict(images)
    assert served["count"].tolist() == counted.tolist()
    assert counted.sum() > 0

    samples = task.data.samples("test")
    evaluated = task.outcomes(bundle, samples)["predicted"]
    if survey == "seals":
        expected = counted[[sample.files.image for sample in samples]].tolist()
    else:
        points = PointIndex(pd.read_csv(tmp_path / "counts" / "detections.csv"))
        expected = [len(points.of(sample)) for sample in samples]
    assert evaluated.tolist() == pytest.approx(expected, abs=1e-4)
