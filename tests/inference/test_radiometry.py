from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wildtally.inference import radiometry
from wildtally.inference.radiometry import (
    DARKEST,
    FIRST_BAND,
    VALID,
    describe_batch,
    describe_cells,
    measure_radiometry,
)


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


@pytest.mark.parametrize("size", [(16, 16), (37, 50), (96, 211)])
@pytest.mark.parametrize("nodata_share", [0, 0.002])
def test_a_gpus_way_describes_cells_as_the_cpus_does(size, nodata_share):
    random = np.random.default_rng(0)
    pixels = random.standard_normal((*size, 4), np.float32)
    pixels[random.random(size) < nodata_share] = 0
    embeddings = random.standard_normal((size[0] // 16 + 4, size[1] // 16 + 1, 5), np.float32)
    planes = torch.from_numpy(pixels).permute(2, 0, 1)
    (found,) = describe_batch(planes[None], torch.from_numpy(embeddings)[None])
    np.testing.assert_allclose(found, describe_cells(pixels, embeddings), atol=1e-5)
