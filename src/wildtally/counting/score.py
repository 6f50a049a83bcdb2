"""Scores anyone's counts or points against the truth."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from wildtally import progress
from wildtally.arguments import public
from wildtally.counting.folder import COUNTS
from wildtally.datasets.catalog import UNVERIFIED
from wildtally.errors import WildtallyError
from wildtally.evaluation.metrics import count_metrics, point_metrics
from wildtally.labels.alignment import AXES, OtherImagesError, comparable, countable, image_keys
from wildtally.labels.marks import TEXT_COLUMNS, where
from wildtally.labels.matching import hits_by_score
from wildtally.labels.readers import is_table
from wildtally.labels.readers.tables import POSITIONS, holds_marks, retinanet_header
from wildtally.labels.sources import LabelSet, given_sources, is_one_file, read_sources
from wildtally.results import Scores
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.tables import Table, column_name, first_row, read_table
from wildtally.study.base import Distance
from wildtally.study.inputs import as_file
from wildtally.study.settings import LabelSource

Side = Literal["truth", "predicted"]

# The first word of the count column's name, the most telling first.
_COUNT_NAMES = {
    "truth": ("truth", "true", "count", "label"),
    "predicted": ("predicted", "prediction", "predictions", "count", "label"),
}


@dataclass(frozen=True)
class Counts:
    path: AnyPath
    rows: pd.DataFrame
    """image, and a count that is NaN where it is blank, unverified or failed."""
    from_points: bool
    """If so, an image with no animals may have no row."""
    on_map: bool = False


def read_counts(
    source: LabelSource, side: Side, column: str | None = None, offers: Mapping[str, Any] = {}
) -> Counts:
    """A table of counts, or labels of points or boxes, whose rows are counted."""
    path, said = as_path(source.path), {**offers, **source.model_dump(exclude_defaults=True)}

    def are_marks(names: Container[str]) -> bool:
        return holds_marks(names) and column is None and "count" not in names

    # Most tables show it by their first row, and need not be read twice.
    if (
        not (is_one_file(source) and is_table(path))
        or are_marks([column_name(cell) for cell in first_row(path)])
        or retinanet_header(path)
    ):
        return count_marks(countable(read_sources([source], offers)))
    chosen = f"{side}_column"
    expected = (*TEXT_COLUMNS["image"], *POSITIONS, *_COUNT_NAMES[side], chosen)
    renames = {theirs: ours for ours, theirs in said.get("columns", {}).items()}
    renames |= {column: chosen} if column else {}
    table = read_table(path, expected=expected, header=said.get("header"), renames=renames)
    if column and chosen not in table.rows:
        table.require(column)
    if are_marks(table.rows.columns):
        return count_marks(countable(read_sources([source], offers)))

    image = _column(table, TEXT_COLUMNS["image"], "images", "give --set columns.image=NAME")
    cure = f"choose one with `{chosen}` (--{side}-column)"
    column = _column(table, (chosen, *_COUNT_NAMES[side]), "counts", cure)
    count = table.numbers(column, whole_numbers=side == "truth")
    table.refuse(image, table.rows[image] == "", "is blank")
    if side == "truth":
        table.refuse(column, count < 0, "is negative")
        if "verified" in table.rows:
            count = count.mask(table.rows["verified"].str.lower().isin(UNVERIFIED))
    if "status" in table.rows:
        count = count.mask(table.rows["status"] == "failed")
    rows = pd.DataFrame({"image": table.rows[image], "count": count})
    known = rows.dropna().drop_duplicates()
    table.refuse(image, known["image"].duplicated(), "stands twice, with different counts")
    return Counts(path, rows, from_points=False)


def count_marks(labels: LabelSet) -> Counts:
    """Under the first of the names that each image goes by."""
    rows = labels.marks.groupby("named").agg(image=("image", "first"), count=("x", "count"))
    path = as_path(labels.path)
    return Counts(path, rows.reset_index(drop=True), from_points=True, on_map=labels.is_on_map)


def _column(table: Table, beginnings: tuple[str, ...], holding: str, cure: str) -> str:
    names = list(table.rows.columns)
    for beginning in beginnings:
        found = [name for name in names if name == beginning]
        found = found or [name for name in names if name.startswith(f"{beginning}_")]
        if len(found) == 1:
            return str(found[0])
        if found:
            names = found
            break
    raise WildtallyError(
        f"{table.path}: cannot tell which of {', '.join(map(repr, names))} holds the {holding}; "
        f"{cure}"
    )


@public
def score(
    truth: str | AnyPath | pd.DataFrame,
    predicted: str | AnyPath | pd.DataFrame,
    *,
    radius: str | None = None,
    truth_column: str | None = None,
    predicted_column: str | None = None,
    images: str | AnyPath | None = None,
    overrides: Sequence[str] = (),
) -> Scores:
    """Compare counts image by image, and with a `radius` also points one to one.

    Without a `score` column all predictions are equally sure, and `ap` is precision × recall.

    Args:
        truth: A table of counts, or labels: a file, a folder, a glob or a DataFrame.
        predicted: The same for the predictions.
        radius: Points this close mark the same animal, such as "1.5 m" or "20 px".
        truth_column: The column of true counts, if it is not called `count`.
        predicted_column: The same for the predictions.
        images: The folder of the images, if they do not lie where the labels say.
        overrides: Settings of a study's `labels`, such as "orientation=stored" for whichever files
            need it, or "ana.xml:orientation=stored" for one.

    Returns:
        Each metric by its name.

    Example:
        import pandas as pd

        truth = pd.DataFrame({"image": ["a.jpg", "b.jpg"], "count": [10, 20]})
        scores = wildtally.score(truth, truth.assign(count=[12, 19]))
        assert scores["mae"] == 1.5
    """
    with as_file(truth) as true_file, as_file(predicted) as predicted_file:
        sources, offers = given_sources([true_file, predicted_file], overrides)
        if radius is None:
            return _score_counts(
                read_counts(sources[0], "truth", truth_column, offers),
                read_counts(sources[1], "predicted", predicted_column, offers),
            )
        if truth_column or predicted_column:
            raise WildtallyError(
                "a radius compares points, and a column counts: give only one of them"
            )
        distance = Distance.parse(radius)
        sides = comparable(
            [read_sources([one], offers) for one in sources], distance, images=images
        )
        return _score_points(sides[0], sides[1], distance)


def _score_counts(truth: Counts, predicted: Counts) -> Scores:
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
    return cast(Scores, count_metrics(true, guess))


def _score_totals(truth: Counts, predicted: Counts, reason: str) -> Scores:
    _require_counts(truth, predicted, predicted.rows.set_index("image")["count"])
    progress.note(f"{reason}, so only the totals are compared")
    return cast(Scores, count_metrics(*([side.rows["count"].sum()] for side in (truth, predicted))))


def _with_empty_images(predicted: Counts) -> Counts:
    """Detections leave out empty and failed images alike. The counts beside them say which."""
    beside = predicted.path.with_name(COUNTS)
    if not (predicted.from_points and predicted.path.stem == "detections" and beside.is_file()):
        return predicted
    if (predicted.rows["image"] == "").any():
        return predicted
    surveyed = read_counts(LabelSource(path=str(beside)), "predicted").rows
    rows = pd.concat([predicted.rows, surveyed.assign(count=surveyed["count"] * 0)])
    return replace(predicted, rows=rows.groupby("image", as_index=False).max(), from_points=False)


def _score_points(truth: LabelSet, predicted: LabelSet, radius: Distance) -> Scores:
    animals, detections = (side.marks.dropna(subset="x") for side in (truth, predicted))
    unscored = detections["score"].isna()
    if unscored.any() and not unscored.all():
        raise WildtallyError(f"{where(detections[unscored].iloc[0])}: the score is missing")
    scores = detections["score"].fillna(1.0).to_numpy()
    hits = hits_by_score(
        animals[AXES].to_numpy(float), detections[AXES].to_numpy(float), scores, radius.value
    )
    of_points = cast(Scores, point_metrics(hits, scores, len(animals), threshold=-np.inf))
    return _score_counts(count_marks(truth), count_marks(predicted)) | of_points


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
