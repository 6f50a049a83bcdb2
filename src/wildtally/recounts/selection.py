"""Which unverified images are most worth a person's time, and the plan of each sheet."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel

from wildtally.datasets.dataset import Dataset
from wildtally.datasets.inspection import NOWHERE
from wildtally.datasets.recounts import Purpose, Recount, Request
from wildtally.datasets.splits import Ledger, count_bins, draw_splits
from wildtally.datasets.validation import Archive, same_ground, validate_study
from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFiles
from wildtally.inference.counter import Target
from wildtally.inference.loading import load_counter
from wildtally.labels.consensus import RECOUNTER
from wildtally.models.bundle import Bundle
from wildtally.progress import track
from wildtally.recounts.sheets import SHEET
from wildtally.storage.digests import digest_of
from wildtally.storage.files import write_text
from wildtally.storage.formats import Stored
from wildtally.storage.paths import AnyPath
from wildtally.study.settings import Study

# A recount is of a whole image, which a person has to be able to open and search.
MAX_IMAGE_PX = 110_000_000
_ERRORS_SHOWN = 5


@dataclass(frozen=True)
class Pool:
    study: Study
    archive: Archive
    dataset: Dataset | None
    """None while there are no verified labels to train on."""

    @classmethod
    def read(cls, study: Study) -> Self:
        validation = validate_study(study)
        if not validation.archive:
            heading = "the study has errors, and `wildtally validate` lists them all:"
            raise WildtallyError("\n".join([heading, *validation.errors[:_ERRORS_SHOWN]]))
        return cls(study, validation.archive, validation.dataset)

    @property
    def images(self) -> pd.DataFrame:
        return self.archive.labelling.images

    @property
    def is_verified(self) -> pd.Series:
        return self.images["verified"] & self.images["count"].notna()

    @property
    def classes(self) -> list[str]:
        """Those of the study's own points, with "" for points that have none."""
        clicks = self.archive.labelling.clicks
        return sorted(clicks["class"][clicks["observer"] != RECOUNTER].unique())

    def splits(self, ledger: Ledger) -> pd.Series:
        """Each image's split, by the user's choice or an earlier draw; blank if it has none."""
        images = self.images
        earlier = ledger.recall(images.assign(key=images["picture"], group=images["linked"]))
        return images["split"].where(images["split"] != "", earlier)

    def unverified(self, *, without: Collection[str] = ()) -> pd.DataFrame:
        """One row for each picture that has only a noisy `count`, leaving out those `without`."""
        images = self.images.assign(count=self.images["count"].fillna(self.archive.stated_counts))
        return images[
            ~images["verified"]
            & images["count"].notna()
            & (images["area"] != NOWHERE)
            & (images["width"] * images["height"] <= MAX_IMAGE_PX)
            & ~images["picture"].isin({*without, *images["picture"][self.is_verified]})
        ].drop_duplicates("picture")

    def apart_from(self, rows: pd.DataFrame, others: pd.Series) -> pd.DataFrame:
        """The `rows` that share no group, picture or ground with the images that `others` marks."""
        avoided = self.images[others]
        rows = rows[~rows["linked"].isin(avoided["linked"])]
        if rows.empty or avoided.empty:
            return rows
        both = pd.concat([rows, avoided])
        one, other = same_ground([self.archive.facts[image] for image in both["image"]])
        # Where the user has placed both images, such as two seasons of one site, that stands.
        placed = (both["split"] != "").to_numpy()
        clash = (one < len(rows)) & (other >= len(rows)) & ~(placed[one] & placed[other])
        return rows[~np.isin(np.arange(len(rows)), one[clash])]


# Within this, the model and the label agree once the model's count is rounded.
_AGREEMENT = 0.5


