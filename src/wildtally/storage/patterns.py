"""Paths as people type them: relative, from Windows, or as globs that name their parts."""

import glob
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from pathlib import Path

from wildtally.storage import listings
from wildtally.storage.places import Place, S3Path, in_s3, path_in, place
from wildtally.storage.s3 import CONCURRENCY
from wildtally.storage.threads import map_ahead

_TOKEN = re.compile(r"(\{[a-z_]+\}|\*\*/|\*|\?)")
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}


def resolve(text: str, base: Place) -> str:
    r"""The absolute path, or the URI, that `text` means in a file that lies in `base`.

    >>> resolve(r"photos\a.jpg", Path("/survey")), resolve("../a.jpg", place("s3://survey/labels"))
    ('/survey/photos/a.jpg', 's3://survey/a.jpg')
    """
    if "://" in text and isinstance(named := place(text), S3Path):
        # A key may hold "//" or a backslash of its own.
        return _as_stored(str(S3Path(named.bucket) / named.key if "./" in named.key else named))
    path = os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111
    if isinstance(base, S3Path):
        return _as_stored(os.path.normpath(path) if path.startswith("/") else str(base / path))
    # As text, because a table has a path in every row and a Path is slow to make.
    return _as_stored(os.path.abspath(os.path.join(base, path)))  # noqa: PTH100, PTH118


def expand(pattern: str) -> list[tuple[Place, dict[str, str]]]:
    """The files that match, each with the values of the pattern's ``{placeholders}``.

    A folder that exists is taken as it is spelt, and an extension matches in either case.
    """
    whole = place(pattern)
    folders: Sequence[Place] = whole.parents
    root: Place = next(filter(_is_fixed, folders), in_s3(whole) or Path())
    if root == whole.parent and (file := listings.find(whole)):
        return [(file, {})]
    rest = str(path_in(root, whole))
    suffix = found[0] if (found := re.search(r"\.\w+$", rest)) else ""
    wildcard, expression = "", ""
    for position, token in enumerate(_TOKEN.split(rest.removesuffix(suffix))):
        if position % 2 == 0:
            wildcard += glob.escape(token)
            expression += re.escape(token)
        elif token in _WILDCARDS:
            wildcard += token
            expression += _WILDCARDS[token]
        else:
            name = token[1:-1]
            wildcard += "*"
            expression += f"(?P={name})" if f"(?P<{name}>" in expression else f"(?P<{name}>[^/]+?)"
    wildcard += ".*" if suffix else ""
    expression += f"(?i:{re.escape(suffix)})"
    files = _glob(root, wildcard)
    matches = (found for name in sorted(files) if (found := re.fullmatch(expression, name)))
    return [(files[found[0]], found.groupdict()) for found in matches]


def _is_fixed(folder: Place) -> bool:
    """In S3, nothing is listed above a glob's fixed beginning, which keys may not be allowed."""
    return (isinstance(folder, S3Path) and not _TOKEN.search(folder.key)) or folder.is_dir()


def _glob(root: Place, wildcard: str) -> dict[str, Place]:
    """The files, by their paths from `root`."""
    if isinstance(root, Path):
        names = glob.glob(wildcard, root_dir=root, recursive=True)  # noqa: PTH207
        return {name: root / name for name in names if (root / name).is_file()}
    found = [root]
    for part in re.sub(r"\*\*$", "*", wildcard).split("/"):
        folders = {path for path in found if not path.listed}
        found = list(chain(*map_ahead(partial(_matching, part), folders, threads=CONCURRENCY)))
    return {path.key.removeprefix(root.prefix): path for path in found if path.listed}


def _matching(part: str, folder: S3Path) -> list[S3Path]:
    """As on a disk, a wildcard passes over names that begin with a dot."""
    if part == "**":
        return list(_folders_under([folder]))
    fixed = re.split(r"[*?[]", part)[0]
    return [
        path
        for path in listings.entries(folder, fixed)
        if fnmatchcase(path.name, part) and (part[0] == "." or not path.name.startswith("."))
    ]


def _folders_under(level: Iterable[S3Path]) -> Iterator[S3Path]:
    while level:
        yield from level
        listed = map_ahead(partial(_matching, "*"), level, threads=CONCURRENCY)
        level = [path for path in chain(*listed) if path.key and not path.listed]


def objects_under(folder: S3Path) -> list[S3Path]:
    """At any depth, but not in hidden folders, and in the order of a disk's."""
    files = (file for inner in _folders_under([folder]) for file in listings.entries(inner))
    return sorted((file for file in files if file.listed), key=lambda file: file.key.split("/"))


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
    return listings.exists(key) if (key := in_s3(path)) else os.path.exists(path)  # noqa: PTH110
