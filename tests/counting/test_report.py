import io
import re
from base64 import b64decode
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import PIL.Image
import pytest

from tests.flights.flying import rough
from tests.flights.models import MarkerRuntime, write_model
from tests.review.browsing import browser  # noqa: F401
from wildtally.counting.count import count
from wildtally.counting.highlights import Highlights
from wildtally.counting.previews import Previews
from wildtally.counting.report import Findings, count_report
from wildtally.counting.summary import summarise
from wildtally.flights.metadata import Tags
from wildtally.imagery.geo import Georeference
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.imagery.photo import Photo
from wildtally.inference.counter import Tally, Target, count_columns, count_row
from wildtally.inference.peaks import Detections
from wildtally.models.bundle import Bundle
from wildtally.onboarding.synthetic.drone import save_photo


def photo(path, markers, *, size=(240, 180), faint=False, tags=None):
    rgb = rough(len(markers) + 100 * faint, *size)
    for number, (x, y) in enumerate(markers):
        rgb[y - 3 : y + 3, x - 3 : x + 3] = (140 + 9 * number if faint else 255, 0, 0)
    save_photo(rgb, path, tags)


def row_of(number):
    return [(20 + 20 * step, 90) for step in range(number)]


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.setattr("wildtally.counting.count.load_runtime", MarkerRuntime)

    def run(task="detection"):
        count(write_model(tmp_path / "model", task), tmp_path / "photos", out=tmp_path / "out")
        return (tmp_path / "out/report.html").read_text()

    return run


def section(page, title):
    return page.partition(f"<h2>{title}</h2>")[2].partition("</section>")[0]


def pictures(html):
    """The name, pixels and circles of each."""
    for svg, name in re.findall(r'<svg(.*?)</svg>.*?<b title="(.*?)"', html, re.DOTALL):
        jpeg = re.search(r'base64,(.*?)"', svg)
        rgb = jpeg and np.asarray(PIL.Image.open(io.BytesIO(b64decode(jpeg[1]))), int)
        circles = re.findall(r'cx="(.*?)" cy="(.*?)" r="(.*?)"', svg)
        yield unescape(name), rgb, np.array(circles, float).reshape(-1, 3)


def names(html):
    return [name for name, *_ in pictures(html)]


@pytest.mark.parametrize("task", ["detection", "regression"])
def test_the_fullest_images_come_first_and_copies_not_at_all(task, report, tmp_path):
    for number in range(9):
        photo(tmp_path / f"photos/<{number}>.jpg", row_of(number))
    photo(tmp_path / "photos/copy.jpg", row_of(8))
    page = report(task)
    assert names(section(page, "Most crowded")) == [f"<{k}>.jpg" for k in range(8, 2, -1)]
    assert "<8>" not in page
    assert not section(page, "Map")


def test_faint_animals_make_an_image_doubtful(report, tmp_path):
    for number in range(4, 12):
        photo(tmp_path / f"photos/{number}.jpg", row_of(number))
    photo(tmp_path / "photos/faint.jpg", row_of(8), faint=True)
    assert names(section(report(), "Most doubtful")) == ["faint.jpg"]


def test_a_large_photo_is_shown_whole_and_close_up_with_each_ring_on_its_animal(report, tmp_path):
    herd = [(1000 + 30 * step, 700 + 10 * step) for step in range(5)]
    photo(tmp_path / "photos/a.jpg", [(100, 100), *herd], size=(1300, 900))
    shown = list(pictures(section(report(), "Most crowded")))
    assert [len(rings) for *_, rings in shown] == [6, 5, 1]
    for _, rgb, rings in shown:
        x, y = rings[:, :2].astype(int).T
        assert (rgb[y, x, 0] - rgb[y, x, 1] > 100).all()


@pytest.mark.parametrize("animal_scale", [1, 1.3])
def test_large_photos_are_not_decoded_again_for_their_close_ups(
    animal_scale, tmp_path, monkeypatch
):
    monkeypatch.setattr("wildtally.counting.count.load_runtime", MarkerRuntime)
    monkeypatch.setattr("wildtally.counting.previews._LEAST_KEPT_PX", 1)
    for number in range(1, 9):
        herd = [(750 + 30 * step, 100 + 20 * number) for step in range(number)]
        photo(tmp_path / f"photos/{number}.jpg", [(100, 100), *herd], size=(1100, 300))
    decoded, decode = [], Photo._decode
    monkeypatch.setattr(Photo, "_decode", lambda it: decoded.append(it._path[-5]) or decode(it))
    options = {"out": tmp_path / "out", "overlap": "none", "animal_scale": animal_scale}
    count(write_model(tmp_path / "model", "detection"), tmp_path / "photos", **options)
    assert "".join(sorted(decoded)) == "123456788"  # The fullest is also shown whole.
    shown = list(pictures(section((tmp_path / "out/report.html").read_text(), "Most crowded")))
    assert [len(rings) for *_, rings in shown] == [9, 8, 7, 6, 5, 4, 3]
    for _, rgb, rings in shown:
        x, y = rings[:, :2].astype(int).T
        assert (rgb[y, x, 0] - rgb[y, x, 1] > 100).all()


