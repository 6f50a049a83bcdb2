"""What a photo's EXIF and XMP tags say of where, when and how it was taken. Any may be wrong."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Exif

from wildtally.imagery.geo import reproject, utm_zone
from wildtally.storage.prefetch import at_hand

_FILM_DIAGONAL_MM = math.hypot(36, 24)
_UNIT_MM = {2: 25.4, 3: 10.0, 4: 1.0}
_NADIR_DEG = 20
# A drone on the ground, or below the cliff that it started from, has no usable height.
_LEAST_HEIGHT_M = 2


@dataclass(frozen=True)
class Tags:
    camera: str = ""
    time_s: float | None = None
    position: tuple[float, float] | None = None
    """Longitude and latitude."""
    height_m: float | None = None
    """Above the take-off, which need not be the height above the ground."""
    heading_deg: float | None = None
    """Where the top of the photo points, clockwise from north."""
    tilt_deg: float | None = None
    """From straight down."""
    focal_px: float | None = None

    @property
    def is_oblique(self) -> bool:
        return abs(self.tilt_deg or 0) > _NADIR_DEG

    @property
    def resolution_m(self) -> float | None:
        """
        >>> Tags(height_m=40, focal_px=2000).resolution_m
        0.02
        """
        if self.height_m and self.focal_px and not self.is_oblique:
            return self.height_m / self.focal_px
        return None


def read_tags(path: str) -> Tags:
    """A file without tags, or with broken ones, has none. Counting says if it cannot be read."""
    with (
        suppress(OSError, SyntaxError, ValueError),
        at_hand(path) as file,
        PIL.Image.open(file) as picture,
    ):
        # PNG's own method would decode every pixel.
        exif = picture.getexif() if picture.format != "PNG" else PIL.Image.Image.getexif(picture)
        return _tags(exif, picture.info.get("xmp", b""), picture.size)
    return Tags()


def _tags(exif: PIL.Image.Exif, xmp: bytes, size: tuple[int, int]) -> Tags:
    shot, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    height_m = _xmp_number(xmp, "AboveGroundAltitude", "RelativeAltitude")
    heading = _xmp_number(xmp, "GimbalYawDegree", "Camera:Yaw", "FlightYawDegree")
    if heading is None:
        heading = _number(gps.get(GPS.GPSImgDirection))
    # A gimbal's pitch is from the horizon, and that of a fixed mapping camera from straight down.
    pitch = _xmp_number(xmp, "GimbalPitchDegree")
    is_upright = exif.get(Exif.Orientation, 1) == 1
    return Tags(
        camera=str(exif.get(Exif.Model, "")).strip("\0 "),
        time_s=_time_s(shot),
        position=_position(gps),
        height_m=height_m if height_m and height_m >= _LEAST_HEIGHT_M else None,
        heading_deg=heading if is_upright else None,
        tilt_deg=_xmp_number(xmp, "Camera:Pitch") if pitch is None else pitch + 90,
        focal_px=_focal_px(shot, size),
    )


def _number(value: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return float(value) if math.isfinite(float(value)) else None
    return None


def _xmp_number(xmp: bytes, *names: str) -> float | None:
    """The first of `names` that is there, as an attribute or an element, a decimal or a ratio."""
    for name in names:
        pattern = rb"""\b%s(?:\s*=\s*["']|>)\s*([-+.\d]+)(?:/(\d+))?""" % name.encode()
        if (found := re.search(pattern, xmp)) and (value := _number(found[1])) is not None:
            return value / (int(found[2] or 1) or 1)
    return None


def _time_s(shot: Mapping[int, Any]) -> float | None:
    with suppress(ValueError):
        taken = datetime.strptime(str(shot.get(Exif.DateTimeOriginal))[:19], "%Y:%m:%d %H:%M:%S")
        fraction = re.sub(r"\D", "", str(shot.get(Exif.SubsecTimeOriginal, "")))
        return taken.replace(tzinfo=UTC).timestamp() + float(f"0.{fraction}")
    return None


def _position(gps: Mapping[int, Any]) -> tuple[float, float] | None:
    def degrees(value: int, side: int) -> float:
        sign = -1 if str(gps.get(side, "")).upper().startswith(("S", "W")) else 1
        return sign * sum(float(part) / 60**place for place, part in enumerate(gps[value]))

    with suppress(KeyError, TypeError, ValueError):
        longitude = degrees(GPS.GPSLongitude, GPS.GPSLongitudeRef)
        latitude = degrees(GPS.GPSLatitude, GPS.GPSLatitudeRef)
        # A receiver that has no fix writes zeros, or calls its reading void.
        has_fix = (longitude or latitude) and gps.get(GPS.GPSStatus) != "V"
        if has_fix and abs(longitude) <= 180 and abs(latitude) <= 90:
            return longitude, latitude
    return None


def _focal_px(shot: Mapping[int, Any], size: tuple[int, int]) -> float | None:
    """By the 35 mm equivalent first, since that still holds when a photo has been reduced."""
    if equivalent_mm := _number(shot.get(Exif.FocalLengthIn35mmFilm)):
        # A wide photo is the sensor's 4:3 with its top and bottom cut off.
        is_wide = max(size) > 1.6 * min(size)
        diagonal_px = 1.25 * max(size) if is_wide else math.hypot(*size)
        return equivalent_mm / _FILM_DIAGONAL_MM * diagonal_px
    focal_mm, density = (_number(shot.get(tag)) for tag in _LENS_TAGS)
    unit_mm = _UNIT_MM.get(shot.get(Exif.FocalPlaneResolutionUnit, 2))
    if not (focal_mm and density and unit_mm):
        return None
    recorded_px = max(_number(shot.get(tag)) or 0 for tag in _SIZE_TAGS) or max(size)
    return focal_mm * density / unit_mm * max(size) / recorded_px


_LENS_TAGS = (Exif.FocalLength, Exif.FocalPlaneXResolution)
_SIZE_TAGS = (Exif.ExifImageWidth, Exif.ExifImageHeight)


def map_positions(tags: Sequence[Tags]) -> tuple[NDArray[np.complex128], str]:
    """Each photo's easting and northing as one number, or NaN; and the UTM zone of most."""
    degrees = np.array([one.position or (math.nan, math.nan) for one in tags]).reshape(-1, 2)
    places, is_known = np.full(len(tags), complex(math.nan)), np.isfinite(degrees[:, 0])
    if not is_known.any():
        return places, ""
    crs = utm_zone(*np.quantile(degrees[is_known], 0.5, axis=0, method="lower"))
    metres = reproject(degrees[is_known], source="EPSG:4326", target=crs)
    places[is_known] = np.where(np.isfinite(metres), metres, math.nan) @ [1, 1j]
    return places, crs
