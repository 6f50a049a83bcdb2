"""Counting with a detector: scan each image, and keep the peaks above an absolute threshold."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext

import numpy as np

from wildtally.errors import ImageError
from wildtally.inference.counter import Counter, Failure, Tally, Target
from wildtally.inference.probability_maps import probability_writer
from wildtally.inference.regions import Appraisal
from wildtally.inference.runtimes import Runtime
from wildtally.inference.streaming import Scanner
from wildtally.inference.tiling import Tiling
from wildtally.models.card import DetectionCard
from wildtally.storage.threads import map_ahead

# A larger window wastes less on its margin, and a lower precision leaves memory for it. The
# paper's U-Net holds far more for each pixel.
_FP32_WINDOW_PX = {"light_unet": 1536, "vgg_unet": 384}
_REDUCED_WINDOW_PX = {"light_unet": 2048, "vgg_unet": 512}


class DetectionCounter(Counter):
    finds_points = True

    def __init__(
        self,
        card: DetectionCard,
        runtime: Runtime,
        *,
        min_score: float | None = None,
        window_px: int | None = None,
        appraise: Appraisal | None = None,
    ) -> None:
        """With `min_score`, detections below the threshold are returned too, but not counted."""
        self._card = card
        # One image or window is read while the network has the others.
        self._threads = runtime.lanes + 1
        windows_px = _FP32_WINDOW_PX if runtime.precision == "fp32" else _REDUCED_WINDOW_PX
        self._scanner = Scanner(
            runtime,
            scaling=card.scaling,
            tiling=Tiling(
                window_px=window_px or windows_px[card.network],
                margin_px=card.margin_px,
                alignment_px=card.alignment_px,
                output_stride=card.output_stride,
                peak_radius=card.peak_radius,
            ),
            min_score=min(card.threshold, min_score or 1),
            water_threshold=card.water_index,
            appraise=appraise,
            threads=self._threads,
        )

    def count(self, targets: Iterable[Target]) -> Iterator[Tally | Failure]:
        return map_ahead(self._count, targets, threads=self._threads)

    def _count(self, target: Target) -> Tally | Failure:
        card = self._card
        try:
            with card.imagery.open(target.files) as image:
                facts, place = image.facts, image.facts.georeference
                scale = card.scale * card.imagery.rescaling(place.resolution_m if place else None)
                writer = target.map_path and probability_writer(
                    target.map_path, facts, scale=scale, output_stride=card.output_stride
                )
                with writer or nullcontext() as on_map:
                    area = target.where_to_count(facts)
                    scan = self._scanner.scan(
                        image, scale=scale, area=area, region=target.region, on_map=on_map
                    )
        except ImageError as error:
            return Failure(target, str(error))
        kept = scan.detections.classes[scan.detections.scores >= card.threshold]
        counts = np.bincount(kept, minlength=len(card.classes)).astype(np.float64)
        return Tally(target, facts, counts, scan.surveyed_px, scan.detections, regions=scan.regions)
