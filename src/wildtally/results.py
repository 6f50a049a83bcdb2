"""What the public functions return: dictionaries with the keys that `--json` prints.

A figure that is undefined, such as the total where no image could be counted, is None.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NotRequired

# Before Python 3.12, pydantic can check a value only against this one.
from typing_extensions import TypedDict


class Record(Mapping[str, Any]):
    """A result that has attributes, and can also be read by the keys of `--json`."""

    @abstractmethod
    def as_dict(self) -> dict[str, Any]: ...

    def __getitem__(self, key: str) -> Any:
        return self.as_dict()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.as_dict())

    def __len__(self) -> int:
        return len(self.as_dict())


class SurveyNames(TypedDict, total=False):
    """Whichever of these the images have."""

    site: str
    season: str
    survey: str


class PassedOver(TypedDict):
    path: str
    reason: str


class StudyDraft(TypedDict):
    study: str
    task: str
    images: int
    has_labels: bool
    assumed: list[str]
    passed_over: list[PassedOver]


class ValidationResult(TypedDict):
    valid: bool
    errors: list[str]
    warnings: list[str]
    images: int | None
    animals: int | None
    passed_over: list[PassedOver]
    report: str


class Scores(TypedDict, total=False):
    """The last four are for points."""

    mae: float | None
    rmse: float | None
    r2: float | None
    mean_relative_error: float | None
    total_bias: float | None
    total_truth: float | None
    total_predicted: float | None
    n: float
    n_truth: float
    f1: float | None
    precision: float | None
    recall: float | None
    ap: float | None


Intervals = dict[str, list[float | None]]
"""Each metric's 95% interval, as its low and high end."""


class ScoresWithIntervals(Scores, total=False):
    intervals: Intervals


class HumanRange(TypedDict):
    verdict: str
    model_f1: float | None
    low: float | None
    high: float | None
    observers: dict[str, Any]


class ClusterRun(TypedDict, total=False):
    """Only a run on a cluster has these. If it was not followed, it has nothing else."""

    kubeflow_run: str
    kubeflow_url: str
    state: str


class PipelineResult(ClusterRun, total=False):
    run_id: str
    report: str


class ParentRecord(TypedDict):
    uri: str
    digest: str
    unchanged: bool


class TrainResult(PipelineResult, total=False):
    model_uri: str
    promoted: bool
    reason: str
    runtime: str
    test: Scores
    intervals: Intervals
    weighted: ScoresWithIntervals
    new_ground: ScoresWithIntervals
    by_count: dict[str, ScoresWithIntervals]
    by_site: dict[str, ScoresWithIntervals]
    by_class: dict[str, ScoresWithIntervals]
    threshold: float
    by_ground_truth: dict[str, ScoresWithIntervals]
    human_range: dict[str, HumanRange]
    parent: ParentRecord
    search: dict[str, Any]


class Fold(TypedDict):
    site: str
    labels: str
    repeat: int
    metrics: dict[str, Any]


class CrossvalResult(PipelineResult, total=False):
    test: Scores
    map: float | None
    by_site: dict[str, ScoresWithIntervals]
    by_labels: dict[str, Scores]
    human_range: dict[str, HumanRange]
    folds: list[Fold]


class OpenSheet(TypedDict):
    sheet: str
    page: str
    blank_rows: int


class RefineResult(TrainResult, total=False):
    """It has a training's keys only if `trained` is true."""

    trained: bool
    recounted: int
    unusable: int
    unverified: int
    sheets: list[OpenSheet]
    next: str


class RetrainingOutcome(TypedDict):
    status: str
    reason: str


class Estimate(TypedDict):
    """A total, with its 95% interval."""

    total: float
    low: float
    high: float


Verdict = Literal["increase", "decline", "stable", "uncertain"]


class Growth(TypedDict):
    """A factor a year, with its 95% interval."""

    growth: float | None
    low: float | None
    high: float | None
    standard_error: float | None
    verdict: Verdict


class SiteTrend(Growth):
    site: str
    seasons: int


class SeasonTotal(TypedDict):
    """Of all sites, with missing surveys imputed."""

    season: str
    total: float
    low: float | None
    high: float | None
    standard_error: float | None
    index: float | None
    counted: float
    sites: int
    population: NotRequired[Estimate]


