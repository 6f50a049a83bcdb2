import io
import math

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from wildtally.reports.figures import (
    Crop,
    HeatMapItem,
    crop_gallery,
    heat_map_gallery,
    wrapped,
)
from wildtally.reports.heat import heat_map_overlay
from wildtally.reports.training import learning_curves

pytestmark = pytest.mark.filterwarnings("error")

AWKWARD_TITLE = "$\\bad$ 南島 " + "long" * 100 + ".jpg\nlabelled 3"
GROUND = np.full((40, 80, 3), 120, np.uint8)


def colourfulness(rgb):
    return np.ptp(np.asarray(rgb), axis=2)


def test_heat_is_painted_where_it_lies_on_the_image():
    heat = np.zeros((4, 8))
    heat[1, 6], heat[3, 0], heat[0, 0] = 2, -5, np.nan
    rows, columns = np.nonzero(colourfulness(heat_map_overlay(GROUND, heat)))
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx((65, 15), abs=0.5)


@pytest.mark.parametrize(("value", "least_peak"), [(0, 0), (np.nan, 0), (1e-4, 1)])
def test_an_empty_image_does_not_glow(value, least_peak):
    overlay = heat_map_overlay(GROUND, np.full((4, 8), value), least_peak=least_peak)
    assert not colourfulness(overlay).any()


def test_large_photographs_make_a_small_jpeg():
    photo = np.random.default_rng(0).integers(256, size=(1500, 2000, 3), dtype=np.uint8)
    items = [HeatMapItem(AWKWARD_TITLE, rgb, np.eye(3)) for rgb in (photo, GROUND, GROUND[:, :1])]
    figure = heat_map_gallery("Worst", "", items)
    assert figure.image_format == "jpeg"
    assert len(figure.image) < 300_000


def test_points_outside_a_crop_are_not_drawn():
    def drawn(truth):
        return crop_gallery("", "", [Crop(AWKWARD_TITLE, GROUND, truth, [], (40, 20))]).image

    assert drawn([]) == drawn([[500, -300]]) != drawn([[10, 10]])


@pytest.mark.parametrize("gallery", [crop_gallery, heat_map_gallery])
def test_an_empty_gallery_takes_little_room(gallery):
    assert Image.open(io.BytesIO(gallery("Misses", "", []).image)).height < 100


@given(st.text())
def test_any_title_fits_its_place(title):
    lines = wrapped(title * 5, 20).split("\n")
    assert len(lines) <= 3
    assert max(map(len, lines)) <= 20


@pytest.mark.parametrize("losses", [[], [0.0], [math.nan, 2.0, math.inf]])
def test_any_history_can_be_drawn_whatever_the_users_matplotlib_settings(losses):
    history = pd.DataFrame({"epoch": range(len(losses)), "train_loss": losses, "val_error": losses})
    with matplotlib.rc_context({"text.usetex": True}):
        assert learning_curves(history, error_name="MAE", best_epoch=0).image_format == "png"
        assert matplotlib.rcParams["text.usetex"]
