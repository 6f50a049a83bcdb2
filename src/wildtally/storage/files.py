"""Reading files, and writing files and folders so that they appear whole or not at all."""

import io
import json
import math
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wildtally.errors import WildtallyError
from wildtally.storage.paths import AnyPath, S3Path
from wildtally.storage.transfers import for_each, on_disk, upload

MAX_TEXT_BYTES = 256 * 2**20


@contextmanager
def whole(target: AnyPath) -> Iterator[Path]:
    """Give a path to write a file or a folder at, which becomes `target` if all goes well.

    A folder must be a new one of our own. For results, see `ownership.publishing`.
    """
    if isinstance(target, S3Path):
        with TemporaryDirectory() as scratch:
            yield (draft := Path(scratch, target.name))
            upload(draft, target)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield draft
        draft.replace(target)
    finally:
        remove(draft)


def copy_file(source: AnyPath, target: AnyPath) -> None:
    with on_disk(source) as file, whole(target) as draft:
        shutil.copyfile(file, draft)


def remove(path: AnyPath) -> None:
    if isinstance(path, S3Path):
        for_each(S3Path.unlink, [path] if path.listed else list(path.files()) or [path])
    elif path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def read_bytes(path: AnyPath, *, limit_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """All of a file that a user wrote."""
    try:
        if path.stat().st_size > limit_bytes:
            raise WildtallyError(f"{path} is larger than the limit of {limit_bytes >> 20} MiB")
        content = path.read_bytes()
    except OSError as error:
        raise WildtallyError(f"cannot read {path}: {error.strerror}") from None
    if not content or content.isspace():
        raise WildtallyError(f"{path} is empty")
    return content


def read_text(path: AnyPath, *, limit_bytes: int = MAX_TEXT_BYTES) -> str:
    content = read_bytes(path, limit_bytes=limit_bytes)
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    raise WildtallyError(
        f"{path} is not UTF-8 text, or holds NUL bytes: save it as UTF-8 (in Excel, 'CSV UTF-8')"
    )


def write_text(target: AnyPath, text: str) -> None:
    with whole(target) as draft:
        draft.write_text(text, encoding="utf-8")


def to_json(value: object) -> str:
    """Strict JSON, in which a figure that is not defined is null.

    >>> to_json(float("nan"))
    'null'
    """
    return json.dumps(_defined(value), indent=2, ensure_ascii=False)


def write_json(target: AnyPath, value: object) -> None:
    write_text(target, to_json(value) + "\n")


def read_json(path: AnyPath) -> Any:
    return json.loads(path.read_bytes())


def _defined(value: object) -> object:
    if isinstance(value, dict):
        return {key: _defined(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_defined(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
