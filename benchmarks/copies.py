"""False merges and missed copies on real imagery: python benchmarks/copies.py"""

import os
import random
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.Image import Resampling

from wildtally.imagery import likeness
from wildtally.imagery.files import open_image
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.imagery.sketch import sketch_part

DATA = Path(os.environ.get("WILDTALLY_REFERENCE", Path(__file__).parents[2] / "shared")) / "data"
# The files, and how many of them are saved again in each form.
SETS = {
    "seals": ("seals/*/*.jpg", 30),
    "trees": ("tree*/images/*", 30),
    "flights": ("flights/*/images/*", 4),
}
FORMS = {
    "PNG": ("png", 1, {"compress_level": 1}),
    "JPEG 95": ("jpg", 1, {"quality": 95}),
    "JPEG 75": ("jpg", 1, {}),
    "JPEG 30": ("jpg", 1, {"quality": 30}),
    "JPEG 10": ("jpg", 1, {"quality": 10}),
    "WebP 60": ("webp", 1, {"quality": 60, "method": 0}),
    "nine tenths": ("jpg", 0.9, {}),
    "a half": ("jpg", 0.5, {}),
    "a fifth": ("jpg", 0.2, {}),
}


def pixels(path):
    with open_image(ImageFiles(str(path))) as image:
        return np.ascontiguousarray(image.read(image.facts.extent).values[..., :3])


def picture(path):
    """Off the map, so that pixels alone have to tell the tiles apart."""
    values = pixels(path)
    facts = ImageFacts(*values.shape[1::-1], ("red", "green", "blue"), "uint8", None)
    return likeness.Picture(ImageFiles(str(path)), facts, sketch_part(values, facts.extent, facts))


def saved(values, folder, suffix, scale, options):
    """Under a name that gives nothing away, and with no EXIF."""
    whole, path = PIL.Image.fromarray(values), Path(folder, f"{uuid.uuid4().hex}.{suffix}")
    size = [round(side * scale) for side in whole.size]
    whole.resize(size, Resampling.LANCZOS).save(path, **options)
    return path


def with_an_animal(values):
    """Three pixels across, and 50 levels from the ground under it."""
    row, col = (random.randrange(side - 3) for side in values.shape[:2])
    spot = (changed := values.astype(int))[row : row + 3, col : col + 3]
    spot += 50 if spot.mean() < 128 else -50
    return changed.clip(0, 255).astype(np.uint8)


def measure(files, each, folder):
    pictures = list(map(picture, files))
    began = time.process_time()
    merged = likeness.find_repeats(pictures)
    seconds = time.process_time() - began
    wrong = sum(
        not np.array_equal(*(pixels(files[one]) for one in pair)) for pair in merged.items()
    )
    print(
        f"  {len(files):,} images: {len(merged)} merged, {wrong} of them wrongly, {seconds:.2f} s"
    )

    copies = [(form, one) for form in FORMS for one in random.sample(range(len(files)), each)]
    added = [picture(saved(pixels(files[one]), folder, *FORMS[form])) for form, one in copies]
    found = likeness.find_repeats(pictures + added)
    missed = Counter(
        form
        for position, (form, one) in enumerate(copies, len(files))
        if found.get(position) != merged.get(one, one)
    )
    print(f"  {len(copies)} copies: {missed.total()} missed {dict(missed)}")

    frames = [
        (file, saved(with_an_animal(pixels(file)), folder, "jpg", 1, {"quality": 90}))
        for file in random.sample(files, min(3 * each, len(files)))
    ]
    same = sum(likeness.same_picture(*(ImageFiles(str(one)) for one in pair)) for pair in frames)
    print(f"  {len(frames)} frames that differ by one animal: {same} merged", flush=True)


if __name__ == "__main__":
    random.seed(1)
    for name, (pattern, each) in SETS.items():
        print(name)
        with tempfile.TemporaryDirectory() as folder:
            measure(sorted(DATA.glob(pattern)), each, folder)
