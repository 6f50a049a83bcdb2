"""The labelling loop: offer some crops, learn from those that are checked, and offer more."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import shapely

from wildtally.datasets.dataset import SINGLE_CLASS, Sample
from wildtally.errors import WildtallyError, explain
from wildtally.evaluation.metrics import best_threshold
from wildtally.imagery.image import ImageFacts
from wildtally.inference.peaks import SCORE_FLOOR, Detections
from wildtally.labelling.choice import (
    best_of_each,
    doubt,
    glances,
    most_varied,
    to_glance_at,
    to_scan,
)
from wildtally.labelling.curve import FEWEST_ANIMALS, Round, Score, Truth, score_rounds
from wildtally.labelling.folder import LabelFolder, Plan
from wildtally.labelling.pool import Pool, Survey, crop_key, cut_windows, window_of
from wildtally.labelling.quick_model import QuickModel
from wildtally.labelling.wording import INSTRUCTIONS, PURPOSES, describe
from wildtally.labels.marks import tidy_names
from wildtally.labels.matching import hits_by_score
from wildtally.progress import Event, diverted, note
from wildtally.reports.page import counted
from wildtally.review.clicks import ClickStore, Item, Point, Verdict
from wildtally.review.jobs import Job, Status
from wildtally.storage.digests import digest_of
from wildtally.study.base import Distance
from wildtally.study.settings import Study

HANDFUL = 5
# A round takes about as long whatever it learns from, and one more crop matters less and less.
_GROWTH = 1 / 3
# Something to do while the model trains.
_SPARE = 2
_TRAINING_FOR_EACH_HELD_OUT, _LEAST_HELD_OUT = 5, 3
_FEWEST_TO_LEARN = 3
_MOST_FOR_THE_THRESHOLD = 10


class _ClosedError(BaseException):
    """Ends the background work. No library's `except Exception` may swallow it."""