def for_testing(pool: Pool, ledger: Ledger, *, without: Collection[str]) -> pd.DataFrame:
    """Images that nothing else is linked to, in an order that takes from each count bin in turn."""
    study, splits = pool.study, pool.splits(ledger)
    in_use = splits.isin(["train", "val"]) | (pool.is_verified & (splits != "test"))
    rows = pool.apart_from(pool.unverified(without=without), in_use)
    drawn = splits[rows.index]
    if len(rows) and not (drawn == "test").any():
        # Whole groups are drawn first. Images from all over would bar every group from training.
        groups = rows.assign(group=rows["linked"], split="")
        drawn = draw_splits(groups, study.split, seed=study.seed, held_out=["test"])
    rows = shuffled(rows[drawn == "test"], study)
    if study.split.test == "proportional" or rows.empty:
        return rows
    turn = rows.groupby(count_bins(rows["count"], study.split.bins)).cumcount()
    return rows.loc[turn.sort_values(kind="stable").index]


def for_learning(
    pool: Pool,
    ledger: Ledger,
    *,
    without: Collection[str],
    for_test: Collection[str],
    barred: Collection[str],
) -> pd.DataFrame:
    """Images that are clear of the `barred` splits, and of the pictures asked `for_test`."""
    held_out = pool.splits(ledger).isin(barred) | pool.images["picture"].isin(for_test)
    return pool.apart_from(pool.unverified(without=without), held_out)


def shuffled(rows: pd.DataFrame, study: Study) -> pd.DataFrame:
    luck = rows["picture"].map(lambda picture: digest_of(study.seed, "recount", picture))
    return rows.loc[luck.sort_values().index]


def predict(bundle: Bundle, rows: pd.DataFrame) -> pd.DataFrame:
    targets = (
        Target(ImageFiles(image, pan or None), shapely.from_wkt(area or None))
        for image, pan, area in rows[["image", "pan", "area"]].itertuples(index=False)
    )
    tallies = load_counter(bundle).count_all(targets)
    counted = track(tallies, "Counting the unverified images", total=len(rows))
    return rows.assign(predicted=np.array([tally.count for tally in counted]))


def most_wrong(rows: pd.DataFrame) -> dict[Purpose, pd.DataFrame]:
    """
    >>> rows = pd.DataFrame({"count": [1, 5, 5, 9, 2], "predicted": [3, 5.2, 1, 8, 9]})
    >>> {way: queue.index.tolist() for way, queue in most_wrong(rows).items()}
    {'overestimated': [4, 0], 'underestimated': [2, 3]}
    """
    error = rows["predicted"] - rows["count"]
    worst_first = error[error.abs() > _AGREEMENT].sort_values(key=lambda e: -e.abs(), kind="stable")
    return {
        "overestimated": rows.loc[worst_first.index[worst_first > 0]],
        "underestimated": rows.loc[worst_first.index[worst_first < 0]],
    }


def as_requests(rows: pd.DataFrame, purpose: Purpose) -> list[Request]:
    return [
        Request(
            picture=row["picture"],
            image=row["image"],
            purpose=purpose,
            earlier_count=row["count"],
            predicted=round(row["predicted"], 2) if "predicted" in row else None,
        )
        for row in rows.to_dict("records")
    ]


PLAN = "plan.json"
PICTURES = "pictures"
Kind = Literal["test", "start", "hardest"]


class Draw(BaseModel):
    kind: Kind
    requests: list[Request]
    reserves: list[Request] = []
    """The next in line, to stand in for images that turn out to be unusable."""
    replaces: bool = False
    model_uri: str = ""


class SheetPlan(Draw, Stored):
    round: int
    names: list[str]
    """For each request, its picture's file name, which is also its name on the sheet."""
    classes: list[str] = []
    """For the page to offer."""

    def save(self, folder: AnyPath) -> None:
        stated = self.model_dump(mode="json", exclude_defaults=True)
        write_text(folder / PLAN, json.dumps({"format": self.format, **stated}))


def read_plans(folder: AnyPath) -> dict[AnyPath, SheetPlan]:
    """By each sheet's folder, from the first round to the last."""
    cure = (
        f"restore it, or move its folder out of {folder}. Recounts that were taken from it are kept"
    )
    paths: list[AnyPath] = sorted(folder.glob(f"[0-9]*/{PLAN}"), key=str)
    plans = {path.parent: SheetPlan.read(path, cure=cure) for path in paths}
    return dict(sorted(plans.items(), key=lambda pair: pair[1].round))


