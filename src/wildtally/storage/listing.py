"""Which files there are, on a disk or in S3, and paths and globs as people type them.

Within a `snapshot`, one listing of a folder in S3 answers for all of its files. Outside one,
nothing is remembered and each question is a request.
"""

import functools
import glob
import os
import re
import threading
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import quote

from wildtally.errors import WildtallyError
from wildtally.storage.paths import AnyPath, S3Path, as_path, in_s3, path_in

NOT_UTF8 = "has a name that is not UTF-8: rename it or its folder, as `convmv` can"
_MAX_AGE_S = 600
_SHAPEFILE = (".shx", ".dbf", ".cpg")
# World files, projections, tables and the like have no sidecars of their own.
_ALONE = ("w", ".wld", ".tab", ".prj", ".xml", ".msk", ".csv", "json", ".vrt")
_APPENDED = (".aux.xml", ".msk", "-wal")
_TOKEN = re.compile(r"(\{[a-z_]+\}|\*\*/|\*|\?)")
_SUFFIX = re.compile(r"\.\w+$")
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}


class _Listing:
    """The files and folders whose keys begin alike, as far as they have been paged through."""

    def __init__(self, bucket: str, beginning: str) -> None:
        self._bucket, self._asked = S3Path(bucket), {"Prefix": beginning, "Delimiter": "/"}
        self._lock = threading.Lock()
        self.files: dict[str, S3Path] = {}
        self.folders: dict[str, S3Path] = {}
        self.is_complete = False
        self.made_at = time.monotonic()

    def turn_page(self) -> None:
        with self._lock:
            if not self.is_complete:
                found, token = self._bucket.page(**self._asked)
                for one in found:
                    (self.files if one.listed else self.folders)[one.key] = one
                self._asked["ContinuationToken"], self.is_complete = token, not token

    def completed(self) -> Self:
        while not self.is_complete:
            self.turn_page()
        return self


class _Listings:
    """Those of the process, and not of a thread, because many threads read for one command."""

    def __init__(self) -> None:
        self._kept = functools.lru_cache(maxsize=4096)(_Listing)
        self._lock = threading.Lock()
        self.snapshots = 0

    def of(self, bucket: str, beginning: str) -> _Listing:
        with self._lock:
            if not self.snapshots:
                return _Listing(bucket, beginning)
            if time.monotonic() - self._kept(bucket, beginning).made_at > _MAX_AGE_S:
                self._kept.cache_clear()
            return self._kept(bucket, beginning)

    def begin(self) -> None:
        with self._lock:
            self.snapshots += 1
            self._kept.cache_clear()

    def end(self) -> None:
        with self._lock:
            self.snapshots -= 1
            if not self.snapshots:
                self._kept.cache_clear()


_listings = _Listings()


@contextmanager
def snapshot() -> Iterator[None]:
    """Around a command or a step, or as its decorator. It sees nothing that was listed before."""
    _listings.begin()
    try:
        yield
    finally:
        _listings.end()


def find(path: str | AnyPath) -> AnyPath | None:
    """The file, if there is one. In S3 it is `listed`, so that its size and ETag cost nothing."""
    if isinstance(path := as_path(path), Path):
        return path if path.is_file() else None
    return _listing_with(path).files.get(path.key)


def is_file(path: str | AnyPath) -> bool:
    return find(path) is not None


def beside(path: AnyPath, names: Iterable[str]) -> list[AnyPath]:
    """The files of these names in its folder. Each name is its stem with another ending.

    A dozen are sought beside every image and few exist, so no path is made for the others.
    """
    if isinstance(path, Path):
        folder = str(path).removesuffix(path.name)
        return [path.with_name(n) for n in names if os.path.isfile(folder + n)]  # noqa: PTH113
    files, folder = _listing_with(path).files, path.key.removesuffix(path.name)
    return [files[key] for name in names if (key := folder + name) in files]


