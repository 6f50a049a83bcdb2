"""One model's totals for the whole archive, as tables and as JSON."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from wildtally.recounts.intervals import Availability
from wildtally.results import Change, Trend
from wildtally.seasons.audited import Figures
from wildtally.seasons.changes import changes, series_trend
from wildtally.seasons.coverage import Coverage, judge_coverage
from wildtally.seasons.plan import SeasonPlan
from wildtally.seasons.store import SeasonStore
from wildtally.seasons.totals import Total, same_files_total, site_totals, survey_total
from wildtally.seasons.trend import NoTrendError
from wildtally.storage.digests import DigestMemo
from wildtally.storage.workspace import REPORT


@dataclass(frozen=True)
class Comparison:
    """Two models on the surveys that both have counted."""

    other_uri: str
    folder: str
    surveys: int
    other_total: float
    total: float


@dataclass(frozen=True)
class Series:
    plan: SeasonPlan
    surveys: list[Total]
    sites: list[Total]
    comparisons: list[Comparison]
    lost: list[str]

    @classmethod
    def gather(cls, plan: SeasonPlan, store: SeasonStore) -> Self:
        store.read_summaries()
        judged = judge_coverage(plan, store)
        with DigestMemo() as memo:
            figures = Figures(store, memo)
            surveys = [
                survey_total(survey, plan, figures, judged.get(survey.place, Coverage()))
                for survey in plan.surveys
            ]
        others = [one for one in store.published_plans if one.model.digest != plan.model.digest]
        others.sort(key=lambda other: -other.made_at)
        return cls(
            plan,
            surveys,
            site_totals(surveys, plan.combine),
            [_compare(plan, surveys, other, store) for other in others],
            [store.name_of(folder) for folder in store.lost(plan.surveys)],
        )

    @cached_property
    def changes(self) -> list[Change]:
        return changes(self.sites)

    def trend_with(self, availability: Availability | None) -> tuple[Trend | None, str]:
        """Or else why there is none."""
        try:
            return series_trend(self.sites, availability), ""
        except NoTrendError as error:
            return None, f"There is no trend: {error}"

    @cached_property
    def trend(self) -> tuple[Trend | None, str]:
        return self.trend_with(self.plan.available)

    @property
    def problems(self) -> list[str]:
        """What someone has to put right. A survey that waits is not among them."""
        retraining = self.plan.retraining
        failed = [f"retraining failed: {retraining.reason}"] * (retraining.status == "failed")
        return (
            failed
            + self.plan.unread
            + [
                f"{survey.place} is {survey.status}: {survey.notes[0]}"
                for survey in self.surveys
                if survey.status in ("incomplete", "not counted") and self.plan.covers(survey.place)
            ]
        )

    @property
    def remarks(self) -> list[str]:
        waiting = [f"{s.place} waits: {s.notes[0]}" for s in self.surveys if s.status == "waiting"]
        drifted = [
            f"{s.place} is unlike the training imagery: see {s.counts}/{REPORT}, and audit it"
            for s in self.surveys
            if s.drifted and not s.audited
        ]
        lost = [
            f"the survey in {folder} is no longer in the archive, and is left out of the totals"
            for folder in self.lost
        ]
        passed_over = [f"passed over: {self.plan.passed_over}"] * bool(self.plan.passed_over)
        unusual = [
            f"{s.place}: {s.notes[0]}" for s in self.surveys if s.status == "unusual coverage"
        ]
        strangers = [
            f"`season.include` has {name!r}, and no survey is called so"
            for name in sorted({*self.plan.include} - {str(s.place) for s in self.surveys})
        ]
        unproven = filter(None, [self.plan.model.unproven])
        return [*unproven, *waiting, *unusual, *strangers, *drifted, *lost, *passed_over]

    def site_rows(self) -> list[dict[str, Any]]:
        return [
            self._row(site, surveys=site.surveys, combined_by=self.plan.combine)
            for site in self.sites
        ]

    def survey_rows(self) -> list[dict[str, Any]]:
        return [self._row(survey, counts=survey.counts) for survey in self.surveys]

    def metrics(self) -> dict[str, Any]:
        return {
            "model_uri": self.plan.model.uri,
            "retraining": self.plan.retraining.model_dump(),
            "problems": self.problems,
            "remarks": self.remarks,
            "totals": self.site_rows(),
            "surveys": self.survey_rows(),
            "changes": self.changes,
            "trend": self.trend[0],
            "why_no_trend": self.trend[1],
        }

    def _row(self, total: Total, **more: object) -> dict[str, Any]:
        model, audited = self.plan.model, total.audited
        classes = model.classes if len(model.classes) > 1 else ()
        figures = {
            "audited_total": audited.total if audited else None,
            "audited_low": audited.low if audited else None,
            "audited_high": audited.high if audited else None,
            **{f"total_{name}": total.by_class.get(name) for name in classes},
            "surveyed_m2": total.surveyed_m2,
            "density_per_km2": total.density_per_km2,
            "common_m2": total.common_m2,
            "common_total": total.common_total,
        }
        if available := self.plan.available:
            whole = available.population(audited) if audited else None
            figures |= {
                "population": whole.total
                if whole
                else total.total and total.total / available.share,
                "population_low": whole.low if whole else None,
                "population_high": whole.high if whole else None,
            }
        behind = {
            "model_uri": model.uri,
            "model_digest": model.digest,
            "training_data_digest": model.data_digest,
            "imagery_digest": total.imagery_digest,
        }
        return {
            "site": total.place.site,
            "season": total.place.season,
            **({"survey": total.place.survey} if "counts" in more else {}),
            "total": _rounded(total.total),
            "status": total.status,
            "basis": total.basis,
            **{name: _rounded(value) for name, value in figures.items()},
            "images": total.images,
            "failed": total.failed,
            "flagged": total.flagged,
            "drifted": None if total.flagged is None else total.drifted,
            **more,
            **{name: "" if total.total is None else text for name, text in behind.items()},
            "note": "; ".join(total.notes),
        }


def _compare(
    plan: SeasonPlan, totals: list[Total], other: SeasonPlan, store: SeasonStore
) -> Comparison:
    pairs = [
        (theirs, ours.total or 0)
        for survey, ours in zip(plan.surveys, totals, strict=True)
        if ours.status in ("complete", "unusual coverage")
        and (theirs := same_files_total(survey, other.model, store)) is not None
    ]
    return Comparison(
        other.model.uri,
        store.name_of(store.series(other.model)),
        len(pairs),
        other_total=sum(theirs for theirs, _ in pairs),
        total=sum(ours for _, ours in pairs),
    )


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 2)
