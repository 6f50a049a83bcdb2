import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tests.imagery.rasters import ArrayImage, noise
from wildtally.errors import ImageError
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Scaling
from wildtally.inference.peaks import Detections, find_peaks
from wildtally.inference.scanner import Scanner, Tiling

SCALING = Scaling((125, 125), (70, 70))
scales = st.sampled_from([1, 0.37, 0.5, 1.7])


def network(batch):
    """A zero-padded U-Net in miniature: stride 2, alignment 8, and sight of under 16 pixels."""

    def pooled(maps, by):
        return sum(maps[:, i::by, j::by] for i in range(by) for j in range(by)) / by

    def blurred(maps):
        kernel = np.outer([1, 2, 1], [1, 2, 1])[None, ..., None] / 8
        return np.tanh(ndimage.correlate(maps, kernel, mode="constant") + 0.1)

    assert batch.shape[1] % 8 == batch.shape[2] % 8 == 0
    coarse = blurred(pooled(batch, 8)).repeat(4, axis=1).repeat(4, axis=2)
    return 3 * blurred(pooled(batch, 2)) + coarse - 1


def scanner(window_px=32, network=network, **options):
    tiling = Tiling(window_px, margin_px=16, alignment_px=8, output_stride=2, peak_radius=2)
    return Scanner(
        lambda batch: [network(batch)], scaling=SCALING, tiling=tiling, min_score=0.3, **options
    )


def scene(height=131, width=157):
    values = noise(height, width, 2)
    values[70:125, 90:] = (200, 20)
    valid = np.ones((height, width), bool)
    valid[20:60, :45] = False
    return ArrayImage(values, valid, bands=("green", "nir"))


def assert_same(first, second):
    np.testing.assert_array_equal(first.xy, second.xy)
    np.testing.assert_array_equal(first.scores, second.scores)
    np.testing.assert_array_equal(first.classes, second.classes)


def in_order(detections):
    return detections[np.lexsort(detections.xy.T)]


def scan_with_map(scanner, image, **options):
    cells = np.zeros((400, 400))

    def on_map(window, probabilities):
        cells[window.within(Window(0, 0, 400, 400))] += probabilities

    return scanner.scan(image, on_map=on_map, **options), cells


@given(st.integers(17, 100), scales, st.sampled_from([None, 0.2]), st.booleans())
def test_detections_do_not_depend_on_window_size(window_px, scale, water, masked):
    options = {"scale": scale, "area": shapely.Point(80, 60).buffer(55) if masked else None}
    whole, whole_map = scan_with_map(scanner(999, water_threshold=water), scene(), **options)
    tiled, tiled_map = scan_with_map(scanner(window_px, water_threshold=water), scene(), **options)
    assert len(whole.detections) > 5
    assert_same(tiled.detections, whole.detections)
    assert tiled.surveyed_px == pytest.approx(whole.surveyed_px)
    np.testing.assert_array_equal(tiled_map, whole_map)


def test_a_scan_equals_one_pass_over_the_padded_image():
    image = ArrayImage(noise(130, 156, 2))
    logits = network(SCALING.apply(image.read(Window(0, 0, 160, 136)))[None])[0, :65, :78]
    expected = in_order(find_peaks(logits, radius=2, min_score=0.3))
    scan = scanner().scan(image, scale=1)
    np.testing.assert_allclose(scan.detections.xy, expected.xy * 2, atol=1e-5)
    assert scan.surveyed_px == 130 * 156


@given(st.integers(50, 140), scales)
def test_regions_share_out_the_whole_scan(side, scale):
    image = scene()
    whole = scanner(999).scan(image, scale=scale)
    regions = image.facts.extent.tiles(side, side)
    parts = [scanner(999).scan(image, scale=scale, region=region) for region in regions]
    assert_same(in_order(Detections.joined([part.detections for part in parts])), whole.detections)
    assert sum(part.surveyed_px for part in parts) == pytest.approx(whole.surveyed_px)


@pytest.mark.parametrize("scale", [0.5, 1, 1.7])
def test_positions_are_in_the_images_own_pixels(scale):
    y, x = np.mgrid[:101, :143] + 0.5
    blob = 250 * np.exp(-((x - 97.3) ** 2 + (y - 40.8) ** 2) / 128)

    def brightness(batch):
        return sum(batch[:, i::2, j::2, :1] for i in (0, 1) for j in (0, 1))

    scan = scanner(network=brightness).scan(ArrayImage(np.dstack([blob, blob])), scale=scale)
    np.testing.assert_allclose(scan.detections.xy, [[97.3, 40.8]], atol=0.15)
    assert scan.surveyed_px == pytest.approx(101 * 143)


def test_nodata_water_and_ground_outside_the_area_are_not_surveyed():
    image = scene()
    expected = image.valid.copy()
    expected[70:125, 90:] = expected[:10] = False
    scan = scanner(water_threshold=0.8).scan(image, scale=1, area=shapely.box(0, 10, 999, 999))
    cols, rows = scan.detections.xy.astype(int).T
    assert expected[rows, cols].all()
    assert scan.surveyed_px == pytest.approx(expected.sum(), abs=30)


def test_windows_with_nothing_to_survey_never_reach_the_network():
    idle = scanner(network=pytest.fail, water_threshold=0.2)
    bands = ("green", "nir")
    sea = ArrayImage(np.full((99, 99, 2), (90, 9), np.uint8), bands=bands)
    empty = ArrayImage(noise(99, 99, 2), np.zeros((99, 99), bool), bands)
    elsewhere = scene()
    for scan in (
        idle.scan(sea, scale=1),
        idle.scan(empty, scale=0.8),
        idle.scan(elsewhere, scale=1, area=shapely.box(-9, -9, -1, -1)),
        idle.scan(elsewhere, scale=1, region=Window(500, 0, 9, 9)),
    ):
        assert (scan.detections.xy.shape, scan.surveyed_px) == ((0, 2), 0)
    assert not elsewhere.reads


@pytest.mark.parametrize("size", [(1, 1), (3, 40), (70, 61)])
def test_a_scene_no_larger_than_a_window_is_one_pass(size):
    image = ArrayImage(noise(*size, 2))
    assert scanner().scan(image, scale=1).surveyed_px == size[0] * size[1]
    assert image.reads == [image.facts.extent]


def test_a_fault_in_reading_ahead_reaches_the_caller():
    class Truncated(ArrayImage):
        def _read_inside(self, window):
            if window.row > 50:
                raise ImageError("truncated")
            return super()._read_inside(window)

    with pytest.raises(ImageError):
        scanner().scan(Truncated(noise(200, 200, 2)), scale=1)


def test_threads_can_share_a_scanner():
    shared = scanner()
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda image: shared.scan(image, scale=1), [scene()] * 3)
    for other in others:
        assert_same(other.detections, first.detections)


def test_memory_does_not_grow_with_the_scene():
    def peak_bytes(side):
        image = ArrayImage(np.broadcast_to(np.uint8(0), (side, side, 2)))
        tracemalloc.start()
        scanner(256, network=lambda batch: batch[:, ::2, ::2] - 9).scan(image, scale=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(3200) < 2 * peak_bytes(1000)
