"""Where a study's seasons are kept. No count is ever replaced or removed.

counts/PLACE/CONTENT-MODEL-PATHS/   an ordinary count folder, once it has its summary
counts/PLACE/CONTENT-MODEL-PATHS-2/ the same again, after an image that failed could be read
series/VERSION-MODEL/               the latest totals of each model that has been the champion
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

from wildtally.counting.folder import SUMMARY, read_summary
from wildtally.errors import WildtallyError
from wildtally.recounts.units import PLAN as AUDIT_PLAN
from wildtally.seasons.archive import SurveyKey
from wildtally.seasons.plan import PLAN, FixedModel, SeasonPlan, Survey
from wildtally.storage import paths
from wildtally.storage.digests import digest_of
from wildtally.storage.files import write_text
from wildtally.storage.ownership import Output, marked_by, require_replaceable
from wildtally.storage.transfers import for_each
from wildtally.storage.workspace import METRICS, REPORT

TOTALS = "totals.csv"
SURVEY_TOTALS = "survey-totals.csv"
PUBLISHED = (TOTALS, SURVEY_TOTALS, REPORT, METRICS)
TOTALS_FILES = Output(
    "season", PUBLISHED, (METRICS,), recognise=marked_by(METRICS, {"run_id", "surveys"}, PUBLISHED)
)
# Until it has its summary, a survey's folder holds only what an interrupted run left.
SURVEY_FILES = Output("survey", last=(SUMMARY,), recognise=lambda _: ["*"])
_COUNTS, _SERIES = "counts", "series"
_CONTENT_LENGTH = 12

Folder = paths.AnyPath


@dataclass(frozen=True)
class SeasonStore:
    """It lists its count folders once, so take a new one for a new look."""

    root: Folder
    only: SurveyKey | None = None
    """A look at one place's counts costs the same however long the archive grows."""
    _summaries: dict[Folder, dict[str, Any]] = field(default_factory=dict, repr=False)

    @property
    def is_claimed(self) -> bool:
        return (self.root / _SERIES).is_dir()

    def latest_plan(self) -> SeasonPlan:
        """The one whose totals the folder shows."""
        if not self.published_plans:
            raise WildtallyError(f"{self.root} has no totals yet: let `wildtally season` finish")
        return max(self.published_plans, key=lambda plan: plan.made_at)

    def claim(self) -> None:
        """Make the folder ours, unless that would cost a file of someone else's."""
        require_replaceable(self.root, TOTALS_FILES)
        # In this order, because another run may claim it and publish between the two looks.
        taken = {path.name for path in self.root.glob("*")} & {_COUNTS}
        if self.is_claimed:
            return
        if taken:
            raise WildtallyError(
                f"{self.root / min(taken)} is not from an earlier season: "
                "choose another folder for the results"
            )
        write_text(self.root / _SERIES / ".keep", "")  # S3 has no empty folders.

    def counts(self, survey: Survey, model: FixedModel) -> Folder | None:
        """The latest of these very files, by this model."""
        attempts = self._attempts(survey, model)
        return attempts.get(max(attempts, default=0))

    def new_counts(self, survey: Survey, model: FixedModel) -> Folder:
        first, attempts = self._first_attempt(survey, model), self._attempts(survey, model)
        return first.with_name(f"{first.name}-{max(attempts) + 1}") if attempts else first

    def counts_at(self, place: SurveyKey) -> list[Folder]:
        """Of whatever files it had, by any model."""
        return self._by_place.get(_place_name(place), [])

    def counts_of_same_files(self, survey: Survey, model: FixedModel | None = None) -> list[Folder]:
        """Under any name and path, and by any model unless one is given."""
        beginning = _beginning(survey, model)
        return [folder for folder in self._folders if folder.name.startswith(beginning)]

    def complete_counts(self, survey: Survey, model: FixedModel) -> Folder | None:
        """One of the same files, under any name and path, in which no image failed."""
        folders = self.counts_of_same_files(survey, model)
        return next((folder for folder in folders if self.summary(folder)["complete"]), None)

    def summary(self, folder: Folder) -> dict[str, Any]:
        if folder not in self._summaries:
            self._summaries[folder] = read_summary(folder)
        return self._summaries[folder]

    def read_summaries(self, model: FixedModel | None = None) -> None:
        """Many at a time, ahead of their use."""
        of_model = f"-{model.key[:8]}-" if model else ""
        for_each(self.summary, [folder for folder in self._folders if of_model in folder.name])

    def audits(self, survey: Survey) -> list[Folder]:
        """The count folders whose audit may be of this survey."""
        folders = {*self.counts_at(survey.place), *self.counts_of_same_files(survey)}
        return sorted(folders & self._audited, key=str)

    def lost(self, surveys: list[Survey]) -> list[Folder]:
        """The folders of surveys that were counted once, and are now found under no name."""
        found = {_place_name(survey.place) for survey in surveys}
        found |= {f.parent.name for survey in surveys for f in self.counts_of_same_files(survey)}
        return sorted({f.parent for f in self._folders if f.parent.name not in found}, key=str)

    def series(self, model: FixedModel) -> Folder:
        return self.root / _SERIES / f"v{_slug(model.uri.rpartition('/')[2])}-{model.digest[:8]}"

    def name_of(self, folder: Folder) -> str:
        return str(paths.path_in(self.root, folder))

    @cached_property
    def published_plans(self) -> list[SeasonPlan]:
        return [SeasonPlan.load(path.parent) for path in self._find(f"{_SERIES}/*/{PLAN}")]

    def _attempts(self, survey: Survey, model: FixedModel) -> dict[int, Folder]:
        first = self._first_attempt(survey, model)
        return {
            int(folder.name.removeprefix(first.name).lstrip("-") or 1): folder
            for folder in self.counts_at(survey.place)
            if re.fullmatch(rf"{first.name}(-[0-9]+)?", folder.name)
        }

    def _first_attempt(self, survey: Survey, model: FixedModel) -> Folder:
        name = f"{_beginning(survey, model)}{survey.paths[:6]}"
        return self.root / _COUNTS / _place_name(survey.place) / name

    @cached_property
    def _folders(self) -> list[Folder]:
        within = _place_name(self.only) if self.only else "*"
        return [path.parent for path in self._find(f"{_COUNTS}/{within}/[!.]*/{SUMMARY}")]

    @cached_property
    def _by_place(self) -> dict[str, list[Folder]]:
        grouped = groupby(self._folders, lambda folder: folder.parent.name)
        return {name: list(folders) for name, folders in grouped}

    @cached_property
    def _audited(self) -> set[Folder]:
        return {path.parent.parent for path in self._find(f"{_COUNTS}/*/*/{AUDIT_PLAN}")}

    def _find(self, pattern: str) -> list[Folder]:
        return sorted(self.root.glob(pattern), key=str)


def _beginning(survey: Survey, model: FixedModel | None) -> str:
    return f"{survey.content[:_CONTENT_LENGTH]}-" + (f"{model.key[:8]}-" if model else "")


def _place_name(place: SurveyKey) -> str:
    """Readable, and safe and distinct whatever a site is called."""
    names = filter(None, map(_slug, (place.season, place.site, place.survey)))
    return "_".join([*names, digest_of(place)[:8]])


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text))[:18]
