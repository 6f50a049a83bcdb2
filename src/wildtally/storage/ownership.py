"""Results in a folder that people also use. A command replaces only the files that it wrote and
that nobody has changed since.

The folder's manifest lists each output's files with their digests. So the judgement is by
content, and holds wherever the folder is copied.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.storage.files import copy_file, read_json, remove, write_text
from wildtally.storage.formats import require_known
from wildtally.storage.leases import LEASES, Confirm, folder_lease
from wildtally.storage.paths import AnyPath, Stat, files_at, path_in
from wildtally.storage.threads import map_ahead
from wildtally.storage.transfers import for_each, move_file, on_disk

MANIFEST = ".wildtally-files"
_FORMAT = 1
_CURE = "move or delete it, or choose another folder for the results"
# As a rule this is an object's ETag, so that a listing shows that nothing in S3 has changed.
_md5 = partial(hashlib.md5, usedforsecurity=False)

Recogniser = Callable[[AnyPath], Collection[str]]
Manifest = dict[str, dict[str, list[str]]]
"""For each output and each of its files, the digests of what we may have left there."""


@dataclass(frozen=True)
class Output:
    """Files that are replaced together."""

    name: str
    """Its key in the manifest. It also completes the words "is not from an earlier"."""
    claims: Collection[str] = ()
    """The files and folders that it may write, and that readers would take for its own."""
    last: tuple[str, ...] = ()
    """These files go after the rest, in this order, and so mark the output as whole."""
    unfinished: str | None = None
    """What the very last file holds meanwhile, where a mix of old and new would mislead."""
    recognise: Recogniser = lambda _: ()
    """Globs for its files in a folder whose manifest lacks it, as an earlier release left them.

    Nothing shows that those are unchanged, so they are copied before they are replaced.
    """


@contextmanager
def publishing(folder: AnyPath, output: Output) -> Iterator[Path]:
    """Give a folder to write in, whose files take the place of the output's earlier ones."""
    require_replaceable(folder, output)
    with folder_lease(folder) as confirm, drafting(folder / output.name) as draft:
        yield draft
        publish(draft, folder, output, confirm)


@contextmanager
def drafting(target: AnyPath) -> Iterator[Path]:
    """An empty folder on a disk, beside `target` if that is on one. Hold a lease on `target`."""
    near, prefix = None, f".partial-{target.name}-"
    if isinstance(target, Path):
        (near := target.parent).mkdir(parents=True, exist_ok=True)
        # Under the lease, a draft can only be what a killed process left behind.
        for abandoned in [path for path in near.iterdir() if path.name.startswith(prefix)]:
            remove(abandoned)
    with TemporaryDirectory(dir=near, prefix=prefix) as scratch:
        yield Path(scratch)


def require_replaceable(folder: AnyPath, *outputs: Output) -> None:
    """Refuse before the work what would be refused after it. It needs no lease."""
    found = _Folder.read(folder)
    try:
        for output in outputs:
            found.replaceable(output)
    except (WildtallyError, FileNotFoundError):
        # Otherwise another run is publishing, and the look after the work will decide.
        if _read_manifest(folder) == found.manifest:
            raise


def publish(draft: Path, folder: AnyPath, output: Output, confirm: Confirm) -> None:
    """Move the draft's files in, and remove the output's others. The caller holds a lease."""
    found = _Folder.read(folder)
    drafted = _drafted(draft)
    new = dict(zip(drafted, map_ahead(_digest, drafted.values()), strict=True))
    old = found.replaceable(output, adding=new)
    confirm()
    if old and output.name not in found.manifest:
        copies = (folder / f".earlier-{number}" for number in count(1))
        kept = next(
            copy for copy in copies if old.keys().isdisjoint(_by_name(copy, files_at(copy)))
        )
        for_each(lambda name: copy_file(folder / name, kept / name), old)
        note(f"Earlier results that may have been edited are replaced, and a copy is in {kept}")

    # Both versions are listed first, so that the next run knows whatever a cut leaves.
    listed = {name: [one[name] for one in (old, new) if name in one] for name in old | new}
    if output.unfinished is not None:
        listed[output.last[-1]].append(_md5(output.unfinished.encode()).hexdigest())
    _write_manifest(folder, found.manifest | {output.name: listed})
    if output.unfinished is not None:
        write_text(folder / output.last[-1], output.unfinished)
    for_each(lambda name: move_file(draft / name, folder / name), new.keys() - output.last)
    for_each(lambda name: (folder / name).unlink(missing_ok=True), old.keys() - new)
    for name in output.last:
        move_file(draft / name, folder / name)
    _remove_emptied(folder, old.keys() - new)


def record(
    folder: AnyPath, output: Output, *, added: Collection[str] = (), dropped: Collection[str] = ()
) -> None:
    """For an output that grows file by file. A dropped file stays if someone has changed it."""
    if not (added or dropped):
        return
    manifest = _read_manifest(folder)
    listed = manifest.setdefault(output.name, {})
    digests = map_ahead(lambda name: [_digest(folder / name)], added)
    listed.update(zip(added, digests, strict=True))
    for name in dropped:
        with suppress(FileNotFoundError):
            if _digest(folder / name, known := listed.pop(name, [])) in known:
                (folder / name).unlink()
    _write_manifest(folder, manifest)


