"""What each sheet asks for. A plan is written once, with its sheet, and neither is rewritten."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

from wildtally.datasets.recounts import Recount, Request
from wildtally.storage.files import write_text
from wildtally.storage.formats import Stored
from wildtally.storage.places import Place
from wildtally.storage.results import SHEET_PLAN
from wildtally.surveys.audits.sheet import SHEET

PLAN = SHEET_PLAN
PICTURES = "pictures"
Kind = Literal["test", "start", "hardest"]


class Draw(BaseModel):
    kind: Kind
    requests: list[Request]
    reserves: list[Request] = []
    """The next in line, to stand in for images that turn out to be unusable."""
    replaces: bool = False
    model_uri: str = ""


class Plan(Draw, Stored):
    round: int
    names: list[str]
    """For each request, its picture's file name, which is also its name on the sheet."""

    def save(self, folder: Place) -> None:
        stated = self.model_dump(mode="json", exclude_defaults=True)
        write_text(folder / PLAN, json.dumps({"format": self.format, **stated}))


def read_plans(folder: Place) -> dict[Place, Plan]:
    """By each sheet's folder, from the first round to the last."""
    cure = (
        f"restore it, or move its folder out of {folder}. Recounts that were taken from it are kept"
    )
    paths: list[Place] = sorted(folder.glob(f"[0-9]*/{PLAN}"), key=str)
    plans = {path.parent: Plan.read(path, cure=cure) for path in paths}
    return dict(sorted(plans.items(), key=lambda pair: pair[1].round))


def next_folder(folder: Place, kind: Kind, recounts: Mapping[str, Recount]) -> Place:
    """A number is not used again, even if its sheet has been deleted.

    A folder with neither table nor plan is what an interrupted run left, and is taken up.
    """
    names = {path.parent.name for file in (PLAN, SHEET) for path in folder.glob(f"*/{file}")}
    names |= {one.sheet for one in recounts.values()}
    numbers = [int(first) for name in names if (first := name.partition("-")[0]).isdecimal()]
    return folder / f"{max(numbers, default=0) + 1:02}-{kind}"


def stand_ins(
    plans: Sequence[Plan], recounts: Mapping[str, Recount], available: Callable[[Kind], set[str]]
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
