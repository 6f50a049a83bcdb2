from dataclasses import replace

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.flights.flying import Flight, rough
from tests.flights.models import MarkerRuntime, write_model
from wildtally.counting.count import count
from wildtally.errors import WildtallyError
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.inference.counter import Target
from wildtally.inference.gauge import fit_gauge
from wildtally.inference.loading import load_counter
from wildtally.inference.regression import pieces
from wildtally.inference.scale import measure_response
from wildtally.models.bundle import Bundle

MARKERS = 70


@pytest.fixture(autouse=True)
def _rules_for_networks(monkeypatch):
    monkeypatch.setattr("wildtally.counting.count.load_runtime", MarkerRuntime)


def saved(rgb, path, size=1):
    picture = PIL.Image.fromarray(rgb)
    picture.resize([round(side * size) for side in picture.size]).save(path)
    return path


@pytest.fixture(scope="module")
def colony():
    return Flight.over(500, 380, markers=MARKERS).ground.rgb


@pytest.fixture(scope="module")
def detector(colony, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scale")
    bundle = Bundle.load(write_model(folder / "plain", "detection"))
    counter = load_counter(bundle, runtime=MarkerRuntime(bundle))
    response = measure_response(counter, [Target(ImageFiles(str(saved(colony, folder / "a.png"))))])
    return write_model(folder / "model", "detection", scale_response=response)


@pytest.mark.parametrize("size", [0.55, 1, 2])
def test_a_survey_s_scale_is_told_from_its_pictures(size, colony, detector, tmp_path):
    photo = saved(colony, tmp_path / "a.png", size)
    summary = count(detector, photo, out=tmp_path / "out")
    [found] = summary["scales"]
    assert found["animal_scale"] == pytest.approx(size, rel=0.15)
    assert (found["rescaled"], summary["complete"]) == (size != 1, True)
    assert summary["total"] == pytest.approx(MARKERS, rel=0.05)
    stated = count(detector, photo, out=tmp_path / "out", animal_scale=1)
    assert stated["scales"] == []
    assert (stated["total"] == summary["total"]) == (size == 1)


def test_a_scale_that_too_few_animals_point_to_leaves_the_total_in_doubt(detector, tmp_path):
    photo = saved(Flight.over(260, 260, markers=9).ground.rgb, tmp_path / "a.png", 2)
    summary = count(detector, photo, out=tmp_path / "out")
    assert not summary["complete"]
    assert "--animal-scale" in summary["doubts"][0]["note"]
    assert count(detector, photo, out=tmp_path / "out", animal_scale=2)["total"] == 9


def test_an_empty_survey_is_complete(detector, tmp_path):
    summary = count(detector, saved(rough(0, 400, 300), tmp_path / "a.png"), out=tmp_path / "out")
    assert (summary["total"], summary["complete"], summary["scales"]) == (0, True, [])


def test_an_absurd_scale_is_refused(detector, colony, tmp_path):
    with pytest.raises(WildtallyError, match="half as large"):
        count(detector, saved(colony, tmp_path / "a.png"), out=tmp_path / "out", animal_scale=0)


@given(st.tuples(*[st.integers(1, 900)] * 2), st.tuples(*[st.integers(32, 400)] * 2))
def test_the_cores_of_a_regressor_s_pieces_tile_the_image(size, input_size):
    covered = np.zeros(size[::-1], int)
    for piece, core in pieces(size, input_size, 16):
        assert piece.intersection(core) == core
        assert (core.col - piece.col) % 16 == (core.row - piece.row) % 16 == 0
        covered[core.within(Window(0, 0, *size))] += 1
    assert (covered == 1).all()


@pytest.mark.parametrize("rows", [380, 90])
def test_a_regressor_of_tiles_counts_a_frame_or_a_strip_in_pieces(rows, colony, tmp_path):
    model = write_model(tmp_path / "model", "regression", image_size=(128, 128))
    summary = count(model, saved(colony[:rows], tmp_path / "a.png"), out=tmp_path / "out")
    assert summary["total"] == pytest.approx((colony[:rows, :, 0] == 255).sum() / 36, rel=1e-3)
    assert "in pieces" in pd.read_csv(tmp_path / "out" / "counts.csv")["note"][0]


def test_a_frame_is_in_doubt_if_a_regressor_cannot_tell_its_scale(colony, tmp_path):
    model = write_model(tmp_path / "model", "regression", image_size=(128, 128))
    frame, tile = saved(colony, tmp_path / "a.png"), saved(colony[:128, :128], tmp_path / "b.png")
    summary = count(model, [frame, tile], out=tmp_path / "out", overlap="none")
    [doubt] = summary["doubts"]
    assert (summary["complete"], doubt["image"]) == (False, str(frame))
    assert "--animal-scale" in doubt["note"]
    stated = count(model, [frame, tile], out=tmp_path / "out", overlap="none", animal_scale=1)
    assert (stated["complete"], stated["total"]) == (True, summary["total"])


class Outlining(MarkerRuntime):
    """Its embedding has the markers' area and outline, whose ratio is their size."""

    def __call__(self, pixels):
        counts, heat, _ = super().__call__(pixels)
        red = ((pixels[..., 0] - pixels[..., 1]) / 255).clip(0, 1)
        red = np.pad(red, [(0, 0), (0, -red.shape[1] % 16), (0, -red.shape[2] % 16)])
        outline = np.abs(np.gradient(red, axis=(1, 2))).sum(axis=0)
        cells = np.stack([red, outline], -1).reshape(len(red), -1, 16, heat.shape[2], 16, 2)
        return [counts, heat, cells.mean((2, 4))]


def gauge_of(model, runtime, photo):
    bundle, targets = Bundle.load(model), [Target(ImageFiles(str(photo)))]
    return fit_gauge(load_counter(bundle, runtime=runtime(bundle)), targets, targets)


@pytest.fixture(scope="module")
def gauged(colony, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gauge")
    bundle = Bundle.load(write_model(folder / "model", "regression", image_size=(96, 96)))
    gauge = gauge_of(bundle.folder, Outlining, saved(colony, folder / "a.png"))
    card = bundle.card.model_copy(update={"scale_gauge": gauge})
    replace(bundle, card=card).describe(bundle.provenance())
    return bundle.folder


@pytest.fixture
def regressor(gauged, monkeypatch):
    monkeypatch.setattr("wildtally.counting.count.load_runtime", Outlining)
    return gauged


@pytest.mark.parametrize("size", [0.6, 1, 2])
def test_a_regressor_reads_a_survey_s_scale_from_its_gauge(size, regressor, tmp_path):
    other_colony = Flight.over(440, 420, markers=60).ground.rgb
    summary = count(regressor, saved(other_colony, tmp_path / "a.png", size), out=tmp_path / "out")
    [found] = summary["scales"]
    assert found["animal_scale"] == pytest.approx(size, rel=0.1)
    assert (found["rescaled"], summary["complete"]) == (size != 1, True)


@pytest.mark.parametrize(
    ("markers", "size", "is_complete"), [(0, 1, True), (3, 1, False), (9, 2, False)]
)
def test_a_regressor_s_few_animals_do_not_settle_a_frame_s_scale(
    markers, size, is_complete, regressor, tmp_path
):
    ground = Flight.over(260, 260, markers=markers).ground.rgb if markers else rough(0, 260, 260)
    summary = count(regressor, saved(ground, tmp_path / "a.png", size), out=tmp_path / "out")
    assert summary["complete"] == is_complete
    assert not any(found["rescaled"] for found in summary["scales"])


def test_a_network_whose_features_ignore_size_gets_no_gauge(gauged, colony, tmp_path):
    assert gauge_of(gauged, MarkerRuntime, saved(colony, tmp_path / "a.png")) is None


def test_the_flat_fill_of_a_mosaic_holds_no_animals(monkeypatch, tmp_path):
    class Hopeful(MarkerRuntime):
        def __call__(self, pixels):
            _, heat, embeddings = super().__call__(pixels)
            return [(heat + 0.01).sum((1, 2))[:, None], heat + 0.01, embeddings]

    monkeypatch.setattr("wildtally.counting.count.load_runtime", Hopeful)
    frame = np.full((640, 960, 3), 120, np.uint8)
    frame[:128, :128] = rough(0, 128, 128)
    model = write_model(tmp_path / "model", "regression", image_size=(128, 128))
    summary = count(model, saved(frame, tmp_path / "a.png"), out=tmp_path / "out")
    assert summary["total"] == pytest.approx(0.01 * (8 + 2) ** 2)


def test_a_regressor_of_whole_frames_keeps_them_whole_and_keeps_their_shape(tmp_path):
    card = Bundle.load(write_model(tmp_path / "m", "regression", image_size=(1500, 1000))).card
    for width, height, is_usual in [(6000, 4000, True), (4000, 6000, False)]:
        facts = ImageFacts(width, height, card.imagery.bands, "uint8", None)
        assert card.zoom(facts) == (0.25, 0.25)
        assert card.has_usual_shape(facts, card.zoom(facts)) == is_usual
    assert len(list(pieces((1000, 1500), card.input_size, card.cell_px))) == 1
