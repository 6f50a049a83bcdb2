import cmath

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from wildtally.flights.cameras import Camera
from wildtally.flights.ground import count_once, find_gaps, frame_of, in_photo, on_ground, share_out

SIZE = (400, 300)
small = st.complex_numbers(max_magnitude=1)
cameras = st.builds(
    lambda centre, turn, zoom, tilt, barrel: Camera(
        SIZE, 300 * centre, 250 * zoom * cmath.exp(1j * turn), 0.01 * tilt, 0.2 * tilt, barrel
    ),
    small,
    st.floats(0, 7),
    st.floats(0.5, 2),
    small,
    st.floats(-0.05, 0.1),
)


def footprints_of(flight):
    return [on_ground(frame_of(camera), camera) for camera in flight]


@given(cameras, st.floats(0, 1), st.floats(0, 1))
def test_a_pixel_comes_back_from_the_ground(camera, across, down):
    xy = np.array([[across, down]]) * SIZE
    assert camera.to_pixels(camera.to_ground(xy)) == pytest.approx(xy, abs=0.01)


@given(st.lists(cameras, min_size=1, max_size=6))
def test_shares_cover_the_footprints_exactly_once(flight):
    footprints = footprints_of(flight)
    shares, covered = share_out(footprints, flight), shapely.union_all(footprints).area
    assert sum(share.area for share in shares) == pytest.approx(covered, rel=1e-6)
    assert shapely.union_all(shares, grid_size=1e-6).area == pytest.approx(covered, rel=1e-6)
    assert all(in_photo(*pair).area <= 400 * 300 + 1 for pair in zip(shares, flight, strict=True))


@pytest.mark.parametrize("error_px", [-2, 2])
def test_an_animal_on_a_seam_counts_once_though_the_photos_disagree(error_px):
    flight = [Camera(SIZE, centre, 250) for centre in (0, 200)]
    points = [np.array([[300 + error_px, 80], [50, 50]]), np.array([[100 - error_px, 80]])]
    kept = count_once(points, flight, share_out(footprints_of(flight), flight))
    assert sum(map(np.sum, kept)) == 2


def test_a_missed_photo_is_a_gap_and_a_ragged_edge_is_none():
    grid = {(x, y): shapely.box(x, y, x + 1.2, y + 1.2) for x, y in np.ndindex(4, 4)}
    ragged = [shapely.affinity.translate(box, 0, 0.3 * (x % 2)) for (x, _), box in grid.items()]
    assert find_gaps(ragged) == []
    [hole] = find_gaps([box for place, box in grid.items() if place != (1, 1)])
    assert hole.area == pytest.approx(0.64, rel=0.01)
    [strip] = find_gaps([box for (x, _), box in grid.items() if x != 1])
    assert strip.area == pytest.approx(0.8 * 4.2, rel=0.01)
