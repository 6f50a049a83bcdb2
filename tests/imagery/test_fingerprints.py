from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import rasterio
from PIL.PngImagePlugin import PngInfo

from wildtally.counting.duplicates import contents_of
from wildtally.datasets.inspection import CODED, inspect_images
from wildtally.flights.linking import link_photos
from wildtally.imagery.fingerprints import bytes_digest, coded_digest
from wildtally.storage.copies import Copies
from wildtally.storage.digests import DigestMemo, file_digest
from wildtally.storage.paths import as_path

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "home"))


def coded(path):
    with DigestMemo() as memo:
        return coded_digest(str(path), memo)


def write_tiff(path, pixels=PIXELS, **options):
    shape = {"height": pixels.shape[0], "width": pixels.shape[1], "count": 3, "dtype": "uint8"}
    with rasterio.open(path, "w", "GTiff", **shape, **options) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def with_one_pixel_changed():
    pixels = PIXELS.copy()
    pixels[-1, -1, -1] ^= 1
    return pixels


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"tiled": True, "blockxsize": 16, "blockysize": 16},
        {"bigtiff": "YES"},
        {"endianness": "BIG", "interleave": "band"},
    ],
)
def test_a_tiff_is_the_same_with_tags_and_overviews_and_another_with_a_pixel(tmp_path, layout):
    before = coded(path := write_tiff(tmp_path / "a.tif", compress="deflate", **layout))
    with rasterio.open(path, "r+") as file:
        file.update_tags(observer="Survey team")
        file.build_overviews([2])
    assert before == coded(path) != ""
    assert coded(write_tiff(path, with_one_pixel_changed(), compress="deflate", **layout)) != before


def test_a_png_is_the_same_with_tags_and_another_with_a_pixel(tmp_path):
    (tags := PngInfo()).add_text("Author", "Survey team")
    PIL.Image.fromarray(PIXELS).save(tmp_path / "a.png")
    PIL.Image.fromarray(PIXELS).save(tmp_path / "b.png", pnginfo=tags)
    PIL.Image.fromarray(with_one_pixel_changed()).save(tmp_path / "c.png")
    plain, tagged, other = (coded(tmp_path / f"{name}.png") for name in "abc")
    assert plain == tagged != other


def test_an_uncompressed_tiff_is_left_to_its_pixels(tmp_path):
    assert coded(write_tiff(tmp_path / "a.tif")) == ""


@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_file_that_is_cut_short_keeps_its_digest_of_bytes_and_raises_nothing(tmp_path, suffix):
    PIL.Image.fromarray(PIXELS).save(whole := tmp_path / f"a{suffix}", compression="tiff_lzw")
    content = whole.read_bytes()
    for length in [*range(30), 100, len(content) // 2, len(content) - 20]:
        (cut := tmp_path / f"{length}{suffix}").write_bytes(content[:length])
        with DigestMemo() as memo:
            assert bytes_digest(cut, memo) == file_digest(cut)
        assert length >= len(content) - 20 or coded(cut) != coded(whole)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_season_linking_an_upload_and_an_audit_share_one_reading(tmp_path, suffix, monkeypatch):
    paths = [tmp_path / f"{number}{suffix}" for number in range(2)]
    for number, path in enumerate(paths):
        PIL.Image.fromarray(PIXELS // (number + 1)).save(path, compression="tiff_lzw")
    blank = dict.fromkeys(["pan", "mask", "labelled_area", "refusal"], "")
    images = pd.DataFrame({"image": map(str, paths), **blank})
    link_photos(list(images["image"]))  # Its links are now kept, so it need only know the files.
    (tmp_path / "home/cache/digests.db").unlink()
    reads, opened = Counter(), Path.open
    monkeypatch.setattr(Path, "open", lambda *it, **k: reads.update(it[:1]) or opened(*it, **k))

    with DigestMemo() as memo:
        contents_of(images, memo)
    link_photos(list(images["image"]))
    Copies(as_path("s3://store"), [paths])
    assert all(one.picture.startswith(CODED) for one in inspect_images(images, None, decode=False))
    assert [reads[path] for path in paths] == [1, 1]
