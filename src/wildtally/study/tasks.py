"""What each task asks of a study, of its labels and of a recount.

Code outside `wildtally.tasks` asks these rules, and never tests a task's name.
"""

from dataclasses import dataclass
from typing import Literal

TaskName = Literal["regression", "detection"]
NetworkName = Literal["summed_map", "pooled", "light_unet", "fast_unet", "token_head", "vgg_unet"]
LossName = Literal["scaled_huber", "huber", "mse", "focal"]


@dataclass(frozen=True)
class TaskRules:
    name: TaskName
    networks: tuple[NetworkName, ...]
    losses: tuple[LossName, ...]
    finds_points: bool
    """Its models give a point for each animal, so its labels and recounts must be points too."""
    recount_request: str
    """What a person is asked to do with some {images} and their {sheet}."""

    def check(
        self, *, network: str, loss: str, has_point_labels: bool, splits_blocks: bool
    ) -> None:
        """Raise ValueError if a study's settings do not suit the task."""
        if self.finds_points and not has_point_labels:
            raise ValueError(
                f"{self.name} needs `labels` and a `match_radius`, such as '20 px'. With no labels "
                "yet, run `wildtally label`"
            )
        if splits_blocks and not self.finds_points:
            raise ValueError("`split.blocks` is for detection: a count belongs to a whole image")
        for key, value, choices in [
            ("model.network", network, self.networks),
            ("training.loss", loss, self.losses),
        ]:
            if value not in choices:
                raise ValueError(f"for {self.name}, {key} must be {' or '.join(choices)}")

    def can_learn_from(self, *, count: float, points: int) -> bool:
        """Whether a recount is a label. A count alone does not say where the animals are.

        >>> [task.can_learn_from(count=3, points=0) for task in (REGRESSION, DETECTION)]
        [True, False]
        >>> DETECTION.can_learn_from(count=0, points=0)
        True
        """
        return not self.finds_points or points == count


REGRESSION = TaskRules(
    "regression",
    networks=("summed_map", "pooled"),
    losses=("scaled_huber", "huber", "mse"),
    finds_points=False,
    recount_request="Recount {images}: fill in count, or put x under unusable.",
)
DETECTION = TaskRules(
    "detection",
    networks=("light_unet", "fast_unet", "token_head", "vgg_unet"),
    losses=("focal",),
    finds_points=True,
    recount_request="Mark every animal on {images}, and save the points beside {sheet}. In that "
    "sheet, give an empty image a count of 0, and put x under unusable where it cannot be marked.",
)
TASK_RULES: dict[str, TaskRules] = {rules.name: rules for rules in (REGRESSION, DETECTION)}
