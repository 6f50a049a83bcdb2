from collections import defaultdict
from itertools import permutations

import numpy as np
import pandas as pd

from tests.flights.flying import distinct, layout_of
from wildtally.flights.linking import name_order


def test_control_points_carry_over_between_real_photos(reference_data):
    folder = reference_data / "flights" / "coal-oil-point"
    paths = sorted((folder / "images").iterdir())[3:10]
    layout = layout_of(list(map(str, paths)))
    cameras = {path.name: layout.placements[k].camera for k, path in enumerate(paths)}
    sightings = defaultdict(list)
    for line in (folder / "gcp_list.txt").read_text().splitlines()[1:]:
        *_, x, y, photo, target = line.split()
        if photo in cameras:
            sightings[target].append((cameras[photo], np.array([[float(x), float(y)]])))
    misses = [
        np.linalg.norm(other.to_pixels(one.to_ground(here)) - there)
        for seen in sightings.values()
        for (one, here), (other, there) in permutations(seen, 2)
    ]
    assert len(misses) >= 10
    assert np.median(misses) < 3


def test_the_tiles_of_a_real_frame_are_put_back_where_they_were_cut(reference_data):
    folder = reference_data / "seals" / "test"
    boxes = pd.read_csv(folder / "annotations_final_no.csv", header=None).set_index(0)
    tiles = {int(path.name[9:].split("_")[0]): path for path in folder.glob("4MSL0119-*")}
    paths = sorted((str(tiles[number]) for number in tiles if number < 150), key=name_order)
    layout = layout_of(paths)
    numbers = sorted(number for number in tiles if number < 150)
    starts = np.array([complex(number % 15, -(number // 15)) for number in numbers]) * 360
    assert len(layout.links) > 20
    for link in layout.links:
        shift_px = link.similarity()[1] * np.hypot(250, 250)
        assert abs(shift_px - (starts[link.first] - starts[link.second])) < 10
    assert not layout.unplaced
    own = [boxes.loc[[tiles[number].name], 1:4].to_numpy(float) for number in numbers]
    points = [(box[:, :2] + box[:, 2:]) / 2 for box in own]
    assert distinct(layout, points) < 0.9 * sum(map(len, points))
