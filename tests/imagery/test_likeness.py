"""A copy is found in any form, and two pictures are never taken for one."""

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL.ExifTags import IFD, Base
from scipy.ndimage import gaussian_filter, shift

from wildtally.imagery import likeness
from wildtally.imagery.files import open_image
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.imagery.likeness import Picture, find_repeats
from wildtally.imagery.sketch import likely_pairs, sketch_part

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
SHAPE = (150, 200)


def ground(seed):
    rng = np.random.default_rng(seed)
    layers = (
        3 * 4 * sigma * gaussian_filter(rng.normal(size=SHAPE), sigma) for sigma in (1, 3, 12)
    )
    return sum(layers)[..., None] * 3 + (120, 130, 100)


def noise(seed, sigma=2):
    return np.random.default_rng(seed).normal(0, sigma, (*SHAPE, 3))


def with_bird(values, x, y=60, contrast=70):
    values = values.copy()
    values[y : y + 3, x : x + 3] += contrast
    return values


def saved(path, values, size=None, **options):
    picture = PIL.Image.fromarray(np.asarray(values).round().clip(0, 255).astype(np.uint8))
    (picture.resize(size) if size else picture).save(path, **options)
    return path


def repeats(*paths):
    def picture(path):
        with open_image(files := ImageFiles(str(path))) as image:
            extent = image.facts.extent
            sketch = sketch_part(image.read(extent).values, extent, image.facts)
            return Picture(files, image.facts, sketch)

    return find_repeats(list(map(picture, paths)))


@pytest.mark.parametrize("scene", [ground(0), with_bird(noise(0) + 40, 90, contrast=200)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"b.{suffix}", {}) for suffix in ("png", "tif", "webp", "bmp")),
        *(("b.jpg", {"quality": quality}) for quality in (40, 88, 90, 97)),
        *(("b.jpg", {"size": size}) for size in [(180, 135), (100, 75), (63, 47), (128, 128)]),
    ],
)
def test_a_picture_is_the_same_in_any_format_size_or_compression(tmp_path, scene, name, options):
    first, other = (
        saved(tmp_path / "a.jpg", scene, quality=90),
        saved(tmp_path / "c.jpg", ground(1)),
    )
    copy = saved(tmp_path / name, PIL.Image.open(first), **options)
    assert repeats(first, other, copy) == {2: 0}


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_a_copy_that_lost_or_applied_its_exif_turn_is_the_same(tmp_path, orientation):
    (exif := PIL.Image.Exif())[Base.Orientation] = orientation
    first = saved(tmp_path / "a.jpg", ground(0), exif=exif)
    with open_image(ImageFiles(str(first))) as image:
        upright = saved(tmp_path / "b.png", image.read(image.facts.extent).values)
    stripped = saved(tmp_path / "c.jpg", ground(0), size=(100, 75))
    assert repeats(first, upright, stripped) == {1: 0, 2: 0}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(
    "frame",
    [
        lambda n: noise(n) + 40,
        lambda n: noise(n, 0.6) + 240 - np.linspace(0, 30, 200)[:, None],
        lambda n: np.full((*SHAPE, 3), 250 + n % 2),
        lambda n: ground(0) + noise(n),
        lambda n: with_bird(ground(0), 50 + n),
    ],
    ids=["water", "snow", "blank", "fixed camera", "fixed camera without noise"],
)
def test_frames_that_look_alike_are_not_merged(tmp_path, frame, suffix):
    frames = [saved(tmp_path / f"frame_{n}.{suffix}", frame(n), quality=85) for n in range(6)]
    assert repeats(*frames) == {}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (noise(0) + 40, noise(1) + 40),
        (ground(0), with_bird(ground(0), 50)),
        (with_bird(ground(0), 50), with_bird(ground(0), 53)),
        (ground(0), shift(ground(0), (0, 0.5, 0), mode="nearest")),
        (ground(0), np.roll(ground(0), 4, axis=0)),
    ],
    ids=["water", "a bird came", "a bird moved", "the camera shook", "neighbours"],
)
def test_pixels_tell_pictures_apart_where_names_and_headers_do_not(tmp_path, one, other):
    pair = saved(tmp_path / "a.png", one), saved(tmp_path / "b.jpg", other, quality=85)
    assert repeats(*pair) == {}


def test_frames_that_were_taken_at_different_times_are_two(tmp_path):
    def taken(name, second, quality):
        (exif := PIL.Image.Exif()).get_ifd(IFD.Exif)[Base.DateTimeOriginal] = (
            f"2025:01:02 3:4:{second}"
        )
        return saved(tmp_path / name, ground(0), exif=exif, quality=quality)

    assert repeats(taken("a.jpg", 10, 95), taken("b.jpg", 11, 93), taken("c.jpg", 11, 80)) == {2: 1}


def test_each_of_a_fixed_cameras_frames_finds_its_own_copy_and_no_other_is_read(
    tmp_path, monkeypatch
):
    frames = [with_bird(ground(0) + noise(n), 10 + 5 * n) for n in range(20)]
    paths = [saved(tmp_path / f"{n:02}.jpg", frame, quality=90) for n, frame in enumerate(frames)]
    with monkeypatch.context() as patch:
        patch.setattr(likeness, "same_picture", None)
        assert repeats(*paths) == {}
    copies = [saved(tmp_path / f"{n:02}_web.webp", frame) for n, frame in enumerate(frames)]
    assert repeats(*paths, *copies) == {20 + n: n for n in range(20)}


def test_among_many_that_are_alike_each_is_compared_with_a_few():
    sketches = list(np.random.default_rng(0).normal(90, 0.1, (2000, 16, 16)).astype(np.float32))
    pairs = dict(likely_pairs([*sketches, sketches[7] + 0.01], [f"{n}-" for n in range(2001)]))
    assert pairs[2000][0] == 7
    assert max(map(len, pairs.values())) <= 4


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(40, 1500), st.integers(40, 300), st.integers(33, 700))
def test_a_sketch_is_the_same_in_windows_of_any_size(width, height, side):
    values = np.add.outer(np.linspace(0, 100, height), np.linspace(0, 100, width))[..., None]
    facts = ImageFacts(width, height, ("grey",), "float64", None)
    whole = Window(0, 0, width, height)
    parts = [sketch_part(values[one.within(whole)], one, facts) for one in whole.tiles(side, side)]
    np.testing.assert_allclose(sum(parts), sketch_part(values, whole, facts), atol=2)
