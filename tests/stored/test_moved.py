"""Projects of earlier releases, after they have been moved or copied."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import wildtally
from tests.stored.projects import RELEASES, unpack
from wildtally.counting.folder import results_folder
from wildtally.errors import WildtallyError
from wildtally.models.bundle import Bundle
from wildtally.tracking.ledger import read_ledger
from wildtally.tracking.registration import register
from wildtally.tracking.registry import fetch
from wildtally.tracking.runs import Run

every_release = pytest.mark.parametrize("release", RELEASES)


@pytest.fixture
def work_in(monkeypatch):
    def enter(project):
        monkeypatch.chdir(project)
        monkeypatch.setenv("WILDTALLY_HOME", str(project / ".wildtally"))
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)

    return enter


def champion_digest(name):
    with fetch(name) as (bundle, _):
        return bundle.digest()


def artifacts(project):
    return set((project / ".wildtally/artifacts").rglob("*"))


@every_release
def test_a_moved_workspace_has_its_models_and_a_copy_keeps_to_itself(release, tmp_path, work_in):
    then = unpack(release, moved := tmp_path / "moved, île 100%")
    work_in(moved)
    assert champion_digest("demo-seals") == then["seals/counts"]["model_digest"]
    assert read_ledger("demo-albatrosses").block_size

    before = artifacts(moved)
    work_in(copy := shutil.copytree(moved, tmp_path / "copy"))
    other, run = (
        Bundle.load(Path("albatrosses/run/model")),
        Run.start("demo-seals", pipeline="train"),
    )
    wildtally.promote("demo-seals", register("demo-seals", other, run_id=run.id))
    assert artifacts(moved) == before
    shutil.rmtree(moved)
    assert champion_digest("demo-seals") == other.digest()
    assert len(artifacts(copy)) > len(before)


def test_models_that_an_old_copy_wrote_into_its_original_are_brought_along(tmp_path, work_in):
    then = unpack(RELEASES[-1], original := tmp_path / "original")
    work_in(original)
    wildtally.list_models()
    work_in(shutil.copytree(original, tmp_path / "copy", ignore=shutil.ignore_patterns("m-*")))
    wildtally.list_models()
    shutil.rmtree(original)
    assert champion_digest("demo-seals") == then["seals/counts"]["model_digest"]


def test_an_old_card_is_checked_against_the_registrys_digest(tmp_path, work_in):
    unpack(RELEASES[0], tmp_path)
    work_in(tmp_path)
    for card in tmp_path.glob(".wildtally/artifacts/**/model.json"):
        card.write_text(card.read_text().replace('"uint8"', '"uint16"'))
    with pytest.raises(WildtallyError, match="models:/demo-seals/1 have changed"):
        champion_digest("demo-seals")


@every_release
@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM detections WHERE fid = 2",
        "UPDATE detections SET class = 'rock' WHERE fid = 2",
        "UPDATE detections SET geom = (SELECT geom FROM detections WHERE fid = 1) WHERE fid = 2",
        "ALTER TABLE detections ADD COLUMN checked TEXT",
    ],
)
def test_an_edited_map_is_not_replaced_even_in_a_copy(release, tmp_path, edit):
    unpack(release, tmp_path)
    with closing(sqlite3.connect(tmp_path / "albatrosses/counts/detections.gpkg")) as layer, layer:
        # They keep the spatial index, through functions that only a GIS has.
        for (name,) in layer.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            layer.execute(f"DROP TRIGGER {name}" if name.startswith("rtree") else "")
        layer.execute(edit)
    copy = shutil.copytree(
        tmp_path / "albatrosses/counts", tmp_path / "copy", copy_function=shutil.copy
    )
    with pytest.raises(WildtallyError, match="may hold corrections"), results_folder(copy):
        pass


@every_release
def test_an_earlier_report_is_replaced_and_a_copy_kept(release, tmp_path, work_in):
    unpack(release, tmp_path)
    work_in(tmp_path)
    before = (report := Path("seals/run/validation.html")).read_bytes()
    wildtally.validate("seals/study.yaml", out=report.parent)
    assert [it.read_bytes() for it in report.parent.glob(".earlier-*/*")] == [before]
    report.write_text("with my remarks")
    with pytest.raises(WildtallyError, match="has changed"):
        wildtally.validate("seals/study.yaml", out=report.parent)
