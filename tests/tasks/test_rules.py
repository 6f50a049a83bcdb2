import re
from pathlib import Path
from shutil import copytree
from typing import get_args

import pytest

import wildtally
from wildtally.counting.folder import DETECTIONS, Counted
from wildtally.errors import WildtallyError
from wildtally.models.export import NETWORKS
from wildtally.study.tasks import TASK_RULES, LossName, NetworkName, TaskName

STORED = Path(__file__).parents[1] / "stored/format-1"


def test_every_task_network_and_loss_has_one_owner():
    rules = TASK_RULES.values()
    assert tuple(TASK_RULES) == get_args(TaskName)
    assert sum((one.networks for one in rules), ()) == get_args(NetworkName) == tuple(NETWORKS)
    assert sum((one.losses for one in rules), ()) == get_args(LossName)


def test_no_module_compares_a_tasks_name():
    library = Path(wildtally.__file__).parent
    names = "|".join(TASK_RULES)
    for source in [*library.rglob("*.py"), *library.rglob("*.jinja")]:
        assert not re.search(rf'[=!]= "({names})"', source.read_text("utf-8")), source


def test_a_count_knows_its_task_whatever_files_lie_beside_it(tmp_path):
    photos = copytree(STORED / "photos", tmp_path / "photos")
    for task in TASK_RULES:
        wildtally.count(STORED / task, photos, out=tmp_path / task)
    assert Counted.load(tmp_path / "detection").has_points
    (tmp_path / "detection" / DETECTIONS).rename(tmp_path / "regression" / DETECTIONS)
    with pytest.raises(WildtallyError, match="only a detector"):
        wildtally.export(tmp_path / "regression", format="dotdotgoose")
    with pytest.raises(WildtallyError, match=f"has lost its {DETECTIONS}"):
        wildtally.export(tmp_path / "detection", format="dotdotgoose")
