import io
import shutil
import struct
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from tests.flights.flying import Flight, layout_of, rough, untagged
from wildtally.flights import cameras, features
from wildtally.flights.linking import link_photos
from wildtally.flights.metadata import Tags
from wildtally.flights.neighbours import suspects
from wildtally.flights.placing import place_photos
from wildtally.onboarding.synthetic.drone import save_photo


@pytest.fixture
def looked_at(monkeypatch):
    seen, find = [], features.find_features
    monkeypatch.setattr(features, "find_features", lambda *given: seen.append(1) or find(*given))
    return seen


def saved(folder, pictures):
    paths = [folder / f"{number:03}.jpg" for number in range(len(pictures))]
    for picture, path in zip(pictures, paths, strict=True):
        save_photo(picture, path)
    return list(map(str, paths))


def test_photos_are_linked_when_neither_tags_nor_names_give_their_order(tmp_path):
    photos = Flight.over(700, 520).photos
    order = np.random.default_rng(0).permutation(len(photos))
    layout = layout_of(saved(tmp_path, [photos[number] for number in order]))
    assert len({placed.plane for placed in layout.placements.values()}) == 1


def test_a_large_flights_shortcuts_place_photos_as_the_plain_way_does(tmp_path, monkeypatch):
    flight = Flight.over(seed=21)
    monkeypatch.setattr(features, "_MOST_IN_A_TREE", 2000)
    linked = link_photos(flight.save(tmp_path))
    plain = place_photos(linked).placements
    monkeypatch.setattr(cameras, "_QUICK_TO_FACTOR", 0)
    for photo, placed in place_photos(linked).placements.items():
        assert placed.camera.centre == pytest.approx(plain[photo].camera.centre, abs=0.01)
        assert placed.camera.centre == pytest.approx(flight.cameras[photo].centre, abs=0.3)


def test_links_are_found_again_by_content(tmp_path, looked_at):
    first = link_photos(Flight.over(300, 300, seed=11).save(tmp_path / "a", untagged))
    assert len(looked_at) == len(first.shots)
    moved = sorted(map(str, shutil.copytree(tmp_path / "a", tmp_path / "b").iterdir()))
    again = link_photos(moved)
    assert len(looked_at) == len(first.shots)
    assert np.array_equal(again.links[-1].spots, first.links[-1].spots)

    save_photo(rough(5, 240, 180), tmp_path / "b" / "000.jpg")
    assert all(link.first for link in link_photos(moved).links)


def test_of_many_separate_pictures_only_a_sample_is_matched(tmp_path, looked_at):
    assert link_photos(saved(tmp_path, [rough(seed, 64, 64) for seed in range(200)])) is None
    assert len(looked_at) <= 50


def test_a_small_flight_among_many_separate_pictures_is_found(tmp_path):
    tiles = saved(tmp_path / "tiles", [np.full((16, 16, 3), k, np.uint8) for k in range(200)])
    flight = Flight.over(300, 260).save(tmp_path / "flight", untagged)
    assert link_photos([*tiles[:106], *flight, *tiles[106:]]).links


@pytest.fixture(scope="module")
def separate():
    return [rough(seed, 64, 64) for seed in range(200)]


def linked_among(paths):
    return {end for link in link_photos(paths).links for end in (link.first, link.second)}


@pytest.mark.parametrize("length", [2, 9])
def test_a_few_overlapping_photos_that_the_sample_misses_are_found_by_name(
    length, separate, tmp_path, looked_at
):
    flight = Flight.over(290, 760).photos[:length]
    paths = saved(tmp_path, [*separate[:4], *flight, *separate[4:]])
    assert linked_among(paths) == set(range(4, 4 + length))
    assert not layout_of(paths).unplaced
    assert len(looked_at) < 100


@pytest.mark.parametrize(
    "tags",
    [
        (Tags(time_s=1e9), Tags(time_s=1e9 + 2)),
        (Tags(position=(5, 52)), Tags(position=(5, 52.0001))),
        (Tags(height_m=30), Tags(height_m=30)),
    ],
    ids=["time", "gps", "drone"],
)
def test_two_overlapping_photos_far_apart_by_name_are_found_by_their_tags(tags, separate, tmp_path):
    paths, photos = saved(tmp_path, separate), Flight.over(290, 400).photos
    save_photo(photos[0], tmp_path / "005.jpg", tags[0])
    save_photo(np.rot90(photos[1]), tmp_path / "150.jpg", tags[1])
    assert linked_among(paths) == {5, 150}


def test_separate_pictures_keep_their_positions_for_the_map(separate, tmp_path):
    paths = [str(tmp_path / f"{number:03}.jpg") for number in range(70)]
    for number, path in enumerate(paths):
        save_photo(separate[number], Path(path), Tags(position=(5, 52 + number / 100)))
    layout = layout_of(paths)
    assert (layout.links, layout.unplaced) == ([], frozenset())
    assert layout.shots[50].tags.position == pytest.approx((5, 52.5))


def test_a_cameras_own_thumbnail_stands_in_for_its_photo(tmp_path):
    paths = [str(tmp_path / name) for name in ("a.jpg", "b.jpg")]
    for path, photo in zip(paths, Flight.over(290, 400).photos, strict=False):
        PIL.Image.fromarray(photo).save(small := io.BytesIO(), "JPEG")
        # An empty first directory, and a second with the thumbnail's offset and length.
        exif = struct.pack("<2sHIHIH", b"II", 42, 8, 0, 14, 2)
        exif += struct.pack("<HHIIHHIII", 513, 4, 1, 44, 514, 4, 1, small.tell(), 0)
        PIL.Image.new("RGB", (800, 600)).save(path, exif=b"Exif\0\0" + exif + small.getvalue())
    assert suspects(paths)[1] == [(0, 1)]


@pytest.mark.parametrize("moves", [False, True])
def test_a_label_that_separate_pictures_share_links_nothing(moves, tmp_path):
    pictures = [rough(seed, 400, 300) for seed in range(5)]
    for number, picture in enumerate(pictures):
        left = 20 + 25 * number * moves
        picture[200:270, left : left + 110] = rough(99, 110, 70)
    assert not link_photos(saved(tmp_path, pictures)).links


def test_the_frames_of_a_fixed_camera_are_separate_pictures(tmp_path):
    frames = [rough(1, 320, 240) for _ in range(4)]
    for number, frame in enumerate(frames):
        frame[50:90, 60 * number : 60 * number + 40] = rough(number + 2, 40, 40)
    assert not link_photos(saved(tmp_path, frames)).links


def test_a_caption_does_not_hide_the_movement_under_it(tmp_path):
    flight = Flight.over(300, 400)
    for photo in flight.photos:
        photo[:50] = rough(99, 240, 50)
    layout = layout_of(flight.save(tmp_path))
    centres = [layout.placements[k].camera.centre for k in range(len(flight.photos))]
    assert centres == pytest.approx([camera.centre for camera in flight.cameras], abs=0.3)


def test_blank_tiny_and_broken_files_are_left_alone(tmp_path):
    paths = saved(tmp_path, [np.zeros((side, 9, 3), np.uint8) for side in (1, 2, 300, 5)])
    (tmp_path / "003.jpg").write_bytes(b"no picture")
    linked = link_photos([*paths, str(tmp_path / "missing.jpg")])
    assert [bool(shot.size) for shot in linked.shots] == [True, True, True, False, False]
    assert not linked.links
