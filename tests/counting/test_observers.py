import json
from itertools import combinations

import numpy as np
import pytest
from pyproj import Geod

from wildtally import progress
from wildtally.counting.observers import observers
from wildtally.errors import WildtallyError

NAMES = ["ref", "ob1", "ob2", "ob3", "ob4", "ob5"]
# Bowler et al. 2020: Table 1, the upper triangle of Table 2 in %, and the means of Table 3.
PAPER = {
    "BI": (
        [985, 994, 763, 792, 846, 612, "832 ± 145", "17%"],
        [81, 72, 81, 78, 68, 70, 79, 75, 69, 74, 70, 66, 78, 73, 70],
        [0.74, 0.83, 0.84, 0.83, 0.78, 0.62],
    ),
    "AN": (
        [161, 155, 116, 177, 174, 120, "151 ± 26", "18%"],
        [63, 62, 57, 57, 60, 72, 73, 70, 73, 68, 70, 78, 66, 69, 67],
        [0.64, 0.78, 0.80, 0.79, 0.76, 0.59],
    ),
    "GC": (
        [649, 690, 656, 840, 741, 638, "702 ± 77", "11%"],
        [83, 82, 77, 79, 78, 91, 87, 89, 88, 85, 87, 86, 88, 82, 86],
        [0.83, 0.90, 0.91, 0.91, 0.89, 0.79],
    ),
}
# These two pairs come out 0.02 above the published table.
FURTHER_OFF = {"GC": {("ref", "ob2"), ("ref", "ob5")}}


def island(reference_data, site):
    return [
        reference_data / f"albatross-observers/{site}/{site}_{name}_count.shp" for name in NAMES
    ]


@pytest.mark.parametrize("site", PAPER)
def test_the_papers_tables_are_reproduced(reference_data, site):
    counts, pairwise, consensus = PAPER[site]
    agreement = observers(island(reference_data, site), radius="1.5 m")
    assert list(agreement.counts) == NAMES
    assert agreement.tables()[0].rows[0][1:] == list(map(str, counts))
    deviation = agreement.pairwise_f1[np.triu_indices(6, 1)] - np.divide(pairwise, 100)
    by_pair = dict(zip(combinations(NAMES, 2), np.abs(deviation), strict=True))
    assert {pair for pair, off in by_pair.items() if off > 0.015} == FURTHER_OFF.get(site, set())
    assert max(by_pair.values()) < 0.021
    assert abs(deviation.mean()) < 0.01
    assert agreement.as_dict()["consensus_f1"] == pytest.approx(consensus, abs=0.02)


def test_a_missing_crs_is_borrowed_aloud_and_only_from_the_same_ground(reference_data):
    files, events = island(reference_data, "AN"), []
    with progress.listening(events.append):
        observers(files[:2], radius="1.5 m")
    (note,) = (event.text for event in events if event.kind == "note")
    assert "AN_ref_count.shp states no CRS" in note
    elsewhere = [files[0], island(reference_data, "BI")[0]]
    with pytest.raises(WildtallyError, match="does not state its coordinate system"):
        observers(elsewhere, radius="1.5 m")
    with pytest.raises(WildtallyError, match="km from"):
        observers(elsewhere, radius="1.5 m", crs="EPSG:32724")


@pytest.mark.parametrize(("gap_m", "f1"), [(1.49, 1), (1.51, 0)])
def test_the_radius_is_in_true_metres_even_across_the_180th_meridian(tmp_path, gap_m, f1):
    here = (179.99999, -70)
    for name, place in [("a", here), ("b", Geod(ellps="WGS84").fwd(*here, 90, gap_m)[:2])]:
        (tmp_path / f"{name}.json").write_text(json.dumps({"type": "Point", "coordinates": place}))
    agreement = observers(sorted(tmp_path.iterdir()), radius="1.5 m")
    assert agreement.as_dict()["mean_pairwise_f1"] == f1


def test_tables_are_matched_within_each_image_and_reported(tmp_path):
    (tmp_path / "by_ana.csv").write_text("image,x,y\n1.jpg,10,10\n1.jpg,50,50\n")
    (tmp_path / "by_<b>.csv").write_text("image,x,y\nphotos/1.jpg,11,10\nphotos/2.jpg,50,50\n")
    files = [tmp_path / "by_ana.csv", tmp_path / "by_<b>.csv"]
    summary = observers(files, radius="3 px", out=tmp_path, missing_labels="empty").as_dict()
    assert summary["counts"] == {"ana": 2, "<b>": 2}
    assert summary["mean_pairwise_f1"] == 0.5
    assert summary["consensus_f1"] == pytest.approx([4 / 5, 2 / 3])
    report = (tmp_path / "report.html").read_text()
    assert "data:image/png" in report
    assert "by_&lt;b&gt;" in report
    with pytest.raises(WildtallyError, match="radius in pixels"):
        observers(files, radius="3 m")
    with pytest.raises(WildtallyError, match="two or more different files"):
        observers([files[0], files[0]], radius="3 px")


def test_observers_are_compared_only_on_images_that_all_of_them_name(tmp_path, capsys):
    for name, rows in [("ana", "b.jpg,50,30\nd.jpg,,"), ("ben", "c.jpg,70,60\nd.jpg,5,5")]:
        (tmp_path / f"{name}.csv").write_text(f"image,x,y\na.jpg,20,15\n{rows}\n")
    files = [tmp_path / "ana.csv", tmp_path / "ben.csv"]
    summary = observers(files, radius="5 px", out=tmp_path).as_dict()
    assert summary["counts"] == {"ana": 1, "ben": 2}
    assert summary["mean_pairwise_f1"] == pytest.approx(2 / 3)
    for text in (capsys.readouterr().err, (tmp_path / "report.html").read_text()):
        assert "2 of 4 images, such as b.jpg, are left out" in text


def test_another_report_is_not_replaced_and_our_own_is(tmp_path):
    files = [tmp_path / f"{name}.csv" for name in ("ana", "ben")]
    for x, file in enumerate(files, start=10):
        file.write_text(f"image,x,y\na.jpg,{x},20\na.jpg,300,400\n")
    for _ in range(2):
        observers(files, radius="5 px", out=tmp_path / "ours")
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(WildtallyError, match="not from an earlier"):
        observers(files, radius="5 px", out=tmp_path)
