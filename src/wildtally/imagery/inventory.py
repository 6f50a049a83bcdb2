"""Accounting for all that lies under some inputs: each thing is an image, a failure or passed over.

It fails if it may hold animals that no image shows, since a total without them would be too low.
"""

import io
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

from wildtally.errors import WildtallyError
from wildtally.imagery import formats
from wildtally.imagery.formats import IMAGE_SUFFIXES, NOT_AN_IMAGE
from wildtally.results import PassedOver
from wildtally.storage.listing import NOT_UTF8, Glob, entries, find, printable, require_utf8
from wildtally.storage.paths import AnyPath, S3Path, as_path, read_range
from wildtally.storage.results import OwnFiles
from wildtally.storage.s3 import CONCURRENCY
from wildtally.storage.threads import map_ahead
from wildtally.storage.uploads import is_unfinished

OURS = "one of wildtally's own results"
UNMATCHED = "an image that the pattern does not match"
TWIN = "another format of an image of the same name"
_HIDDEN = "hidden"
_LISTED_ALREADY = "a link to a folder that is listed already, or that holds this one"
_UNPACKED = "an archive of images that are here too"
_SYSTEM_FOLDERS = {
    reason: re.compile(names, re.IGNORECASE)
    for reason, names in {
        "a folder of thumbnails": r"@eaDir|\.?@__thumb|_*thumb(nail)?s?|thm|thmbnl|CaptureOne"
        r"|.*\.lrdata",
        "a recycle bin": r"[@#$]recycle(\.bin)?|recycle(r|d|[ _]?bin)|(network )?trash( folder)?",
        "a folder of backups": r"[@#~]snapshots?|@Recently-Snapshot",
        "a system folder": r"__MACOSX|__pycache__|site-packages|lost\+found|found\.\d{3}"
        r"|System Volume Information",
    }.items()
}
# Twins lie side by side, or in folders that are named for their formats.
_FORMAT_FOLDER = re.compile(
    r"/(raws?|dngs?|cr[23]|nef|arw|heic|heif|ecw|jpe?gs?|tiff?s?|pngs?|originals?|converted"
    r"|exports?|exported|developed)(?=/|$)"
)
_ICLOUD = re.compile(r"\.(.+)\.icloud")
# A ZIP file ends in the list of what it holds, and this has room for 50,000 names.
_ZIP_LIST_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Entry:
    path: AnyPath
    names: Mapping[str, str] = field(default_factory=dict)
    """The values of a glob's ``{placeholders}``, as far as its path gives them."""
    problem: str = ""
    """Why it fails, in words that follow its name."""
    passed_over: str = ""
    """Why it is neither an image nor a failure."""


@dataclass(frozen=True)
class Inventory:
    entries: list[Entry]

    @property
    def imagery(self) -> list[Entry]:
        """The images and the failures, in the order of their paths."""
        return [entry for entry in self.entries if not entry.passed_over]

    @property
    def others(self) -> list[AnyPath]:
        """People's files that are no imagery, among which may be labels."""
        return [entry.path for entry in self.entries if entry.passed_over == NOT_AN_IMAGE]

    @property
    def passed_over(self) -> list[PassedOver]:
        passed = (entry for entry in self.entries if entry.passed_over)
        return [{"path": str(entry.path), "reason": entry.passed_over} for entry in passed]


def take_inventory(sources: Sequence[str]) -> Inventory:
    """Of files, folders and globs, on a disk or in S3. A folder passed over is one entry."""
    paths = [as_path(source).absolute() for source in sources]
    # A shell turns `photos/*` into many sources, among which are the same things as in `photos`.
    parts = [str(path).split("/") for path in paths]
    common = len(os.path.commonprefix(parts))  # noqa: RUF071 (of whole names)
    found, ours = [], OwnFiles()
    for source, path, names in zip(sources, paths, parts, strict=True):
        if why := next(filter(None, map(_system_folder, names[common:])), ""):
            found.append(Entry(path, passed_over=why))
        elif file := find(path):
            found.append(_judged(Entry(file), ours, is_named=True))
        elif problem := _broken_link(path):
            found.append(Entry(path, problem=problem))
        else:
            glob = Glob(path, "**/*") if path.is_dir() else Glob.parse(str(path))
            require_utf8(str(glob.root))
            walked = sorted(_walk(glob), key=lambda entry: str(entry.path).split("/"))
            walked = [_judged(entry, ours) for entry in walked]
            if not any(map(_may_count, walked)):
                raise WildtallyError(f"there are no images in {source}")
            found += walked
    if all(entry.passed_over for entry in found):
        # Then it is our own pictures that are meant, such as those of an export.
        found = [replace(entry, passed_over="") if _may_count(entry) else entry for entry in found]
    if all(entry.passed_over for entry in found):
        raise WildtallyError(f"there are no images in {sources[0]}")
    return Inventory([_as_text(entry) for entry in _settled(found)])


