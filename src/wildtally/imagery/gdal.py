"""How GDAL gets at a raster: on a disk, as a copy of a small object, or by window in S3."""

import functools
import logging
import math
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from urllib.parse import urlsplit
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.session import DummySession

from wildtally.errors import ImageError, StoreError, explain
from wildtally.imagery.mosaic import is_mosaic, mosaic_parts, read_mosaic, sources, unreadable
from wildtally.storage import s3
from wildtally.storage.listing import with_sidecars
from wildtally.storage.paths import AnyPath, S3Path
from wildtally.storage.prefetch import at_hand, fetched_ahead, is_small
from wildtally.storage.retry import with_retries
from wildtally.storage.s3 import CONCURRENCY
from wildtally.storage.threads import map_ahead

# GDAL's default is 5% of the machine's memory, which it fills as a scene goes by.
CACHE_BYTES = 64 * 2**20
if "GDAL_CACHEMAX" not in os.environ:
    set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)

# A plain TIFF is no fault here. The filter is global because local ones are not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

_MAX_BLOCK_BYTES = 512 * 2**20
_MAX_SIDE_PX = 1_000_000
# No compression comes near this, so such a file is little but a header that claims a vast size.
_MAX_PX_PER_BYTE, _HARMLESS_PX = 2**18, 2**28
# A further page that is this much smaller than the first, and of its shape, is a preview of it.
_PREVIEW_SHARE = 0.4
# Left to guess, GDAL would also open files that describe web services.
DRIVERS = ("GTiff", "JP2OpenJPEG", "PNG", "JPEG", "NITF", "HFA")

T = TypeVar("T")


class Source:
    """The raster at `path`, which GDAL knows as `name`. It is opened when it is first used."""

    def __init__(self, path: AnyPath, name: Path | str, drivers: Sequence[str]) -> None:
        self._path, self._name, self._drivers = path, name, list(drivers)
        self._dataset: Any = None
        self._lock = threading.RLock()  # A GDAL dataset serves one thread at a time.

    def use(self, work: Callable[[Any], T]) -> T:
        """Do something with the rasterio dataset, with GDAL's chatter kept off the terminal."""
        try:
            # Listing the folder, in search of sidecars, is slow where it holds many images.
            with self._lock, rasterio.Env(DummySession(), GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
                if self._dataset is None:
                    self._dataset = self._open()
                _listener.damage = ""
                result = work(self._dataset)
            if _listener.damage:
                raise unreadable(self._path, _listener.damage)
            return result
        except (RasterioError, CPLE_BaseError, PermissionError) as error:
            cause = str(error.__cause__ or error).replace(str(self._name), str(self._path))
            raise unreadable(self._path, cause) from error

    def close(self) -> None:
        with self._lock:
            if self._dataset is not None:
                self._dataset.close()

    def _open(self) -> Any:
        dataset = rasterio.io.DatasetReader(self._name, driver=self._drivers)
        if why := _why_refused(dataset, self._path):
            dataset.close()
            raise ImageError(f"{self._path} {why}")
        return dataset


def _why_refused(dataset: Any, path: AnyPath) -> str:
    height, width = dataset.block_shapes[0]
    if height * width * pixel_bytes(dataset) > _MAX_BLOCK_BYTES:
        return (
            f"is stored in blocks of {width} × {height} pixels, above the limit of "
            f"{_MAX_BLOCK_BYTES >> 20} MB each: convert it with `gdal_translate -co TILED=YES`"
        )
    size, pixels = f"{dataset.width:,} × {dataset.height:,}", dataset.width * dataset.height
    if max(dataset.shape) > _MAX_SIDE_PX:
        return (
            f"is {size} pixels, above the limit of {_MAX_SIDE_PX:,} along a side: if it is not "
            "damaged, cut it up with `gdal_retile`"
        )
    is_large = pixels > _HARMLESS_PX and not is_mosaic(path)
    if is_large and pixels > _MAX_PX_PER_BYTE * (size_bytes := path.stat().st_size):
        return f"claims {size} pixels in {size_bytes:,} bytes: replace it with a sound copy"
    if pages := _further_pages(dataset):
        return f"holds {pages + 1} pages: save each as a file of its own"
    return ""


def _further_pages(dataset: Any) -> int:
    """GDAL shows only the first of a TIFF's pages, or of a NITF's images, and lists them all."""
    listed = [text for key, text in dataset.tags(ns="SUBDATASETS").items() if key.endswith("DESC")]
    return sum(not _is_preview(text, dataset) for text in listed[1:])


def _is_preview(description: str, dataset: Any) -> bool:
    if not (size := re.search(r"(\d+)P x (\d+)L", description)):
        return False
    across, down = int(size[1]) / dataset.width, int(size[2]) / dataset.height
    return bool(across < _PREVIEW_SHARE and math.isclose(across, down, rel_tol=0.15))


def pixel_bytes(dataset: Any) -> int:
    return sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)


