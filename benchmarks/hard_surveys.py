"""Surveys that are hard in one way each. All but one are cut from the real elephant seals.

Each maker takes the seals' images and boxes, and yields pictures with their own. Every picture is
made within one of the authors' splits, and is the same whatever the training's seed.
"""

from itertools import product

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import gaussian_filter

from wildtally.onboarding.synthetic.painting import noise, patch, rotate, scatter, step

CORNERS = ["xmin", "ymin", "xmax", "ymax"]
TILE_PX = 500


def few(images, boxes, split, rng):
    """200 tiles to train on, and 50 to validate."""
    size = {"train": 200, "val": 50, "test": len(images)}[split]
    for tile in images.sample(size, random_state=rng).itertuples():
        yield Image.open(tile.image), boxes[tile.image], tile.group


def crowded(images, boxes, split, rng, across=4, side_px=128):
    """Mosaics of 16 tiles, shrunk until a seal is 12 px long, with up to 400 or so seals each."""
    for number in range({"train": 40, "val": 10, "test": 25}[split]):
        mosaic, parts = Image.new("RGB", (across * side_px,) * 2), []
        weights = images["count"] ** rng.uniform(0.5, 2.5)
        paths = images["image"].sample(across**2, replace=True, weights=weights, random_state=rng)
        for path, corner in zip(paths, product(range(across), repeat=2), strict=True):
            left, top = np.multiply(corner, side_px).tolist()
            mosaic.paste(Image.open(path).resize((side_px, side_px)), (left, top))
            parts.append(boxes[path] * side_px / TILE_PX + (left, top, left, top))
        yield mosaic, np.concatenate(parts), f"{split}-{number}"


def sparse(images, boxes, split, rng, side_px=128, occupied_share=0.1):
    """Squares at half scale, nine in ten of them with no part of a seal."""
    # Seals that a tile's edge cuts are often unlabelled, so its rim is left out.
    starts = (TILE_PX - 3 * side_px) // 2 + side_px * np.arange(3)
    empty, occupied = [], []
    for tile, left, top in product(images.itertuples(), starts, starts):
        square = np.array([left, top, left + side_px, top + side_px])
        found = boxes[tile.image] - np.tile(square[:2], 2)
        inside = _area(found.clip(0, side_px)) / np.maximum(_area(found), 1)
        if not ((inside > 0) & (inside < 0.7)).any():
            (occupied if inside.any() else empty).append((tile, square, found[inside > 0]))
    size = {"train": 800, "val": 200, "test": 1500}[split]
    for squares, share in [(occupied, occupied_share), (empty, 1 - occupied_share)]:
        for index in rng.choice(len(squares), round(size * share), replace=False):
            tile, square, found = squares[index]
            yield Image.open(tile.image).crop(tuple(square)).reduce(2), found / 2, tile.group


def _area(boxes):
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)


def overlapping(images, boxes, split, rng, side_px=256):
    """Synthetic: 100 to 300 blurred objects about 8 px wide, in the manner of Lempitsky and
    Zisserman's cells. They lie at random, thicker in places, and nothing keeps them apart.

    Their boxes are of one size, so the labels say no more than points would.
    """
    for number in range({"train": 24, "val": 8, "test": 100}[split]):
        centres = scatter(rng, np.exp(0.6 * noise(rng, side_px, 80)), rng.integers(100, 301))
        grain = 1 + 0.15 * noise(rng, side_px, 4)
        # Each lies at one of three depths, and the deeper ones are further out of focus.
        light = np.zeros((side_px, side_px))
        for blur_px, layer in zip([1.8, 1.3, 0.8], np.array_split(centres, 3), strict=True):
            glow, shade = np.zeros((2, side_px, side_px))
            for centre in layer:
                _add_object(glow, shade, centre, rng)
            light *= 1 - gaussian_filter(shade, blur_px)
            light += gaussian_filter(glow * grain, blur_px)
        light = (light + 0.08) * rng.uniform(0.85, 1.15) * (1 + 0.05 * noise(rng, side_px, 200))
        values = light[..., None] * (50, 70, 170) + rng.normal(0, 6, (side_px, side_px, 3))
        picture = Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
        yield picture, np.hstack([centres - 4, centres + 4]), f"{split}-{number}"


def _add_object(glow, shade, centre, rng, opacity=0.5):
    """An ellipse of its own size, shape and brightness, which half hides what lies under it."""
    radius_px, stretch = 4 * rng.lognormal(0, 0.12), rng.uniform(1, 1.2)
    (lit, x, y), (hidden, *_) = (patch(canvas, centre, 10) for canvas in (glow, shade))
    along, across = rotate(x, y, rng.uniform(0, np.pi))
    cover = step(radius_px - np.hypot(along / stretch, across * stretch), 0.3)
    lit += cover * (rng.uniform(0.55, 1) - opacity * lit)
    hidden += cover * opacity * (1 - hidden)


# For the seals, the match radius is the public study's 25 px at each survey's scale.
MAKERS = {
    "few": (few, 25),
    "crowded": (crowded, 6.4),
    "sparse": (sparse, 12.5),
    "overlapping": (overlapping, 4),
}


def write_survey(kind, seals, folder):
    """Write `counts.yaml` and `points.yaml`, from the folder that `studies/public.py` wrote."""
    make, radius_px = MAKERS[kind]
    images = pd.read_csv(seals / "images.csv")
    by_image = pd.read_csv(seals / "boxes.csv").groupby("image")[CORNERS]
    boxes = {image: found.to_numpy(float) for image, found in by_image}
    rng, rows, labels = np.random.default_rng(0), [], []
    folder.mkdir(parents=True, exist_ok=True)
    for split, tiles in images.groupby("split"):
        for picture, found, group in make(tiles, boxes, split, rng):
            name = f"{len(rows):04}.png"
            picture.save(folder / name, compress_level=1)
            rows.append({"image": name, "group": group, "split": split, "count": len(found)})
            labels += [(name, *box) for box in found]
    pd.DataFrame(rows).to_csv(folder / "images.csv", index=False)
    pd.DataFrame(labels, columns=["image", *CORNERS]).to_csv(folder / "boxes.csv", index=False)
    shared = f"name: {kind}\nimages: images.csv\n"
    (folder / "counts.yaml").write_text(f"{shared}task: regression\n")
    (folder / "points.yaml").write_text(
        f"{shared}task: detection\nlabels: boxes.csv\nmatch_radius: {radius_px} px\n"
    )