def may_hold_pictures(reason: str) -> bool:
    """Whether what is passed over for this reason is worth a second look."""
    return reason not in (NOT_AN_IMAGE, formats.SIDECAR, _HIDDEN, OURS, TWIN)


def _may_count(entry: Entry) -> bool:
    is_our_image = entry.passed_over == OURS and entry.path.suffix.lower() in IMAGE_SUFFIXES
    return is_our_image or not entry.passed_over


def _system_folder(name: str) -> str:
    return next((why for why, names in _SYSTEM_FOLDERS.items() if names.fullmatch(name)), "")


def _broken_link(path: AnyPath) -> str:
    """A disk that is not mounted leaves nothing, or an empty folder, where it was."""
    if not isinstance(path, Path) or not path.is_symlink():
        return ""
    with suppress(OSError):
        if path.is_file() or any(path.iterdir()):
            return ""
    target = printable(str(path.readlink()))
    return f"is a link to {target}, where there is nothing: mount that disk, or remove the link"


def _walk(glob: Glob) -> Iterator[Entry]:
    """The files that match, and what keeps us from seeing whether others do."""
    level, seen = [Entry(glob.root)], set[object]()
    above = glob.root.resolve().parents
    while level:
        folders, level = level, []
        for folder in folders.copy():
            real = folder.path.resolve()
            if (visit := (real, *glob.progress(folder.path))) in seen or real in above:
                folders.remove(folder)
                yield replace(folder, passed_over=_LISTED_ALREADY)
            seen.add(visit)
        listings = map_ahead(partial(_list, glob), folders, threads=CONCURRENCY)
        for files, inner in listings:
            yield from files
            level += inner


def _list(glob: Glob, folder: Entry) -> tuple[list[Entry], list[Entry]]:
    """What is settled in a folder, and the folders in it that are still to be listed."""
    try:
        children = _children(folder.path, glob.beginning(folder.path))
    except OSError as error:
        cause = f"({error.strerror}): make it readable, or move it away"
        return [replace(folder, problem=f"is a folder that cannot be listed {cause}")], []
    settled, inner = list[Entry](), list[Entry]()
    for path, is_folder, problem in children:
        # A broken link may have led to a file or to a folder.
        absent = _ICLOUD.fullmatch(path.name)
        names = None if is_folder else glob.match(path.parent / absent[1] if absent else path)
        if names is None and (is_folder or problem):
            names = glob.match_folder(path)
        if names is None:
            if not is_folder and formats.is_imagery(path.suffix) and path.name[0] != ".":
                settled.append(Entry(path, folder.names, passed_over=UNMATCHED))
        elif (is_folder or problem) and (why := _why_not_entered(path, glob)):
            settled.append(Entry(path, names, passed_over=why))
        else:
            (inner if is_folder and not problem else settled).append(Entry(path, names, problem))
    return settled, inner


def _children(folder: AnyPath, beginning: str) -> list[tuple[AnyPath, bool, str]]:
    """Each one's path, whether it is a folder, and what is wrong with it as a link."""
    if isinstance(folder, S3Path):
        return [(path, not path.listed, "") for path in entries(folder, beginning) if path.key]
    os.lstat(f"{folder}/.")  # A folder may give its names, and yet refuse its files.
    with os.scandir(folder) as found:
        return [
            (path := folder / one.name, *_kind(one, path))
            for one in sorted(found, key=lambda one: (one.is_symlink(), one.name))
            if one.name.startswith(beginning)
        ]


