"""An archive and its counts in S3, reached by steps that each have an empty workspace."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
import pytest

from tests.faults import cut_short, first
from wildtally import audit_plan
from wildtally.counting.count import count as count_files
from wildtally.errors import StoreError
from wildtally.kubeflow.pods import POD_FIELDS
from wildtally.models.bundle import Bundle
from wildtally.seasons import shards
from wildtally.seasons.plan import Retraining, SeasonPlan
from wildtally.seasons.report import publish
from wildtally.seasons.shards import plan_season
from wildtally.seasons.store import SeasonStore
from wildtally.steps import season as steps
from wildtally.storage import s3 as calls
from wildtally.storage.files import copy_file, read_json, remove
from wildtally.storage.tables import read_table, write_table
from wildtally.storage.transfers import upload
from wildtally.study.loading import load_study
from wildtally.tracking import registry
from wildtally.tracking.registration import register
from wildtally.tracking.runs import Run

STORED = Path(__file__).parents[1] / "stored/format-1"
PHOTOS = sorted(STORED.glob("photos/*"))
FLIGHTS = {"2024/île #1/a": PHOTOS[:2], "2025/île #1/a": PHOTOS[1:]}


class Cluster:
    def __init__(self, s3, scratch, monkeypatch):
        self.root, self.out, self._scratch, self._patch = s3, s3 / "out", scratch, monkeypatch
        self.bundle = Bundle.load(STORED / "detection")
        monkeypatch.setenv("WILDTALLY_STORE", str(s3 / "store"))
        (s3 / "study.yaml").write_bytes(
            b"name: seals\ntask: regression\nimages: none.csv\nseason: {quiet_minutes: 0}\n"
            b'surveys: "archive/{season}/{site}/{survey}/*.jpg"\n'
        )
        for flight, photos in FLIGHTS.items():
            for photo in photos:
                upload(photo, s3 / "archive" / flight / photo.name)

    def new_pod(self):
        self._patch.setenv("WILDTALLY_HOME", home := mkdtemp(dir=self._scratch))
        return Path(home)

    def plan(self, *overrides):
        self.new_pod()
        SeasonStore(self.out).claim()
        planned, study = self.new_pod() / "plan", load_study(self.root / "study.yaml", overrides)
        fixed = (self.bundle, "models:/seals/1", SeasonStore(self.out), planned)
        plan_season(study, *fixed, season="", retraining=Retraining())
        return planned

    def finish(self, planned):
        for shard in range(len(SeasonPlan.load(planned).shards)):
            self.new_pod()
            shards.count_shard(planned, shard, self.out)
        return self.publish(planned)

    def publish(self, planned):
        return publish(SeasonPlan.load(planned), self.out, self.new_pod() / "draft", run_id="run")

    def run(self, *overrides):
        return self.finish(self.plan(*overrides))


@pytest.fixture
def cluster(s3, s3_proxy, tmp_path, monkeypatch):
    # The chart has tests of its own, and would take most of the time here.
    monkeypatch.setattr("wildtally.seasons.report.trend_figures", lambda _: [])
    return Cluster(s3, tmp_path, monkeypatch)


def totals(series):
    return [(survey.status, survey.total) for survey in series.surveys]


@pytest.fixture(scope="module")
def from_disk(tmp_path_factory):
    out = tmp_path_factory.mktemp("counts")
    found = (count_files(STORED / "detection", photos, out=out) for photos in FLIGHTS.values())
    return [("complete", summary["total"]) for summary in found]


def test_the_totals_are_those_from_a_disk_through_lost_requests(
    cluster, s3_proxy, from_disk, monkeypatch
):
    monkeypatch.setenv("WILDTALLY_PATIENCE_S", "30")
    s3_proxy.refuses, s3_proxy.loses_reply = first(3, "GET", ".jpg"), first(2, "PUT", "mary.json")
    assert totals(cluster.run()) == from_disk


def test_pods_keep_a_season_in_the_store_when_they_are_given_no_folder(
    cluster, from_disk, monkeypatch, tmp_path
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/runs.db")
    monkeypatch.chdir(tmp_path)  # With such a URI, MLflow keeps artifacts in ./mlruns.
    training = Run.start("seals", pipeline="train")
    registry.promote("seals", register("seals", cluster.bundle, run_id=training.id))
    for name in (*POD_FIELDS, "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "1")

    def in_pod(step, *arguments):
        cluster.new_pod()
        return step(*arguments)

    study, planned = (
        (str(cluster.root / "study.yaml"), "season.retrain=false", ""),
        tmp_path / "plan",
    )
    run_id = in_pod(steps.open_season, *study, "")
    for shard in in_pod(steps.plan_season, run_id, *study, "", planned):
        in_pod(steps.count_shard, planned, shard, "")
    in_pod(steps.publish_season, run_id, planned, "", tmp_path / "page.html")
    published = read_json(cluster.root / "store/runs/seals/season/metrics.json")["surveys"]
    assert [(row["status"], row["total"]) for row in published] == from_disk


def test_with_nothing_new_no_photo_or_detection_is_fetched_even_for_an_audit(cluster, s3_proxy):
    folder = cluster.out / cluster.run().surveys[0].counts
    audit_plan(folder, n=2)
    sheet = read_table(folder / "recount.csv", expected=["image"]).rows
    for recount in (7, 8):
        write_table(folder / "recount.csv", sheet.assign(count=recount))
        assert cluster.run().surveys[0].audited.total == 2 * recount
    s3_proxy.requests.clear()
    planned = cluster.plan()
    assert (SeasonPlan.load(planned).shards, cluster.finish(planned).surveys[0].audited.total) == (
        [],
        16,
    )
    fetched = [path for method, path in s3_proxy.requests if method == "GET"]
    assert not [path for path in fetched if path.endswith((".jpg", ".csv", ".html"))]


def test_a_count_that_is_cut_short_is_not_published_and_a_rerun_takes_up_only_that(
    cluster, s3_proxy, from_disk, inferred
):
    planned = cluster.plan("season.shards=2")
    with cut_short(s3_proxy, "PUT", "detections.csv"):
        shards.count_shard(planned, 0, cluster.out)
    shards.count_shard(planned, 1, cluster.out)
    statuses = sorted(survey.status for survey in cluster.publish(planned).surveys)
    assert statuses == ["complete", "not counted"]
    inferred.clear()
    assert (totals(cluster.run()), len(inferred)) == (from_disk, 2)


def test_a_store_that_stays_away_fails_the_shard_and_no_photo(cluster, s3_proxy):
    planned = cluster.plan()
    with cut_short(s3_proxy, "GET", ".jpg"):
        cluster.finish(planned)
    assert list(cluster.out.glob("counts/*")) == []


def test_two_seasons_at_once_count_each_survey_once(cluster, from_disk, inferred):
    plans = [cluster.plan("season.shards=1") for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert list(map(totals, pool.map(cluster.finish, plans))) == [from_disk] * 2
    assert len(inferred) == 4


def test_a_run_whose_lease_was_taken_over_publishes_nothing(cluster, monkeypatch):
    def taken_over(_):
        for lease in (cluster.out / ".leases").files():
            lease.write_bytes(b"held by another")
        return []

    monkeypatch.setattr("wildtally.seasons.report.trend_figures", taken_over)
    with pytest.raises(StoreError, match="another run took it"):
        cluster.run()
    assert not (cluster.out / "totals.csv").exists()


def test_an_archive_that_moves_from_a_disk_to_s3_is_not_counted_again(
    cluster, from_disk, inferred, tmp_path
):
    for flight, photos in FLIGHTS.items():
        (folder := tmp_path / "disk" / flight).mkdir(parents=True)
        for photo in photos:
            shutil.copy(photo, folder)
    cluster.run(f"surveys={tmp_path}/disk/{{season}}/{{site}}/{{survey}}/*.jpg")
    inferred.clear()
    series = cluster.run()
    assert (totals(series), inferred) == (from_disk, [])
    copy_file(cluster.out / series.surveys[0].counts / "detections.csv", tmp_path / "points.csv")
    assert pd.read_csv(tmp_path / "points.csv")["image"].str.startswith("s3://").all()


def test_a_survey_waits_while_it_may_be_arriving(cluster):
    def waiting(*overrides):
        return [survey.waiting for survey in SeasonPlan.load(cluster.plan(*overrides)).surveys]

    assert all("wait 10 min" in why for why in waiting("season.quiet_minutes=10"))
    folder = cluster.root / "archive" / min(FLIGHTS)
    (folder / "9.jpg.part").write_bytes(b"half")
    assert ["9.jpg.part" in why for why in waiting()] == [True, False]
    remove(folder / "9.jpg.part")

    large = folder / "9.jpg"
    calls.call(large, lambda client: client.create_multipart_upload(**large.address))
    assert [f"multipart upload of {large}" in why for why in waiting()] == [True, False]
    upload(PHOTOS[2], large)
    assert waiting() == ["", ""]
