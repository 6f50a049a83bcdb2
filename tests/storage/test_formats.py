import json

import pytest

from wildtally.errors import WildtallyError
from wildtally.recounts.selection import SheetPlan as SheetPlan
from wildtally.recounts.units import AuditPlan as AuditPlan
from wildtally.seasons.plan import SeasonPlan as SeasonPlan

MODEL = {"uri": "models:/seals/1", "digest": "d", "data_digest": "d", "classes": [], "key": "k"}
# As release 0.1.0 wrote them, with no format.
PLANS = {
    AuditPlan: {"seed": 0, "tile_px": 512, "model_uri": "m", "model_digest": "d"},
    SheetPlan: {"kind": "test", "requests": [], "round": 1, "names": []},
    SeasonPlan: {"study": "seals", "made_at": 0, "model": MODEL, "combine": "mean", "season": ""}
    | {"retraining": {"status": "off", "reason": ""}, "surveys": [], "shards": []},
}


@pytest.mark.parametrize("kind", PLANS)
def test_a_plan_states_its_format_and_a_newer_one_is_refused(kind, tmp_path):
    (path := tmp_path / "old.json").write_text(json.dumps(PLANS[kind]))
    kind.read(path, cure="").save(tmp_path)
    (saved,) = tmp_path.rglob("plan.json")
    assert json.loads(saved.read_text())["format"] == 1
    for text, message in [('{"format": 99}', "upgrade wildtally"), ("[", "damaged: mend it")]:
        path.write_text(text)
        with pytest.raises(WildtallyError, match=message):
            kind.read(path, cure="mend it")