def with_sidecars(path: S3Path) -> list[S3Path]:
    """The file and all that GDAL may read beside it, `listed`. Nothing if it is missing."""
    files, kind = _listing_with(path).files, path.suffix.lower()
    if path.key not in files:
        return []
    if kind.endswith(_ALONE):
        return [files[path.key]]
    world_files = (f".{kind[1:2]}{kind[-1:]}w", f"{kind}w", ".wld", ".tab")
    replacing = (*(_SHAPEFILE if kind == ".shp" else world_files), ".prj")
    stem = path.key.removesuffix(path.suffix)
    keys = [stem + spelt for suffix in replacing for spelt in (suffix, suffix.upper())]
    keys += [path.key + suffix for suffix in _APPENDED]
    return [files[key] for key in dict.fromkeys([path.key, *keys]) if key in files]


def exists(path: S3Path) -> bool:
    """As a file or as a folder."""
    listing = _listing_with(path)
    return not path.key or path.key in listing.files or path.key in listing.folders


def entries(folder: S3Path, beginning: str = "") -> Iterator[S3Path]:
    """The folders and then the files in `folder` whose names have that beginning."""
    listing = _listings.of(folder.bucket, folder.prefix + beginning).completed()
    yield from listing.folders.values()
    yield from listing.files.values()


def _listing_with(path: S3Path) -> _Listing:
    """One that has the file and its sidecars.

    A folder may hold millions, so each file that is asked for pays for only one more page of it.
    """
    prefix = path.key.removesuffix(path.name)
    if (folder := _listings.of(path.bucket, prefix)).is_complete:
        return folder
    name = PurePosixPath(path.name.removesuffix(".aux.xml").removesuffix(".msk"))
    own = _listings.of(path.bucket, prefix + name.stem + "." * bool(name.suffix))
    if _listings.snapshots and not own.is_complete:
        folder.turn_page()
    return folder if folder.is_complete else own.completed()


def resolve(text: str, base: AnyPath) -> str:
    r"""The absolute path, or the URI, that `text` means in a file that lies in `base`.

    >>> resolve(r"photos\a.jpg", Path("/survey")), resolve("../a.jpg", as_path("s3://survey/labels"))
    ('/survey/photos/a.jpg', 's3://survey/a.jpg')
    """
    if "://" in text and isinstance(named := as_path(text), S3Path):
        # A key may hold "//" or a backslash of its own.
        return _as_stored(str(S3Path(named.bucket) / named.key if "./" in named.key else named))
    path = os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111
    if isinstance(base, S3Path):
        return _as_stored(os.path.normpath(path) if path.startswith("/") else str(base / path))
    # As text, because a table has a path in every row and a Path is slow to make.
    return require_utf8(_as_stored(os.path.abspath(os.path.join(base, path))))  # noqa: PTH100, PTH118


def seen_from(path: str | AnyPath, base: AnyPath) -> str:
    """How a file in `base` should name `path`: relatively, if they could be moved together."""
    is_near = base.parent in as_path(path).parents
    return os.path.relpath(str(path), str(base)) if is_near else str(path)


def printable(path: str) -> str:
    r"""Tables and reports are in UTF-8, in which some names that a disk allows cannot be written.

    >>> printable(os.fsdecode(b"caf\xe9.jpg"))
    'caf%E9.jpg'
    """
    return re.sub("[\udc80-\udcff]", lambda byte: quote(os.fsencode(byte[0])), path)


def require_utf8(path: str) -> str:
    if not path.isascii() and printable(path) != path:
        raise WildtallyError(f"{printable(path)} {NOT_UTF8}")
    return path


