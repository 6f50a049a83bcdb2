"""Some of a count's images, for a person to look at."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

import pandas as pd

from wildtally.counting.folder import Counted
from wildtally.counting.uncertainty import read_uncertainty
from wildtally.errors import WildtallyError
from wildtally.storage.listing import resolve


@dataclass(frozen=True)
class Subset:
    """The parts add up, and share no image. With no part, it is every image."""

    names: Sequence[str] | None = None
    doubtful: int | None = None
    crowded: int | None = None
    random: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for part in ("doubtful", "crowded", "random"):
            if (number := getattr(self, part)) is not None and number < 1:
                raise WildtallyError(f"`{part}` must be at least 1, not {number}")
        if self.names is not None and not self.names:
            raise WildtallyError("the list of images is empty: name some, or leave it out")

    def of(self, counted: Counted) -> Counted:
        if not (self.names or self.doubtful or self.crowded or self.random):
            return counted
        paths = counted.images["image"]
        counts = pd.Series(counted.predicted[:, 0]).groupby(paths).sum()
        chosen = {path for name in self.names or () for path in _named(name, counts.index)}
        for number, ranked in self._queues(counted, counts):
            chosen |= set(islice((path for path in ranked.index if path not in chosen), number))
        is_chosen = paths.isin(chosen).to_numpy()
        images = counted.images[is_chosen].reset_index(drop=True)
        return replace(counted, images=images, predicted=counted.predicted[is_chosen])

    def _queues(self, counted: Counted, counts: pd.Series) -> Iterator[tuple[int, pd.Series]]:
        # First, so that it is a fair sample and not what the others have left.
        if self.random:
            yield self.random, counts.sample(frac=1, random_state=self.seed % 2**32)
        if self.doubtful:
            doubts = read_uncertainty(counted.folder).reindex(counts.index)
            yield self.doubtful, doubts.sort_values(ascending=False, kind="stable")
        if self.crowded:
            yield self.crowded, counts.sort_values(ascending=False, kind="stable")


def _named(name: str, paths: pd.Index) -> list[str]:
    """By the path from here, else by how it ends, which may be a glob or a folder."""
    if (whole := resolve(name, Path.cwd())) in paths:
        return [whole]
    found = [path for path in paths if path.endswith(f"/{name}") or path.startswith(f"{whole}/")]
    found = found or [p for p in paths if fnmatchcase(p, whole) or fnmatchcase(p, f"*/{name}")]
    if not found:
        raise WildtallyError(f"no image called {name} was counted. One that was is {paths[0]}")
    return found
