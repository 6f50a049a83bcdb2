"""The length of an animal, which no label says. It sets the match radius and the size of crops."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wildtally.datasets.ground_truth import known
from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFiles
from wildtally.labelling.folder import LabelFolder
from wildtally.labelling.pool import Survey
from wildtally.review.clicks import ClickStore, Item
from wildtally.review.jobs import Figure, Job, Status
from wildtally.study.base import Distance
from wildtally.study.settings import Study

_MOST_IMAGES = 500
# A click is no more exact than this.
_LEAST_RADIUS_PX = 3


@dataclass(frozen=True)
class Measurement:
    length_px: float
    radius: Distance
    place: tuple[str, float, float]
    """The picture, and where the animal is on it."""


class Measuring(Job):
    title = "How long is an animal?"
    instructions = (
        "Click both ends of one typical animal, and mark the image as checked. If it shows none, "
        "go on to the next."
    )
    sequel_title = "Start labelling"

    def __init__(
        self,
        study: Study,
        survey: Survey,
        folder: LabelFolder,
        observer: str | None,
        then: Callable[[Measurement], Job],
    ) -> None:
        self.clicks, self._then = ClickStore(folder.path / "length", observer), then
        self._has_scale = bool(survey.images["resolution_m"].notna().all())
        images = survey.images[survey.images["is_free"]].head(_MOST_IMAGES)
        self._images = {
            Item(
                ImageFiles(row.image, row.pan or None), folder.name_of(row.image), None, study.bands
            ): row
            for row in images.itertuples()
        }

    def items(self, order: str = "") -> Sequence[Item]:
        return list(self._images)

    def measurement(self) -> Measurement | None:
        for item, image in self._images.items():
            if len(ends := self.clicks.points(item)) == 2:
                (x, y, _), (other_x, other_y, _) = ends
                length_px = math.hypot(other_x - x, other_y - y)
                radius_px = max(_LEAST_RADIUS_PX, length_px / 2)
                resolution_m = known(image.resolution_m) if self._has_scale else None
                size = float(f"{radius_px * (resolution_m or 1):.2g}")
                middle = image.picture, (x + other_x) / 2, (y + other_y) / 2
                return Measurement(length_px, Distance(size, "m" if resolution_m else "px"), middle)
        return None

    def status(self) -> Status:
        if found := self.measurement():
            basis = "A detection this close to a label will count as the same animal"
            figures = [
                Figure("Length", f"{found.length_px:.0f} px"),
                Figure("Match radius", str(found.radius), basis),
            ]
            return Status(figures, is_finished=True)
        wrong = (item.name for item in self._images if self.clicks.points(item))
        return Status(notes=[f"{name} needs just two points, one at each end." for name in wrong])

    def sequel(self) -> Job:
        if not (found := self.measurement()):
            raise WildtallyError("first click both ends of an animal")
        return self._then(found)