class Labelling(Job):
    """Slow work is done on one thread in the background, which `close` ends."""

    instructions = INSTRUCTIONS
    allows_unusable = True

    def __init__(
        self,
        study: Study,
        survey: Survey,
        folder: LabelFolder,
        clicks: ClickStore,
        *,
        classes: Sequence[str] = (),
        seen: tuple[str, float, float] | None = None,
    ) -> None:
        """`seen` is a picture, and where an animal is on it. Labelling starts there."""
        self.title, self.clicks, self._folder = f"Label {study.name}", clicks, folder
        plan = folder.read_plan() or Plan(radius=str(study.match_radius))
        plan.classes = _distinct([*plan.classes, *survey.classes, *classes])
        self.classes, self.plan = plan.classes or ("",), plan
        radius = Distance.parse(plan.radius)
        first = [] if plan.splits or not seen else _crop_at(survey, radius, *seen)
        self.pool = Pool.cut(study, survey, radius, first=[*plan.splits, *first])
        self.rounds = folder.read_rounds()
        self.model: QuickModel | None = None
        self._items: dict[str, Item] = {}
        self._keys: dict[Item, str] = {}
        self._lock, self._worker = threading.RLock(), threading.Thread()
        self._doing = self._failure = ""
        self._is_closed = self._is_exhausted = False
        self._without_data: set[str] = set()
        self._score: Score | None = None

        first = [key for key in first if key in self.pool.for_training({}).index]
        plan.splits = self.pool.hold_out(
            plan.splits | dict.fromkeys(first, "train"), self._has_data
        )
        self._offer({**plan.offered, **dict.fromkeys(first, ())})
        if strays := clicks.strays(self.items()):
            note(f"Labels are left out where an image is gone or has changed, such as {strays[0]}")
        self.on_checked(None)

    def items(self, order: str = "") -> Sequence[Item]:
        return list(self._items.values())

    def proposals(self, item: Item) -> Detections:
        points = self.plan.offered[self._keys[item]]
        xy = np.reshape([point[:2] for point in points], (-1, 2))
        kinds = [self.classes.index(kind) if kind else 0 for *_, kind in points]
        return Detections(xy, np.ones(len(xy), np.float32), np.array(kinds, np.int64))

    def area(self, item: Item, facts: ImageFacts) -> Any:
        return shapely.from_wkt(self.pool.crops.at[self._keys[item], "area"] or None)

    def split_of(self, item: Item) -> str:
        return self.plan.splits[self._keys[item]]

    def caption(self, item: Item, order: str = "") -> str:
        return PURPOSES[self.split_of(item)]

    def status(self) -> Status:
        with self._lock:
            checked = {split: self._checked(split) for split in PURPOSES}
            is_idle = not (self._doing or self._open(*PURPOSES))
            return describe(
                {split: [len(points) for points in own.values()] for split, own in checked.items()},
                self._score,
                study_file=self._folder.study_file,
                has_model=bool(self.rounds),
                doing=self._doing,
                failure=self._failure,
                is_finished=is_idle and self._is_exhausted,
            )

    def on_checked(self, item: Item | None) -> None:
        with self._lock:
            self._rescore()
            if len(self._offered("train")) >= HANDFUL or self._is_exhausted:
                self._offer_held_out()
            if not self._doing and self._next_step():
                self._doing = "Choosing what to label"
                self._worker = threading.Thread(target=self._work, daemon=True)
                self._worker.start()
            splits = {item: self.plan.splits[key] for key, item in self._items.items()}
        self._folder.write_labels(self.clicks, splits)

    def wait(self) -> None:
        """Until the work in the background is done."""
        if self._worker.is_alive():
            self._worker.join()

    def close(self) -> None:
        self._is_closed = True
        self.wait()

    def choose_first(self, samples: Sequence[Sample], count: int) -> list[int]:
        """Positions among `samples`, while there is no model."""
        return most_varied(glances(self.pool.study, samples), count)

    def worth(self, found: Detections, threshold: float) -> float:
        return doubt(found, threshold)

    def _offered(self, *splits: str, verdict: Verdict | None = None) -> list[str]:
        own = (key for key in self._items if self.plan.splits[key] in splits)
        return [key for key in own if verdict in (None, self.clicks.verdict(self._items[key]))]

    def _open(self, *splits: str) -> list[str]:
        return self._offered(*splits, verdict="open")

    def _checked(self, split: str) -> dict[str, list[Point]]:
        keys = self._offered(split, verdict="checked")
        return {key: sorted(self.clicks.points(self._items[key])) for key in keys}

    def _next_step(self) -> Callable[[], None] | None:
        labels, newest = self._checked("train"), self.rounds[-1] if self.rounds else None
        if self._is_closed:
            return None
        if len(self._offered("train")) < HANDFUL and not self._is_exhausted:
            return self._offer_varied
        is_done = not self._open("train")
        needs_more = is_done and not self._is_exhausted
        if sum(map(len, labels.values())) >= _FEWEST_TO_LEARN and not self._failure:
            learnt = newest.crops if newest else 0
            is_new = not newest or newest.labels != digest_of(labels)
            if needs_more or (is_done and is_new) or len(labels) >= learnt + _batch(learnt):
                return self._learn
        return self._offer_varied if needs_more else None

    def _work(self) -> None:
        def listen(event: Event) -> None:
            if self._is_closed:
                raise _ClosedError

        while True:
            with self._lock:
                if not (step := self._next_step()):
                    self._doing = ""
                    return
            try:
                with diverted(listen), suppress(_ClosedError):
                    step()
            except Exception as error:  # Nobody waits for this thread.
                self._failure = (
                    explain(error) if isinstance(error, WildtallyError | OSError) else repr(error)
                )
                note(self._failure)
                # Without a model, labelling can go on.
                self._is_exhausted |= step != self._learn

    def _free(self) -> pd.DataFrame:
        taken = [*self._items, *self._without_data]
        return self.pool.for_training(self.plan.splits).drop(taken, errors="ignore")

    def _has_data(self, key: str) -> bool:
        is_scene = self.pool.survey.facts[self.pool.crops.at[key, "image"]].georeference
        if is_scene and glances(self.pool.study, self.pool.samples([key]))[0] is None:
            self._without_data.add(key)
        return key not in self._without_data

    def _offer_varied(self) -> None:
        self._doing = "Choosing varied ground"
        samples = self.pool.samples(
            to_glance_at(self._free(), self.pool.study.seed, len(self._items))
        )
        chosen = self.choose_first(samples, HANDFUL - len(self._open("train")))
        if not chosen:
            self._without_data.update(sample.key for sample in samples)
        self._offer_for_training({samples[number].key: () for number in chosen})

    def _learn(self) -> None:
        with self._lock:
            labels, seed = self._checked("train"), self.pool.study.seed
            self._doing = f"Training on {counted(len(labels), 'image')}"
        start = self.model or (QuickModel.kept(self.rounds[-1].model) if self.rounds else None)
        data = self.pool.labelled(labels, self.plan.classes or SINGLE_CLASS)
        name = digest_of(data.digest, self.classes, self._folder.path, start and start.name)
        self.model = QuickModel.train(data, start, name=name, seed=seed + len(self.rounds))
        self._doing = "Choosing what to label"
        self._propose(self.model, labels)

    def _propose(self, model: QuickModel, labels: dict[str, list[Point]]) -> None:
        """Note the model's points on validation crops, and offer those that it is least sure of."""
        samples = self.pool.samples(to_scan(self._free(), len(self._offered("train"))))
        peaks = model.detect(samples)
        ahead = self._reserved("val")[: 2 * (len(self._checked("val")) + _LEAST_HELD_OUT)]
        found = dict(zip(ahead, model.detect(self.pool.samples(ahead)), strict=True))
        threshold = self._threshold(model, found, labels)
        worth = [self.worth(own, threshold) for own in peaks]
        ranked = best_of_each(worth, [sample.group for sample in samples], len(samples))
        usable = (n for n in ranked if self._has_data(samples[n].key))
        done = len(self._checked("train")) + len(self._open("train"))
        chosen = islice(usable, max(1, len(labels) + _batch(len(labels)) + _SPARE - done))
        proposals = {samples[n].key: self._points(peaks[n], threshold) for n in chosen}
        new = Round(
            model=model.name,
            labels=digest_of(labels),
            crops=len(labels),
            threshold=threshold,
            found={k: [it[:2] for it in self._points(own, threshold)] for k, own in found.items()},
        )
        with self._lock:
            self.rounds.append(new)
            self._folder.write_round(len(self.rounds), new)
            self._rescore()
            self._offer_for_training(proposals)

    def _points(self, found: Detections, threshold: float) -> list[Point]:
        kept = found[found.scores >= threshold]
        pairs = zip(kept.xy.round(2).tolist(), kept.classes.tolist(), strict=True)
        return [(x, y, self.classes[kind]) for (x, y), kind in pairs]

    def _truth(self, points: dict[str, list[Point]]) -> dict[str, Truth]:
        return {
            sample.key: Truth(
                np.reshape([point[:2] for point in points[sample.key]], (-1, 2)),
                self.pool.study.radius_px(sample.resolution_m),
                sample.group,
            )
            for sample in self.pool.samples(points)
        }

    def _threshold(
        self, model: QuickModel, found: dict[str, Detections], training: dict[str, list[Point]]
    ) -> float:
        """From the validation crops, and while those hold few animals, training crops too."""
        with self._lock:
            points = {key: own for key, own in self._checked("val").items() if key in found}
        if sum(map(len, points.values())) < FEWEST_ANIMALS:
            newest = [key for key, own in training.items() if own][-_MOST_FOR_THE_THRESHOLD:]
            points |= {key: training[key] for key in newest}
            found = found | dict(zip(newest, model.detect(self.pool.samples(newest)), strict=True))
        truth = self._truth(points)
        hits = [
            hits_by_score(it.xy, found[k].xy, found[k].scores, it.radius_px)
            for k, it in truth.items()
        ]
        scores = Detections.joined([found[key] for key in truth]).scores
        animals = sum(map(len, points.values()))
        return best_threshold(np.concatenate(hits), scores, animals, floor=SCORE_FLOOR)

    def _rescore(self) -> None:
        self._score = score_rounds(self.rounds, self._truth(self._checked("val")))

    def _reserved(self, split: str) -> list[str]:
        keys = (key for key, own in self.plan.splits.items() if own == split)
        return [key for key in keys if key in self.pool.crops.index]

    def _held_out_due(self) -> list[str]:
        """In the order of their draw, and in step with the training crops."""
        training = len(self._offered("train", verdict="checked")) + len(self._open("train"))
        wanted = max(_LEAST_HELD_OUT, math.ceil(training / _TRAINING_FOR_EACH_HELD_OUT))
        due: list[str] = []
        for split in ("val", "test"):
            reserved = self._reserved(split)
            lost = len(self._offered(split, verdict="unusable"))
            due += reserved if self._is_exhausted else reserved[: wanted + lost]
        return [key for key in due if key not in self._items]

    def _offer_held_out(self) -> None:
        if due := self._held_out_due():
            self._offer(dict.fromkeys(due, ()))

    def _offer_for_training(self, proposals: Mapping[str, Sequence[Point]]) -> None:
        with self._lock:
            self._is_exhausted = not proposals and self._free().empty
            self.plan.splits |= dict.fromkeys(proposals, "train")
            self._offer(proposals)
            self._offer_held_out()

    def _offer(self, proposals: Mapping[str, Sequence[Point]]) -> None:
        """Proposals never change afterwards, or a person might check some that they never saw."""
        self.plan.offered |= {key: tuple(points) for key, points in proposals.items()}
        self._folder.write_plan(self.plan)
        present = [key for key in proposals if key in self.pool.crops.index]
        new = {sample.key: self._item(sample) for sample in self.pool.samples(present)}
        self._keys |= {item: key for key, item in new.items()}
        self._items = self._items | new

    def _item(self, sample: Sample) -> Item:
        window, name = window_of(sample.key), self._folder.name_of(sample.files.image)
        if (window.width, window.height) == (sample.width, sample.height):
            return Item(sample.files, name, None, self.pool.study.bands)
        return Item(
            sample.files, f"{name} at {window.col}, {window.row}", window, self.pool.study.bands
        )


def _distinct(classes: Sequence[str]) -> tuple[str, ...]:
    """
    >>> _distinct(["pup", " Pup", "", "adult "])
    ('pup', 'adult')
    """
    names = tidy_names(pd.Series(classes, dtype="str"))
    return tuple(names[(names != "") & ~names.str.casefold().duplicated()])


def _batch(learnt: int) -> int:
    return max(HANDFUL, round(_GROWTH * learnt))


def _crop_at(survey: Survey, radius: Distance, picture: str, x: float, y: float) -> list[str]:
    image = survey.images.set_index("picture").loc[picture]
    windows = cut_windows(image["width"], image["height"], radius.in_pixels(image["resolution_m"]))
    nearest = min(
        windows, key=lambda it: math.hypot(it.col + it.width / 2 - x, it.row + it.height / 2 - y)
    )
    return [crop_key(picture, nearest)]
