"""What one run of `season` has fixed: a model, and the surveys as it found them."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from wildtally.inference.runtimes import fp32_is_asked_for
from wildtally.models.bundle import Bundle
from wildtally.recounts.intervals import Availability
from wildtally.seasons.archive import SurveyKey
from wildtally.storage import paths as places
from wildtally.storage.digests import digest_of
from wildtally.storage.files import write_text
from wildtally.storage.formats import Stored
from wildtally.study.settings import Combine, OverlapRule
from wildtally.versions import COUNT_VERSION

PLAN = "plan.json"


class FixedModel(BaseModel):
    uri: str
    digest: str
    data_digest: str
    classes: tuple[str, ...]
    key: str = Field(description="Of the model and the code that counts with it.")
    unproven: str = ""

    @classmethod
    def of(cls, bundle: Bundle, uri: str) -> Self:
        # Precisions that the model has passed may stand for each other, unless that is forbidden.
        only_fp32 = ["fp32"] if bundle.card.precision_checks and fp32_is_asked_for() else []
        return cls(
            uri=uri,
            digest=(digest := bundle.digest()),
            data_digest=bundle.card.data_digest,
            classes=bundle.card.classes,
            key=digest_of(digest, COUNT_VERSION, *only_fp32),
            unproven=bundle.card.unproven,
        )


class Survey(BaseModel):
    place: SurveyKey
    images: int
    content: str = Field("", description="A digest of its files; blank if they were not read.")
    paths: str = Field("", description="A digest of where each of them lies.")
    waiting: str = Field("", description="Why it is left for a later run.")
    copies: int = Field(0, description="Files that repeat another, and are left out.")


class Retraining(BaseModel):
    status: Literal["off", "no new labels", "promoted", "refused", "failed"] = "off"
    reason: str = ""


class SeasonPlan(Stored):
    study: str
    made_at: float = Field(description="When the model was fixed, in seconds since 1970.")
    model: FixedModel
    combine: Combine
    overlap: OverlapRule = "find"
    season: str = Field(description="The only season to count; blank for all.")
    retraining: Retraining
    surveys: list[Survey]
    shards: list[list[int]] = Field(description="The surveys that lack a full count, by position.")
    unread: list[str] = Field([], description="What failed above the surveys' folders.")
    passed_over: str = Field("", description="Of what may hold pictures, in a line.")
    include: list[str] = Field([])
    availability: tuple[float, float, float] | None = None

    @classmethod
    def load(cls, folder: places.AnyPath) -> Self:
        return cls.read(folder / PLAN, cure="delete it, and run `season` again")

    def save(self, folder: places.AnyPath) -> None:
        write_text(folder / PLAN, self.model_dump_json())

    def filled_from(self, earlier: Self) -> Self:
        """With the surveys that this plan passed over as an earlier one found them."""
        read = {survey.place: survey for survey in earlier.surveys if survey.content}
        surveys = [
            survey
            if self.covers(survey.place) or survey.content
            else read.get(survey.place, survey)
            for survey in self.surveys
        ]
        return self.model_copy(update={"surveys": surveys})

    @property
    def available(self) -> Availability | None:
        return Availability(*self.availability) if self.availability else None

    def covers(self, place: SurveyKey) -> bool:
        return self.season in ("", place.season)