@dataclass(frozen=True)
class Glob:
    """A fixed folder, and a pattern for what lies in it. An extension matches in either case."""

    root: AnyPath
    pattern: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """A folder that exists is taken as it is spelt."""
        whole = as_path(text)
        folders: Sequence[AnyPath] = whole.parents
        root: AnyPath = next(filter(_is_fixed, folders), in_s3(whole) or Path())
        return cls(root, str(path_in(root, whole)))

    @functools.cached_property
    def parts(self) -> list[str]:
        return self.pattern.split("/")

    def match(self, file: AnyPath) -> dict[str, str] | None:
        """The values of the ``{placeholders}``, if the file matches."""
        found = _expression(self.pattern).fullmatch(self._inner(file))
        return found.groupdict() if found else None

    def match_folder(self, folder: AnyPath) -> dict[str, str] | None:
        """Those that a folder gives, if files in it may match."""
        depth, free = self._inner(folder).count("/") + 1, self._free_depth
        if depth >= len(self.parts) and free == len(self.parts):
            return None
        fixed = "".join(f"{part}/" for part in self.parts[: min(depth, free)])
        found = _expression(fixed).match(f"{self._inner(folder)}/")
        return found.groupdict() if found else None

    def progress(self, folder: AnyPath) -> tuple[int, str]:
        """Equal for two ways to one folder if the same files would match, under the same names."""
        return self._depth(folder), str(self.match_folder(folder) or "")

    def beginning(self, folder: AnyPath) -> str:
        """Of every name in the folder that may match."""
        return re.split(r"[*?{.]", self.parts[self._depth(folder)])[0]

    @property
    def _free_depth(self) -> int:
        return [*self.parts[:-1], "*", "**"].index("**")

    def _depth(self, folder: AnyPath) -> int:
        depth = 0 if folder == self.root else self._inner(folder).count("/") + 1
        return min(depth, self._free_depth)

    def _inner(self, path: AnyPath) -> str:
        return str(path).removeprefix(self._prefix)

    @functools.cached_property
    def _prefix(self) -> str:
        return f"{self.root}".removesuffix("/") + "/"


@functools.lru_cache
def _expression(pattern: str) -> re.Pattern[str]:
    suffix = found[0] if (found := _SUFFIX.search(pattern)) else ""
    expression = ""
    for position, token in enumerate(_TOKEN.split(pattern.removesuffix(suffix))):
        if position % 2 == 0:
            expression += re.escape(token)
        elif token in _WILDCARDS:
            expression += _WILDCARDS[token]
        else:
            name = token[1:-1]
            expression += f"(?P={name})" if f"(?P<{name}>" in expression else f"(?P<{name}>[^/]+?)"
    return re.compile(f"{expression}(?i:{re.escape(suffix)})", re.DOTALL)


def expand(pattern: str) -> list[tuple[AnyPath, dict[str, str]]]:
    """The files that match, each with the values of the pattern's ``{placeholders}``."""
    parsed = Glob.parse(pattern)
    if len(parsed.parts) == 1 and (file := find(pattern)):
        return [(file, {})]
    tokens = enumerate(_TOKEN.split(_SUFFIX.sub(".*", parsed.pattern)))
    wildcard = "".join(
        (token if token in _WILDCARDS else "*") if position % 2 else glob.escape(token)
        for position, token in tokens
    )
    files = sorted(_glob(parsed.root, wildcard).items())
    found = [(file, names) for _, file in files if (names := parsed.match(file)) is not None]
    for file, _ in found:
        require_utf8(str(file))
    return found


def _is_fixed(folder: AnyPath) -> bool:
    """In S3, nothing is listed above a glob's fixed beginning, which keys may not be allowed."""
    return (isinstance(folder, S3Path) and not _TOKEN.search(folder.key)) or folder.is_dir()


def _glob(root: AnyPath, wildcard: str) -> dict[str, AnyPath]:
    """The files, by their paths from `root`."""
    if isinstance(root, Path):
        names = glob.glob(wildcard, root_dir=root, recursive=True)  # noqa: PTH207
        return {name: root / name for name in names if (root / name).is_file()}
    found = root.glob(re.sub(r"\*\*$", "*", wildcard), entries=_visible)
    return {path.key.removeprefix(root.prefix): path for path in found if path.listed}


def _visible(folder: S3Path, beginning: str) -> list[S3Path]:
    """As on a disk, a wildcard passes over names that begin with a dot."""
    return [path for path in entries(folder, beginning) if beginning or path.name[:1] != "."]


def _as_stored(path: str) -> str:
    """macOS spells an accent as a character of its own, so a table and its files may differ."""
    if path.isascii() or _exists(path):
        return path
    folder, name = os.path.split(path)
    folder = _as_stored(folder)
    names = (*(unicodedata.normalize(form, name) for form in ("NFC", "NFD")), name)
    spellings = [os.path.join(folder, spelt) for spelt in names]  # noqa: PTH118
    return next(filter(_exists, spellings[:2]), spellings[2])


def _exists(path: str) -> bool:
    return exists(key) if (key := in_s3(path)) else os.path.exists(path)  # noqa: PTH110