def amend(folder: AnyPath, name: str, change: Callable[[str], str]) -> None:
    """Rewrite one text file of an output, unless someone has changed it. Hold a lease."""
    manifest, file = _read_manifest(folder), folder / name
    listings = [files[name] for files in manifest.values() if name in files]
    if not file.is_file() or any(_digest(file, known) not in known for known in listings):
        return
    if (new := change(old := file.read_bytes().decode())) == old:
        return
    for known in listings:
        known[:] = [_md5(text.encode()).hexdigest() for text in (old, new)]
    if listings:
        _write_manifest(folder, manifest)
    write_text(file, new)


def is_as_written(file: AnyPath) -> bool:
    """Whether it is one of an output's files, which nobody has changed."""
    outputs = _read_manifest(file.parent).values()
    known = [digest for files in outputs for digest in files.get(file.name, ())]
    return bool(known) and _digest(file, known) in known


def marked_by(name: str, keys: Set[str], globs: Collection[str]) -> Recogniser:
    """An `Output.recognise` for folders in which a JSON file of that name has those keys."""

    def recognise(folder: AnyPath) -> Collection[str]:
        with suppress(OSError, ValueError, TypeError):
            return globs if dict(read_json(folder / name)).keys() >= keys else ()
        return ()

    return recognise


def is_bookkeeping(path: AnyPath) -> bool:
    """Whether it is what publishing itself leaves in a folder."""
    return path.name.startswith((MANIFEST, LEASES, ".partial-", ".earlier-"))


@dataclass(frozen=True)
class _Folder:
    path: AnyPath
    manifest: Manifest
    entries: list[AnyPath]

    @classmethod
    def read(cls, path: AnyPath) -> Self:
        entries = list[AnyPath](path.glob("*"))
        return cls(path, _read_manifest(path) if path / MANIFEST in entries else {}, entries)

    def replaceable(self, output: Output, adding: Collection[str] = ()) -> dict[str, str]:
        """The digests of the output's files. Raises if anything of someone's is in the way."""
        listed = self.manifest.get(output.name, {})
        claims = {name.partition("/")[0] for name in (*output.claims, *listed, *adding)}
        claimed = (entry for entry in self.entries if entry.name in claims)
        files = _by_name(self.path, [file for entry in claimed for file in files_at(entry)])
        ours = (
            files.keys() & listed if output.name in self.manifest else self._unlisted(output, files)
        )
        is_our_folder = bool(ours) or output.name in self.manifest
        for name in sorted(files.keys() - ours):
            # Notes and sidecars may lie in a subfolder of ours, and stay there.
            if name in claims or name in adding or not is_our_folder:
                raise WildtallyError(
                    f"{files[name]} is not from an earlier {output.name}, and would be "
                    f"overwritten: {_CURE}"
                )
        digests = {name: _digest(files[name], listed.get(name, ())) for name in sorted(ours)}
        for name, digest in digests.items():
            if listed and digest not in listed[name]:
                raise changed_error(files[name])
        return digests

    def _unlisted(self, output: Output, files: Collection[str]) -> set[str]:
        names = set(files).difference(*self.manifest.values())
        globs = output.recognise(self.path) if names else ()
        return {name for name in names if any(fnmatchcase(name, glob) for glob in globs)}


def changed_error(file: AnyPath) -> WildtallyError:
    return WildtallyError(
        f"{file} has changed since wildtally wrote it, and may hold corrections: {_CURE}"
    )


def _by_name(folder: AnyPath, files: list[AnyPath]) -> dict[str, AnyPath]:
    return {str(path_in(folder, file)): file for file in files}


def _drafted(draft: Path) -> Mapping[str, AnyPath]:
    entries = (entry for entry in draft.iterdir() if not is_bookkeeping(entry))
    return _by_name(draft, [file for entry in entries for file in files_at(entry)])


def _digest(file: AnyPath, likely: Collection[str] = ()) -> str:
    if likely and isinstance(stat := file.stat(), Stat) and stat.etag.strip('"') in likely:
        return stat.etag.strip('"')
    with on_disk(file) as copy, copy.open("rb") as content:
        return hashlib.file_digest(content, _md5).hexdigest()


def _read_manifest(folder: AnyPath) -> Manifest:
    """One that is damaged is as good as none, which costs no file."""
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        stored = read_json(folder / MANIFEST)
        require_known(folder / MANIFEST, stored["format"], _FORMAT)
        return {name: dict(files) for name, files in dict(stored["outputs"]).items()}
    return {}


def _write_manifest(folder: AnyPath, manifest: Manifest) -> None:
    write_text(
        folder / MANIFEST, json.dumps({"format": _FORMAT, "outputs": manifest}, sort_keys=True)
    )


def _remove_emptied(folder: AnyPath, removed: Collection[str]) -> None:
    inner = {str(parent) for name in removed for parent in Path(name).parents[:-1]}
    for name in sorted(inner, reverse=True):
        with suppress(OSError):
            (folder / name).rmdir()
