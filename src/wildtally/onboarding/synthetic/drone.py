"""A simulated drone: overlapping photos of a picture of the ground, tagged as a real one's are."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Exif

from wildtally.flights.cameras import Camera, Size, as_plane, as_points
from wildtally.flights.metadata import Tags
from wildtally.imagery.geo import Points, reproject
from wildtally.storage.files import whole

CRS = "EPSG:32631"
# On the zone's central meridian, where the map's north is the true one.
_CORNER = 500_000 + 5_900_000j
_START_S, _INTERVAL_S = 1_750_000_000, 2
_EQUIVALENT_MM, _FILM_DIAGONAL_MM = 24, math.hypot(36, 24)


@dataclass(frozen=True)
class Ground:
    """A picture with north at its top."""

    rgb: NDArray[np.uint8]
    resolution_m: float

    def to_map(self, xy: Points) -> Points:
        return as_points(_CORNER + as_plane(xy).conj() * self.resolution_m)

    def route(
        self, rng: np.random.Generator, size: Size, *, forward: float = 0.65, side: float = 0.45
    ) -> Iterator[Camera]:
        """Strips to the north and back, with these overlaps, flown not quite straight or level."""
        (width, height), reach_m = size, self.resolution_m * math.hypot(*size) / 2

        def stops(extent: int, length: int, overlap: float) -> NDArray[np.float64]:
            room = max(extent - 1.2 * length, 0)
            count = math.ceil(room / (length * (1 - overlap))) + 1
            return np.linspace(extent - room, extent + room, count) / 2

        for strip, x in enumerate(stops(self.rgb.shape[1], width, side)):
            for y in stops(self.rgb.shape[0], height, forward)[:: 1 if strip % 2 else -1]:
                drift, turn, tilt = as_plane(rng.uniform(-0.025, 0.025, (3, 2))).tolist()
                centre = complex(as_plane(self.to_map(np.array([x, y])))) + drift * reach_m
                yield Camera(size, centre, reach_m * cmath.exp(turn) * (-1) ** strip, tilt=tilt)

    def photograph(self, camera: Camera) -> NDArray[np.uint8]:
        import cv2

        y, x = np.indices(camera.size[::-1]) + 0.5
        on_map = as_plane(camera.to_ground(np.column_stack([x.ravel(), y.ravel()])))
        xy = as_points(((on_map - _CORNER) / self.resolution_m).conj()) - 0.5
        where = xy.reshape(*x.shape, 2).astype(np.float32)
        photo = cv2.remap(self.rgb, where[..., 0], where[..., 1], cv2.INTER_CUBIC)
        return np.asarray(photo, np.uint8)


def true_tags(camera: Camera, number: int) -> Tags:
    """Of a flight's photo of this `number`."""
    centre = as_points(np.array([camera.centre]))
    longitude, latitude = reproject(centre, source=CRS, target="EPSG:4326")[0].tolist()
    return Tags(
        camera="Synthetic",
        time_s=_START_S + number * _INTERVAL_S,
        position=(longitude, latitude),
        height_m=2 * abs(camera.reach) * _EQUIVALENT_MM / _FILM_DIAGONAL_MM,
        heading_deg=-math.degrees(cmath.phase(camera.reach)),
        tilt_deg=0,
    )


def save_photo(rgb: NDArray[np.uint8], path: Path, tags: Tags | None = None) -> None:
    exif, xmp = PIL.Image.Exif(), ""
    if tags:
        exif[Exif.Model] = tags.camera
        shot = exif.get_ifd(IFD.Exif)
        shot[Exif.FocalLengthIn35mmFilm] = _EQUIVALENT_MM
        if tags.time_s:
            taken = datetime.fromtimestamp(tags.time_s, UTC)
            shot[Exif.DateTimeOriginal] = taken.strftime("%Y:%m:%d %H:%M:%S")
        if tags.position:
            longitude, latitude = tags.position
            exif[IFD.GPSInfo] = {
                GPS.GPSLongitudeRef: "EW"[longitude < 0],
                GPS.GPSLongitude: _sexagesimal(abs(longitude)),
                GPS.GPSLatitudeRef: "NS"[latitude < 0],
                GPS.GPSLatitude: _sexagesimal(abs(latitude)),
            }
        pitch = None if tags.tilt_deg is None else tags.tilt_deg - 90
        names = ["RelativeAltitude", "GimbalYawDegree", "GimbalPitchDegree"]
        values = zip(names, [tags.height_m, tags.heading_deg, pitch], strict=True)
        xmp = " ".join(f'drone-dji:{name}="{it:+.2f}"' for name, it in values if it is not None)
    with whole(path) as draft:
        described = (xmp and f"<rdf:Description {xmp}/>").encode()
        PIL.Image.fromarray(rgb).save(draft, quality=92, exif=exif, xmp=described)


def _sexagesimal(degrees: float) -> tuple[float, float, float]:
    return degrees // 1, degrees * 60 % 60 // 1, round(degrees * 3600 % 60, 5)
