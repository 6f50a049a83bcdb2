"""What the page tells a person who is labelling."""

import math
import shlex
from collections.abc import Mapping, Sequence

from wildtally.labelling.curve import Score
from wildtally.reports.page import counted
from wildtally.review.jobs import Figure, Status
from wildtally.storage.paths import AnyPath

INSTRUCTIONS = (
    "Give every animal one point, and remove any that is wrong. Then mark the image as checked, "
    "also if it is empty."
)
PURPOSES = {"train": "training", "val": "validation", "test": "test"}


def describe(
    counts: Mapping[str, Sequence[int]],
    score: Score | None,
    *,
    study_file: AnyPath,
    has_model: bool,
    doing: str,
    failure: str,
    is_finished: bool,
) -> Status:
    """`counts` are those of the checked images, by split."""
    images, animals = sum(map(len, counts.values())), sum(map(sum, counts.values()))
    shares = ", ".join(f"{len(counts[split]):,} {name}" for split, name in PURPOSES.items())
    figures = [
        Figure("Labelled", f"{counted(images, 'image')}, {counted(animals, 'animal')}", shares)
    ]
    notes = [f"{doing}…"] * bool(doing) + [f"The work in the background failed: {failure}"] * bool(
        failure
    )
    if score:
        low, high = score.interval
        limits = "" if math.isnan(low) else f"{low:.2f} to {high:.2f}, "
        basis = f"{limits}on {counted(score.crops, 'validation image')} that it has not trained on"
        figures += [
            Figure("F1 of the quick model", f"{score.f1:.2f}", basis),
            Figure(
                "Its total",
                f"{score.total_bias:+.0%}",
                f"against the {score.animals:,} animals there",
            ),
        ]
    elif has_model:
        notes.append("The validation images hold too few animals yet to say how good the model is.")
    else:
        notes.append("After the first handful of images, a quick model starts to propose points.")
    if has_model:
        notes.append("Validation and test images are drawn at random, and come with no proposals.")
    train = f"run: wildtally train {shlex.quote(str(study_file))}"
    if is_finished:
        notes.append(f"There is nothing more to label. Stop the page, and {train}")
    elif score and score.flat_since:
        notes.append(
            f"More labels have stopped helping: the quick model was as good with "
            f"{score.flat_since:,} training images. Stop the page, and {train}"
        )
    elif has_model:
        notes.append(f"You can stop at any time, and {train}")
    return Status(figures, notes, is_busy=bool(doing), is_finished=is_finished)
