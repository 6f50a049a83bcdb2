"""A synthetic satellite survey of albatrosses, labelled by observers who disagree."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from wildtally.errors import WildtallyError
from wildtally.onboarding.synthetic.painting import (
    Field,
    Points,
    grid,
    noise,
    paint,
    patch,
    rotate,
    scatter,
    space_out,
    step,
)
from wildtally.storage.files import whole, write_text
from wildtally.storage.tables import table_writer

BANDS = ("red", "green", "blue", "nir")
NODATA = 0
SIZE_PX, N_BIRDS = 768, 150
PAN_RESOLUTION_M = 0.31
PAN_PIXELS_PER_BAND_PIXEL = 4

# Reflectances, in the order of BANDS. Water and foam are darker in the near infrared than in
# green, and all that is on land is brighter, which is what a water index relies on.
_DEEP, _SHALLOWS = (0.025, 0.055, 0.085, 0.012), (0.05, 0.13, 0.13, 0.02)
_FOAM, _CLOUD = (0.52, 0.55, 0.56, 0.38), (0.5, 0.51, 0.53, 0.5)
_LUSH, _DRY = (0.07, 0.135, 0.05, 0.38), (0.19, 0.17, 0.09, 0.29)
_SCREE, _BOULDER = (0.17, 0.16, 0.15, 0.21), (0.52, 0.48, 0.42, 0.56)
_PLUMAGE = (0.8, 0.8, 0.79, 0.82)
_PAN_RESPONSE = (0.3, 0.3, 0.2, 0.2)
_LEVELS_PER_REFLECTANCE = 2047
_MIN_SIZE_PX = 128


@dataclass(frozen=True)
class Island:
    pan: NDArray[np.uint16]
    """HW, at `PAN_RESOLUTION_M`."""
    multispectral: NDArray[np.uint16]
    """HWC in the order of `BANDS`, over the same ground in coarser pixels."""
    birds: Points
    """x, y in pixels of `pan`."""
    contrast: NDArray[np.float64]
    """How well each bird shows, from 0 to 1."""
    boulders: Points
    """Pale rocks that can be taken for birds."""


def render_island(
    rng: np.random.Generator,
    *,
    size_px: int = SIZE_PX,
    n_birds: int = N_BIRDS,
    dryness: float = 0.5,
    cloudy: bool = False,
) -> Island:
    """An island with sea all round it, so that copies can be tiled into a larger scene.

    `dryness` takes the vegetation from green at 0 to straw at 1.
    """
    if size_px < _MIN_SIZE_PX or size_px % PAN_PIXELS_PER_BAND_PIXEL:
        raise WildtallyError(
            f"an island cannot be {size_px} px wide: give a multiple of "
            f"{PAN_PIXELS_PER_BAND_PIXEL} that is at least {_MIN_SIZE_PX}"
        )
    x, y = (axis / size_px - 0.5 for axis in grid((size_px, size_px)))
    radius = np.cbrt(abs(x) ** 3 + abs(y) ** 3)
    bays = 0.045 * np.tanh(noise(rng, size_px, size_px / 3, falloff=2.6))
    inland_px = (0.4 - radius + bays) * size_px
    recorded = x + y > -0.84

    canvas = _sea(rng, inland_px)
    land, vegetated = _land(rng, inland_px, dryness)
    paint(canvas, land, step(inland_px, 0.5))

    nestable = (vegetated > 0.9) & (inland_px > 8)
    appeal = np.exp(2.5 * np.tanh(noise(rng, size_px, size_px / 2, falloff=5)))
    colonies = np.where(nestable, appeal, 0)
    birds = space_out(scatter(rng, colonies, 10 * n_birds), n_birds, gap_px=9)
    stony = scatter(rng, np.where(inland_px > 4, 1.15 - vegetated, 0), 10 * n_birds)
    boulders = space_out([*birds, *stony], round(1.6 * len(birds)), gap_px=9)[len(birds) :]
    contrast = 0.25 + 0.75 * rng.beta(2.2, 1.5, len(birds))
    for bird, strength in zip(birds, contrast, strict=True):
        _paint_spot(rng, canvas, bird, _PLUMAGE, strength, length_px=rng.uniform(3, 3.8))
    for boulder in boulders:
        strength, length_px = rng.uniform(0.35, 0.8), rng.uniform(3.5, 7)
        _paint_spot(rng, canvas, boulder, _BOULDER, strength, length_px=length_px)
    if cloudy:
        opacity = 0.4 * step(noise(rng, size_px, size_px, falloff=2.4) - 0.6, 0.45)
        paint(canvas, _CLOUD, opacity)
        cols, rows = birds.astype(int).T
        contrast *= 1 - opacity[rows, cols]

    pan, multispectral = _record(rng, canvas, recorded)
    return Island(pan, multispectral, birds, contrast, boulders)


def _sea(rng: np.random.Generator, inland_px: Field) -> Field:
    size_px = len(inland_px)
    gusts, chop = noise(rng, size_px, 90, falloff=3), noise(rng, size_px, 9)
    x, y = grid(inland_px.shape)
    swell = np.sin(rotate(x, y, rng.uniform(0, np.pi))[0] / 4 + 1.5 * gusts)
    sea = np.full((size_px, size_px, len(BANDS)), _DEEP, dtype=np.float32)
    paint(sea, _SHALLOWS, step(inland_px + 20 + 5 * gusts, 9))
    sea *= (1 + 0.08 * swell + 0.06 * chop)[..., None]
    crests = step(chop + swell + 0.3 * gusts - 3.7, 0.15)
    surf = step(inland_px / 4 + 1.2 + gusts + 0.8 * chop + 0.7 * np.sin(inland_px / 2), 0.7)
    paint(sea, _FOAM, np.maximum(crests, 0.85 * surf))
    return sea


def _land(rng: np.random.Generator, inland_px: Field, dryness: float) -> tuple[Field, Field]:
    """The land's reflectance, and how much of each pixel is under vegetation."""
    size_px = len(inland_px)
    hills, tussocks = noise(rng, size_px, 260, falloff=3), noise(rng, size_px, 8, falloff=3)
    patches, crags = noise(rng, size_px, 120, falloff=1.8), noise(rng, size_px, 20, falloff=1.8)
    land = np.full((size_px, size_px, len(BANDS)), _LUSH, dtype=np.float32)
    paint(land, _DRY, step(patches + 4 * (dryness - 0.5), 0.9))
    land *= (1 + 0.1 * tussocks)[..., None]

    # Bare rock lines the shore and crowns the highest twelfth of the hills.
    above_shore = step(inland_px - 9 + 3 * patches + 2 * crags, 1.5)
    summit = float(np.quantile(hills[inland_px > 0], 0.92))
    vegetated = above_shore * step(summit - hills + 0.15 * crags, 0.06)
    paint(land, (1 + 0.2 * crags).clip(0.3)[..., None] * _SCREE, 1 - vegetated)
    slope = sum(np.gradient(hills))
    land *= (1 + 0.25 * np.tanh(0.5 * slope / np.std(slope)))[..., None]
    return land, vegetated


