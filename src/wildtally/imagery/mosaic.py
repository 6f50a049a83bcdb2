"""The files that a VRT draws on. They may lie on a disk or in S3, and nowhere else."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from wildtally.errors import ImageError
from wildtally.storage.listing import find
from wildtally.storage.paths import AnyPath, in_s3
from wildtally.storage.prefetch import at_hand

_MAX_DEPTH = 8


def is_mosaic(path: AnyPath) -> bool:
    return path.suffix.lower() == ".vrt"


def mosaic_parts(path: AnyPath, *, depth: int = 0) -> set[AnyPath]:
    """The files that a VRT draws on, however deep."""
    if not is_mosaic(path):
        return set()
    if depth == _MAX_DEPTH:
        raise ImageError(f"{path} lies in VRTs nested over {depth} deep: does one include itself?")
    parts = {part for _, part in sources(path, read_mosaic(path))}
    return parts.union(*(mosaic_parts(part, depth=depth + 1) for part in parts))


def read_mosaic(path: AnyPath) -> Element:
    with at_hand(path) as file:
        try:
            return ElementTree.parse(file).getroot()
        except (ElementTree.ParseError, OSError) as error:
            raise unreadable(path, error) from error


def sources(path: AnyPath, mosaic: Element) -> Iterator[tuple[Element, AnyPath]]:
    """Each element that names a file, and that file."""
    for element in mosaic.iter():
        if element.tag.lower().endswith(("sourcefilename", "sourcedataset")):
            name = (element.text or "").strip()
            attributes = {key.lower(): value for key, value in element.attrib.items()}
            is_relative = attributes.get("relativetovrt") == "1" and not name.startswith("/")
            named = in_s3(f"s3://{name[7:]}" if name.startswith("/vsis3/") else name)
            if not (source := find(named or (path.parent / name if is_relative else Path(name)))):
                # What follows a "?" may be a signature.
                raise ImageError(
                    f"{path} draws on {name.partition('?')[0]}, which is not a local file or an "
                    "object in S3: copy it here and rebuild the VRT"
                )
            yield element, source


def unreadable(path: AnyPath, cause: object) -> ImageError:
    return ImageError(
        f"{path} cannot be read ({cause}). It may be truncated or "
        "damaged: replace it with a sound copy"
    )
