from dataclasses import replace

import numpy as np
import pytest

from tests.flights.flying import (
    RESOLUTION_M,
    SIZE,
    Flight,
    distinct,
    layout_of,
    markers_in,
    rough,
    untagged,
)
from wildtally.flights.cameras import Link
from wildtally.flights.linking import link_photos
from wildtally.flights.placing import place_photos
from wildtally.onboarding.synthetic.drone import CRS

CORNERS = np.array([[0, 0], SIZE])


@pytest.fixture(scope="module")
def flight():
    return Flight.over()


def miss_m(layout, flight):
    return max(
        abs(layout.placements[number].camera.to_ground(CORNERS) - true.to_ground(CORNERS)).max()
        for number, true in enumerate(flight.cameras)
    )


@pytest.mark.parametrize("retag", [untagged, lambda _, tags: tags])
def test_each_marker_counts_once_with_or_without_tags(flight, retag, tmp_path):
    layout, points = layout_of(flight.save(tmp_path, retag)), list(map(markers_in, flight.photos))
    assert sum(map(len, points)) > 3 * len(flight.markers)
    assert (distinct(layout, points), layout.unplaced) == (len(flight.markers), set())


def test_the_flight_and_not_its_height_tags_gives_the_resolution(flight, tmp_path):
    layout = layout_of(flight.save(tmp_path, lambda _, t: replace(t, height_m=t.height_m / 2)))
    assert layout.crs == CRS
    assert miss_m(layout, flight) < 0.5
    assert layout.resolution_m(3) == pytest.approx(RESOLUTION_M, rel=0.04)


def test_one_wild_position_moves_nothing(flight, tmp_path):
    paths = flight.save(tmp_path, lambda k, t: replace(t, position=(3.1, 53)) if k == 4 else t)
    assert miss_m(layout_of(paths), flight) < 0.5


def test_positions_that_the_photos_contradict_are_not_used(flight, tmp_path):
    order, true = np.random.default_rng(0).permutation(len(flight.photos)), flight.cameras
    layout = layout_of(replace(flight, cameras=[true[k] for k in order]).save(tmp_path))
    assert {(one.plane, one.is_on_map) for one in layout.placements.values()} == {(0, False)}


def test_a_false_link_is_dropped(flight, tmp_path):
    linked = link_photos(flight.save(tmp_path))
    false = Link(0, len(flight.photos) - 2, linked.links[0].spots)
    layout = place_photos(replace(linked, links=[false, *linked.links]))
    assert len(layout.links) == len(linked.links)
    assert miss_m(layout, flight) < 0.5


def test_water_is_placed_by_its_tags_as_its_strip_corrects_them(flight, tmp_path):
    def mistag(number, tags):
        heading = tags.heading_deg + 180 * (abs(tags.heading_deg) > 90)
        return replace(tags, height_m=tags.height_m * 0.7, heading_deg=heading)

    layout = layout_of(flight.with_water_in(6).save(tmp_path, mistag))
    assert (layout.placements[6].block, layout.unplaced) == (6, set())
    assert miss_m(layout, flight) < 0.7


def test_a_flight_over_nothing_but_water_rests_on_its_tags(flight, tmp_path):
    water = flight.with_water_in(*range(len(flight.photos)))
    layout = layout_of(water.save(tmp_path))
    assert not layout.links
    assert distinct(layout, list(map(markers_in, water.photos))) == len(flight.markers)


@pytest.mark.parametrize(
    "retag",
    [
        untagged,
        lambda k, tags: replace(tags, position=None),
        lambda k, tags: replace(tags, heading_deg=None),
        lambda k, tags: replace(tags, heading_deg=k * k * 47 % 360),
        lambda k, tags: replace(tags, position=(3.1, 53)) if k == 6 else tags,
    ],
    ids=["no tags", "no GPS", "no heading", "random headings", "a wild position"],
)
def test_water_that_no_sound_tags_place_is_in_doubt(flight, retag, tmp_path):
    assert layout_of(flight.with_water_in(6).save(tmp_path, retag)).unplaced == {6}


@pytest.mark.parametrize("pause_s", [None, 600])
def test_two_flights_in_one_folder_are_not_in_doubt(pause_s, tmp_path):
    one, other = (Flight.over(300, 400, seed=seed) for seed in (1, 2))
    both = replace(one, cameras=one.cameras * 2, photos=one.photos + other.photos)

    def retag(number, tags):
        is_later = number >= len(one.photos)
        return pause_s and replace(tags, position=None, time_s=tags.time_s + pause_s * is_later)

    layout = layout_of(both.save(tmp_path, retag))
    assert len({placed.plane for placed in layout.placements.values()}) == 2
    assert not layout.unplaced


def test_separate_pictures_from_one_spot_are_not_in_doubt(flight, tmp_path):
    """As a phone takes them in a laboratory."""
    pictures = replace(flight, photos=[rough(seed, *SIZE) for seed in range(len(flight.photos))])
    paths = pictures.save(
        tmp_path, lambda k, t: replace(t, height_m=None, position=(3, 53 + k / 1e6))
    )
    layout = layout_of(paths)
    assert not layout.unplaced
    assert not any(placed.is_on_map for placed in layout.placements.values())