def next_folder(folder: AnyPath, kind: Kind, recounts: Mapping[str, Recount]) -> AnyPath:
    """A number is not used again, even if its sheet has been deleted.

    A folder with neither table nor plan is what an interrupted run left, and is taken up.
    """
    names = {path.parent.name for file in (PLAN, SHEET) for path in folder.glob(f"*/{file}")}
    names |= {one.sheet for one in recounts.values()}
    numbers = [int(first) for name in names if (first := name.partition("-")[0]).isdecimal()]
    return folder / f"{max(numbers, default=0) + 1:02}-{kind}"


def stand_ins(
    plans: Sequence[SheetPlan],
    recounts: Mapping[str, Recount],
    available: Callable[[Kind], set[str]],
) -> list[Draw]:
    """For one round's plans, the next in line for each unusable image that has none yet."""
    owed = Counter(
        request.purpose
        for plan in plans
        for request in plan.requests
        if request.picture in recounts and recounts[request.picture].outcome == "unusable"
    )
    owed.subtract(request.purpose for plan in plans if plan.replaces for request in plan.requests)
    draws = []
    for plan in plans:
        chosen, pictures = [], available(plan.kind)
        for request in plan.reserves:
            if owed[request.purpose] > 0 and request.picture in pictures:
                owed[request.purpose] -= 1
                chosen.append(request)
        if chosen:
            draws.append(
                Draw(kind=plan.kind, requests=chosen, replaces=True, model_uri=plan.model_uri)
            )
    return draws


_MOST_RESERVES = 1000


@dataclass(frozen=True)
class Drawing:
    pool: Pool
    ledger: Ledger
    asked: Mapping[str, Purpose]
    """The pictures that have been on a sheet. None is asked for twice."""

    def first(self) -> list[Draw]:
        """A test set unless the study has one, and what its verified images lack for a start."""
        pool, settings = self.pool, self.pool.study.refinement
        is_test = pool.splits(self.ledger) == "test"
        draws = []
        if not (is_test & pool.is_verified).any():
            queue = for_testing(pool, self.ledger, without=self.asked.keys())
            draws = _draw("test", {"test": queue}, settings.test_images)
        return draws + self.start_beside(draws)

    def start_beside(self, tests: Iterable[Draw]) -> list[Draw]:
        # The reserves may yet join the test set, so their groups are kept clear too.
        set_aside = {r.picture: r.purpose for d in tests for r in (*d.requests, *d.reserves)}
        rest = Drawing(self.pool, self.ledger, {**self.asked, **set_aside})
        verified = self.pool.is_verified & (self.pool.splits(self.ledger) != "test")
        return rest.start(self.pool.study.refinement.start_images - verified.sum())

    def start(self, wanted: int) -> list[Draw]:
        """A plain random draw, because the validation images will come from it."""
        queue = shuffled(self.candidates("test"), self.pool.study)
        # Half is left for the model to choose from.
        return _draw("start", {"start": queue}, min(max(wanted, 0), (len(queue) + 1) // 2))

    def hardest(self, bundle: Bundle, model_uri: str) -> list[Draw]:
        if (rows := self.candidates("val", "test")).empty:
            return []
        queues = most_wrong(predict(bundle, rows))
        return _draw("hardest", queues, self.pool.study.refinement.each_way, model_uri)

    def available(self, kind: Kind) -> set[str]:
        """The pictures that may still go on a sheet of this kind."""
        if kind == "test":
            return set(self.pool.unverified(without=self.asked.keys())["picture"])
        rows = self.candidates("test") if kind == "start" else self.candidates("val", "test")
        return set(rows["picture"])

    def candidates(self, *barred: str) -> pd.DataFrame:
        for_test = [picture for picture, purpose in self.asked.items() if purpose == "test"]
        return for_learning(
            self.pool, self.ledger, without=self.asked.keys(), for_test=for_test, barred=barred
        )


def _draw(
    kind: Kind, queues: Mapping[Purpose, pd.DataFrame], each: int, model_uri: str = ""
) -> list[Draw]:
    lines = [as_requests(rows[: each + _MOST_RESERVES], why) for why, rows in queues.items()]
    requests = [request for line in lines for request in line[:each]]
    reserves = [request for line in lines for request in line[each:]]
    draw = Draw(kind=kind, requests=requests, reserves=reserves, model_uri=model_uri)
    return [draw] if requests else []
