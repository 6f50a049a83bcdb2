"""Filling a folder that may also hold people's files. Nothing in it is deleted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from wildtally.storage.files import remove
from wildtally.storage.places import Place, S3Path
from wildtally.storage.transfers import for_each


@contextmanager
def drafting(target: Place) -> Iterator[Path]:
    """An empty folder on a disk, beside `target` if that is on one. Hold a lease on `target`."""
    near, prefix = None, f".partial-{target.name}-"
    if isinstance(target, Path):
        (near := target.parent).mkdir(parents=True, exist_ok=True)
        # Under the lease, a draft can only be what a killed process left behind.
        for abandoned in [path for path in near.iterdir() if path.name.startswith(prefix)]:
            remove(abandoned)
    with TemporaryDirectory(dir=near, prefix=prefix) as scratch:
        yield Path(scratch)


def move_into(folder: Place, draft: Path, *, last: Sequence[str]) -> None:
    """The files called `last` go after the rest, in that order, and so mark the folder as whole."""

    def move(name: Path) -> None:
        if isinstance(target := folder / name, S3Path):
            target.upload(draft / name)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(target)

    markers = list(map(Path, last))
    names = [path.relative_to(draft) for path in draft.rglob("*") if path.is_file()]
    for_each(move, [name for name in names if name not in markers])
    for name in markers:
        move(name)
