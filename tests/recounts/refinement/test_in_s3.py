"""Sheets beside a study in S3, taken back by steps that each have an empty workspace."""

from tempfile import mkdtemp

import pytest

from tests.faults import cut_short
from wildtally.datasets.recounts import read_recounts
from wildtally.recounts.refine import advance, describe
from wildtally.storage.tables import read_table, write_table
from wildtally.storage.transfers import upload
from wildtally.study.loading import load_study


@pytest.fixture
def step(archive, s3, s3_proxy, tmp_path_factory, monkeypatch):
    archive.table = archive.table[:40]
    monkeypatch.setenv("WILDTALLY_STORE", str(s3 / "store"))

    def run():
        monkeypatch.setenv("WILDTALLY_HOME", mkdtemp(dir=tmp_path_factory.getbasetemp()))
        return advance(load_study(s3 / "study.yaml"), None, archive.ledger)

    return run


def rows(folder):
    return read_table(folder / "recount.csv", expected=["image"]).rows


def test_the_sheets_are_those_on_a_disk_and_a_correction_is_a_further_line(
    archive, s3, s3_proxy, step
):
    archive.save()
    upload(archive.folder, s3)
    with cut_short(s3_proxy, "PUT", "02-start/page.html"):
        step()
    sheets = list(step().blank_rows)
    assert sheets == [s3 / "study-recounts" / name for name in ("01-test", "02-start")]
    archive.advance()
    for folder in sheets:
        names = list(rows(folder)["image"])
        assert names == list(archive.sheet(folder.name)["image"])
        assert names == [picture.name for picture in (folder / "pictures").files()]
        write_table(folder / "recount.csv", rows(folder).assign(count=3))
    assert step().move == "train"

    write_table(sheets[0] / "recount.csv", rows(sheets[0]).assign(count=[4, 3, 3, 3, 3, 3]))
    recounted = step().recounted
    counts = [one.count for one in read_recounts(load_study(s3 / "study.yaml")).values()]
    assert sorted(counts) == [3] * (recounted - 1) + [4]
    assert (s3 / "study-recounts/recounts.jsonl").read_bytes().count(b"\n") == recounted + 1


def test_a_detectors_points_are_read_from_the_sheets_folder(archive, s3, step):
    (archive.folder / "points.csv").write_text("image,x,y\np00.png,3,4\n")
    archive.table.loc[0, "count"] = 1
    archive.save("detection\nlabels: points.csv\nmatch_radius: 2 px")
    upload(archive.folder, s3)
    folder = next(iter(step().blank_rows))
    name = rows(folder)["image"].iloc[0]
    (folder / "pictures/mine.csv").write_bytes(f"image,x,y\n{name},3,4\n{name},20,8".encode())
    (folder / "recount.xlsx").write_bytes(b"saved under another name")
    standing, study = step(), load_study(s3 / "study.yaml")
    assert [one.count for one in read_recounts(study).values()] == [2]
    assert f"{folder}/recount.xlsx is not read" in describe(standing, study)["next"]
