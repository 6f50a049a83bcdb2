"""Whether files are still arriving."""

import functools
import math
import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from wildtally.storage import s3
from wildtally.storage.listing import entries, is_file
from wildtally.storage.paths import AnyPath, S3Path

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

# Keys that may only read an archive are often not allowed to see its uploads.
_NOT_OFFERED = (HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)


def is_unfinished(name: str, suffixes: tuple[str, ...]) -> bool:
    """Whether it is a name for a file with one of these suffixes while that is being written."""
    return bool(_unfinished(suffixes).fullmatch(name))


@functools.cache
def _unfinished(suffixes: tuple[str, ...]) -> re.Pattern[str]:
    kinds = "|".join(map(re.escape, suffixes))
    # What browsers, FTP clients, rclone and Globus call a file that they write; then rsync.
    return re.compile(
        rf".+({kinds})(\.\w+)?\.(part|partial|filepart|crdownload|download|tmp)"
        rf"|\.[^_].*({kinds})\.(?!icloud)[a-z0-9]{{6}}",
        re.IGNORECASE,
    )


class Uploads:
    """One look at the files' folders, each of which is listed once."""

    def __init__(self, *, quiet_minutes: float, suffixes: tuple[str, ...]) -> None:
        self._quiet_minutes, self._suffixes = quiet_minutes, suffixes
        self._unfinished_in = functools.cache(self._find_unfinished)

    def why_unsettled(self, files: Collection[AnyPath]) -> str:
        """Blank if these files seem to have all arrived."""
        for folder in sorted({file.parent for file in files}, key=str):
            if unfinished := self._unfinished_in(folder):
                return f"{unfinished} is an unfinished upload: finish it, or remove it"
        idle_minutes = max(time.time() - _last_change(files), 0) / 60
        if (left := math.ceil(self._quiet_minutes - idle_minutes)) > 0:
            return f"it may still be arriving: wait {left} min, or --set season.quiet_minutes=0"
        return ""

    def _find_unfinished(self, folder: AnyPath) -> str:
        files = entries(folder) if isinstance(folder, S3Path) else folder.glob("*")
        found = [str(file) for file in files if is_unfinished(file.name, self._suffixes)]
        if isinstance(folder, S3Path):
            parted = (file for file in _in_parts(folder) if file.suffix.lower() in self._suffixes)
            found += (f"the multipart upload of {file}" for file in parted)
        return min(found, default="")


def _in_parts(folder: S3Path) -> list[S3Path]:
    """Large files are sent in parts, and no listing shows them until the last is in."""

    def request(client: "S3Client") -> list[Any]:
        try:
            found = client.list_multipart_uploads(Bucket=folder.bucket, Prefix=folder.prefix)
        except client.exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in _NOT_OFFERED:
                return []
            raise
        return found.get("Uploads", [])

    begun = (S3Path(folder.bucket, upload["Key"]) for upload in s3.call(folder, request))
    # Parts are often left over from a failed try at a file that has since arrived.
    return [file for file in begun if not is_file(file)]


def _last_change(files: Iterable[AnyPath]) -> float:
    """On a disk by ctime, because a copy often keeps the time that the camera gave the original."""
    latest = 0.0
    for file in files:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            latest = max(latest, file.stat().st_ctime)
    return latest
