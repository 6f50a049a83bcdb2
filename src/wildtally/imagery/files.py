"""From file names to an image with the right bands, and the other files that bear on it."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from wildtally.errors import ImageError
from wildtally.imagery.bands import (
    PAN,
    RGB,
    Band,
    Rebanded,
    WithPan,
    band_name,
    band_order,
    name_bands,
)
from wildtally.imagery.collars import WithoutCollar
from wildtally.imagery.formats import PHOTO_SUFFIXES, RASTER_SUFFIXES, why_unreadable
from wildtally.imagery.image import Image, ImageFacts, ImageFiles, Multiplied
from wildtally.imagery.location import may_be_placed
from wildtally.imagery.photo import Photo
from wildtally.storage.listing import beside, find
from wildtally.storage.paths import AnyPath, as_path


def open_image(
    files: ImageFiles,
    *,
    bands: Sequence[str] | None = None,
    declared: Sequence[str] | None = None,
    without_collar: bool = False,
) -> Image:
    """Open an image, reading no more of it than its facts need.

    `declared` says what the bands of `files.image` are, in file order, where the file does not.
    The result has exactly `bands`; failing that, those declared and then any pan band; failing
    that, the file's own. `without_collar` makes nodata of a scene's untagged collar.
    """
    pan = [PAN] if files.pan else []
    described = [band_name(name) for name in files.band_order or declared or ()]
    wanted = list(bands or (described + pan if described else ()))
    names = [band_name(name) for name in wanted]
    # A declaration leaves the pan band out, but one file may hold it after the others.
    if described and not files.pan and sorted(names) == sorted([*described, PAN]):
        described.append(PAN)
    with ExitStack() as on_failure:
        expected = described or [name for name in names if name not in pan]
        image, found = _open_file(files.image, expected=expected, is_stated=bool(files.band_order))
        image = on_failure.enter_context(_cleared(image) if without_collar else image)
        if files.band_order and len(described) != len(found):
            raise ImageError(
                f"{files.image} has {len(found)} bands, but its band order names "
                f"{len(files.band_order)}: name every band of the file"
            )
        if files.pan:
            finer = on_failure.enter_context(_open_file(files.pan, expected=pan)[0])
            image = WithPan(image, _cleared(finer) if without_collar else finer, files)
        present = [*name_bands(found, described), *pan]
        order = band_order(present, names, path=files.image) if names else range(len(present))
        on_failure.pop_all()
    taken_for = dict(zip(order, names or present, strict=True))
    assumed = [taken_for.get(position, present[position]) for position in range(len(found))]
    image = Rebanded(image, order, names or present, assumed * _is_unnamed(found, files))
    stated_m = None if image.facts.pixel_m else files.resolution_m
    image.facts = replace(image.facts, resolution_m=stated_m, animal_scale=files.animal_scale)
    return image if files.value_scale in (None, 1) else Multiplied(image, files.value_scale or 1)


def _cleared(image: Image) -> Image:
    """A photo's plain background is a part of its picture. Only a scene on a map has a collar."""
    return WithoutCollar(image) if image.facts.georeference or image.facts.rough_place else image


def _is_unnamed(found: Sequence[Band], files: ImageFiles) -> bool:
    """Software tags the first three of any 8-bit bands as colours, so only three alone are."""
    is_colour = tuple(band.name for band in found) == RGB
    return not (files.band_order or is_colour or any(band.stated for band in found))


def read_facts(files: ImageFiles) -> ImageFacts:
    with open_image(files) as image:
        return image.facts


def is_known_to_be_plain(path: str) -> bool:
    """Whether the files beside a photo show that it is not georeferenced, without opening it."""
    photo = as_path(path)
    is_photo = photo.suffix.lower() in PHOTO_SUFFIXES
    return is_photo and not may_be_placed(photo)


def _open_file(
    path: str, *, expected: Sequence[str], is_stated: bool = False
) -> tuple[Image, Sequence[Band]]:
    if not (file := find(path)):
        raise ImageError(f"{path} does not exist: correct the path, or put the file there")
    if why := why_unreadable(file.suffix):
        raise ImageError(f"{path} {why}")
    if file.suffix.lower() not in RASTER_SUFFIXES:
        photo = Photo(path)
        if not photo.is_deep_colour:
            # A photo may be in false colour, but true colour is never in another order.
            stated = set(expected) == set(RGB) and not is_stated
            return photo, [Band(name, stated) for name in photo.facts.bands]
    from wildtally.imagery.raster import open_raster

    return open_raster(path, expected_bands=len(expected))


_BESIDE = {
    ".tif": (".tfw", ".tifw", ".wld", ".tab", ".prj", ".rpb", "_rpc.txt"),
    ".tiff": (".tfw", ".tiffw", ".wld", ".tab", ".prj", ".rpb", "_rpc.txt"),
    ".jp2": (".j2w", ".jp2w", ".wld", ".tab", ".prj", ".rpb", "_rpc.txt"),
    ".shp": (".shx", ".prj"),
    **{kind: (f".{kind[1]}{kind[-1]}w", f"{kind}w", ".wld", ".prj") for kind in PHOTO_SUFFIXES},
}
_APPENDED = (".aux.xml", ".msk")


def with_companions(path: AnyPath) -> list[AnyPath]:
    """A file, then its world file, projection or the like, or a mosaic's parts."""
    files = [find(path) or path]
    if path.suffix.lower() == ".vrt":
        from wildtally.imagery.mosaic import mosaic_parts

        # Counting says what is wrong with a mosaic that cannot be followed.
        with suppress(ImageError):
            files += sorted(mosaic_parts(path), key=lambda part: str(part).split("/"))
    return [found for file in files for found in (file, *_sidecars(file))]


def _sidecars(path: AnyPath) -> list[AnyPath]:
    if not (suffixes := _BESIDE.get(path.suffix.lower())):
        return []
    stem = path.stem
    names = [stem + spelt for suffix in suffixes for spelt in (suffix, suffix.upper())]
    return beside(path, [*names, *(path.name + suffix for suffix in _APPENDED)])
