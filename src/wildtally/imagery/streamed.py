"""A raster in S3, read by window through whatever outages."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from wildtally.errors import ImageError, StoreError
from wildtally.imagery import gdal, vsis3
from wildtally.storage.outages import outlasting
from wildtally.storage.places import Place, S3Path

_PROBE_BYTES = 2**16

T = TypeVar("T")


class _DoubtError(Exception):
    pass


class Streamed(gdal.Source):
    """To GDAL a lost request looks like a damaged file, or like the absence of a mask or sidecar.

    So a complaint counts only if a fresh start, made while S3 answers, brings the very same one.
    """

    def __init__(
        self,
        path: Place,
        locate: Callable[[ExitStack], Path | str],
        drivers: Sequence[str],
        objects: Sequence[S3Path],
    ) -> None:
        """`locate` gives GDAL's name for it, anew for each start."""
        super().__init__(path, "", drivers)
        self._locate, self._held = locate, ExitStack()
        self._probed, self._endings = objects[0], vsis3.readable_endings(objects)
        self._harmless: set[str] = set()

    def use(self, work: Callable[[Any], T]) -> T:
        try:
            with self._lock:
                return outlasting("S3", lambda: self._confirmed(work), _is_doubt)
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
            self._start_afresh()
            outcome, complaints = self._attempt(work)
            is_lost = any(map(vsis3.tells_of_lost_request, complaints))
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
        with vsis3.reaching(self._probed.bucket, self._endings) as heard:
            try:
                return super().use(work), heard - self._harmless
            except ImageError as error:
                error.args = (vsis3.without_scratch(str(error)),)
                return error, (heard - self._harmless) | {str(error)}

    def _start_afresh(self) -> None:
        """Drop what GDAL has read, and wait until S3 answers or says why it will not."""
        self.close()
        self._dataset, self._name = None, ""
        try:
            if self._probed.stat().st_size:
                self._probed.read_range(0, _PROBE_BYTES)
        except FileNotFoundError:
            raise ImageError(f"{self._probed} was removed while it was read") from None


def _is_doubt(error: BaseException) -> bool:
    return isinstance(error, _DoubtError)
