"""Correcting a count. The corrections lie beside it, and give a corrected total and labels."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wildtally.counting.folder import (
    COUNTS,
    COVERED,
    HEAT_MAPS,
    PLACED,
    REVIEW,
    Counted,
    count_columns,
)
from wildtally.counting.uncertainty import borderline, read_uncertainty
from wildtally.counting.writers import heat_map_paths
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFacts
from wildtally.inference.peaks import Detections
from wildtally.labels.marks import places_in
from wildtally.recounts.units import read_drifted
from wildtally.reports.page import counted as counted_text
from wildtally.reports.page import total_text
from wildtally.review.clicks import ClickStore, Item, Square, Verdict
from wildtally.review.counts import DetectionIndex, classes_of, files_of, ground_of, short_names
from wildtally.review.editing import Editor
from wildtally.review.jobs import NO_POINTS, Figure, Job, Status
from wildtally.review.labels import write_labels
from wildtally.seasons.archive import natural
from wildtally.storage.listing import resolve
from wildtally.storage.ownership import Output, publishing
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import read_table, write_table

CLICKS, POINTS, TOTALS = "clicks", "points.csv", "totals.csv"
SQUARE_PX = 512
_DOUBTFUL = 0.5
_AT_A_TIME = 100_000


class _Count:
    """One count folder. A season has many, so what is large is read when it is first needed."""

    def __init__(self, counted: Counted) -> None:
        self.counted = counted
        self.table = read_table(counted.folder / COUNTS, expected=["image", "count"]).rows
        self._reading, self._detections = threading.Lock(), list[DetectionIndex]()

    @property
    def detections(self) -> DetectionIndex:
        with self._reading:
            self._detections = self._detections or [DetectionIndex(self.counted)]
        return self._detections[0]

    @cached_property
    def paths(self) -> list[str]:
        return [resolve(image, self.counted.folder) for image in self.table["image"]]

    @cached_property
    def doubts(self) -> dict[str, float]:
        return dict(read_uncertainty(self.counted.folder).items())

    @cached_property
    def drift_shares(self) -> dict[str, float]:
        shares = self.table.reindex(columns=["drift_share"])["drift_share"]
        return dict(zip(self.paths, pd.to_numeric(shares, errors="coerce").fillna(0), strict=True))

    @cached_property
    def drifted(self) -> dict[str, list[Window]]:
        return read_drifted(self.counted.folder)

    @cached_property
    def heat_maps(self) -> dict[str, str]:
        folder = self.counted.folder / HEAT_MAPS
        if not (written := {str(path) for path in folder.rglob("*.heat*")}):
            return {}
        suffix = ".tif" if self.counted.has_points else ".jpg"
        names = heat_map_paths(self.paths, Path(), suffix)
        paths = zip(self.paths, (str(folder / name) for name in names), strict=True)
        return {image: path for image, path in paths if path in written}


@dataclass(frozen=True)
class _Image:
    count: _Count
    rows: list[int]
    """Several, for a scene that was counted under several masks."""
    predicted: NDArray[np.float64]
    """Its share of the total, and then that of each class."""


@dataclass(frozen=True)
class _Correction:
    squares: list[Square]
    difference: NDArray[np.float64]
    """What they add to the total, and then to each class."""
    is_checked: bool


class Correcting(Job):
    """An animal that several photos show belongs to one of them, and only there can it be added or
    removed. So each image's difference is a difference in the total.
    """

    orders = ("count", "doubt", "drift", "name")
    has_heat = follows_every_click = True

    def __init__(self, home: AnyPath, counts: Sequence[Counted], observer: str | None) -> None:
        self._home, self._counts = home / REVIEW, [_Count(counted) for counted in counts]
        self.title, self.classes = f"Review of {home.name}", classes_of(counts[0])
        self._has_points = counts[0].has_points
        self.instructions = (
            "Click an animal that was missed, or a point that is wrong. Then mark it as checked."
            if self._has_points
            else "To correct an image's count, click every animal in it and mark it as checked."
        )
        self.clicks = ClickStore(self._home / CLICKS, observer)
        self._images = _images(self._counts)
        self._sorted: dict[str, list[Item]] = {}
        self._threshold = counts[0].model.threshold
        self._corrections: dict[Item, _Correction] = {}
        self._status: tuple[int, Status] | None = None
        self._labelled: list[Square] | None = None
        self._lock = threading.RLock()
        # The image that is being corrected is asked about at every click, and may be a vast scene.
        self._editor = lru_cache(maxsize=1)(partial(Editor, self))
        self._points = lru_cache(maxsize=1)(lambda count, image: count.detections.of(image))

    def items(self, order: str = "") -> Sequence[Item]:
        if order not in self._sorted:
            by_name = sorted(self._images, key=lambda item: natural(item.name))
            self._sorted[order] = sorted(by_name, key=lambda item: -self._figure(item, order))
        return self._sorted[order]

    def verdict(self, item: Item) -> Verdict:
        is_checked = self.clicks.squares(item) and self._correction(item).is_checked
        return "checked" if is_checked else "open"

    def expects_clicks(self, item: Item) -> bool:
        return not self._has_points and round(self._images[item].predicted[0]) > 0

    def caption(self, item: Item, order: str = "") -> str:
        if order == "doubt":
            return f"±{self._figure(item, order):,.1f}"
        if order == "drift":
            return f"{self._figure(item, order):.0%}"
        count = self._images[item].predicted[0]
        text = f"{count:,.0f}" if self._has_points else f"{count:,.1f}"
        difference = self._correction(item).difference[0]
        return f"{text} → {count + difference:,.0f}" if difference else text

    def proposals(self, item: Item) -> Detections:
        if not self._has_points:
            return NO_POINTS
        found: Detections = self._points(self._images[item].count, item.files.image)
        return found

    def counted_elsewhere(self, item: Item) -> Detections:
        count = self._images[item].count
        if not (self._has_points and PLACED in count.table):
            return NO_POINTS
        return count.detections.of(item.files.image, distinct=False)

    def are_doubtful(self, scores: NDArray[np.float32]) -> NDArray[np.bool_]:
        return self._borderline(scores) > _DOUBTFUL

    def area(self, item: Item, facts: ImageFacts) -> Any:
        image = self._images[item]
        return ground_of(image.count.counted, image.rows, facts)

    def flagged_regions(self, item: Item) -> Sequence[Window]:
        return self._images[item].count.drifted.get(item.files.image, ())

    def heat_map(self, item: Item) -> str | None:
        return self._images[item].count.heat_maps.get(item.files.image)

    def rank_squares(self, item: Item, squares: Sequence[Window], order: str) -> Sequence[Window]:
        if order == "name" or len(squares) < 2:
            return squares
        if order == "drift":
            regions = self.flagged_regions(item)
            middles = [(one.col + one.width / 2, one.row + one.height / 2) for one in regions]
            sums = _sums_in(squares, np.array(middles).reshape(-1, 2), None)
        else:
            found = self.proposals(item)
            weights = self._borderline(found.scores) if order == "doubt" else None
            sums = _sums_in(squares, found.xy, weights)
        return [squares[number] for number in np.argsort(-sums, kind="stable")]

    def totals(self) -> pd.DataFrame:
        """A row for each survey. `total` has the corrections, and `model_total` has not."""
        differences = [np.zeros_like(count.counted.predicted) for count in self._counts]
        checked = [np.zeros(len(count.counted.predicted), int) for count in self._counts]
        for item in self._touched():
            image = self._images[item]
            number = self._counts.index(image.count)
            differences[number][image.rows[0]] = self._correction(item).difference
            checked[number][image.rows] = self.verdict(item) == "checked"
        parts = map(_totals, (count.counted for count in self._counts), differences, checked)
        return pd.concat(parts, ignore_index=True)

    def status(self) -> Status:
        with self._lock:
            if not self._status or self._status[0] != self.clicks.revision:
                self._status = self.clicks.revision, self._new_status()
            return self._status[1]

    def on_checked(self, item: Item) -> None:
        self.save()

    def save(self) -> None:
        """Write the totals and the labels, from the clicks as they stand."""
        if not self.clicks.revision:
            return
        touched = self._touched()
        with publishing(self._home, Output("corrected totals", [TOTALS])) as draft:
            write_table(draft / TOTALS, self.totals())
        squares = (square for item in touched for square in self.clicks.squares(item))
        if (checked := [one for one in squares if one.verdict == "checked"]) != self._labelled:
            with publishing(self._home, Output("corrected points", [POINTS])) as draft:
                write_labels(draft / POINTS, self.clicks, touched, folder=self._home)
            self._labelled = checked

    def _touched(self) -> list[Item]:
        return [item for item in self._images if self.clicks.squares(item)]

    def _figure(self, item: Item, order: str) -> float:
        image = self._images[item]
        if order == "doubt":
            return image.count.doubts.get(item.files.image, 0)
        if order == "drift":
            return image.count.drift_shares.get(item.files.image, 0)
        return float(image.predicted[0]) if order == "count" else 0

    def _borderline(self, scores: NDArray[np.float32]) -> NDArray[np.float64]:
        if not len(scores):
            return np.zeros(0)
        return borderline(scores, self._threshold or self._counts[0].detections.least_score)

    def _correction(self, item: Item) -> _Correction:
        predicted = self._images[item].predicted
        if not (squares := self.clicks.squares(item)):
            return _Correction([], np.zeros_like(predicted), is_checked=False)
        if (known := self._corrections.get(item)) and known.squares == squares:
            return known
        editor = self._editor(item)
        by_class, verdicts = editor.differences(), editor.verdicts()
        is_checked = all(verdicts.get(square) == "checked" for square in editor.squares)
        figures = [by_class.total(), *(by_class[kind] for kind in self.classes)][: len(predicted)]
        difference = np.array(figures, float)
        if not self._has_points:
            # A regressor's count is of the whole image, so only a whole recount can replace it.
            difference = (difference - predicted) * is_checked
        self._corrections[item] = _Correction(squares, difference, is_checked)
        return self._corrections[item]

    def _new_status(self) -> Status:
        totals = self.totals()
        is_complete = totals["complete"].all()
        places = [place for place in places_in(totals) if totals[place].any()]
        total, model_total = totals[["total", "model_total"]].sum()
        label = "Corrected total" if len(totals) == 1 else "Corrected, all surveys"
        figures = [
            Figure(label, total_text(total), "" if is_complete else "Incomplete"),
            Figure("The model's", total_text(model_total)),
        ]
        notes = []
        if failed := sum(len(count.counted.failures) for count in self._counts):
            notes.append(f"{counted_text(failed, 'image')} failed to count, as {COUNTS} tells.")
        if covered := sum(
            (c.table.get(PLACED, pd.Series()) == COVERED).sum() for c in self._counts
        ):
            notes.append(f"Left out, since other photos show their ground: {covered:,}.")
        if strays := self.clicks.strays(self._images):
            notes.append(
                f"The corrections of {counted_text(len(strays), 'image')} are kept but not used, "
                f"such as {strays[0]}: the file has changed, is gone, or is not in this count."
            )
        squares = (square for item in self._touched() for square in self.clicks.squares(item))
        if len(self.classes) > 1 and any(
            it[2] not in self.classes for s in squares for it in s.points
        ):
            notes.append(
                "Some points have a class that this model lacks. They are in the total only."
            )
        notes.append(f"The totals and the labels are kept in the folder {REVIEW}/.")
        headings = [*places, "model_total", "total", *totals.filter(like="total_")]
        rows = [
            [cell if isinstance(cell, str) else total_text(cell) for cell in row]
            for row in totals[headings].itertuples(index=False)
        ]
        names = [*map(str.capitalize, places), "The model's", "Corrected", *self.classes]
        is_telling = len(rows) > 1 or len(self.classes) > 1
        return Status(figures, notes, [names[: len(headings)], *rows] * is_telling)


def _images(counts: Sequence[_Count]) -> dict[Item, _Image]:
    found = []
    for count in counts:
        counted, files = count.counted, files_of(count.counted)
        rows_of = counted.images.groupby(["image", *places_in(counted.images)], sort=False).indices
        for rows in rows_of.values():
            image = _Image(count, rows.tolist(), counted.predicted[rows].sum(axis=0))
            found.append((files[rows[0]], counted.model.declared_bands, image))
    images, names = {}, short_names([files.image for files, *_ in found])
    uses = Counter[str]()
    for name, (files, bands, image) in zip(names, found, strict=True):
        uses[name] += 1
        again = f" ({uses[name]})" * (uses[name] > 1)
        images[Item(files, name + again, None, bands, SQUARE_PX)] = image
    return images


def _totals(
    counted: Counted, differences: NDArray[np.float64], checked: NDArray[np.int64]
) -> pd.DataFrame:
    places, corrected = places_in(counted.images), counted.predicted + differences
    columns = count_columns(counted.classes, "total")
    rows = counted.images[places].assign(
        **dict(zip(columns, corrected.T, strict=True)),
        model_total=counted.predicted[:, 0],
        images=1,
        checked=checked,
    )
    sums = rows.groupby(places or (lambda _: 0)).sum().round(4).reset_index(drop=not places)
    names = sums[places].to_numpy().tolist()
    is_complete = [counted.is_complete(own if places else None) for own in names]
    return sums.assign(complete=is_complete, model_uri=counted.model.uri)


def _sums_in(
    squares: Sequence[Window], xy: NDArray[np.float64], weights: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    """Of the points in each of some squares of one grid."""
    across = np.unique([(one.col, one.right) for one in squares])
    down = np.unique([(one.row, one.bottom) for one in squares])
    sums = np.zeros((len(across) - 1, len(down) - 1))
    for part in np.array_split(np.arange(len(xy), dtype=np.int32), 1 + len(xy) // _AT_A_TIME):
        own = None if weights is None else weights[part]
        sums += np.histogram2d(xy[part, 0], xy[part, 1], (across, down), weights=own)[0]
    cols, rows = np.transpose([(one.col, one.row) for one in squares])
    return np.asarray(sums[np.searchsorted(across, cols), np.searchsorted(down, rows)])
