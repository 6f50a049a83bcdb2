"""Bundles whose networks are rules that find red markers, so that a total has one right value."""

import numpy as np
from scipy import ndimage

from wildtally.imagery.bands import RGB
from wildtally.imagery.image import Scaling
from wildtally.models.bundle import Bundle, DetectionCard, Imagery, Provenance, RegressionCard
from wildtally.models.files import GRAPH, WEIGHTS

MARKER_PX = 6


class MarkerRuntime:
    name, precision, batch_px, lanes = "rule", "fp32", 1, 1

    def __init__(self, bundle, **_):
        self._finds_points = bundle.card.task == "detection"

    def __call__(self, pixels):
        red = ((pixels[..., 0] - pixels[..., 1]) / 255).clip(0, 1)
        count, height, width = red.shape
        embeddings = np.zeros((count, -(-height // 16), -(-width // 16), 2), np.float32)
        if self._finds_points:
            # Like a network, it is surest of markers of the size that it knows.
            blobs = -ndimage.gaussian_laplace(red, 2.4, axes=(1, 2)) * 2.4**2
            return [(20 * (blobs - 0.42))[..., None].astype(np.float32), embeddings]
        red = np.pad(red, [(0, 0), (0, -height % 16), (0, -width % 16)])
        heat = red.reshape(count, -1, 16, red.shape[2] // 16, 16).sum((2, 4)) / MARKER_PX**2
        return [heat.sum((1, 2))[:, None], heat, embeddings]


def write_model(folder, task, *, resolution_m=None, scale_response=None, image_size=(240, 180)):
    shared = {
        "encoder": "none",
        "classes": ("object",),
        "imagery": Imagery(
            bands=RGB,
            declared_bands=None,
            dtype="uint8",
            resolution_m=resolution_m,
            coarsest_m=1,
            scale_response=scale_response,
        ),
        "scaling": Scaling((120,) * 3, (1,) * 3),
        "data_digest": "",
    }
    if task == "detection":
        geometry = {"margin_px": 16, "alignment_px": 16, "output_stride": 1, "peak_radius": 4}
        card = DetectionCard(**shared, **geometry, network="light_unet", scale=1, water_index=None)
    else:
        sizes = {"input_size": image_size, "image_size": image_size}
        side_px = np.sqrt(np.prod(image_size))
        card = RegressionCard(**shared, **sizes, network="summed_map", side_range_px=(side_px,) * 2)
    folder.mkdir(parents=True)
    for name in (WEIGHTS, GRAPH):
        (folder / name).touch()
    Bundle(folder, card).describe(Provenance(fit_digest="", samples={}, groups=[]))
    return folder
