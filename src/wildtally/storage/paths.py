"""Where a file is: on a disk, or in S3. An S3Path has the part of Path that we need of both."""

import os
import posixpath
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from wildtally.errors import WildtallyError
from wildtally.storage import s3
from wildtally.storage.threads import map_ahead

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client


@dataclass(frozen=True)
class Stat:
    st_size: int
    st_mtime: float
    etag: str

    @property
    def st_ctime(self) -> float:
        """An object's time is that of its upload, whatever time its file had."""
        return self.st_mtime


@dataclass(frozen=True, order=True)
class S3Path:
    """
    >>> str(S3Path("archive", "2024/north") / "../south/a #1.tif")
    's3://archive/2024/south/a #1.tif'
    """

    bucket: str
    key: str = ""
    listed: Stat | None = field(default=None, compare=False, repr=False)
    """What a listing said of it, which spares a request."""

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, name: str | PurePosixPath | Path) -> "S3Path":
        return S3Path(self.bucket, posixpath.normpath(f"/{self.key}/{name}").lstrip("/"))

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def stem(self) -> str:
        return PurePosixPath(self.key).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.bucket, posixpath.dirname(self.key))

    @property
    def parents(self) -> list["S3Path"]:
        return [self.parent, *self.parent.parents] if self.key else []

    @property
    def prefix(self) -> str:
        """What the keys in this folder begin with."""
        return self.key and f"{self.key}/"

    def with_name(self, name: str) -> "S3Path":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "S3Path":
        return self.with_name(self.stem + suffix)

    def absolute(self) -> "S3Path":
        return self

    def resolve(self) -> "S3Path":
        return self

    def stat(self) -> Stat:
        if self.listed:
            return self.listed
        head = s3.call(self, lambda client: client.head_object(**self.address))
        return Stat(head["ContentLength"], head["LastModified"].timestamp(), head["ETag"])

    def is_file(self) -> bool:
        with suppress(FileNotFoundError):
            return bool(self.key and self.stat())
        return False

    def is_dir(self) -> bool:
        return not self.listed and bool(self._page(MaxKeys=1).get("Contents") or not self.key)

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self, beginning: str = "") -> Iterator["S3Path"]:
        """Files, which are `listed`, and folders."""
        return self._list(Prefix=self.prefix + beginning, Delimiter="/")

    def files(self, beginning: str = "") -> Iterator["S3Path"]:
        """At any depth."""
        return self._list(Prefix=self.prefix + beginning)

    def glob(self, pattern: str, *, entries: "Entries | None" = None) -> list["S3Path"]:
        """Files and folders. Only folders that can match are listed, by `entries` if given."""
        parts, found = pattern.split("/"), [self]
        if not entries and parts[1:] and _beginning(parts[-1]) == parts[-1]:
            # One name in each of many folders would otherwise cost a request for each.
            entries = _entries_among(self.files(_beginning(pattern)))
        matching = partial(_matching, entries or S3Path.iterdir)
        for part in parts:
            level = found = [path for path in found if not path.listed]
            if part != "**":
                found = matching(found, part)
            while part == "**" and level:
                level = [path for path in matching(level, "*") if path.key and not path.listed]
                found = found + level
        return list(dict.fromkeys(found))

    def rglob(self, name: str) -> list["S3Path"]:
        """Files only."""
        return [file for file in self.files() if fnmatchcase(file.name, name)]

    def read_bytes(self) -> bytes:
        return s3.call(self, lambda client: client.get_object(**self.address)["Body"].read())

    def read_range(self, start: int, length: int) -> bytes:
        asked = {**self.address, "Range": f"bytes={start}-{start + length - 1}"}
        return s3.call(self, lambda client: client.get_object(**asked)["Body"].read())

    def write_bytes(self, content: bytes) -> None:
        s3.call(self, lambda client: client.put_object(**self.address, Body=content))

    def download(self, file: IO[bytes]) -> None:
        def request(client: "S3Client") -> None:
            file.seek(0)
            file.truncate()
            shutil.copyfileobj(client.get_object(**self.address)["Body"], file, 2**20)

        s3.call(self, request)

    def upload(self, file: Path) -> None:
        from boto3.s3.transfer import TransferConfig

        # An upload in parts that is cut short leaves them in the bucket, hidden from listings.
        config = TransferConfig(multipart_threshold=2**30)

        def request(client: "S3Client") -> None:
            with file.open("rb") as content:
                client.upload_fileobj(content, self.bucket, self.key, Config=config)

        s3.call(self, request)

    def unlink(self, missing_ok: bool = True) -> None:
        """S3 does not tell whether there was anything to delete."""
        s3.call(self, lambda client: client.delete_object(**self.address))

    def mkdir(self, *, parents: bool = True, exist_ok: bool = True) -> None:
        """S3 has no folders to make, but this fails as early as a disk if it cannot be reached."""
        self.is_dir()

    def rmdir(self) -> None:
        """A folder is gone with its last object."""

    @property
    def address(self) -> Any:
        return {"Bucket": self.bucket, "Key": self.key}

    def page(self, **options: str) -> tuple[list["S3Path"], str]:
        """One page of a listing, and the token of the next if there is one."""
        page = self._page(**options)
        folders = (folder["Prefix"].removesuffix("/") for folder in page.get("CommonPrefixes", []))
        paths = [S3Path(self.bucket, key) for key in folders]
        for found in page.get("Contents", []):
            # Consoles make a folder by storing an empty object under its name.
            if not found["Key"].endswith("/"):
                stat = Stat(found["Size"], found["LastModified"].timestamp(), found["ETag"])
                paths.append(S3Path(self.bucket, found["Key"], stat))
        return paths, page["NextContinuationToken"] if page.get("IsTruncated") else ""

    def _list(self, **options: str) -> Iterator["S3Path"]:
        while True:
            paths, token = self.page(**options)
            yield from paths
            if not token:
                return
            options["ContinuationToken"] = token

    def _page(self, **options: Any) -> Any:
        where = {"Bucket": self.bucket, "Prefix": self.prefix, **options}
        return s3.call(self, lambda client: client.list_objects_v2(**where))


