"""Ledgers, recounts, audits and models store these names, so no release may change them."""

from dataclasses import replace

import numpy as np
import PIL.Image

from wildtally.counting.folder import Counted
from wildtally.datasets.catalog import list_images
from wildtally.datasets.inspection import inspect_images
from wildtally.imagery.geo import Window
from wildtally.recounts.units import Unit


def test_a_picture_and_its_tiles_keep_the_names_that_are_stored(tmp_path):
    pixels = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(4, 5, 3)
    PIL.Image.fromarray(pixels).save(tmp_path / "a.png")
    (inspection,) = inspect_images(list_images(str(tmp_path)), None)
    assert inspection.picture == "b21dec64af8e2ce082ff173065ed38e7"

    (tmp_path / "counts.csv").write_text("image,count\na.png,1\n")
    (key,) = replace(Counted.load(tmp_path), decodes=True).image_keys
    assert Unit(key, Window(0, 2, 2, 2)).key == "3c5e877b4b8fb7645a2eaca3a71f98b0-0-0-2"
