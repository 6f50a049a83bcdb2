"""What a file's name says that it holds, and what to do with imagery that we cannot read."""

import re

BROWSER_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")
"""Photos that people's own tools show as they are."""
PHOTO_SUFFIXES = (
    *BROWSER_SUFFIXES,
    *(".jfif", ".jfi", ".jif", ".jpe", ".mpo", ".apng", ".avif", ".gif", ".dib", ".tga"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
)
RASTER_SUFFIXES = (
    *(".tif", ".tiff", ".gtif", ".gtiff", ".geotiff", ".btf", ".tf8", ".cog", ".vrt"),
    *(".jp2", ".j2k", ".j2c", ".jpx", ".jpf", ".ntf", ".nitf", ".nsf", ".img"),
)
IMAGE_SUFFIXES = PHOTO_SUFFIXES + RASTER_SUFFIXES

_SAVE = "save it beside itself as JPEG or TIFF, under the same name"
_TRANSLATE = "convert it to a GeoTIFF of the same name beside it, with QGIS or `gdal_translate`"
_UNREADABLE = {
    f".{suffix}": (kind, cure)
    for suffixes, kind, cure in [
        ("heic heics heif hif", "a HEIF photo", _SAVE),
        (
            "3fr arw cr2 cr3 crw dcr dng erf fff gpr iiq kdc mef mos mrw nef nrw orf pef raf raw "
            "rw2 rwl sr2 srf srw x3f",
            "a camera's raw file",
            _SAVE,
        ),
        ("jxl jxr wdp psd psb xcf exr pcx qoi", "a picture in a rare format", _SAVE),
        ("czi lif lsm nd2 ndpi oib oir svs vsi zvi", "a microscope's own file", _SAVE),
        ("ecw sid bil bip bsq ers kea mbtiles pix", "a raster in a GIS's own format", _TRANSLATE),
    ]
    for suffix in suffixes.split()
}
IMAGERY_SUFFIXES = (*IMAGE_SUFFIXES, *_UNREADABLE)
_ENDING = re.compile("({})(?![a-z]).*".format("|".join(map(re.escape, IMAGERY_SUFFIXES))))
SIGNATURE_BYTES = 12
JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
_PHOTO_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP", re.DOTALL)
_OTHER_SIGNATURE = re.compile(rb"II[*+]\0|MM\0[*+]|....(ftyp(hei.|mif1|avif|crx )|jP  )", re.DOTALL)

NOT_AN_IMAGE = "not an image"
SIDECAR = "a sidecar of another file"
ARCHIVE = "an archive, which is not unpacked"
_OTHER = {
    f".{suffix}": kind
    for suffixes, kind in [
        ("avi insv lrf lrv m4v mkv mov mp4 mpeg mpg mts webm wmv", "a video"),
        ("7z bz2 gz rar tar tgz xz zip zst", ARCHIVE),
        # The first few are pictures themselves: overviews, masks and thumbnails.
        (
            "ovr msk aux rrd thm scr thumb aae cpg dbf hdr imd j2w jgw jpgw pgw pngw prj qix rpb "
            "sbn sbx shx tab tfw tifw til wld xmp",
            SIDECAR,
        ),
        (
            "csv db doc docx geojson gpkg gpx htm html ini json kml kmz log md ods pdf pnt py qgz "
            "qml r shp srt tsv txt xls xlsx xml yaml yml",
            NOT_AN_IMAGE,
        ),
    ]
    for suffix in suffixes.split()
}


def why_unreadable(suffix: str) -> str:
    """What follows a file's name in a message. Blank unless it is imagery that we cannot read."""
    if found := _UNREADABLE.get(suffix.lower()):
        return "is {}, which cannot be read: {}".format(*found)
    return ""


def other_kind(suffix: str) -> str:
    """What a file is that is known to be no survey image. Blank if its name does not tell."""
    return _OTHER.get(suffix.lower(), "")


def is_imagery(suffix: str) -> bool:
    return suffix.lower() in IMAGERY_SUFFIXES


def picture_name(name: str) -> str:
    """What the files of one picture have in common.

    >>> {picture_name(name) for name in ["A.1.CR2", "a.1.cr2.jpg", ".a.1.jpg.icloud", "a.1.bak"]}
    {'a.1'}
    """
    name = name.casefold().lstrip(".")
    return name[: ending.start()] if (ending := _ENDING.search(name)) else name.rsplit(".", 1)[0]


def is_photo(start: bytes) -> bool:
    """By its first bytes. A photo is read whatever it is called."""
    return bool(_PHOTO_SIGNATURE.match(start))


def why_misnamed(start: bytes) -> str:
    """Like `why_unreadable`, for a file whose name says nothing."""
    found = _OTHER_SIGNATURE.match(start)
    return "is an image whose name does not say of what kind: give it its ending" if found else ""
