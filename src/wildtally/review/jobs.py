"""What the page is opened on: correcting, recounting and labelling are each a `Job`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFacts
from wildtally.imagery.masks import read_area
from wildtally.inference.peaks import Detections
from wildtally.review.clicks import ClickStore, Item, Verdict

NO_POINTS = Detections.joined([])


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Status:
    """The panel beside the image. All of it is shown as plain text."""

    figures: Sequence[Figure] = ()
    notes: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    """Its headings and then its rows. It is shown once there is no image to show."""
    is_busy: bool = False
    """Work is going on in the background."""
    is_finished: bool = False
    """The page then shows the figures in the place of an image."""


class Job(ABC):
    """A queue of items, and what becomes of the clicks on them.

    The page asks for `items`, `status` and `caption` every second, so they must be quick. It calls
    all methods on worker threads. A `WildtallyError` from any of them is shown to the person.
    """

    title: str
    instructions: str
    """A sentence or two."""
    clicks: ClickStore
    classes: tuple[str, ...] = ("",)
    orders: tuple[str, ...] = ()
    """The names of the orders that a person may choose from."""
    has_heat: bool = False
    """Whether its items may have a `heat_map`."""
    allows_unusable: bool = False
    follows_every_click: bool = False
    """`on_checked` is then also called for changes to ground that is not checked."""
    sequel_title: str = ""
    """If given, a finished job offers its `sequel` under this name."""

    @abstractmethod
    def items(self, order: str = "") -> Sequence[Item]:
        """The queue, with what is done. It may grow while the page is open."""

    @abstractmethod
    def status(self) -> Status: ...

    def proposals(self, item: Item) -> Detections:
        """The points that a person starts from. Their classes are positions in `classes`."""
        return NO_POINTS

    def are_doubtful(self, scores: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Which of the proposals with these scores are drawn as unsure."""
        return np.zeros(len(scores), bool)

    def counted_elsewhere(self, item: Item) -> Detections:
        """Animals that another image answers for. They are shown, and cannot be changed."""
        return NO_POINTS

    def area(self, item: Item, facts: ImageFacts) -> Any:
        """The ground to look at, as a shapely geometry in pixels. None is all of the item."""
        return read_area(item.files.mask, facts) if item.files.mask else None

    def flagged_regions(self, item: Item) -> Sequence[Window]:
        """Where the imagery is unlike the training's."""
        return ()

    def verdict(self, item: Item) -> Verdict:
        return self.clicks.verdict(item)

    def expects_clicks(self, item: Item) -> bool:
        """Whether checking it with no point is more likely a slip than a count of 0."""
        return False

    def caption(self, item: Item, order: str = "") -> str:
        """A few words beside the item's name."""
        return ""

    def heat_map(self, item: Item) -> str | None:
        """A picture or a raster of probabilities, of the same extent as the image."""
        return None

    def rank_squares(self, item: Item, squares: Sequence[Window], order: str) -> Sequence[Window]:
        """The order in which a large image's squares are offered."""
        return squares

    def on_checked(self, item: Item) -> None:  # noqa: B027 (a job may have nothing to do)
        """Called once it is saved that some of an item was checked, unchecked or changed since."""

    def sequel(self) -> "Job":
        raise NotImplementedError
