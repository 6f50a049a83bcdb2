"""What is asked of an image's files. For those in S3 the answer is remembered, to save a fetch."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from wildtally.imagery.files import with_companions
from wildtally.storage.digests import DigestMemo, digest_of
from wildtally.storage.listing import is_file
from wildtally.storage.paths import as_path, in_s3
from wildtally.versions import DATA_VERSION

T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


@dataclass(frozen=True)
class Question(Generic[T]):
    """`work` reads the image at `paths`, and depends on only that, `topic` and `given`.

    One answer is kept for each topic.
    """

    paths: Sequence[str]
    topic: object
    work: Callable[[], T]
    answer_type: type[T]
    given: object = None

    @property
    def is_remote(self) -> bool:
        return any(map(in_s3, self.paths))

    def to_fetch(self, memo: DigestMemo) -> Sequence[str]:
        if not (self.is_remote and all(map(is_file, self.paths))):
            return ()
        return () if memo.recall(**self._key()) else self.paths

    def answer(self, memo: DigestMemo) -> T:
        if not self.is_remote:
            return self.work()
        adapter: TypeAdapter[T] = _adapter(self.answer_type)
        text = memo.digest(compute=lambda: adapter.dump_json(self.work()).decode(), **self._key())
        return adapter.validate_json(text)

    def _key(self) -> dict[str, Any]:
        return {
            "paths": [str(file) for path in self.paths for file in with_companions(as_path(path))],
            "settings": self.topic,
            "version": digest_of(self.given, DATA_VERSION),
        }
