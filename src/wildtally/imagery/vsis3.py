"""GDAL's way into S3: the endpoint and keys that boto3 found, and an ear for lost requests."""

import logging
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, ElementTree, SubElement

import rasterio
from rasterio.session import DummySession

from wildtally.storage import s3
from wildtally.storage.fetching import at_hand
from wildtally.storage.listings import with_sidecars
from wildtally.storage.places import S3Path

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
        size, pointer = str(file.stat().st_size), Element("VSISparseFile")
        SubElement(pointer, "Length").text = size
        region = SubElement(pointer, "SubfileRegion")
        SubElement(region, "Filename").text = source
        SubElement(region, "RegionLength").text = size
        ElementTree(pointer).write(folder / file.name, encoding="utf-8")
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
    if (heard := getattr(_listener, "heard", None)) is None:
        return record.levelno >= logging.getLogger("rasterio").getEffectiveLevel()
    if record.levelno >= logging.INFO:
        heard.add(without_scratch(record.getMessage()))
    return False


# rasterio passes GDAL's messages on only through these, and an error that it survives as INFO.
for _logger in map(logging.getLogger, ["rasterio._env", "rasterio._err"]):
    _logger.setLevel(logging.INFO)
    _logger.addFilter(_overhear)