def test_a_regressors_heat_lies_on_its_animals(report, tmp_path):
    photo(tmp_path / "photos/a.jpg", [(200, 40)])
    [(_, rgb, _)] = pictures(section(report("regression"), "Most crowded"))
    rows, cols = np.nonzero(np.ptp(rgb, axis=2) > 40)
    assert len(rows) > 1000
    assert (cols.mean() / 2, rows.mean() / 2) == pytest.approx((200, 40), abs=8)


@pytest.mark.parametrize("longitudes", [(5.0, 5.02), (179.99, -179.99)])
def test_photos_with_gps_are_on_a_map_with_north_up(longitudes, report, tmp_path):
    photo(tmp_path / "photos/a.jpg", row_of(1), tags=Tags(position=(longitudes[0], -50)))
    photo(tmp_path / "photos/b.jpg", row_of(4), tags=Tags(position=(longitudes[1], -49.99)))
    [(*_, circles)] = pictures(drawn := section(report(), "Map"))
    few, many = circles[circles[:, 2].argsort()]
    assert many[2] == pytest.approx(2 * few[2])
    assert (many[0] - few[0]) / (few[1] - many[1]) == pytest.approx(2 * 0.643, rel=0.01)
    assert "° S" in drawn


def test_the_table_sorts_in_a_browser_that_loads_nothing(report, tmp_path, browser):  # noqa: F811
    for name, number in [("a9", 10), ("a10", 2), ("a1", 9)]:
        photo(tmp_path / f"photos/{name}.jpg", row_of(number))
    (tmp_path / "photos/bad.jpg").write_text("no picture")
    report()
    page, asked = browser.new_page(), []
    page.on("request", lambda request: asked.append(request.url.partition(":")[0]))
    page.goto((tmp_path / "out/report.html").as_uri())

    def sorted_by(heading):
        page.get_by_role("button", name=heading).click()
        return [it[:-4] for it in page.locator(".sortable td:first-child").all_text_contents()]

    assert sorted_by("Count") == ["a9", "a1", "a10", "bad"]
    assert sorted_by("Count") == ["a10", "a1", "a9", "bad"]
    assert sorted_by("Image") == ["a1", "a9", "a10", "bad"]
    assert set(asked) <= {"file", "data"}
    page.close()


def test_thousands_of_tiles_and_a_gigapixel_scene_make_a_small_report(tmp_path):
    card = Bundle.load(write_model(tmp_path / "model", "detection")).card
    highlights, rows, rng = Highlights(card), [], np.random.default_rng(0)
    for row, (side, number) in enumerate([(33_000, 300_000), *((200, k % 9) for k in range(3000))]):
        place = Georeference("EPSG:32631", (1, 0, 500_000 + 300 * row, 0, -1, 5e6 + row % 50), 1)
        facts = ImageFacts(side, side, card.imagery.bands, "uint8", place)
        points = Detections(
            rng.uniform(0, side, (number, 2)), rng.uniform(0.5, 1, number), np.zeros(number, int)
        )
        tally = Tally(Target(ImageFiles(f"/gone/{row}.tif")), facts, np.array([number]), 1)
        highlights.add(row, tally := replace(tally, detections=points))
        rows.append(count_row(tally, card.classes))
    counts = pd.DataFrame(rows, columns=count_columns(card.classes))
    summary = summarise(counts, card.classes) | {"model_uri": "", "scales": [], "passed_over": []}
    found = Findings(counts, highlights, Previews(card), [], [], [])
    count_report(summary, found, card).write(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert len(page) < 1_000_000
    assert "1,000 of the 3,001" in page
    assert f"{summary['total']:,.0f} in 3,001 images" in section(page, "Map")
    assert names(section(page, "Most crowded")) == ["0.tif"]
