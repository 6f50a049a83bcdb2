"""For timing on JPEGs: a detector of the trees that takes green for near infrared. Prints where.

    python benchmarks/counting/visible.py DETECTOR PHOTOS FOLDER

It keeps the precision that the detector earned, and takes the first of PHOTOS for usual imagery.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from wildtally.imagery.bands import RGB
from wildtally.imagery.image import ImageFiles, Scaling
from wildtally.inference.counter import Target
from wildtally.inference.drift import DriftProfile
from wildtally.inference.loading import load_counter
from wildtally.inference.quantise import write_int8_graph
from wildtally.models.bundle import Bundle
from wildtally.models.export import load_network, save_network
from wildtally.storage.files import whole

detector, photos, folder = map(Path, sys.argv[1:])
trees = Bundle.load(detector)
if not (model := folder / f"visible-{trees.digest()}").exists():
    network, card = load_network(trees), trees.card
    first = next(layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d))
    red, green, blue, infrared = first.weight.detach().unbind(1)
    first.weight = torch.nn.Parameter(torch.stack([red, green + infrared, blue], 1))
    imagery = card.imagery.model_copy(update={"bands": RGB, "declared_bands": None})
    scaling = Scaling(card.scaling.mean[:3], card.scaling.std[:3])
    usual = [Target(ImageFiles(str(min(photos.iterdir()))))]
    with whole(model) as draft:
        draft.mkdir()
        bundle = Bundle(draft, card.model_copy(update={"imagery": imagery, "scaling": scaling}))
        save_network(network, draft, bands=len(RGB))
        write_int8_graph(bundle, usual)
        [tally] = load_counter(bundle, appraise=lambda found: found).count_all(usual)
        seen = np.array([region.values for region in tally.regions])
        DriftProfile.fit(seen[::2], seen[1::2], bands=len(RGB)).save(draft)
        bundle.describe(trees.provenance())
print(model)
