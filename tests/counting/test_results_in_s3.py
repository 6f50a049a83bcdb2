"""Counts, audits and exports in S3, as the command line makes them."""

import json
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.faults import cut_short
from wildtally import audit_estimate, audit_plan, count
from wildtally.cli.main import app
from wildtally.errors import WildtallyError
from wildtally.recounts import planning
from wildtally.storage.files import read_json
from wildtally.storage.tables import read_table, write_table
from wildtally.storage.transfers import download, upload

STORED = Path(__file__).parents[1] / "stored/format-1"
MODEL = STORED / "detection"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    yield
    assert not list(Path().iterdir())


@pytest.fixture
def counts(s3, s3_proxy):
    upload(STORED / "photos", s3 / "photos")
    count(MODEL, s3 / "photos", out=s3 / "counts")
    return s3 / "counts"


def command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def fill(folder, recount=6):
    sheet = read_table(folder / "recount.csv", expected=["image"]).rows
    write_table(folder / "recount.csv", sheet.assign(count=recount))


def test_a_count_its_audit_and_its_export_are_those_on_a_disk(s3, tmp_path):
    upload(STORED / "photos", s3 / "photos")
    estimates = []
    for out in (tmp_path / "local", s3 / "counts"):
        command("count", MODEL, s3 / "photos", "--out", out, "--heat-maps")
        command("audit", "plan", out, "-n", 2)
        fill(out)
        estimates.append(command("audit", "estimate", out))
        project = command("export", out, "--format", "dotdotgoose")
    assert estimates[0] == estimates[1]
    assert project["file"] == f"{s3}/counts/review/dotdotgoose/detections.pnt"
    download(s3 / "counts", tmp_path / "fetched")
    local, fetched = (
        {path.relative_to(root): path.read_bytes() for path in root.rglob("*.*") if path.is_file()}
        for root in (tmp_path / "local", tmp_path / "fetched")
    )
    assert local == fetched
    with pytest.raises(WildtallyError, match="may hold corrections"):
        command("export", s3 / "counts", "--format", "dotdotgoose")


def test_a_count_that_is_cut_short_says_so_and_costs_no_recount(counts, s3, s3_proxy):
    audit_plan(counts, n=3)
    fill(counts)
    with cut_short(s3_proxy, "PUT", "detections.csv"):
        count(MODEL, s3 / "photos", out=counts)
    assert not read_json(counts / "summary.json")["complete"]
    with pytest.raises(WildtallyError, match="is unfinished"):
        audit_estimate(counts)
    count(STORED / "regression", s3 / "photos", out=counts)
    assert (audit_estimate(counts)["total"], (counts / "detections.csv").exists()) == (18, False)


def test_neither_corrections_nor_a_strangers_files_are_overwritten(counts, s3):
    (s3 / "theirs/heat-maps/a.png").write_bytes(b"mine")
    (counts / "detections.csv").write_bytes(b"corrected")
    for out, message in [(counts, "may hold corrections"), (s3 / "theirs", "not from an earlier")]:
        with pytest.raises(WildtallyError, match=message):
            count(MODEL, s3 / "photos", out=out)


def test_recounts_that_are_saved_while_an_audit_is_extended_are_kept(counts, monkeypatch):
    audit_plan(counts, n=2)
    write_cut_outs = planning.write_cut_outs
    monkeypatch.setattr(planning, "write_cut_outs", lambda c: (fill(counts), write_cut_outs(c)))
    assert audit_plan(counts, n=3)["to_recount"] == 1


def test_a_copy_is_found_in_s3_too(counts, s3):
    before = read_json(counts / "summary.json")["total"]
    upload(min(STORED.glob("photos/*")), s3 / "photos/z.jpg")
    summary = count(MODEL, s3 / "photos", out=counts)
    assert (summary["total"], summary["copies"]) == (before, 1)


def test_observers_write_their_report_there(s3, tmp_path):
    files = [tmp_path / f"{name}.csv" for name in ("ana", "ben")]
    for file in files:
        pd.DataFrame({"image": "a.jpg", "x": [1, 50], "y": 2}).to_csv(file, index=False)
    command("observers", *files, "--radius", "5 px", "--out", s3 / "observers")
    assert (s3 / "observers/report.html").is_file()


def test_what_people_added_to_an_audit_outlives_its_extension(tmp_path):
    count(MODEL, STORED / "photos", out=tmp_path)
    audit_plan(tmp_path, n=1)
    audit_plan(tmp_path, n=2)
    assert not list(tmp_path.glob("audit/earlier-*"))
    sheet, page = tmp_path / "recount.csv", tmp_path / "audit/instructions.html"
    sheet.write_text(titled := f"North beach\n{sheet.read_text()}")
    page.write_text("Count pups too")
    with pytest.raises(WildtallyError, match=r"instructions\.html has changed"):
        audit_plan(tmp_path, n=3)
    page.unlink()
    audit_plan(tmp_path, n=3)
    assert [kept.read_text() for kept in tmp_path.glob("audit/earlier-*")] == [titled]