_OPTIONS = {
    # Or else GDAL would remember a failure as "no such file", and the bytes of a replaced object.
    "CPL_VSIL_CURL_NON_CACHED": "/vsis3/",
    # It reports a failed request only if it tries again. 0 stands for no answer at all.
    "GDAL_HTTP_RETRY_CODES": "0,400,401,403,408,429,500,502,503,504",
    "GDAL_HTTP_MAX_RETRY": "1",
    "GDAL_HTTP_RETRY_DELAY": "0.01",
    "GDAL_HTTP_CONNECTTIMEOUT": "10",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    "GDAL_INGESTED_BYTES_AT_OPEN": "65536",
}
_LOST_REQUEST = re.compile(
    r"HTTP error code|HTTP response code|response_code=(?!404|416)|CURL error"
)
_SCRATCH = "wildtally-gdal-"
_listener = threading.local()
# GDAL only warns of this, and paints the rest of the tile grey.
_DAMAGED_TILE = re.compile(r"Corrupt JPEG data: (premature|bad|found|\d{3,} extra.*0xd9).*")


def gdal_name(path: S3Path) -> str:
    return f"/vsis3/{path.bucket}/{path.key}"


def scratch_folder(held: ExitStack) -> Path:
    return Path(held.enter_context(TemporaryDirectory(prefix=_SCRATCH)))


def without_scratch(message: str) -> str:
    """A message as it reads whichever scratch folders were in use."""
    return re.sub(rf"(/vsisparse/)?[^\s`'\"(]*/{_SCRATCH}\w+/", "", message)


def name_with_sidecars(path: S3Path, held: ExitStack) -> str:
    """GDAL would take half of a world file for all of it, so sidecars are fetched for it.

    They and the object appear side by side as "sparse files", each of which points at its bytes.
    """
    if len(files := with_sidecars(path)) < 2:
        return gdal_name(path)
    folder = scratch_folder(held)
    for file in files:
        source = gdal_name(file) if file == path else str(held.enter_context(at_hand(file)))
        size, pointer = str(file.stat().st_size), ElementTree.Element("VSISparseFile")
        ElementTree.SubElement(pointer, "Length").text = size
        region = ElementTree.SubElement(pointer, "SubfileRegion")
        ElementTree.SubElement(region, "Filename").text = source
        ElementTree.SubElement(region, "RegionLength").text = size
        ElementTree.ElementTree(pointer).write(folder / file.name, encoding="utf-8")
    return f"/vsisparse/{folder / path.name}"


def tells_of_lost_request(message: str) -> bool:
    return bool(_LOST_REQUEST.search(message))


def readable_endings(files: Sequence[S3Path]) -> str:
    """GDAL asks S3 for no name that ends otherwise, which spares it a dozen guesses at sidecars."""
    # It takes a question mark for the end of a name.
    names = (one.key.partition("?")[0].rpartition("/")[2] for one in files)
    endings = {name[name.rindex(".") :].split()[-1] if "." in name else "{noext}" for name in names}
    return ",".join(sorted(endings))


@contextmanager
def reaching(bucket: str, endings: str) -> Iterator[set[str]]:
    """Let GDAL read S3 on this thread, and collect its warnings and errors.

    They are kept out of the log, since they may quote a request.
    """
    outer = getattr(_listener, "heard", None)
    _listener.heard = heard = set[str]()
    try:
        with rasterio.Env(_Access(bucket), CPL_VSIL_CURL_ALLOWED_EXTENSIONS=endings, **_OPTIONS):
            yield heard
    finally:
        _listener.heard = outer


