"""Synthetic photos of dark seals on speckled sand, drawn with numpy alone."""

import numpy as np
from PIL import Image

from wildtally.storage.threads import map_ahead

BEACH_PX, SEAL_PX = 128, 20


def draw_beach(random):
    """Its pixels, and the x and y of its seals, which keep apart."""
    rgb = random.uniform(0.8, 1.1) * np.array([200, 180, 150])
    rgb = rgb + random.normal(0, 8, (BEACH_PX, BEACH_PX, 1))
    places = np.mgrid[16:BEACH_PX:32, 16:BEACH_PX:32].reshape(2, -1).T
    seals = random.permutation(places)[: random.poisson(random.gamma(1, 2))]
    seals = seals + random.uniform(-5, 5, seals.shape)
    rows, cols = np.indices(rgb.shape[:2]) + 0.5
    for x, y in seals:
        turned = (cols - x + 1j * (rows - y)) * np.exp(1j * random.uniform(0, np.pi))
        rgb[np.hypot(turned.real, 2.5 * turned.imag) < SEAL_PX / 2] *= random.uniform(0.3, 0.5)
    return rgb.clip(0, 255).astype(np.uint8), seals


def write_photos(folder, n, grid, *, seed):
    """`n` JPEGs, each of `grid` rows and columns of beaches. Gives each one's seals by its path."""
    random = np.random.default_rng(seed)
    pictures, seals = zip(*(draw_beach(random) for _ in range(min(8 * n, 128))), strict=True)

    def write(number):
        chosen = np.random.default_rng(number).integers(len(pictures), size=grid)
        rgb = np.vstack([np.hstack([pictures[index] for index in row]) for row in chosen])
        Image.fromarray(rgb).save(path := folder / f"{number}.jpg", quality=90)
        corners = np.ndenumerate(chosen)
        return str(path), np.vstack(
            [seals[index] + np.flip(at) * BEACH_PX for at, index in corners]
        )

    folder.mkdir(parents=True)
    return dict(map_ahead(write, range(n)))