def _kind(one: os.DirEntry[str], path: Path) -> tuple[bool, str]:
    if not one.is_symlink():
        return one.is_dir(), ""
    return os.path.isdir(path), _broken_link(path)  # noqa: PTH112 (it never raises)


def _why_not_entered(folder: AnyPath, glob: Glob) -> str:
    if folder.name in glob.parts:
        return ""
    return _system_folder(folder.name) or _HIDDEN * folder.name.startswith(".")


def _judged(entry: Entry, ours: OwnFiles, *, is_named: bool = False) -> Entry:
    """By its name where that tells, and otherwise by its first bytes."""
    path, name = entry.path, entry.path.name
    other = formats.other_kind(suffix := path.suffix.lower())
    if entry.passed_over or (entry.problem and not other):
        return entry
    if is_unfinished(name, formats.IMAGERY_SUFFIXES):
        return replace(entry, problem="is an unfinished upload: finish it, or remove it")
    if (absent := _ICLOUD.fullmatch(name)) and formats.is_imagery(Path(absent[1]).suffix):
        return replace(entry, problem="stands for an image in iCloud: download it")
    if name.startswith(".") and not is_named:
        return replace(entry, problem="", passed_over=_HIDDEN)
    if path in ours:
        return replace(entry, passed_over=OURS)
    if other:
        return replace(entry, problem="", passed_over=other)
    if formats.is_imagery(suffix):
        return replace(entry, problem=formats.why_unreadable(suffix))
    with suppress(OSError):
        start = read_range(path, 0, formats.SIGNATURE_BYTES) if _size(path) else b""
        if problem := formats.why_misnamed(start):
            return replace(entry, problem=problem)
        if formats.is_photo(start):
            return entry
    return entry if is_named else replace(entry, passed_over=NOT_AN_IMAGE)


def _size(path: AnyPath) -> int:
    return file.stat().st_size if (file := find(path)) else 0


def _settled(found: list[Entry]) -> Iterator[Entry]:
    """What cannot be read does no harm if its pictures are here in another form."""
    images = [entry.path for entry in found if not (entry.passed_over or entry.problem)]
    has_doubts = any(entry.problem for entry in found)
    twins = {_twin_key(path) for path in images} if has_doubts else set()
    listed = {entry.path for entry in found if entry.passed_over != UNMATCHED}
    for entry in found:
        if entry.problem and find(entry.path) and _twin_key(entry.path) in twins:
            yield replace(entry, problem="", passed_over=TWIN)
        elif entry.passed_over == formats.ARCHIVE and entry.path.suffix.lower() == ".zip":
            yield _judged_archive(entry, found)
        elif entry.passed_over != UNMATCHED or entry.path not in listed:
            listed.add(entry.path)
            yield entry


def _twin_key(path: AnyPath) -> tuple[str, str]:
    """Not the name alone, which every card of a camera uses again."""
    return _FORMAT_FOLDER.sub("", str(path.parent).casefold()), formats.picture_name(path.name)


def _judged_archive(entry: Entry, found: list[Entry]) -> Entry:
    try:
        start = max((size := _size(entry.path)) - _ZIP_LIST_BYTES, 0)
        end = read_range(entry.path, start, size - start) if size else b""
        members = zipfile.ZipFile(io.BytesIO(end)).infolist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return entry
    packed = {
        (path.name, member.file_size)
        for member in members
        if formats.is_imagery((path := PurePosixPath(member.filename)).suffix)
        and not any(part.startswith(".") or _system_folder(part) for part in path.parts)
    }
    names = {name for name, _ in packed}
    here = {(one.path.name, _size(one.path)) for one in found if one.path.name in names}
    if absent := packed - here:
        cure = f"such as {min(absent)[0]}: unpack it, or move it away"
        return replace(entry, passed_over="", problem=f"holds images that are not unpacked, {cure}")
    return replace(entry, passed_over=_UNPACKED) if packed else entry


def _as_text(entry: Entry) -> Entry:
    if (text := printable(str(entry.path))) == str(entry.path):
        return entry
    names = {key: printable(name) for key, name in entry.names.items()}
    if entry.passed_over:
        return Entry(Path(text), names, passed_over=f"{entry.passed_over}, and not named in UTF-8")
    return Entry(Path(text), names, NOT_UTF8)