class _Access(DummySession):  # type: ignore[misc]
    """Every option is stated, so that GDAL looks for nothing itself, such as cloud metadata."""

    def __init__(self, bucket: str) -> None:
        self._bucket = bucket

    def get_credential_options(self) -> dict[str, str]:
        access = s3.access()
        endpoint = urlsplit(access.endpoint)
        is_amazon = ".amazonaws.com" in endpoint.netloc and "." not in self._bucket
        in_host = access.addressing == "virtual" or (access.addressing == "auto" and is_amazon)
        return {
            "AWS_S3_ENDPOINT": (endpoint.netloc + endpoint.path).rstrip("/"),
            "AWS_HTTPS": "YES" if endpoint.scheme == "https" else "NO",
            "AWS_VIRTUAL_HOSTING": "TRUE" if in_host else "FALSE",
            **dict.fromkeys(["AWS_REGION", "AWS_DEFAULT_REGION"], access.region),
            "AWS_NO_SIGN_REQUEST": "NO" if access.secret_key else "YES",
            "AWS_ACCESS_KEY_ID": access.access_key,
            "AWS_SECRET_ACCESS_KEY": access.secret_key,
            "AWS_SESSION_TOKEN": access.token,
            **({"GDAL_CURL_CA_BUNDLE": access.ca_bundle} if access.ca_bundle else {}),
        }


def _overhear(record: logging.LogRecord) -> bool:
    if damage := _DAMAGED_TILE.search(record.getMessage()):
        _listener.damage = damage[0]
        return False
    if (heard := getattr(_listener, "heard", None)) is None:
        return record.levelno >= logging.getLogger("rasterio").getEffectiveLevel()
    if record.levelno >= logging.INFO:
        heard.add(without_scratch(record.getMessage()))
    return False


# rasterio passes GDAL's messages on only through these, and an error that it survives as INFO.
for _logger in map(logging.getLogger, ["rasterio._env", "rasterio._err"]):
    _logger.setLevel(logging.INFO)
    _logger.addFilter(_overhear)


_PROBE_BYTES = 2**16


class _DoubtError(Exception):
    pass


class Streamed(Source):
    """To GDAL a lost request looks like a damaged file, or like the absence of a mask or sidecar.

    So a complaint counts only if a fresh start, made while S3 answers, brings the very same one.
    """

    def __init__(
        self,
        path: AnyPath,
        locate: Callable[[ExitStack], Path | str],
        drivers: Sequence[str],
        objects: Sequence[S3Path],
    ) -> None:
        """`locate` gives GDAL's name for it, anew for each start."""
        super().__init__(path, "", drivers)
        self._locate, self._held = locate, ExitStack()
        self._objects, self._endings = objects, readable_endings(objects)
        self._harmless: set[str] = set()

    def use(self, work: Callable[[Any], T]) -> T:
        try:
            with self._lock:
                return with_retries("S3", lambda: self._confirmed(work), _is_doubt)
        except _DoubtError:
            raise StoreError(
                f"S3 keeps failing requests for parts of {self._path}: check the store and the "
                "network, and run this again"
            ) from None

    def close(self) -> None:
        with self._lock, self._held:
            super().close()

    def _confirmed(self, work: Callable[[Any], T]) -> T:
        outcome, complaints = self._attempt(work)
        if earlier := complaints:
            self._start_afresh(complaints)
            outcome, complaints = self._attempt(work)
            is_lost = any(map(tells_of_lost_request, complaints))
            if is_lost or complaints not in (set(), earlier):
                self._start_afresh()
                raise _DoubtError
        if isinstance(outcome, ImageError):
            self._start_afresh()
            raise outcome
        self._harmless |= complaints
        return outcome

    def _attempt(self, work: Callable[[Any], T]) -> tuple[T | ImageError, set[str]]:
        self._name = self._name or self._locate(self._held)
        with reaching(self._objects[0].bucket, self._endings) as heard:
            try:
                return super().use(work), heard - self._harmless
            except ImageError as error:
                error.args = (without_scratch(str(error)),)
                return error, (heard - self._harmless) | {str(error)}

    def _start_afresh(self, complaints: Iterable[str] = ()) -> None:
        """Drop what GDAL has read, and wait until S3 answers or says why it will not."""
        self.close()
        self._dataset, self._name = None, ""
        # Any one part of a mosaic may be refused, as when it is archived.
        is_refused = any(re.search(r"\b403\b", complaint) for complaint in complaints)
        for probed in self._objects if is_refused else self._objects[:1]:
            try:
                if probed.stat().st_size:
                    probed.read_range(0, _PROBE_BYTES)
            except FileNotFoundError:
                raise ImageError(f"{probed} was removed while it was read") from None
            except s3.ArchivedError as error:
                raise ImageError(explain(error)) from None