class Trend(Growth):
    totals: dict[str, float]
    seasons: list[SeasonTotal]
    by_site: list[SiteTrend]
    counts: int
    imputed: int
    unaudited: int | None
    """How many of the counts. None for a table, which does not say."""
    overdispersion: float | None
    detectable_decline: float | None
    more_recounts: int
    detectable_after_recounts: float | None
    notes: list[str]


Change = TypedDict(
    "Change",
    {
        "site": str,
        "from": str,
        "to": str,
        "ratio": float | None,
        "low": float | None,
        "high": float | None,
        "model_ratio": float | None,
        "audited": bool,
    },
)


class SeasonResult(PipelineResult, total=False):
    model_uri: str
    retraining: RetrainingOutcome
    problems: list[str]
    remarks: list[str]
    totals: list[dict[str, Any]]
    """The rows of totals.csv, whose columns depend on the model's classes."""
    surveys: list[dict[str, Any]]
    changes: list[Change]
    trend: Trend | None
    why_no_trend: str


class Totals(TypedDict):
    total: float | None
    sum_over_images: float | None
    in_doubt: int
    complete: bool
    images: int
    failed: int
    copies: int
    flagged: int
    by_class: NotRequired[dict[str, float | None]]
    surveyed_m2: float | None


class SurveyTotals(SurveyNames, Totals):
    pass


class ImageNote(TypedDict):
    image: str
    note: str


class DriftedImage(TypedDict):
    image: str
    drift: str
    drift_share: float | None


class DriftSummary(TypedDict):
    checked: int
    images: list[DriftedImage]
    regions: int
    count: float


class ScaleFinding(TypedDict):
    """What a survey's pictures say of its scale. `image` is its first."""

    image: str
    images: int
    animal_scale: float
    animals: int
    rescaled: bool


class OverlapSummary(TypedDict):
    linked: int
    placed_by_tags: int
    count_by_tags: float
    gaps: int
    gaps_m2: float | None


class CountSummary(Totals):
    by_survey: NotRequired[list[SurveyTotals]]
    failures: list[ImageNote]
    warnings: list[ImageNote]
    doubts: list[ImageNote]
    overlap: OverlapSummary
    scales: list[ScaleFinding]
    passed_over: list[PassedOver]
    drift: DriftSummary
    model_uri: str
    model_digest: str
    unproven: str
    task: str
    runtime: str
    wildtally: str
    format: int


class DemoFlight(CountSummary):
    counts: str
    truth: int


class DemoResult(CountSummary):
    flight: NotRequired[DemoFlight]
    study: str
    metrics: TrainResult
    counts: str


class ExportResult(TypedDict):
    file: str
    images: int
    points: int
    too_large: list[str]
    failed: int


class AuditDraw(TypedDict):
    sheet: str
    cut_outs: str
    instructions: str
    parcel: str
    n: int
    to_recount: int
    units: int
    seed: int
    failed: int


class AuditedTotal(Estimate):
    population: NotRequired[Estimate]


class AuditedSurvey(SurveyNames, AuditedTotal):
    complete: bool
    model_total: float
    recounts: int


class RecountToCheck(TypedDict):
    row: int
    image: str
    count: float


class ObserverError(TypedDict):
    """`difference` is the second person's total less the first's, as a share of their mean."""

    rows: int
    difference: float
    low: float
    high: float
    error_per_image: float


class AuditFindings(TypedDict):
    complete: bool
    failed: int
    model_uri: str
    recounts: int
    units: int
    precision: float | None
    wanted_precision: float
    more_recounts: int
    to_check: list[RecountToCheck]
    observers: ObserverError | None
    notes: list[str]


class AuditEstimate(AuditedTotal, AuditFindings):
    model_total: float
    by_site: NotRequired[list[AuditedSurvey]]
    by_class: NotRequired[dict[str, AuditedTotal]]


class SeriesEstimate(AuditFindings):
    by_site: list[AuditedSurvey]
    changes: list[Change]
    trend: Trend | None


class ScheduleResult(TypedDict):
    name: str
    owner: str
    cron: str
    enabled: bool
    next: list[str]
    parameters: dict[str, Any]
    kubeflow_url: NotRequired[str]
    change: NotRequired[str]


class RemovedSchedules(TypedDict):
    removed: list[str]


class SyncResult(RemovedSchedules):
    pipelines: dict[str, str]
    schedules: list[ScheduleResult]
