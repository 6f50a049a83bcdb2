"""Signs that two scenes of the same ground were taken on different visits."""

import re
from collections.abc import Callable
from functools import cache
from itertools import takewhile
from pathlib import PurePosixPath

from wildtally.imagery.location import dates_in, tagged_dates

_YEAR = re.compile(r"(?<![\d.])(?:19[89]\d|20[0-3]\d)(?:[-_]\d\d)?(?!\d)")
_SEASON = re.compile(
    r"(?<![a-z])(?:spring|summer|autumn|fall|winter|january|february|march|april|may|june|july"
    r"|august|september|october|november|december|(?:season|visit|survey|year)[-_ ]?(?:\d+|[a-z]))"
    r"(?![a-z\d])"
)


class Visits:
    """Compares scenes by their tags and their paths. A file's tags are read once."""

    def __init__(self) -> None:
        self._tagged = cache(tagged_dates)

    def difference(self, one: str, other: str, *, in_one_season: bool) -> str:
        """What sets them apart, such as "2023 and 2024", or blank.

        Within a season that the user has named, only days do.
        """
        if one == other:
            return ""
        paths = [PurePosixPath(path.lower()).parts for path in (one, other)]
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*paths, strict=False))))
        names = ["/".join(parts[shared:]) for parts in paths]
        readers: list[Callable[[str], set[str]]] = [dates_in]
        if not in_one_season:
            readers += [_years_in, lambda name: set(_SEASON.findall(name))]
        clues = [[self._tagged(path) for path in (one, other)]]
        clues += [[read(name) for name in names] for read in readers]
        for ours, theirs in clues:
            if ours and theirs and not ours & theirs:
                return f"{min(ours)} and {min(theirs)}"
        return ""


def _years_in(name: str) -> set[str]:
    """
    >>> _years_in("2023-24/tile_2048_512.tif")
    {'2023-24'}
    """
    folders, _, file = name.rpartition("/")
    # In a file's name, what follows a year is as likely the number of a tile.
    return {*_YEAR.findall(folders), *(year[:4] for year in _YEAR.findall(file))}
