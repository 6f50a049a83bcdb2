import io
import re
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.real_kubeflow.installation import eventually
from wildtally.storage.paths import as_path
from wildtally.storage.tables import write_table
from wildtally.tracking.client import connect


def statuses(name):
    with connect() as client:
        found = client.get_experiment_by_name(name)
        return (
            [run.info.status for run in client.search_runs([found.experiment_id])] if found else []
        )


def test_crossval_succeeds_where_a_figure_is_undefined(kubeflow, seals, new_study):
    """Where every photo has the same count, R² is not a number."""
    few = seals[0][["image"]][:60]
    study, _ = new_study(few.assign(count=3, site=["north", "south"] * 30), training={"epochs": 1})
    result = kubeflow.follow("crossval", study).succeeded()
    assert [fold["site"] for fold in result["folds"]] == ["north", "south"]
    assert result["test"]["r2"] is None
    kubeflow.assert_recorded(result["kubeflow_run"], "summarise_folds", "mae")


@pytest.fixture(scope="module")
def first_season(kubeflow, seals, new_study):
    """Of a study with no champion, and with some counts that nobody has verified."""
    table = seals[0].assign(verified=[number % 10 > 0 for number in range(len(seals[0]))])
    study, _ = new_study(table)
    has_trainer = "trainjobs" in kubeflow.kubectl(
        "api-resources", "--api-group=trainer.kubeflow.org"
    )
    nodes = f"training.nodes={2 if has_trainer else 1}"
    result = kubeflow.follow("season", study, "--set", nodes).succeeded()
    return SimpleNamespace(study=study, result=result, has_trainer=has_trainer)


def test_a_season_trains_its_first_champion_and_counts_with_it(first_season):
    result = first_season.result
    assert (result["state"], result["retraining"]["status"]) == ("SUCCEEDED", "promoted")
    assert [row["status"] for row in result["totals"]] == ["complete"] * 4


def test_two_nodes_train_under_kubeflow_trainer(kubeflow, first_season):
    if not first_season.has_trainer:
        pytest.skip("this cluster has no Kubeflow Trainer")
    (pod,) = kubeflow.pods(first_season.result["kubeflow_run"], "fit")
    said = kubeflow.log(pod)
    assert "Training on 2 CPU processes" in said
    assert "Epoch 6 of 6" in said
    name = re.search(r"Created the TrainJob (\S+)", said)[1]
    assert not kubeflow.kubectl("get", "trainjob", name, "--ignore-not-found")


def test_refine_asks_for_recounts_and_fine_tunes_on_them(kubeflow, seals, first_season):
    asked = kubeflow.follow("refine", first_season.study).succeeded()
    assert (asked["state"], asked["trained"]) == ("SUCCEEDED", False)
    sheet = as_path(asked["sheets"][0]["sheet"])
    rows = pd.read_csv(io.BytesIO(sheet.read_bytes()))
    truth = {Path(row.image).name: row.count for row in seals[0].itertuples()}
    write_table(sheet, rows.assign(count=[truth[Path(name).name] for name in rows["image"]]))

    done = kubeflow.follow("refine", first_season.study).succeeded()
    assert (done["state"], done["trained"], done["recounted"]) == ("SUCCEEDED", True, len(rows))
    kubeflow.assert_recorded(done["kubeflow_run"], "gate", "mae")


def test_a_cancelled_run_is_closed_by_the_next_run_or_command(kubeflow, seals, new_study):
    def start_and_cancel():
        study, remote = new_study(seals[0][:200])
        with pytest.MonkeyPatch.context() as patch:
            # So that this command closes nothing itself.
            patch.delenv("MLFLOW_TRACKING_URI")
            command = kubeflow.start("train", study, "--follow")
        run_id = command.run_id()
        eventually(lambda: kubeflow.pods(run_id, "split"))
        kubeflow.api.call("POST", f"runs/{run_id}:terminate")
        assert command.wait().status == 1
        return remote.name

    first, second = start_and_cancel(), start_and_cancel()
    assert statuses(first) == ["KILLED"]
    kubeflow.start("schedule", "--list").wait().succeeded()
    assert statuses(second) == ["KILLED"]