AnyPath: TypeAlias = Path | S3Path
Entries: TypeAlias = Callable[[S3Path, str], Iterable[S3Path]]
"""Gives the files and folders in a folder: at least those whose names have a given beginning."""


def _matching(entries: Entries, folders: Iterable[S3Path], part: str) -> list[S3Path]:
    def within(folder: S3Path) -> list[S3Path]:
        return [path for path in entries(folder, _beginning(part)) if fnmatchcase(path.name, part)]

    return list(chain(*map_ahead(within, dict.fromkeys(folders), threads=s3.CONCURRENCY)))


def _beginning(pattern: str) -> str:
    return re.split(r"[*?[]", pattern)[0]


def _entries_among(files: Iterable[S3Path]) -> Entries:
    within: dict[S3Path, dict[S3Path, None]] = defaultdict(dict)
    for file in files:
        for path in (file, *file.parents[:-1]):
            within[path.parent][path] = None
    return lambda folder, _: within.get(folder, ())


def as_path(text: "str | AnyPath") -> AnyPath:
    """
    >>> as_path("s3://archive/2024/"), as_path("photos")
    (S3Path(bucket='archive', key='2024'), PosixPath('photos'))
    """
    if not isinstance(text, str):
        return text
    if found := re.fullmatch(r"(?is:s3://([\w.-]+)(?:/(.*))?)", text):
        return S3Path(found[1], (found[2] or "").rstrip("/"))
    if re.match(r"\w+://", text):
        # The rest may hold a password or a signature.
        raise WildtallyError(
            f"{text.partition('://')[0]}://... is neither a local path nor s3://bucket/key: "
            "copy or mount the files first"
        )
    return Path(text)


def in_s3(text: "str | AnyPath") -> S3Path | None:
    found = as_path(text) if str(text)[:5].lower() == "s3://" else None
    return found if isinstance(found, S3Path) else None


def path_in(folder: AnyPath, path: AnyPath) -> PurePosixPath:
    """
    >>> str(path_in(as_path("s3://archive"), as_path("s3://archive/2024/a.tif")))
    '2024/a.tif'
    """
    return PurePosixPath(str(path)).relative_to(str(folder))


def files_at(path: AnyPath) -> list[AnyPath]:
    """The file itself, or those at any depth in the folder."""
    if isinstance(path, S3Path):
        return [path] if path.listed else list(path.files())
    return [file for file in (path, *path.rglob("*")) if file.is_file()]


def read_range(path: AnyPath, start: int, length: int) -> bytes:
    if isinstance(path, S3Path):
        return path.read_range(start, length)
    with path.open("rb") as file:
        file.seek(start)
        return file.read(length)


def is_same_file(first: str | AnyPath, second: str | AnyPath) -> bool:
    """A disk has links, and S3 has none. Both files exist."""
    one, other = as_path(first), as_path(second)
    are_local = isinstance(one, Path) and isinstance(other, Path)
    return os.path.samefile(str(one), str(other)) if are_local else one == other  # noqa: PTH121