def _paint_spot(
    rng: np.random.Generator,
    canvas: Field,
    centre: Points,
    colour: tuple[float, ...],
    strength: float,
    *,
    length_px: float,
) -> None:
    view, x, y = patch(canvas, centre, length_px)
    along, across = rotate(x, y, rng.uniform(0, np.pi))
    distance_px = np.hypot(along, across * rng.uniform(1.1, 1.6))
    paint(view, colour, strength * step(length_px / 2 - distance_px, 0.3))


def _record(
    rng: np.random.Generator, reflectance: Field, recorded: NDArray[np.bool_]
) -> tuple[NDArray[np.uint16], NDArray[np.uint16]]:
    """The sensor's two images: blurred, noisy, of 11 bits, and blank outside its swath."""
    factor = PAN_PIXELS_PER_BAND_PIXEL
    side = len(reflectance) // factor
    gain = _LEVELS_PER_REFLECTANCE * rng.uniform(0.85, 1.1)

    def digitise(values: Field, noise_levels: float) -> NDArray[np.uint16]:
        levels = gain * values + rng.normal(0, noise_levels, values.shape)
        return levels.round().clip(NODATA + 1, _LEVELS_PER_REFLECTANCE).astype(np.uint16)

    pan = digitise(ndimage.gaussian_filter(reflectance @ _PAN_RESPONSE, 0.5), 6)
    multispectral = digitise(reflectance.reshape(side, factor, side, factor, -1).mean((1, 3)), 3)
    blank = ~recorded[::factor, ::factor]
    multispectral[blank] = NODATA
    pan[blank.repeat(factor, axis=0).repeat(factor, axis=1)] = NODATA
    return pan, multispectral


_SEASON = "2025"
# The islands stand in open ocean, far enough apart that no two scenes overlap.
_UTM_ZONES = ("EPSG:32724", "EPSG:32737")
_WEST_M, _NORTH_M, _APART_M = 450_000, 4_300_000, 5_000
_DRYNESS = (0.15, 0.85, 0.5, 0.3, 0.7)
_BIRDS_PER_PX_OF_WIDTH = N_BIRDS / SIZE_PX

_STUDY = """\
# A synthetic satellite survey of albatrosses. To start a study of your own, copy this file.
name: demo-albatrosses  # names the MLflow experiment and the registered model
task: detection         # learn from a point on each bird
images: scenes.csv      # each scene is a four-band file and a finer panchromatic one
bands: [red, green, blue, nir]
# An observer with no file for a site did not look, and has no vote there.
labels: "observers/{site}/{site}_{observer}_count.shp"
match_radius: 1.5 m     # points this close mark the same bird
ground_truth: majority  # a bird is what at least half of those who looked have marked
"""


