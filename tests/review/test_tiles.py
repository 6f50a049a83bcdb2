import threading
import time

import numpy as np
import PIL.Image
import pytest
import rasterio
import simplejpeg

from tests.imagery.rasters import write_raster
from tests.review.counts import Worker, write_scene_count
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFiles
from wildtally.review import tiles
from wildtally.review.clicks import Item
from wildtally.review.tiles import Pyramid
from wildtally.storage.cache import cached

SIZE = (1100, 700)
SPOT = (900, 610)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_PX", 64)


def ramp(bands, dtype, most):
    """Brighter to the east, with one dark spot."""
    values = np.linspace(most / 4, most, SIZE[0])[None, :, None] * np.ones((SIZE[1], 1, bands))
    values[SPOT[1] - 32 : SPOT[1] + 32, SPOT[0] - 32 : SPOT[0] + 32] = most / 8
    return values.astype(dtype)


def scene(folder, *, overviews=False, **options):
    path = write_raster(folder / "a.tif", ramp(4, "uint16", 2000), **options)
    if overviews:
        with rasterio.open(path, "r+") as raster:
            raster.build_overviews([2, 4, 8])
    return ImageFiles(path)


def with_pan(folder):
    colours = ramp(4, "uint16", 2000)[::2, ::2]
    image = write_raster(folder / "ms.tif", colours, transform=(1, 0, 500_000, 0, -1, 4_000_000))
    pan = write_raster(folder / "pan.tif", ramp(1, "uint16", 2000))
    for path in (image, pan):
        with rasterio.open(path, "r+") as raster:
            raster.build_overviews([2, 4, 8])
    return ImageFiles(image, pan)


def turned_photo(folder):
    (exif := PIL.Image.Exif())[0x0112] = 6
    PIL.Image.fromarray(np.rot90(ramp(3, "uint8", 250))).save(folder / "a.jpg", exif=exif)
    return ImageFiles(str(folder / "a.jpg"))


def whole(pyramid, level, **options):
    across, down = (range(-(-side // (64 << level))) for side in SIZE)
    rows = [[pyramid.tile(level, col, row, **options) for col in across] for row in down]
    return np.vstack([np.hstack([simplejpeg.decode_jpeg(it) for it in row]) for row in rows])


@pytest.mark.parametrize(
    "make",
    [scene, lambda folder: scene(folder, overviews=True, tiled=True), with_pan, turned_photo],
    ids=["strips", "overviews", "pan", "photo"],
)
def test_every_level_shows_the_same_picture_in_the_same_place_with_no_seams(make, tmp_path):
    pyramid = Pyramid(Item(make(tmp_path), ""))
    pyramid.prepare()
    while pyramid.share_read < 1:
        time.sleep(0.01)
    assert pyramid.levels == 6
    finest = whole(pyramid, 0)[..., 0].astype(int)
    assert np.diff(finest[10]).min() >= -2
    assert finest[10, -1] - finest[10, 0] > 150
    for level in range(1, 5):
        grey, step = whole(pyramid, level)[..., 0].astype(int), 2**level
        assert grey.shape == (-(-SIZE[1] // step), -(-SIZE[0] // step))
        assert abs(grey[1, :-1] - finest[10, step // 2 :: step][: grey.shape[1] - 1]).max() < 8
        spot = np.argwhere(grey < grey[1] - 80).mean(axis=0)[::-1] + 0.5
        np.testing.assert_allclose(spot, np.divide(SPOT, step), atol=1)
    assert [pyramid.tile(*at) for at in [(6, 0, 0), (-1, 0, 0), (0, 18, 0), (0, 0, -1)]] == [
        None
    ] * 4


def test_a_heat_map_of_another_size_lies_over_its_ground(tmp_path):
    heat = np.zeros((175, 275, 1), "float32")
    heat[20:40, 60:80] = 1
    pyramid = Pyramid(Item(scene(tmp_path), ""), write_raster(tmp_path / "heat.tif", heat))
    painted = whole(pyramid, 1, heat=True).astype(int)
    is_hot = painted[..., 0] - painted[..., 2] > 40
    np.testing.assert_allclose(np.argwhere(is_hot).mean(axis=0) + 0.5, (60, 140), atol=1)


def test_a_vast_scene_with_no_overviews_opens_at_its_fullest_square(tmp_path, monkeypatch):
    counts, may_read = write_scene_count(tmp_path / "counts", [(700, 600)]), threading.Event()
    monkeypatch.setattr(tiles, "_QUICKLY_READ_PX", 1e6)
    monkeypatch.setattr(tiles, "cached", lambda *given: may_read.wait() and cached(*given))
    with Worker(counts) as tab:
        pyramid = tab.session.pyramid(tab.session.offer(tab.item))
        assert tab.target == Window(512, 512, 512, 512)
        unread = pyramid.tile(pyramid.levels - 1, 0, 0)
        may_read.set()
        while pyramid.is_slow_from_afar:
            time.sleep(0.01)
        assert pyramid.tile(pyramid.levels - 1, 0, 0) != unread
        tab.start("scene.tif")
        assert tab.target == tab.editor.extent
