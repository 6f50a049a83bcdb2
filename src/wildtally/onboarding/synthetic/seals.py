"""A synthetic survey of seals on beaches in aerial photos, with a count for each photo."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle, islice, product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from wildtally.onboarding.synthetic.drone import Ground, save_photo, true_tags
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

# A photo always shows the same ground, so its size sets only how sharp it is.
_ADULT_LENGTH = 0.15
_PUP_LENGTH = 0.1
_SHALLOWS, _DEEP, _FOAM = (0.33, 0.58, 0.57), (0.09, 0.3, 0.41), (0.94, 0.96, 0.95)
_ADULT_COAT, _PUP_COAT, _ROCK = (0.4, 0.32, 0.26), (0.17, 0.16, 0.17), (0.52, 0.52, 0.49)
_WRACK, _SHADOW = (0.36, 0.35, 0.18), (0.08, 0.09, 0.13)


@dataclass(frozen=True)
class Light:
    """What the photos of one flight share."""

    gain: tuple[float, ...]
    haze: float
    shadow_heading: float
    shadow_strength: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Light":
        warmth = rng.uniform(-0.06, 0.06)
        gain = rng.uniform(0.8, 1.08) * np.array([1 + warmth, 1, 1 - warmth])
        return cls(
            tuple(gain), rng.uniform(0, 0.15), rng.uniform(0, 2 * np.pi), rng.uniform(0.15, 0.5)
        )


@dataclass(frozen=True)
class BeachPhoto:
    rgb: NDArray[np.uint8]
    seals: Points
    is_pup: NDArray[np.bool_]


def render_beach(
    rng: np.random.Generator, *, size_px: int, n_seals: int, sand: tuple[float, ...], light: Light
) -> BeachPhoto:
    """A photo of `n_seals` seals, or of as many as the beach has room for."""
    inland = _distance_inland(rng, size_px)
    canvas = _ground(rng, inland, sand)

    # Seals keep off the photo's edge, so that no count hangs on a seal that is half out.
    margin_px = round(size_px * _ADULT_LENGTH / 3)
    room = np.pad((inland > 0.04)[margin_px:-margin_px, margin_px:-margin_px], margin_px)
    huddles = room * np.exp(1.5 * noise(rng, size_px, size_px, falloff=4))
    gap_px = 0.7 * _ADULT_LENGTH * size_px
    seals = space_out(scatter(rng, huddles, 20 * n_seals), n_seals, gap_px=gap_px)
    anywhere = rng.random((40, 2)) * size_px
    rocks = space_out([*seals, *anywhere], len(seals) + rng.poisson(2.5), gap_px=gap_px)

    for rock in rocks[len(seals) :]:
        _paint_rock(rng, canvas, rock, light)
    is_pup = rng.random(len(seals)) < 0.3
    herd_heading = rng.uniform(0, 2 * np.pi)
    for seal, pup in zip(seals, is_pup, strict=True):
        _paint_seal(rng, canvas, seal, light, pup=pup, heading=rng.normal(herd_heading, 0.6))

    return BeachPhoto(_exposed(rng, canvas, light), seals, is_pup)


def _exposed(rng: np.random.Generator, canvas: Field, light: Light) -> NDArray[np.uint8]:
    exposed = canvas * light.gain * (1 - light.haze) + 0.8 * light.haze
    exposed += rng.normal(0, 0.008, canvas.shape)
    return np.asarray((exposed.clip(0, 1) * 255).round(), np.uint8)


def _distance_inland(rng: np.random.Generator, size_px: int) -> Field:
    """How far each pixel is from the waterline, in photo widths; negative at sea."""
    x, y = (axis / size_px - 0.5 for axis in grid((size_px, size_px)))
    along, _ = rotate(x, y, rng.uniform(0, 2 * np.pi))
    return along + rng.uniform(0.12, 0.75) + 0.035 * noise(rng, size_px, size_px / 2, falloff=4)


def _ground(rng: np.random.Generator, inland: Field, sand: tuple[float, ...]) -> Field:
    size_px = len(inland)
    dunes, grain = noise(rng, size_px, size_px / 2), noise(rng, size_px, size_px / 24)
    ripples = np.sin(inland * 130 + 2 * dunes)
    wet = step(0.1 - inland, 0.015)
    brightness = 1 + 0.04 * dunes + 0.022 * grain + 0.012 * ripples - 0.18 * wet
    canvas: Field = brightness[..., None] * sand
    tideline = np.exp(-(((inland - 0.2 + 0.02 * dunes) / 0.025) ** 2))
    paint(canvas, _WRACK, 0.6 * tideline * step(grain - 0.6, 0.25))

    chop = noise(rng, size_px, size_px / 10, falloff=3)
    paint(canvas, _SHALLOWS, 0.9 * step(-inland - 0.01, 0.012))
    paint(canvas, _DEEP, step(0.015 * chop - inland - 0.17, 0.04) * (inland < 0))
    for offshore, strength in ((0, 0.9), (0.09, 0.5)):
        wave = np.exp(-(((inland + offshore + 0.006 * chop) / 0.014) ** 2))
        paint(canvas, _FOAM, strength * wave * step(grain + 1, 0.6))
    return canvas


def _paint_rock(rng: np.random.Generator, canvas: Field, centre: Points, light: Light) -> None:
    radius_px = len(canvas) * rng.uniform(0.015, 0.04)
    view, x, y = patch(canvas, centre, 3 * radius_px)
    headings = np.linspace(0, 2 * np.pi, 7, endpoint=False) + rng.uniform(0, 0.8, 7)
    faces = np.stack([rotate(x, y, heading)[0] / rng.uniform(0.7, 1.2) for heading in headings])
    facing_sun = -np.cos(headings - light.shadow_heading)[faces.argmax(axis=0)]
    shade = rng.uniform(0.8, 1.15) + 0.16 * facing_sun + rng.normal(0, 0.05, x.shape)
    _paint_solid(view, step(radius_px - faces.max(axis=0), 0.3), shade[..., None] * _ROCK, light)


def _paint_seal(
    rng: np.random.Generator,
    canvas: Field,
    centre: Points,
    light: Light,
    *,
    pup: bool,
    heading: float,
) -> None:
    half_px = len(canvas) * (_PUP_LENGTH if pup else _ADULT_LENGTH) * rng.uniform(0.45, 0.55)
    view, x, y = patch(canvas, centre, 1.6 * half_px)
    along, across = rotate(x / half_px, y / half_px, heading)
    across -= rng.uniform(-0.25, 0.25) * along**2
    # The half-width of the body from hind flippers to nose. Below zero, it ends.
    girth = np.interp(
        along,
        [-1.3, -1.05, -0.98, -0.8, -0.45, -0.05, 0.3, 0.62, 0.85, 1.0, 1.3],
        [-1, 0, 0.19, 0.09, 0.26, 0.36, 0.34, 0.2, 0.17, 0.04, -1],
    ).astype(np.float32)
    cover = step((girth - abs(across)) * half_px, 0.25)
    flank = (across / np.maximum(girth, 0.05)).clip(-1, 1)
    shade = 1.2 - 0.4 * flank**2 - 0.25 * flank * np.sin(light.shadow_heading - heading)
    shade = shade * rng.uniform(0.8, 1.2) + rng.normal(0, 0.04, x.shape)
    _paint_solid(view, cover, shade[..., None] * (_PUP_COAT if pup else _ADULT_COAT), light)


def _paint_solid(view: Field, cover: Field, colour: Field, light: Light) -> None:
    """Paint a thing that stands above the sand, and so casts a shadow."""
    offset_px = (
        0.06
        * max(cover.shape)
        * np.array([np.sin(light.shadow_heading), np.cos(light.shadow_heading)])
    )
    paint(view, _SHADOW, light.shadow_strength * ndimage.shift(cover, offset_px, order=1))
    paint(view, colour, cover)


_SAND_BY_SITE = {
    "beach-a": (0.84, 0.76, 0.6),
    "beach-b": (0.78, 0.75, 0.68),
    "beach-c": (0.79, 0.67, 0.5),
}
_SEASONS = ("2024", "2025")
_PHOTOS_PER_PASS = 4
_PASSES_PER_FLIGHT = 2
_N_NEW_PHOTOS = 12
_MAX_SEALS = 22

_STUDY = """\
# A synthetic survey of seals. To start a study of your own, copy this file.
name: demo-seals    # names the MLflow experiment and the registered model
task: regression    # learn from one count for each photo
images: images.csv  # needs image and count; photos of one group stay in one split
"""


def make_seal_survey(
    folder: Path, *, n_photos: int = 240, size_px: int = 128, seed: int = 0
) -> Path:
    """Write a labelled survey and a new one to count, and return the study's file.

    The study names only `images.csv`. `points.csv` marks the same seals as adults and pups,
    and `new-survey-truth.csv` holds the true counts of `new-survey/`.
    """
    labelled_rng, new_rng = np.random.default_rng(seed).spawn(2)
    with (
        table_writer(
            folder / "images.csv", ["image", "count", "site", "season", "group"]
        ) as images,
        table_writer(folder / "points.csv", ["image", "x", "y", "class"]) as points,
    ):
        photos = islice(_fly(labelled_rng, size_px), n_photos)
        for number, (photo, site, season, group) in enumerate(photos, 1):
            image = f"photos/{site}_{season}_{number:04}.jpg"
            _save(photo, folder / image)
            images([(image, len(photo.seals), site, season, group)])
            points(
                (image, round(x, 2), round(y, 2), "pup" if pup else "adult")
                for (x, y), pup in zip(photo.seals, photo.is_pup, strict=True)
            )

    with table_writer(folder / "new-survey-truth.csv", ["image", "count"]) as truth:
        for number, (photo, *_) in enumerate(islice(_fly(new_rng, size_px), _N_NEW_PHOTOS), 1):
            image = f"new-survey/new_{number:04}.jpg"
            _save(photo, folder / image)
            truth([(image, len(photo.seals))])

    study = folder / "study.yaml"
    write_text(study, _STUDY)
    return study


_FLOWN_PX, FLOWN_SEALS = (400, 320), 45
_ADULT_LENGTH_M = 2.2


def make_seal_flight(folder: Path, *, size_px: int = 128, seed: int = 0) -> None:
    """Write a drone's overlapping photos of a beach on which lie `FLOWN_SEALS` seals."""
    rng, sand = np.random.default_rng(seed), _SAND_BY_SITE["beach-a"]
    width, height = (side * size_px // 128 for side in _FLOWN_PX)
    dunes, grain = (noise(rng, width, size_px / part)[:height] for part in (2, 24))
    canvas: Field = (1 + 0.04 * dunes + 0.03 * grain)[..., None] * sand
    light, margin_px = Light.draw(rng), size_px / 4
    anywhere = rng.uniform(margin_px, (width - margin_px, height - margin_px), (2000, 2))
    things = space_out(anywhere, FLOWN_SEALS + 15, gap_px=_ADULT_LENGTH * size_px)
    for number, place in enumerate(things):
        # A thing's size goes by that of its canvas, so each is painted on a photo's worth.
        corner = (place - size_px / 2).clip(0, (width - size_px, height - size_px)).astype(int)
        view = canvas[corner[1] : corner[1] + size_px, corner[0] : corner[0] + size_px]
        if number < FLOWN_SEALS:
            pup, heading = rng.random() < 0.3, rng.uniform(0, 2 * np.pi)
            _paint_seal(rng, view, place - corner, light, pup=pup, heading=heading)
        else:
            _paint_rock(rng, view, place - corner, light)
    ground = Ground(_exposed(rng, canvas, light), _ADULT_LENGTH_M / (_ADULT_LENGTH * size_px))
    for number, camera in enumerate(ground.route(rng, (size_px, size_px), forward=0.6)):
        path = folder / f"DJI_{number + 1:04}.jpg"
        save_photo(ground.photograph(camera), path, true_tags(camera, number))


def _fly(rng: np.random.Generator, size_px: int) -> Iterator[tuple[BeachPhoto, str, str, str]]:
    """Photos without end, each with its site, season and pass."""
    passes = count(1)
    for season, site in cycle(product(_SEASONS, _SAND_BY_SITE)):
        light = Light.draw(rng)
        for number in islice(passes, _PASSES_PER_FLIGHT):
            # Photos of one pass are alike, which is why they have to share a split.
            crowding = rng.gamma(4, 1 / 4)
            for expected in crowding * rng.gamma(1.5, 4.2, _PHOTOS_PER_PASS):
                n_seals = min(rng.poisson(expected), _MAX_SEALS)
                photo = render_beach(
                    rng, size_px=size_px, n_seals=n_seals, sand=_SAND_BY_SITE[site], light=light
                )
                yield photo, site, season, f"pass-{number:03}"


def _save(photo: BeachPhoto, path: Path) -> None:
    with whole(path) as draft:
        Image.fromarray(photo.rgb).save(draft, quality=92)
