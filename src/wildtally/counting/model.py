"""A model in hand, for a notebook: from files or arrays to a table, with no folder written."""

import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import numpy as np
import pandas as pd
import PIL.Image

from wildtally.arguments import public
from wildtally.counting.count import Inputs, gather_images, open_model
from wildtally.counting.plan import target_of
from wildtally.datasets.catalog import as_cells, with_stated
from wildtally.errors import ImageError, WildtallyError
from wildtally.flights.survey import photo_resolutions
from wildtally.imagery.bands import GREY, RGB
from wildtally.inference.counter import (
    POINT_COLUMNS,
    Failure,
    Tally,
    count_row,
    count_table,
    fetched,
)
from wildtally.inference.loading import load_counter
from wildtally.inference.runtimes import load_runtime
from wildtally.storage.paths import AnyPath

Images: TypeAlias = np.ndarray | Sequence[np.ndarray] | Inputs


class Model:
    """What `load_model` gives. It has `uri`, `task`, `classes`, `bands` and `unproven`."""

    def __init__(self, model: str | AnyPath, *, fp32: bool = False) -> None:
        # A model from a registry or from S3 is a passing copy, which must last as long as this.
        weakref.finalize(self, (files := ExitStack()).close)
        bundle, self.uri = files.enter_context(open_model(model))
        card = bundle.card
        self.task, self.classes, self.bands = card.task, card.classes, card.imagery.bands
        self.unproven = card.unproven
        if self.unproven:
            warnings.warn(self.unproven, stacklevel=2)
        self._counter = load_counter(bundle, runtime=load_runtime(bundle, fp32=fp32))

    def __repr__(self) -> str:
        return f"<wildtally.Model {self.uri}: {self.task} on {', '.join(self.bands)}>"

    @public
    def predict(self, images: Images, *, resolution: str | None = None) -> pd.DataFrame:
        """Count each image by itself. For a survey's total, with each animal once, use `count`.

        Args:
            images: What `count` takes, or an array, or a list or batch of arrays. An array is
                height × width × bands, with the model's bands.
            resolution: The ground size of a pixel, such as "2 cm", where the images do not say.

        Returns:
            The rows of counts.csv. An image that fails has no count, and a "note" that says why.

        Example:
            import numpy as np
            from PIL import Image

            model = wildtally.load_model("demo-seals")
            table = model.predict(np.asarray(Image.open("survey/0001.jpg")))
            print(table["count"][0])
        """
        rows = []
        for name, result in self._results(images, resolution):
            path, *row, note = count_row(result, self.classes)
            rows.append([name, *row, str(note).replace(str(path), name)])
        return count_table(rows, self._counter.suitability.card)

    @public
    def detect(self, images: Images, *, resolution: str | None = None) -> pd.DataFrame:
        """Find the animals, with a detector. An image that fails raises an error.

        Args:
            images: As for `predict`.
            resolution: As for `predict`.

        Returns:
            A row for each animal, with its "image", "x" and "y" in pixels, "score" and "class".

        Example:
            points = wildtally.load_model("models:/elephant-seals/2").detect("survey/0001.jpg")
            print(points[["x", "y", "score"]])
        """
        if not self._counter.finds_points:
            raise WildtallyError(f"{self.uri} is a {self.task} model, and gives no points")
        tables = []
        for name, result in self._results(images, resolution):
            if isinstance(result, Failure):
                raise ImageError(result.reason.replace(result.target.files.image, name))
            found = result.detections
            assert found is not None
            classes = np.array(self.classes, object)[found.classes]
            columns = [name, *found.xy.round(2).T, found.scores.astype(float).round(4), classes]
            tables.append(pd.DataFrame(dict(zip(POINT_COLUMNS, columns, strict=True))))
        return pd.concat(tables, ignore_index=True)

    def _results(
        self, images: Images, resolution: str | None
    ) -> Iterator[tuple[str, Tally | Failure]]:
        with self._as_files(images) as (inputs, names):
            table = with_stated(gather_images(inputs).images, resolution=resolution)
            table["resolution_m"] = as_cells(photo_resolutions(table, None))
            results = self._counter.count(fetched(map(target_of, table.itertuples())))
            for image, result in zip(table["image"], results, strict=True):
                yield names.get(image, image), result

    @contextmanager
    def _as_files(self, images: Images) -> Iterator[tuple[Inputs, Mapping[str, str]]]:
        """Arrays become lossless files, so that they are counted as any image is."""
        if not (arrays := _arrays_in(images)):
            yield images, {}
            return
        with TemporaryDirectory() as folder:
            files = [
                _write(array, Path(folder, f"array {index}"), self.bands)
                for index, array in enumerate(arrays)
            ]
            yield files, {str(file): file.stem for file in files}


@public
def load_model(model: str | AnyPath, *, fp32: bool = False) -> Model:
    """Load a model once, to predict with it many times.

    Args:
        model: A bundle's folder, a registered name, `name@alias` or an MLflow URI.
        fp32: Count in fp32, although the model has passed in a faster precision.

    Returns:
        A `Model`, whose `predict` gives counts and whose `detect` gives a detector's points.

    Example:
        model = wildtally.load_model("demo-seals")
        print(model.predict("new-survey")[["image", "count"]])
    """
    return Model(model, fp32=fp32)


def _arrays_in(images: Images) -> list[np.ndarray]:
    if isinstance(images, np.ndarray):
        return list(images) if images.ndim == 4 else [images]
    listed = images if isinstance(images, list | tuple) else ()
    return [image for image in listed if isinstance(image, np.ndarray)]


def _write(array: np.ndarray, stem: Path, bands: Sequence[str]) -> Path:
    pixels = np.atleast_3d(array)
    is_grey_for_colour = pixels.shape[2:] == (1,) and tuple(bands) == RGB
    if not pixels.size or not (pixels.shape[2:] == (len(bands),) or is_grey_for_colour):
        raise WildtallyError(
            f"{stem.name} has the shape {array.shape}, and the model takes height × width × "
            f"{len(bands)} ({', '.join(bands)})"
        )
    if pixels.dtype.kind not in "uif" or pixels.dtype == np.float16:
        raise WildtallyError(f"{stem.name} holds {pixels.dtype}: give integers or 32-bit floats")
    if pixels.dtype == np.uint8 and tuple(bands) in (RGB, (GREY,)):
        plain = pixels[..., 0] if pixels.shape[2] == 1 else pixels
        PIL.Image.fromarray(plain).save(path := stem.with_suffix(".png"), compress_level=0)
        return path
    import rasterio

    layout = dict(zip(("height", "width", "count"), pixels.shape, strict=True))
    options = {"dtype": pixels.dtype.name, "photometric": "minisblack", "tiled": True, **layout}
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.open(path := stem.with_suffix(".tif"), "w", **options) as raster,
    ):
        raster.write(pixels.transpose(2, 0, 1))
        raster.descriptions = (GREY,) if is_grey_for_colour else tuple(bands)
    return path
