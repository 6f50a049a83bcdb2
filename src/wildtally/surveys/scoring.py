"""Scores anyone's counts or points against the truth."""

from dataclasses import replace

import numpy as np
import pandas as pd

from wildtally import progress
from wildtally.errors import WildtallyError
from wildtally.evaluation.counts import count_metrics
from wildtally.evaluation.points import point_metrics
from wildtally.labels.comparing import AXES, comparable
from wildtally.labels.formats import read_marks
from wildtally.labels.image_names import OtherImagesError, image_keys
from wildtally.labels.marks import Marks
from wildtally.labels.matching import hits_by_score
from wildtally.storage.listings import forget
from wildtally.storage.places import Place, place
from wildtally.storage.results import COUNTS
from wildtally.study.distance import Distance
from wildtally.surveys.count_tables import Counts, count_marks, read_counts


def score(
    truth: str | Place,
    predicted: str | Place,
    *,
    radius: str | None = None,
    truth_column: str | None = None,
    predicted_column: str | None = None,
) -> dict[str, float]:
    """Compare counts image by image, and with a `radius` also points one to one.

    Without a `score` column all predictions are equally sure, and `ap` is precision × recall.
    """
    forget()
    if radius is None:
        return _score_counts(
            read_counts(place(truth), "truth", truth_column),
            read_counts(place(predicted), "predicted", predicted_column),
        )
    if truth_column or predicted_column:
        raise WildtallyError("a radius compares points, and a column counts: give only one of them")
    return _score_points(
        read_marks(place(truth)), read_marks(place(predicted)), Distance.parse(radius)
    )


def _score_counts(truth: Counts, predicted: Counts) -> dict[str, float]:
    sides = [truth, _with_empty_images(predicted)]
    if any((side.rows["image"] == "").any() for side in sides):
        return _score_totals(truth, sides[1], "a file does not name its images")
    try:
        keys = image_keys([(side.path, side.rows["image"]) for side in sides])
    except OtherImagesError:
        if not (truth.on_map and predicted.on_map):
            raise
        return _score_totals(truth, sides[1], "the files name different images")

    true, guess = (s.rows["count"].groupby(key).max() for s, key in zip(sides, keys, strict=True))
    true = true.dropna()
    if truth.from_points and predicted.from_points:
        unlabelled = guess.index[guess > 0].difference(true.index)
        _note(unlabelled, f"not in {truth.path}, and taken to hold no animals")
        true = true.reindex(true.index.union(unlabelled), fill_value=0)
    else:
        _note(guess.index.difference(true.index), f"without a count in {truth.path}, and left out")
    if sides[1].from_points:
        _note(true.index.difference(guess.index), f"not in {predicted.path}: no detections there")
    guess = guess.reindex(true.index, fill_value=0 if sides[1].from_points else np.nan)
    _require_counts(truth, sides[1], guess)
    if true.empty and not truth.from_points:
        raise WildtallyError(f"{truth.path} holds no count to score against")
    return count_metrics(true, guess)


def _score_totals(truth: Counts, predicted: Counts, reason: str) -> dict[str, float]:
    _require_counts(truth, predicted, predicted.rows.set_index("image")["count"])
    progress.note(f"{reason}, so only the totals are compared")
    return count_metrics(*([side.rows["count"].sum()] for side in (truth, predicted)))


def _with_empty_images(predicted: Counts) -> Counts:
    """Detections leave out empty and failed images alike. The counts beside them say which."""
    beside = predicted.path.with_name(COUNTS)
    if not (predicted.from_points and predicted.path.stem == "detections" and beside.is_file()):
        return predicted
    if (predicted.rows["image"] == "").any():
        return predicted
    surveyed = read_counts(beside, "predicted").rows
    rows = pd.concat([predicted.rows, surveyed.assign(count=surveyed["count"] * 0)])
    return replace(predicted, rows=rows.groupby("image", as_index=False).max(), from_points=False)


def _score_points(truth: Marks, predicted: Marks, radius: Distance) -> dict[str, float]:
    animals, detections = (f.dropna(subset="x") for f in comparable([truth, predicted], radius))
    unscored = detections["score"].isna()
    if unscored.any() and not unscored.all():
        row = detections["row"][unscored].iloc[0]
        raise WildtallyError(f"{predicted.path}, row {row}: the score is missing")
    scores = detections["score"].fillna(1.0).to_numpy()
    hits = hits_by_score(
        animals[AXES].to_numpy(float), detections[AXES].to_numpy(float), scores, radius.value
    )
    return {
        **_score_counts(count_marks(truth), count_marks(predicted)),
        **point_metrics(hits, scores, len(animals), threshold=-np.inf),
    }


def _require_counts(truth: Counts, predicted: Counts, guess: pd.Series) -> None:
    if len(missing := guess.index[guess.isna()]):
        raise WildtallyError(
            f"{predicted.path} has no result for {len(missing)} of the images, such as "
            f"{missing[0]}. A failed or missing image is not a count of zero: count it again, "
            f"or take it out of {truth.path}"
        )


def _note(images: pd.Index, text: str) -> None:
    if len(images):
        progress.note(f"{len(images)} of the images, such as {images[0]}, are {text}")
