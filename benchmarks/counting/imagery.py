"""Large imagery for timing, laid together from the public tiles."""

import itertools

import numpy as np
import PIL.Image
import rasterio
from rasterio.windows import Window

PHOTO_SIZE = (5472, 3648)


def write_scene(tiles, side_px, path, *, bands=4):
    """A tiled, uncompressed GeoTIFF, in the place of the first tile."""
    with rasterio.open(tiles[0]) as first:
        profile, step = first.profile, first.width
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "none"}
    profile.update(width=side_px, height=side_px, count=bands, **layout)
    corners = itertools.product(range(0, side_px, step), repeat=2)
    with rasterio.open(path, "w", **profile) as scene:
        for (row, col), values in zip(corners, itertools.cycle(map(_read, tiles))):
            part = values[:bands, : side_px - row, : side_px - col]
            scene.write(part, window=Window(col, row, part.shape[2], part.shape[1]))


def _read(tile):
    with rasterio.open(tile) as source:
        return source.read()


def write_photos(tiles, n_photos, folder):
    """JPEGs of 20 megapixels. Each is another cut of one mosaic."""
    folder.mkdir()
    width, height = PHOTO_SIZE
    mosaic = PIL.Image.new("RGB", (width + 16 * n_photos, height))
    step = _read(tiles[0]).shape[1]
    corners = itertools.product(range(0, mosaic.width, step), range(0, height, step))
    for corner, tile in zip(corners, np.random.default_rng(0).permutation(tiles), strict=False):
        mosaic.paste(PIL.Image.fromarray(np.dstack(_read(tile)[:3])), corner)
    for number in range(n_photos):
        # Off the tiles' own JPEG blocks, where a photo would compress unusually well.
        left = 16 * number + 3
        mosaic.crop((left, 0, left + width, height)).save(folder / f"{number:03}.jpg", quality=92)
