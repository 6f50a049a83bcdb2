"""What a pipeline's last step tells Kubeflow."""

import json

import pytest

from wildtally.steps.lifecycle import for_kubeflow
from wildtally.steps.season import check_season
from wildtally.tracking.client import connect
from wildtally.tracking.runs import Run, blame


def test_undefined_figures_are_not_reported_to_kubeflow():
    figures = {"mae": 0.0, "r2": float("nan"), "bias": None, "ratio": float("inf")}
    assert json.dumps(for_kubeflow(figures), allow_nan=False) == '{"mae": 0.0}'


def test_a_season_passes_only_if_it_published_with_no_problem(capsys):
    clean, incomplete, failed, killed = (Run.start("ending", pipeline="season") for _ in range(4))
    incomplete.tag(problem="2027 north is not counted")
    for run in (clean, incomplete):
        run.end("FINISHED")
    blame(failed, "Publish", "the bucket is full", final=True)

    check_season(clean.id)
    for run, said in [(incomplete, "not counted"), (failed, "is full"), (killed, "was killed")]:
        with pytest.raises(SystemExit, match="1"):
            check_season(run.id)
        assert said in capsys.readouterr().err
    with connect() as client:
        ends = [client.get_run(run.id).info.status for run in (incomplete, killed)]
    assert ends == ["FINISHED", "FAILED"]
