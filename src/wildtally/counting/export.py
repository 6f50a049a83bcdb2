"""A count's detections as a project that people can correct in a labelling tool."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import PIL.Image
import shapely

from wildtally.arguments import public
from wildtally.counting.folder import DETECTIONS, GEOPACKAGE, REVIEW, Counted, open_counted
from wildtally.counting.subsets import Subset
from wildtally.datasets.dataset import SINGLE_CLASS
from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFacts, Pixels
from wildtally.imagery.masks import area_mask
from wildtally.imagery.preview import to_rgb
from wildtally.labels.projects import WRITERS, Page
from wildtally.labels.readers import read_marks
from wildtally.progress import track
from wildtally.results import ExportResult
from wildtally.storage.leases import folder_lease
from wildtally.storage.listing import resolve
from wildtally.storage.ownership import Output, drafting, publish
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.prefetch import at_hand, fetched_ahead

# The tools hold a whole picture in memory, and so does drawing it.
MAX_DRAWN_PIXELS = 64_000_000
_JPEG = (".jpg", ".jpeg")


@public
def export(
    folder: str | AnyPath,
    *,
    format: str,
    out: str | AnyPath | None = None,
    images: str | AnyPath | Sequence[str | AnyPath] | None = None,
    doubtful: int | None = None,
    crowded: int | None = None,
    random: int | None = None,
    seed: int = 0,
) -> ExportResult:
    """Write a detector's count as a project that people can correct in a labelling tool.

    The corrected file can be given to a study's `labels`, or to `score`, as it is. Only the
    images that a person has checked count as labelled.

    Every image is exported, unless some are chosen. The ways of choosing add up.

    Args:
        folder: The folder that `count` wrote.
        format: "dotdotgoose" or "label-studio".
        out: The project's folder. The default is review/FORMAT in `folder`.
        images: Images to export, by file name, path, folder or glob.
        doubtful: This many of the most doubtful images.
        crowded: This many of the images with the highest counts.
        random: This many images at random.
        seed: Another number gives another random choice.

    Returns:
        The "file" to open, and what it holds.

    Example:
        project = wildtally.export("counts", format="dotdotgoose", doubtful=20)
        print(project["file"])
    """
    folder = as_path(folder)
    if format not in WRITERS:
        raise WildtallyError(f"the format must be {' or '.join(WRITERS)}, not {format!r}")
    named = [images] if isinstance(images, str | AnyPath) else images
    subset = Subset(None if named is None else [*map(str, named)], doubtful, crowded, random, seed)
    counted = subset.of(Counted.load(folder, whole_photos=True))
    if not counted.has_points:
        raise WildtallyError(
            f"{folder} has no {DETECTIONS}: only a detector gives points to export"
        )
    target = as_path(out or folder / REVIEW / format).absolute()
    if target.is_file() or any(target.glob("*")):
        raise WildtallyError(f"{target} exists, and may hold corrections: choose another folder")

    points = read_marks(folder / DETECTIONS).rows
    points["class"] = points["class"].replace("", SINGLE_CLASS[0])
    classes = sorted({*counted.model.classes, *points["class"]}) or list(SINGLE_CLASS)
    with drafting(target) as draft:
        pages = list(_pages(counted, points, draft, target.name))
        if not pages:
            raise WildtallyError(
                f"every scene is above the {MAX_DRAWN_PIXELS:,} pixels that can be exported: "
                f"correct {folder / GEOPACKAGE} in QGIS, which reads back as labels too"
            )
        file = WRITERS[format](draft, pages, classes)
        with folder_lease(target) as confirm:
            publish(draft, target, Output("export", last=(file.name,)), confirm)
    return {
        "file": str(target / file.name),
        "images": len(pages),
        "points": sum(len(page.points) for page in pages),
        "too_large": sorted(set(counted.images["image"]) - {page.image for page in pages}),
        "failed": len(counted.failures),
    }


def _pages(counted: Counted, points: pd.DataFrame, folder: Path, final_name: str) -> Iterator[Page]:
    marks = list(zip(*(points[column].tolist() for column in ("x", "y", "class")), strict=True))
    by_image = points.groupby("image").indices
    found = {resolve(image, counted.folder): rows for image, rows in by_image.items()}
    pans = counted.images["pan"].tolist()
    rows_by_image, taken = counted.images.groupby("image").indices, set[str]()
    fetched = fetched_ahead(rows_by_image.items(), lambda item: item[:1])
    for image, rows in track(fetched, "Exporting", total=len(rows_by_image)):
        facts, source = counted.inspections[rows[0]].facts, as_path(image)
        assert facts is not None
        areas = [counted.inspections[row].area for row in rows]
        area = shapely.union_all(shapely.from_wkt(areas)) if all(areas) else None
        # The tools need one folder, in which names may differ only by their capitals.
        stem = source.stem
        while stem.casefold() in taken:
            stem = f"{stem}-{len(taken)}"
        taken.add(stem.casefold())
        picture = folder / (stem + (".jpg" if source.suffix.lower() in _JPEG else ".png"))

        if area is None and not pans[rows[0]] and _shows_as_it_is(source, facts):
            with at_hand(source) as photo:
                shutil.copyfile(photo, picture)
        elif facts.width * facts.height <= MAX_DRAWN_PIXELS:
            _draw(counted, rows[0], area, picture)
        else:
            continue
        shown = Path(final_name, picture.name)
        own = [marks[row] for row in found.get(image, ())]
        yield Page(image, shown, facts.width, facts.height, own)


def _shows_as_it_is(source: AnyPath, facts: ImageFacts) -> bool:
    if source.suffix.lower() not in _JPEG or facts.orientation != 1 or facts.georeference:
        return False
    with at_hand(source) as file, PIL.Image.open(file) as photo:
        return photo.mode == "RGB"


def _draw(counted: Counted, row: int, area: Any, picture: Path) -> None:
    """Upright, in 8-bit colour, and black where nothing was counted."""
    with open_counted(counted, row) as image:
        pixels = image.read(image.facts.extent)
        if area is not None:
            pixels = Pixels(pixels.values, pixels.valid_mask & area_mask(area, image.facts.extent))
        PIL.Image.fromarray(to_rgb(pixels, image.facts.bands)).save(picture, quality=95)
