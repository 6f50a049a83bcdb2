"""Label refinement, after Hoekendijk et al. 2021: where it stands, and what to do next."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from wildtally.datasets.recounts import add_recounts, read_recounts, recounts_folder
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.errors import WildtallyError
from wildtally.models.bundle import Bundle
from wildtally.progress import note
from wildtally.recounts.refine_sheets import PAGE, new_recounts, write_sheet
from wildtally.recounts.selection import (
    PICTURES,
    PLAN,
    Draw,
    Drawing,
    Pool,
    next_folder,
    read_plans,
    stand_ins,
)
from wildtally.recounts.sheets import SHEET
from wildtally.reports.page import counted
from wildtally.storage.leases import Confirm, folder_lease
from wildtally.storage.ownership import Output, drafting, publish
from wildtally.storage.paths import AnyPath
from wildtally.study.settings import Study

Champion = tuple[Bundle, str]
"""With its URI."""
# A folder that an interrupted run left is taken up.
_SHEET_FILES = Output("sheet", last=(SHEET, PLAN), recognise=lambda _: [f"{PICTURES}/*", "*.html"])


@dataclass(frozen=True)
class Standing:
    move: Literal["recount", "train", "none"]
    blank_rows: dict[AnyPath, int]
    """For each sheet that is waited for."""
    recounted: int
    unusable: int
    unverified: int


def advance(
    study: Study,
    champion: Champion | None,
    ledger: Ledger,
    *,
    partial: bool = False,
    trained: bool = False,
) -> Standing:
    """Take back the sheets, and write the next ones unless it is time to train.

    `partial` goes on although rows are blank. `trained` says that this round's training is done.
    """
    folder = recounts_folder(study)
    with folder_lease(folder, "recounts") as confirm:
        work = _Work(study, ledger, confirm)
        if not work.plans and not work.recounts and work.pool.unverified().empty:
            raise WildtallyError(
                f"{study.images} has no unverified counts to refine: give it a column `verified`, "
                "with false beside each count that may be wrong"
            )
        if work.plans and not trained:
            if not champion and work.has_only_test_sheets():
                # A run may have been stopped between the first two sheets.
                draws = work.drawing().start_beside(work.plans.values())
                work.write(draws, round_number=work.round_number)
            if not partial and not work.blank_rows():
                work.write(work.stand_ins(), round_number=work.round_number)
            if not (partial and work.has_counts()) and work.blank_rows():
                return work.standing("recount")
            if work.has_counts() and work.is_new_to(champion):
                return work.standing("train")

        drawing = work.drawing()
        if champion:
            draws = drawing.hardest(*champion)
        elif trained or work.plans:
            draws = drawing.start(2 * study.refinement.each_way)
        elif not (draws := drawing.first()):
            return work.standing("train")
        work.write(draws, round_number=work.round_number + 1)
        return work.standing("recount" if draws else "none")


class _Work:
    def __init__(self, study: Study, ledger: Ledger, confirm_lease: Confirm) -> None:
        self.folder, self._confirm_lease = recounts_folder(study), confirm_lease
        self.plans, self.pool = read_plans(self.folder), Pool.read(study)
        if news := new_recounts(self.plans, self.pool):
            confirm_lease()
            add_recounts(study, news)
            note(f"Took back {counted(len(news), 'row')}")
            self.pool = Pool.read(study)
        self.recounts, self._ledger = read_recounts(study), ledger

    @property
    def round_number(self) -> int:
        return max((plan.round for plan in self.plans.values()), default=0)

    def _latest(self) -> list[AnyPath]:
        return [folder for folder, plan in self.plans.items() if plan.round == self.round_number]

    def blank_rows(self) -> dict[AnyPath, int]:
        """An image that has left the pool since, by being verified or removed, is not awaited."""
        awaited = set(self.pool.unverified(without=self.recounts.keys())["picture"])
        blank = {
            folder: sum(request.picture in awaited for request in self.plans[folder].requests)
            for folder in self._latest()
        }
        return {folder: rows for folder, rows in blank.items() if rows}

    def has_only_test_sheets(self) -> bool:
        kinds = {plan.kind for plan in self.plans.values()}
        return {*kinds, *(recount.purpose for recount in self.recounts.values())} == {"test"}

    def has_counts(self) -> bool:
        sheets = {folder.name for folder in self._latest()}
        return any(one.sheet in sheets and one.count is not None for one in self.recounts.values())

    def is_new_to(self, champion: Champion | None) -> bool:
        if not (champion and self.pool.dataset):
            return True
        data, _ = split_dataset(self.pool.dataset, self._ledger)
        return champion[0].card.data_digest != data.digest

    def drawing(self) -> Drawing:
        requests = [request for plan in self.plans.values() for request in plan.requests]
        asked = {one.picture: one.purpose for one in (*requests, *self.recounts.values())}
        return Drawing(self.pool, self._ledger, asked)

    def stand_ins(self) -> list[Draw]:
        plans = [self.plans[folder] for folder in self._latest()]
        return stand_ins(plans, self.recounts, self.drawing().available)

    def write(self, draws: Sequence[Draw], *, round_number: int) -> None:
        for draw in draws:
            folder = next_folder(self.folder, draw.kind, self.recounts)
            with drafting(folder) as draft:
                plan = write_sheet(draft, folder.name, draw, self.pool, round_number=round_number)
                publish(draft, folder, _SHEET_FILES, self._confirm_lease)
            self.plans[folder] = plan

    def standing(self, move: Literal["recount", "train", "none"]) -> Standing:
        unusable = sum(recount.count is None for recount in self.recounts.values())
        return Standing(
            move,
            self.blank_rows() if move == "recount" else {},
            recounted=len(self.recounts) - unusable,
            unusable=unusable,
            unverified=len(self.pool.unverified(without=self.recounts.keys())),
        )


def describe(standing: Standing, study: Study) -> dict[str, Any]:
    return {
        "recounted": standing.recounted,
        "unusable": standing.unusable,
        "unverified": standing.unverified,
        "sheets": [
            {"sheet": str(folder / SHEET), "page": str(folder / PAGE), "blank_rows": rows}
            for folder, rows in standing.blank_rows.items()
        ],
        "next": _next(standing, study),
    }


def _next(standing: Standing, study: Study) -> str:
    if not standing.blank_rows:
        return (
            "Nothing is left to recount: the model agrees with the unverified counts that remain, "
            "or they are unusable or belong with validation and test images."
        )
    images = counted(sum(standing.blank_rows.values()), "image")
    work = study.rules.recount_request.format(images=images, sheet=SHEET)
    strays = [
        f" {copy} is not read: save it as {SHEET}."
        for folder in standing.blank_rows
        for copy in _copies(folder)
    ]
    return f"{work}{''.join(strays)} Then run this command again."


def _copies(folder: AnyPath) -> list[AnyPath]:
    """Spreadsheets like to save under another ending, and downloads under another name."""
    return sorted({*folder.glob(f"{Path(SHEET).stem}*")} - {folder / SHEET}, key=str)
