"""Counting with a detector: scan each image, keep the peaks, and write the probability map."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import numpy as np

from wildtally.errors import ImageError
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFacts, Pixels, Scales
from wildtally.inference.counter import Counter, Failure, Tally, Target
from wildtally.inference.density import round_shares
from wildtally.inference.peaks import Map, find_peaks
from wildtally.inference.radiometry import Appraisal
from wildtally.inference.runtimes import Bounded, Runtime, run_window
from wildtally.inference.scanner import MapListener, Scan, Scanner, Tiling
from wildtally.inference.suitability import Suitability
from wildtally.models.bundle import DetectionCard
from wildtally.storage.files import remove, whole
from wildtally.storage.processes import return_freed_memory
from wildtally.storage.threads import map_ahead


@contextmanager
def probability_writer(
    path: Path, facts: ImageFacts, *, scale: float | Scales, output_stride: int
) -> Iterator[MapListener]:
    """Gives the `on_map` for a scan of the image that `facts` describes."""
    import rasterio
    import rasterio.shutil

    import wildtally.imagery.gdal  # noqa: F401 (caps GDAL's cache)

    working = facts.resized(*facts.scaled_size(scale))
    place = {}
    if working.georeference:
        cells = working.georeference.coarsened(output_stride, output_stride)
        place = {"crs": cells.crs, "transform": rasterio.Affine(*cells.transform)}
    with whole(path) as draft, ExitStack() as stack:
        # GDAL can only make a COG as the copy of a finished raster.
        tiled = draft.with_name(f"{draft.name}.tiled")
        stack.callback(remove, tiled)
        with rasterio.open(
            tiled,
            "w",
            driver="GTiff",
            width=math.ceil(working.width / output_stride),
            height=math.ceil(working.height / output_stride),
            count=1,
            dtype="float32",
            nodata=math.nan,
            tiled=True,
            sparse_ok=True,
            bigtiff="IF_SAFER",
            **place,
        ) as raster:
            raster.set_band_description(1, "probability")

            def on_map(window: Window, probabilities: Map) -> None:
                ranges = ((window.row, window.bottom), (window.col, window.right))
                raster.write(probabilities, 1, window=ranges)

            yield on_map
        rasterio.shutil.copy(
            tiled,
            draft,
            driver="COG",
            compress="DEFLATE",
            level=1,
            predictor="YES",
            resampling="AVERAGE",
            bigtiff="IF_SAFER",
        )


# A transformer's answer depends on its window. With its context, this is the size that it knows.
_TRANSFORMER_WINDOW_PX = 496
# The paper's U-Net holds far more for each pixel than any other.
_PAPER_WINDOW_PX = {"fp32": 384, "reduced": 512}
# A window of so many margins wastes a fifth on them, and a larger one gains little.
_MARGINS_ACROSS, _FEWEST_MARGINS_ACROSS = 16, 8
_LEAST_WINDOW_PX, _MOST_WINDOW_PX, _FP32_WINDOW_PX = 1280, 2048, 1536
# At a time. A GPU is fed from many images at once, and each window takes memory.
_MOST_WINDOWS_OF_AN_IMAGE = 5
# Writing the points of such a scene takes memory of its own.
_LARGE_SCENE_PX = 200_000_000


def choose_window_px(card: DetectionCard, runtime: Runtime) -> int:
    """Large against the network's margin, as far as the runtime has memory for that."""
    is_exact = runtime.precision == "fp32"
    if card.network == "token_head":
        return _TRANSFORMER_WINDOW_PX
    if card.network == "vgg_unet":
        return _PAPER_WINDOW_PX["fp32" if is_exact else "reduced"]
    wanted_px = min(max(_MARGINS_ACROSS * card.margin_px, _LEAST_WINDOW_PX), _MOST_WINDOW_PX)
    wanted_px = _FP32_WINDOW_PX if is_exact else wanted_px
    if not isinstance(runtime, Bounded):
        return wanted_px
    affordable_px = math.isqrt(runtime.most_px) - 2 * card.margin_px
    return min(wanted_px, max(affordable_px, _FEWEST_MARGINS_ACROSS * card.margin_px))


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
        suitability: Suitability | None = None,
    ) -> None:
        """With `min_score`, detections below the threshold are returned too, but not counted."""
        self._card, self.suitability = card, suitability or Suitability(card)
        self._runtime = runtime
        # One image or window is read while the network has the others.
        self._threads = runtime.lanes + 1
        self._scanner = Scanner(
            runtime,
            scaling=card.scaling,
            tiling=Tiling(
                window_px=window_px or choose_window_px(card, runtime),
                margin_px=card.margin_px,
                alignment_px=card.alignment_px,
                output_stride=card.output_stride,
                peak_radius=card.peak_radius,
                density=card.density,
            ),
            min_score=min(card.threshold, min_score or 1),
            classes=len(card.classes),
            water_threshold=card.water_index,
            appraise=appraise,
            threads=min(self._threads, _MOST_WINDOWS_OF_AN_IMAGE),
        )

    def _count(self, targets: Iterable[Target]) -> Iterator[Tally | Failure]:
        return map_ahead(self._count_one, targets, threads=self._threads)

    def margins(self, pixels: Pixels) -> Map:
        """How far each animal's score is from the threshold (0) to certainty (1), for pixels at
        the network's own scale."""
        card = self._card
        logits = run_window(self._runtime, pixels, card.scaling)[0][..., : len(card.classes)]
        scores = find_peaks(logits, radius=card.peak_radius, min_score=card.threshold).scores
        return (scores - card.threshold) / (1 - card.threshold)

    def _count_one(self, target: Target) -> Tally | Failure:
        card = self._card
        try:
            with self._opened(target) as image:
                facts = image.facts
                across, down = card.zoom(facts)
                scale = card.scale * across, card.scale * down
                sharp = card.imagery.wants_sharp(facts, facts.scaled_size(scale))
                writer = target.map_path and probability_writer(
                    target.map_path, facts, scale=scale, output_stride=card.output_stride
                )
                with writer or nullcontext() as on_map:
                    area = target.where_to_count(facts)
                    scan = self._scanner.scan(
                        image,
                        scale=scale,
                        sharp=sharp,
                        area=area,
                        region=target.region,
                        on_map=on_map,
                    )
                tally = self._tally(target, facts, scan, scale)
                if target.on_counted:
                    target.on_counted(tally, scan.seen)
        except ImageError as error:
            return Failure(target, str(error))
        if facts.width * facts.height > _LARGE_SCENE_PX:
            if isinstance(self._runtime, Bounded):
                self._runtime.release()
            return_freed_memory()
        return tally

    def _tally(self, target: Target, facts: ImageFacts, scan: Scan, scale: Scales) -> Tally:
        card, found = self._card, scan.detections
        if card.density:
            found = round_shares(found, scale=scale, threshold=card.threshold)
            found = found[found.scores >= self._scanner.min_score]
        kept = found.classes[found.scores >= card.threshold]
        counts = np.bincount(kept, minlength=len(card.classes)).astype(np.float64)
        return Tally(
            target,
            facts,
            counts,
            scan.surveyed_px,
            found,
            regions=scan.regions,
            sketch=scan.sketch,
            levels=scan.levels,
        )
