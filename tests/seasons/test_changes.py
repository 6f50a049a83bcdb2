"""A series of scenes with known animals: like with like, one audit for all, and the trend."""

import json
import re
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import wildtally
from tests.imagery.rasters import noise, write_raster
from tests.typed import assert_typed
from wildtally import audit_estimate, audit_plan
from wildtally.cli.main import app
from wildtally.counting.folder import ModelRecord
from wildtally.errors import WildtallyError
from wildtally.seasons.archive import SurveyKey
from wildtally.seasons.audit_plan import SeriesPlan
from wildtally.seasons.ground import record_ground
from wildtally.seasons.plan import FixedModel, Retraining, SeasonPlan, Survey
from wildtally.seasons.report import publish
from wildtally.seasons.store import SeasonStore
from wildtally.seasons.totals import Total, site_totals
from wildtally.storage.digests import digest_of

MODEL = FixedModel(uri="models:/birds/1", digest="d", data_digest="d", classes=(), key="k" * 8)
# In metres east and south of the site's corner. Those of highest rank are the first to go.
ANIMALS, RANKS = np.split(np.random.default_rng(0).random((3000, 3)) * [512, 384, 1], [2], axis=1)


class Site:
    """Its surveys are written as a detector's counts would be."""

    def __init__(self, folder):
        self.folder, self.out, self.surveys, self.truth = folder, folder / "out", [], {}
        SeasonStore(self.out).claim()

    def fly(self, season, *, alive=1.0, found=0.9, west=0, east=512, pixel_m=1, valid=1, name=""):
        rng, place = np.random.default_rng(len(self.surveys)), SurveyKey("<bay>", season, name)
        pixels = noise(
            round(384 / pixel_m), round((east - west) / pixel_m), 3, seed=len(self.truth)
        )
        pixels[:, (width := round(valid * pixels.shape[1])) :] = 0
        transform = (pixel_m, 0, 500_000 + west, 0, -pixel_m, 4_000_000)
        scene = write_raster(
            self.folder / f"{season}{name}.tif", pixels, transform=transform, nodata=0
        )
        xy = (ANIMALS[RANKS[:, 0] < alive] - [west, 0]) / pixel_m
        self.truth[season + name] = xy = xy[(xy[:, 0] >= 0) & (xy[:, 0] < width)]
        points = pd.DataFrame(xy[rng.random(len(xy)) < found], columns=["x", "y"])

        self.surveys.append(survey := Survey(place=place, images=1, content=digest_of(place)))
        (counts := SeasonStore(self.out).new_counts(survey, MODEL)).mkdir(parents=True)
        points.assign(image=scene, **{"class": "bird"}).to_csv(
            counts / "detections.csv", index=False
        )
        pd.DataFrame({"image": [scene], "count": len(points)}).to_csv(
            counts / "counts.csv", index=False
        )
        ModelRecord(uri=MODEL.uri, digest=MODEL.digest).save(counts)
        (counts / "report.html").write_text("<dl>\n</dl>")
        summary = dict.fromkeys(["failed", "copies", "flagged", "in_doubt"], 0) | {
            "format": 1,
            "complete": True,
            "images": 1,
            "total": len(points),
            "warnings": [],
            "drift": {"checked": 0},
            "surveyed_m2": width * 384 * pixel_m,
            "doubts": [],
        }
        (counts / "summary.json").write_text(json.dumps(summary))
        record_ground(counts)

    def publish(self, **settings):
        plan = SeasonPlan(
            study="birds",
            made_at=len(self.surveys),
            model=MODEL,
            combine="mean",
            season="",
            retraining=Retraining(),
            surveys=self.surveys,
            shards=[],
            **settings,
        )
        return publish(plan, self.out, self.folder / "draft", run_id="run").metrics()

    def recount(self):
        counts = {}
        for survey in SeriesPlan.load(self.out).surveys:
            x, y = self.truth[survey.place.season + survey.place.survey].T
            for entry, cut in zip(survey.plan.drawn(), survey.plan.drawn_cut_outs(), strict=True):
                tile = entry.unit.tile
                inside = (tile.col <= x) & (x < tile.right) & (tile.row <= y) & (y < tile.bottom)
                counts[cut.name] = inside.sum()
        sheet = pd.read_csv(self.out / "recount.csv")
        sheet.assign(count=sheet["image"].map(counts)).to_csv(self.out / "recount.csv", index=False)

    def corners_drawn(self, season, *, west=0, pixel_m=1):
        (survey,) = (one for one in SeriesPlan.load(self.out).surveys if one.place.season == season)
        tiles = [entry.unit.tile for entry in survey.plan.drawn()]
        return {(tile.right * pixel_m + west, tile.bottom * pixel_m) for tile in tiles}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "home"))
    for figure in ("trend_figures", "all_sites_figure"):
        text = {"kind": "text", "text": ""}
        monkeypatch.setattr(
            f"wildtally.seasons.report.{figure}",
            lambda _, drawn=[text] if figure == "trend_figures" else text: drawn,
        )
    return Site(tmp_path)


