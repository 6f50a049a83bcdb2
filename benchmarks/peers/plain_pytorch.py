"""A detector's weights in a plain fp32 PyTorch sliding window. Prints how many points it finds.

    python benchmarks/peers/plain_pytorch.py MODEL SCENE POINTS.csv

Its windows and margins are those of `wildtally count --fp32`, so the two find the same points.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import rasterio
import torch
from torch.nn.functional import max_pool2d

from wildtally.models.bundle import Bundle
from wildtally.models.export import load_network

WINDOW_PX, MARGIN_PX = 1536, 144

bundle = Bundle.load(Path(sys.argv[1]))
card, network = bundle.card, load_network(bundle)
mean, std = (torch.tensor(by_band)[:, None, None] for by_band in vars(card.scaling).values())
points = []
with rasterio.open(sys.argv[2]) as scene, torch.inference_mode():
    rows, cols = (range(0, side, WINDOW_PX) for side in scene.shape)
    for corner in map(np.array, itertools.product(rows, cols)):
        start = np.maximum(corner - MARGIN_PX, 0)
        stop = np.minimum(corner + WINDOW_PX + MARGIN_PX, scene.shape)
        pixels = torch.from_numpy(scene.read(window=tuple(zip(start, stop, strict=True))))
        logits = network(((pixels - mean) / std)[None])[0].logsumexp(3)
        highest = max_pool2d(logits, 2 * card.peak_radius + 1, 1, card.peak_radius)
        peaks = (logits == highest) & (logits.sigmoid() >= card.threshold)
        found = peaks[0].nonzero().numpy() * card.output_stride + start
        points.append(found[((found >= corner) & (found < corner + WINDOW_PX)).all(axis=1)])
np.savetxt(sys.argv[3], np.concatenate(points), fmt="%d", delimiter=",", header="y,x", comments="")
print(sum(map(len, points)))
