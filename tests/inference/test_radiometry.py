from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wildtally.inference import radiometry
from wildtally.inference.radiometry import DARKEST, FIRST_BAND, VALID, measure_radiometry


def test_nodata_and_its_edge_are_not_measured():
    planes = np.random.default_rng(0).random((3, 32, 80), np.float32) + 1
    planes[..., :15] = 0
    cells = measure_radiometry(planes)
    assert cells[0, :, VALID].tolist() == [0, 0, 1, 1, 1]
    assert cells[0, 2, DARKEST] == planes[:, :16, 32:48].min()
    means = planes[:, :16, 32:48].mean((1, 2))
    np.testing.assert_allclose(cells[0, 2, FIRST_BAND:], means, rtol=1e-5)


@given(st.integers(1, 5), st.integers(16, 120), st.integers(16, 70))
def test_cells_do_not_depend_on_the_height_of_the_strips(bands, height, width):
    rng = np.random.default_rng(0)
    planes = rng.standard_normal((bands, height, width), np.float32)
    planes[:, rng.random((height, width)) < 0.002] = 0
    whole = measure_radiometry(planes)
    with patch.object(radiometry, "_PX_IN_CACHE", 1):
        np.testing.assert_allclose(measure_radiometry(planes), whole, atol=1e-5)
    assert whole.shape == (height // 16, width // 16, FIRST_BAND + bands)