@dataclass(frozen=True)
class _Observer:
    name: str
    faintest: float
    """The contrast at which half of the birds are missed."""
    boulder_share: float
    jitter_px: float

    def click(self, rng: np.random.Generator, island: Island) -> Points:
        noticed = rng.logistic(self.faintest, 0.1, len(island.birds)) < island.contrast
        mistaken = rng.random(len(island.boulders)) < self.boulder_share
        targets = rng.permutation(np.vstack([island.birds[noticed], island.boulders[mistaken]]))
        return rng.normal(targets, self.jitter_px, targets.shape)


_OBSERVERS = (
    _Observer("sim1", faintest=0.35, boulder_share=0.15, jitter_px=0.6),
    _Observer("sim2", faintest=0.48, boulder_share=0.06, jitter_px=0.8),
    _Observer("sim3", faintest=0.27, boulder_share=0.35, jitter_px=0.9),
    _Observer("sim4", faintest=0.42, boulder_share=0.2, jitter_px=1.0),
)


@dataclass(frozen=True)
class _Site:
    name: str
    island: Island
    crs: str
    west_m: float

    def transform(self, resolution_m: float) -> rasterio.Affine:
        return rasterio.Affine(resolution_m, 0, self.west_m, 0, -resolution_m, _NORTH_M)


def make_albatross_survey(
    folder: Path, *, n_islands: int = 3, size_px: int = SIZE_PX, seed: int = 0
) -> Path:
    """Write labelled islands and a new one to count, and return the study's file.

    An island of 768 px has about 150 birds, and others have them in proportion to their width.
    The last observer skips the last island. `new-survey-truth.gpkg` holds the true birds of
    `new-survey/`.
    """
    new_rng, *rngs = np.random.default_rng(seed).spawn(n_islands + 1)
    with table_writer(folder / "scenes.csv", ["image", "pan", "site", "season"]) as scenes:
        for index, rng in enumerate(rngs):
            site = _make_site(rng, f"island{index + 1}", index, size_px)
            scenes([(*_write_scene(folder, site), site.name, _SEASON)])
            for observer in _OBSERVERS if index < n_islands - 1 else _OBSERVERS[:-1]:
                path = folder / "observers" / site.name / f"{site.name}_{observer.name}_count.shp"
                _write_points(path, site, observer.click(rng, site.island))

    site = _make_site(new_rng, f"island{n_islands + 1}", n_islands, size_px)
    with table_writer(folder / "new-survey" / "scenes.csv", ["image", "pan", "site"]) as scenes:
        scenes([(*_write_scene(folder / "new-survey", site), site.name)])
    with whole(folder / "new-survey-truth.gpkg") as draft:
        _write_points(draft, site, site.island.birds)

    study = folder / "study.yaml"
    write_text(study, _STUDY)
    return study


def _make_site(rng: np.random.Generator, name: str, index: int, size_px: int) -> _Site:
    island = render_island(
        rng,
        size_px=size_px,
        n_birds=round(size_px * _BIRDS_PER_PX_OF_WIDTH * rng.uniform(0.9, 1.1)),
        dryness=_DRYNESS[index % len(_DRYNESS)],
        cloudy=index % 2 == 1,
    )
    return _Site(name, island, _UTM_ZONES[index % len(_UTM_ZONES)], _WEST_M + index * _APART_M)


def _write_scene(folder: Path, site: _Site) -> tuple[str, str]:
    """Write the multispectral and the panchromatic file, and give their paths within `folder`."""
    image, pan = f"scenes/{site.name}_ms.tif", f"scenes/{site.name}_pan.tif"
    coarse_m = PAN_RESOLUTION_M * PAN_PIXELS_PER_BAND_PIXEL
    _write_raster(folder / image, site.island.multispectral, BANDS, site, coarse_m)
    _write_raster(folder / pan, site.island.pan[..., None], ("pan",), site, PAN_RESOLUTION_M)
    return image, pan


def _write_raster(
    path: Path, values: NDArray[np.uint16], bands: tuple[str, ...], site: _Site, resolution_m: float
) -> None:
    height, width, count = values.shape
    grid = {"crs": site.crs, "transform": site.transform(resolution_m)}
    pixels = {"width": width, "height": height, "count": count, "dtype": values.dtype}
    layout = {"driver": "GTiff", "tiled": True, "compress": "deflate", "predictor": 2}
    with whole(path) as draft, rasterio.open(draft, "w", **grid, **pixels, **layout) as raster:
        raster.write(values.transpose(2, 0, 1))
        raster.descriptions = bands
        raster.nodata = NODATA


def _write_points(path: Path, site: _Site, xy: Points) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    points = shapely.points((site.west_m, _NORTH_M) + xy * (PAN_RESOLUTION_M, -PAN_RESOLUTION_M))
    pyogrio.raw.write(
        path,
        shapely.to_wkb(points),
        field_data=[np.arange(1, len(points) + 1, dtype=np.int32)],
        fields=["id"],
        layer="birds" if path.suffix == ".gpkg" else None,
        geometry_type="Point",
        crs=site.crs,
    )
