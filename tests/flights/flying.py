"""Small simulated flights over rough ground, with red markers at known places."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from wildtally.flights.ground import count_once, frame_of, on_ground, share_out
from wildtally.flights.linking import link_photos
from wildtally.flights.placing import place_photos
from wildtally.onboarding.synthetic.drone import Ground, save_photo, true_tags
from wildtally.onboarding.synthetic.painting import noise, space_out

SIZE = (240, 180)
RESOLUTION_M = 0.1
WATER = (60, 90, 120)


def rough(seed, width, height):
    texture = noise(np.random.default_rng(seed), max(width, height), 14, falloff=2.5)
    grey = (120 + 30 * texture[:height, :width]).clip(0, 200).astype(np.uint8)
    return np.repeat(grey[..., None], 3, axis=2)


def markers_in(rgb):
    """What a faultless detector would find."""
    is_red = rgb[..., 0].astype(int) - rgb[..., 1] > 60
    blobs, count = ndimage.label(is_red)
    centres = ndimage.center_of_mass(is_red, blobs, range(1, count + 1))
    return np.reshape(centres, (-1, 2))[:, ::-1] + 0.5


@dataclass
class Flight:
    ground: Ground
    markers: np.ndarray
    """On the map."""
    cameras: list
    photos: list

    @classmethod
    def over(cls, width=540, height=400, *, seed=0, markers=40, **overlaps):
        rng, rgb = np.random.default_rng(seed), rough(seed, width, height)
        places = rng.uniform(40, (width - 40, height - 40), (20 * markers, 2)).round()
        places = space_out(places, markers, gap_px=14)
        for x, y in places.astype(int):
            rgb[y - 3 : y + 3, x - 3 : x + 3] = (255, 0, 0)
        ground = Ground(rgb, RESOLUTION_M)
        cameras = list(ground.route(rng, SIZE, **overlaps))
        return cls(ground, ground.to_map(places), cameras, list(map(ground.photograph, cameras)))

    def with_water_in(self, *numbers):
        """Those photos show their markers, and nothing to link by."""
        photos = list(self.photos)
        for number in numbers:
            photos[number] = np.full_like(photos[number], WATER)
            # A dark red, of the water's own brightness.
            for x, y in markers_in(self.photos[number]).round().astype(int):
                photos[number][max(y - 3, 0) : y + 3, max(x - 3, 0) : x + 3] = (200, 40, 0)
        return replace(self, photos=photos)

    def save(self, folder, retag=lambda number, tags: tags):
        paths = [folder / f"{number:03}.jpg" for number in range(len(self.photos))]
        for number, (photo, camera) in enumerate(zip(self.photos, self.cameras, strict=True)):
            save_photo(photo, paths[number], retag(number, true_tags(camera, number)))
        return list(map(str, paths))


def untagged(number, tags):
    return None


def layout_of(paths):
    return place_photos(link_photos(paths))


def distinct(layout, points):
    """The number of animals, given the detections in each photo."""
    total = 0
    for own in layout.planes().values():
        cameras = [layout.placements[photo].camera for photo in own]
        shares = share_out([on_ground(frame_of(camera), camera) for camera in cameras], cameras)
        total += sum(map(np.sum, count_once([points[photo] for photo in own], cameras, shares)))
    return total
