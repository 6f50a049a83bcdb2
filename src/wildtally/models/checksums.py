"""The digests of a bundle's files, in the form that `sha256sum --check` reads."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from wildtally.errors import WildtallyError
from wildtally.storage.files import write_text
from wildtally.storage.threads import map_ahead

CHECKSUMS = "SHA256SUMS"
_LINE = re.compile(r"([0-9a-f]{64}) [ *]([\w.-]+)")


def write_checksums(folder: Path, files: Iterable[Path]) -> None:
    write_text(folder / CHECKSUMS, "".join(f"{_sha256(file)}  {file.name}\n" for file in files))


def verified_digests(folder: Path) -> dict[str, str]:
    """By name, for the files that are listed. Bundles from earlier releases list none."""
    if not (folder / CHECKSUMS).is_file():
        return {}
    lines = (folder / CHECKSUMS).read_text("ascii", "replace").strip().splitlines()
    listed = {found[2]: found[1] for line in lines if (found := _LINE.fullmatch(line))}
    if len(listed) < len(lines):
        raise WildtallyError(f"{folder / CHECKSUMS} is damaged: fetch the model again")
    if missing := [name for name in listed if not (folder / name).is_file()]:
        raise WildtallyError(f"{folder} has lost its {missing[0]}: fetch the model again")
    for name, digest in zip(listed, map_ahead(_sha256, map(folder.joinpath, listed)), strict=True):
        if digest != listed[name]:
            raise WildtallyError(
                f"{folder / name} is damaged, or has changed since training: fetch the model "
                f"again. If you meant to change it, delete its line in {CHECKSUMS}"
            )
    return listed


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
