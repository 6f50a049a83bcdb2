"""Facts read from the image files themselves, and remembered for those in S3."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from wildtally.errors import StoreError, WildtallyError
from wildtally.imagery.files import open_image
from wildtally.imagery.fingerprints import coded_digest
from wildtally.imagery.image import Image, ImageFacts, ImageFiles
from wildtally.imagery.masks import read_area
from wildtally.imagery.questions import Question
from wildtally.progress import track
from wildtally.storage.digests import DIGEST_LENGTH, DigestMemo, digest_of
from wildtally.storage.listing import is_file
from wildtally.storage.paths import in_s3
from wildtally.storage.prefetch import fetched_ahead
from wildtally.storage.threads import map_ahead

# Begins the `picture` of an image of one value, such as a black tile from a mosaic's edge.
FLAT = "flat-"
# Begins that of an image which was not decoded.
CODED = "coded-"
NOWHERE = "POLYGON EMPTY"
_STRIP_PX = 8_000_000


class Seen(NamedTuple):
    facts: ImageFacts
    picture: str


@dataclass(frozen=True)
class Inspection:
    facts: ImageFacts | None = None
    picture: str = ""
    """A digest of the decoded pixels, so that a copy with other metadata is still a copy."""
    area: str = ""
    """Where the image is both to be counted and labelled, as WKT in pixels; blank for all."""
    problem: str = ""


def inspect_images(
    catalog: pd.DataFrame, bands: Sequence[str] | None, *, decode: bool = True
) -> list[Inspection]:
    """Unless `decode`, `picture` is a digest of the compressed pixels, where they can tell."""
    rows = catalog[["image", "pan", "mask", "labelled_area"]].itertuples(index=False, name=None)
    with DigestMemo() as memo:
        asked = (
            (_question(path, pan, bands, memo, decode), outlines) for path, pan, *outlines in rows
        )
        fetched = fetched_ahead(asked, lambda pair: [*pair[0].to_fetch(memo), *pair[1]])
        inspections = map_ahead(lambda pair: _inspect(*pair, memo), fetched)
        return list(track(inspections, "Reading images", total=len(catalog)))


def _question(
    path: str, pan: str, bands: Sequence[str] | None, memo: DigestMemo, decode: bool
) -> Question[Seen]:
    paths = [name for name in (path, pan) if name]
    is_coded = not (decode or pan)

    def look() -> Seen:
        with open_image(ImageFiles(path, pan or None), declared=bands) as image:
            if coded := is_coded and coded_digest(path, memo):
                return Seen(image.facts, CODED + digest_of(coded, image.facts.orientation))

            def read() -> str:
                return _picture(_each_file(path, pan, bands) if pan else [image])

            # A mosaic's own size and time say nothing about the files that it points at.
            is_mosaic = any(name.lower().endswith(".vrt") for name in paths)
            if is_mosaic or any(map(in_s3, paths)):
                return Seen(image.facts, read())
            return Seen(image.facts, memo.digest(paths, read, settings=bands))

    return Question(paths, {"seen": {"coded": bands} if is_coded else bands}, look, Seen)


def _inspect(question: Question[Seen], outlines: Sequence[str], memo: DigestMemo) -> Inspection:
    if missing := [name for name in (*question.paths, *outlines) if name and not is_file(name)]:
        return Inspection(problem=f"{missing[0]} does not exist")
    try:
        facts, picture = question.answer(memo)
        areas = [read_area(outline, facts) for outline in outlines if outline]
        if not areas:
            return Inspection(facts, picture)
        area = reduce(shapely.intersection, areas, shapely.box(0, 0, facts.width, facts.height))
        return Inspection(facts, picture, area.wkt if area.area >= 1 else NOWHERE)
    except StoreError:
        raise
    except WildtallyError as error:
        return Inspection(problem=str(error))


def _each_file(path: str, pan: str, bands: Sequence[str] | None) -> Iterator[Image]:
    for name, declared in [(path, bands), (pan, None)]:
        with open_image(ImageFiles(name), declared=declared) as image:
            yield image


def _picture(images: Iterable[Image]) -> str:
    """Reading every pixel is also what finds a truncated file."""
    digest, values = hashlib.sha256(), set[float]()
    for image in images:
        extent = image.facts.extent
        digest.update(f"{extent.width}x{extent.height}".encode())
        for strip in extent.tiles(extent.width, max(1, _STRIP_PX // extent.width)):
            pixels = image.read(strip).values
            digest.update(np.ascontiguousarray(pixels).data)
            if len(values) < 2:
                values |= {pixels.min(), pixels.max()}
    return (FLAT if len(values) < 2 else "") + digest.hexdigest()[:DIGEST_LENGTH]
