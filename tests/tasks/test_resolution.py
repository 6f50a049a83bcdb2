from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from wildtally.imagery.geo import Georeference
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.inference.suitability import Suitability
from wildtally.models.bundle import Bundle
from wildtally.tasks import resolution

SEAL_DETECTOR = Path(__file__).parents[1] / "stored/format-1/detection"


@pytest.mark.parametrize(("sigma_px", "counts_at_twice"), [(0.7, False), (4, True)])
def test_only_a_model_of_large_animals_counts_coarser_pixels(
    monkeypatch, sigma_px, counts_at_twice
):
    across = np.exp(-((np.arange(250) % 25 - 12) ** 2) / (2 * sigma_px**2))
    animals = np.outer(across, across).astype(np.float32)[None, ..., None]

    def network(pixels):
        return [pixels]

    def tallies(bundle, samples, runtime):
        return [SimpleNamespace(count=ndimage.label(runtime(animals)[0] > 0.8)[1])]

    vars(network).update(name="", precision="fp32", batch_px=1, lanes=1)
    monkeypatch.setattr(resolution, "load_runtime", lambda *_, **__: network)
    data = SimpleNamespace(samples=lambda split: {"val": [SimpleNamespace(count=100)]}[split])
    card = Bundle.load(SEAL_DETECTOR).card
    imagery = card.imagery.model_copy(update={"resolution_m": 0.5})
    bundle = Bundle(SEAL_DETECTOR, card.model_copy(update={"imagery": imagery}))
    measured = resolution.measure_coarsest(SimpleNamespace(data=data, tallies=tallies), bundle)

    def is_counted(pixel_m):
        place = Georeference("a CRS", (pixel_m, 0, 0, 0, -pixel_m, 0), pixel_m)
        facts = ImageFacts(250, 250, imagery.bands, "uint8", place)
        return not Suitability(measured).why_out_of_scale(ImageFiles("a.tif"), facts)

    assert [is_counted(pixel_m) for pixel_m in (0.65, 1, 3)] == [True, counts_at_twice, False]