def _is_doubt(error: BaseException) -> bool:
    return isinstance(error, _DoubtError)


def open_source(path: AnyPath, held: ExitStack, drivers: Sequence[str] = DRIVERS) -> Source:
    """It lasts until `held` is closed."""
    source: Source
    if is_mosaic(path):
        source = _open_mosaic(path, held)
    elif isinstance(path, S3Path) and not is_small(path):
        source = Streamed(path, functools.partial(name_with_sidecars, path), drivers, [path])
    else:
        source = Source(path, held.enter_context(at_hand(path)), drivers)
    return held.enter_context(closing(source))


def _open_mosaic(path: AnyPath, held: ExitStack) -> Source:
    parts = sorted(mosaic_parts(path), key=str)
    if objects := [part for part in parts if isinstance(part, S3Path) and not is_mosaic(part)]:
        return Streamed(path, functools.partial(_located, path), ["VRT"], objects)
    if isinstance(path, Path) and all(isinstance(part, Path) for part in parts):
        return Source(path, path, ["VRT"])
    return Source(path, _located(path, held), ["VRT"])


def widest_part_block(path: AnyPath) -> int:
    """Of the files that a VRT draws on, each of which must be one that we would open ourselves."""
    parts = sorted((part for part in mosaic_parts(path) if not is_mosaic(part)), key=str)
    widths = [_block_width(Source(part, part, DRIVERS)) for part in parts if isinstance(part, Path)]
    if objects := [part for part in parts if isinstance(part, S3Path)]:
        widths += map_ahead(
            lambda part: _stored_block_width(part, part.stat().etag), objects, threads=CONCURRENCY
        )
    return max(widths, default=0)


@functools.lru_cache(maxsize=2**16)
def _stored_block_width(part: S3Path, _etag: str) -> int:
    return _block_width(Streamed(part, lambda _: gdal_name(part), DRIVERS, [part]))


def _block_width(source: Source) -> int:
    with closing(source):
        return source.use(lambda dataset: int(dataset.block_shapes[0][1]))


def _located(path: AnyPath, held: ExitStack) -> Path:
    """A copy of a VRT that names its parts in full, since S3 knows no ".." and GDAL no s3://."""
    mosaic, name_of = read_mosaic(path), functools.cache(lambda part: _name(part, held))
    for element, part in fetched_ahead(sources(path, mosaic), lambda pair: _sidecars(pair[1])):
        element.text = name_of(part)
    file = scratch_folder(held) / path.name
    # GDAL remembers, by name and options, a part that once failed to open, and reads it as blank.
    for source in mosaic.findall(".//SourceFilename/.."):
        if (options := source.find("OpenOptions")) is None:
            options = ElementTree.SubElement(source, "OpenOptions")
        ElementTree.SubElement(options, "OOI", key="@OPENED_FROM").text = file.parent.name
    ElementTree.ElementTree(mosaic).write(file, encoding="utf-8")
    return file


def _sidecars(part: AnyPath) -> list[S3Path]:
    return with_sidecars(part)[1:] if isinstance(part, S3Path) else []


def _name(part: AnyPath, held: ExitStack) -> str:
    if is_mosaic(part):
        return str(_located(part, held))
    return name_with_sidecars(part, held) if isinstance(part, S3Path) else str(part.absolute())
