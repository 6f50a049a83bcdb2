"""Where steps put their results."""

import os
from pathlib import Path

import pytest

from tests.faults import cut_short
from tests.stored.projects import RELEASES, unpack
from wildtally.errors import WildtallyError
from wildtally.kubeflow.pods import POD_FIELDS
from wildtally.models.bundle import Bundle
from wildtally.steps.gate import copy_model
from wildtally.steps.lifecycle import output_folder, output_of, publishing
from wildtally.steps.outputs import REPORT_FILES, outputs_of
from wildtally.steps.refine import recount
from wildtally.steps.season import open_season
from wildtally.steps.validate import validate
from wildtally.storage.files import write_text
from wildtally.storage.ownership import require_replaceable
from wildtally.storage.transfers import on_disk
from wildtally.tracking.runs import Run

STORED = Path(__file__).parents[1] / "stored/format-1"


def test_a_blank_output_is_the_pipelines_folder_in_the_store(s3, monkeypatch):
    assert output_folder("train", "seals", "") is None
    monkeypatch.setenv("WILDTALLY_STORE", str(s3))
    run = Run.start("seals", pipeline="refine")
    with publishing(run, output_of(run, "seals", ""), REPORT_FILES) as draft:
        (draft / "report.html").touch()
        (draft / "metrics.json").write_text("{}")
    assert (s3 / "runs/seals/refine/metrics.json").read_bytes() == b"{}"
    assert output_folder("train", "seals", "") == s3 / "runs/seals"


@pytest.mark.parametrize(
    ("step", "arguments", "message"),
    [
        (validate, ["/tmp/out", "train", Path("unused")], "`output_uri` is /tmp/out"),
        (validate, ["", "train", Path("unused")], "WILDTALLY_SEARCH_DATABASE in the Secret"),
        (open_season, ["out", ""], "`output_uri` is out"),
        (lambda *given: recount(*given, partial=False, trained=False), [""], "refinement.folder"),
    ],
)
def test_a_pod_refuses_at_the_start_to_keep_results_on_its_own_disk(
    step, arguments, message, s3, tmp_path, monkeypatch, capsys
):
    (study := tmp_path / "study.yaml").write_text("name: seals\ntask: regression\nimages: a.csv")
    shared = {"WILDTALLY_STORE": str(s3), "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/runs.db"}
    for name, value in {**dict.fromkeys(POD_FIELDS, "a"), **shared}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit):
        step(str(study), "search.trials=2", *arguments)
    assert message in capsys.readouterr().err
    assert not (tmp_path / "runs.db").exists()


def test_a_pod_refuses_a_season_that_has_no_lasting_folder(tmp_path, monkeypatch, capsys):
    for name in (*POD_FIELDS, "MLFLOW_TRACKING_URI"):
        monkeypatch.setenv(name, "a")
    with pytest.raises(SystemExit):
        open_season(str(tmp_path / "study.yaml"), "", "", "")
    assert "WILDTALLY_STORE" in capsys.readouterr().err


def test_a_model_that_was_cut_short_is_replaced_and_a_strangers_folder_is_not(s3, s3_proxy):
    bundle = Bundle.load(STORED / "regression")
    with cut_short(s3_proxy, "PUT", "graph.onnx"):
        copy_model(bundle, s3 / "ours")
    (s3 / "theirs/model/model.json").write_bytes(b'{"format": "layers-model"}')
    copy_model(bundle, s3 / "ours")
    with pytest.raises(WildtallyError, match="not from an earlier training"):
        copy_model(bundle, s3 / "theirs")
    with on_disk(s3 / "ours/model") as copy:
        assert Bundle.load(copy).digest() == bundle.digest()
    assert [file.name for file in (s3 / "theirs/model").files()] == ["model.json"]


@pytest.mark.parametrize("name", ["model/model.json", "metrics.json", "predictions.csv"])
def test_a_training_that_would_replace_a_strangers_file_stops_at_its_first_step(
    name, tmp_path, capsys
):
    (study := tmp_path / "study.yaml").write_text("name: seals\ntask: regression\nimages: a.csv")
    write_text(tmp_path / "out" / name, "{}")
    with pytest.raises(SystemExit):
        validate(str(study), "", str(tmp_path / "out"), "train", tmp_path / "unused")
    assert f"{name} is not from an earlier" in capsys.readouterr().err


@pytest.mark.parametrize("release", RELEASES)
def test_the_results_of_an_earlier_release_are_replaced_and_a_copy_kept(release, tmp_path):
    unpack(release, tmp_path)
    out, new = tmp_path / "albatrosses/run", Bundle.load(STORED / "regression")
    old = Bundle.load(out / "model").digest()
    (out / "model/notes.txt").write_text("mine")
    require_replaceable(out, *outputs_of("train"))
    copy_model(new, out)
    assert Bundle.load(out / "model").digest() == new.digest()
    assert {it.name for it in (out / "model").iterdir()} == {"notes.txt", *os.listdir(new.folder)}  # noqa: PTH208
    assert [Bundle.load(kept).digest() for kept in out.glob(".earlier-*/model")] == [old]