def test_one_audit_finds_a_decline_that_the_model_hides_and_the_report_says_so(site):
    for season, alive, found in [("2016", 1, 0.75), ("2018", 0.88, 0.85), ("2020", 0.77, 0.97)]:
        site.fly(season, alive=alive, found=found)
    before = site.publish(availability=(0.5, 0.4, 0.6))
    assert [row["season"] for row in before["totals"]] == ["2016", "2018", "2020"]
    assert (before["changes"][0]["low"], before["trend"]["unaudited"]) == (None, 3)
    assert "rests on unaudited counts" in (site.out / "report.html").read_text()

    assert audit_plan(site.out, n=48, tile_px=64)["to_recount"] == 48
    assert site.corners_drawn("2018") < site.corners_drawn("2016") & site.corners_drawn("2020")
    with pytest.raises(WildtallyError, match="lacks 48 of its 48"):
        audit_estimate(site.out)
    site.recount()
    found = json.loads(
        CliRunner().invoke(app, ["audit", "estimate", str(site.out), "--json"]).stdout
    )
    (change,), truth = found["changes"], len(site.truth["2020"]) / len(site.truth["2016"])
    assert (change["site"], change["from"], change["to"]) == ("<bay>", "2016", "2020")
    assert change["low"] < truth < change["high"] < 0.9 < change["model_ratio"]
    for row in found["by_site"]:
        assert row["low"] < len(site.truth[row["season"]]) < row["high"] < row["population"]["low"]
    trend = found["trend"]
    assert (trend["unaudited"], trend["growth"]) == (0, pytest.approx(truth**0.25, abs=0.015))
    published = json.loads((site.out / "metrics.json").read_text())
    assert assert_typed(wildtally.season, published)["changes"] == [change]
    assert_typed(audit_estimate, found)
    assert "2016  2020" in CliRunner().invoke(app, ["audit", "estimate", str(site.out)]).stdout

    for report in [site.out / "report.html", *site.out.glob("series/*/report.html")]:
        page = report.read_text()
        assert "48 of 144 images or tiles" in page
        assert "<bay>" not in page
        links = re.findall(r'href="(\..*?)">&lt;bay&gt;, 20', page)
        assert ["Audited total" in (report.parent / unquote(it)).read_text() for it in links] == [
            True
        ] * 3


def test_a_new_season_extends_the_audit_on_the_same_ground_whatever_its_pixels(site):
    site.fly("2020"), site.fly("2021")
    site.publish()
    audit_plan(site.out, n=20, tile_px=64)
    site.recount()
    before = audit_estimate(site.out)
    site.fly("2022", west=24, pixel_m=0.5)
    assert site.publish()["trend"]["unaudited"] == 1
    assert "2022 is not in the audit yet" in audit_estimate(site.out)["notes"][0]

    planned = audit_plan(site.out, n=20)
    assert (planned["n"], planned["to_recount"]) == (30, 10)
    assert site.corners_drawn("2022", west=24, pixel_m=0.5) == site.corners_drawn("2020")
    site.recount()
    after = audit_estimate(site.out)
    assert after["by_site"][:2] == before["by_site"]
    assert after["changes"][0]["low"] < 1 < after["changes"][0]["high"]


def test_auditing_one_season_does_not_make_a_trend(site):
    for season in ("2020", "2021", "2022"):
        site.fly(season, found=0.7)
    before = site.publish()
    sheet = audit_plan(site.out / before["surveys"][-1]["counts"], n=1)["sheet"]
    pd.read_csv(sheet).assign(count=3000).to_csv(sheet, index=False)
    after = site.publish()["trend"]
    assert after["totals"]["2022"] == 3000
    assert after["growth"] == pytest.approx(before["trend"]["growth"])


@pytest.mark.parametrize("half", [{"east": 256}, {"valid": 0.5}], ids=["frame", "nodata"])
def test_half_a_site_is_left_out_until_it_is_included_and_is_then_no_crash(site, half):
    site.fly("2020", found=1), site.fly("2021", found=1), site.fly("2022", found=1, **half)
    found = site.publish()
    assert [row["status"] for row in found["totals"]] == [*["complete"] * 2, "unusual coverage"]
    assert 'add "<bay>, 2022" to `season.include`' in found["remarks"][0]
    assert list(found["trend"]["totals"]) == ["2020", "2021"]
    first, _, last = found["totals"]
    assert last["density_per_km2"] == pytest.approx(first["density_per_km2"], rel=0.06)

    found = site.publish(include=["<bay>, 2022"])
    assert {row["common_total"] for row in found["totals"]} == {len(site.truth["2022"])}
    assert [row["common_m2"] for row in found["totals"]] == [256 * 384] * 3
    assert (found["trend"]["growth"], found["changes"][0]["ratio"]) == (1, 1)


def test_a_survey_of_other_ground_is_left_out_and_a_short_one_is_not_averaged(site):
    site.fly("2020", east=256), site.fly("2021", east=256, name="a")
    site.fly("2021", east=32, name="b"), site.fly("2022", west=256)
    found = site.publish()
    assert [row["status"] == "complete" for row in found["surveys"]] == [True, True, False, False]
    middle = found["totals"][1]
    assert (middle["status"], middle["total"]) == ("complete", found["surveys"][1]["total"])


def test_too_few_recounts_for_a_series_are_refused_with_a_better_number(site):
    site.fly("2020"), site.fly("2021")
    site.publish()
    with pytest.raises(WildtallyError, match="at least -n 4"):
        audit_plan(site.out, n=3, tile_px=64)
    assert not (site.out / "recount.csv").exists()


def test_a_site_that_is_surveyed_every_second_year_is_not_missing_between():
    years = {"bay": (2016, 2018, 2020, 2024), "cape": range(2016, 2025)}
    surveys = [Total(SurveyKey(s, str(year)), "complete", 1) for s in years for year in years[s]]
    bay = {one.place.season: one.status for one in site_totals(surveys, "mean")[:9]}
    assert (bay["2017"], bay["2018"], bay["2022"]) == ("not due", "complete", "missing")
