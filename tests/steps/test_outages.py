import pytest

from wildtally.errors import StoreError
from wildtally.steps import season
from wildtally.tracking import registry
from wildtally.tracking.runs import Run


def test_a_champion_out_of_reach_is_not_said_to_be_missing(tmp_path, monkeypatch, capsys):
    def away(_):
        raise StoreError("MLflow says: 503")

    monkeypatch.setattr(registry, "fetch", away)
    (study := tmp_path / "study.yaml").write_text("name: seals\ntask: regression\nimages: a.csv")
    run = Run.start("seals", pipeline="season")
    with pytest.raises(SystemExit):
        season.plan_season(run.id, str(study), "season.retrain=false", "", "", tmp_path / "plan")
    assert "503" in (said := capsys.readouterr().err)
    assert "champion" not in said
