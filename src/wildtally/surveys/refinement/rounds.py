"""Where refinement stands, and its next move. The sheets and recounts are all of its state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from wildtally.datasets.ledger import Ledger
from wildtally.datasets.recounts import add_recounts, read_recounts, recounts_folder
from wildtally.datasets.splitting import split_dataset
from wildtally.errors import WildtallyError
from wildtally.evaluation.wording import counted
from wildtally.models.bundle import Bundle
from wildtally.progress import note
from wildtally.storage.drafts import drafting, move_into
from wildtally.storage.leases import shared_lease
from wildtally.storage.places import Place
from wildtally.study.settings import Study
from wildtally.surveys.audits.sheet import SHEET
from wildtally.surveys.refinement.drawing import Drawing
from wildtally.surveys.refinement.plans import PLAN, Draw, next_folder, read_plans, stand_ins
from wildtally.surveys.refinement.pool import Pool
from wildtally.surveys.refinement.sheets import write_sheet
from wildtally.surveys.refinement.taking import new_recounts

Champion = tuple[Bundle, str]
"""With its URI."""


@dataclass(frozen=True)
class Standing:
    move: Literal["recount", "train", "none"]
    blank_rows: dict[Place, int]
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
    with shared_lease("recounts", str(folder), on=folder) as confirm:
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
    def __init__(self, study: Study, ledger: Ledger, confirm_lease: Callable[[], None]) -> None:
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

    def _latest(self) -> list[Place]:
        return [folder for folder, plan in self.plans.items() if plan.round == self.round_number]

    def blank_rows(self) -> dict[Place, int]:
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
                self._confirm_lease()
                move_into(folder, draft, last=[SHEET, PLAN])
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
