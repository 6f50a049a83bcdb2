"""The other files that decide what an image or a mask holds."""

from contextlib import suppress

from wildtally.errors import ImageError
from wildtally.imagery.opening import PHOTO_SUFFIXES
from wildtally.storage.listings import beside, find
from wildtally.storage.places import Place

_BESIDE = {
    ".tif": (".tfw", ".tifw", ".wld", ".tab", ".prj"),
    ".tiff": (".tfw", ".tiffw", ".wld", ".tab", ".prj"),
    ".jp2": (".j2w", ".jp2w", ".wld", ".tab", ".prj"),
    ".shp": (".shx", ".prj"),
    **{kind: (f".{kind[1]}{kind[-1]}w", f"{kind}w", ".wld", ".prj") for kind in PHOTO_SUFFIXES},
}
_APPENDED = (".aux.xml", ".msk")


def with_companions(path: Place) -> list[Place]:
    """A file, then its world file, projection or the like, or a mosaic's parts."""
    files = [find(path) or path]
    if path.suffix.lower() == ".vrt":
        from wildtally.imagery.mosaics import mosaic_parts

        # Counting says what is wrong with a mosaic that cannot be followed.
        with suppress(ImageError):
            files += sorted(mosaic_parts(path), key=lambda part: str(part).split("/"))
    return [found for file in files for found in (file, *_sidecars(file))]


def _sidecars(path: Place) -> list[Place]:
    if not (suffixes := _BESIDE.get(path.suffix.lower())):
        return []
    stem = path.stem
    names = [stem + spelt for suffix in suffixes for spelt in (suffix, suffix.upper())]
    return beside(path, [*names, *(path.name + suffix for suffix in _APPENDED)])
