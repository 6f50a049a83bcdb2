"""The study file. A setting with no default here takes it from the recipe."""

import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from wildtally.study.base import Distance, Settings, parse_resolution_m
from wildtally.study.search import Search, on_or_off
from wildtally.study.tasks import TASK_RULES, LossName, NetworkName, TaskName, TaskRules


class LabelSource(Settings):
    path: str = Field(
        description="A file, a folder or a glob. {site}, {observer}, {season}, {survey} and "
        "{image} match a part of the path and name it."
    )
    observer: str | None = Field(None, description="Who made these labels.")
    image: str | None = Field(None, description="The image that they were made on.")
    site: str | None = Field(None, description="The site that they belong to.")
    season: str | None = Field(None, description="The season that they belong to.")
    survey: str | None = Field(None, description="The flight or pass that they belong to.")
    crs: str | None = Field(
        None, description="Of a file that states none. pixels: a table is not on the map."
    )
    columns: dict[str, str] = Field({}, description="The file's own names for our columns.")
    header: tuple[str, ...] | None = Field(
        None, description="The column names of a table that has no header row."
    )
    layer: str | None = Field(None, description="The layer or KML folder that holds the labels.")
    orientation: Literal["upright", "stored"] | None = Field(
        None, description="Whether the labelling tool turned photos by their EXIF."
    )
    outside: Literal["drop"] | None = Field(
        None, description="Leave out points beyond their image, however many they are."
    )
    repeats: Literal["add", "replace"] | None = Field(
        None, description="What these labels do to their observer's others on the same image."
    )
    dots: Literal["patches", "pixels"] | None = Field(
        None, description="What stands for one animal in a dot mask."
    )


class Refinement(Settings):
    folder: str | None = Field(None, description="For the sheets. Absent: STUDY-recounts.")
    test_images: int = Field(100, ge=1, le=2000, description="To recount first, for the test set.")
    start_images: int = Field(400, ge=2, le=5000, description="To recount for the first model.")
    each_way: int = Field(
        50, ge=1, le=1000, description="The most overestimated images, and as many underestimated."
    )
    epochs: PositiveInt | None = Field(None, description="Absent: as many as training takes.")
    learning_rate: PositiveFloat = Field(1e-3, description="The head's highest rate.")
    rate_spread: float = Field(100, ge=1, description="The head's rate over the first layers'.")


Combine = Literal["mean", "max"]


class Season(Settings):
    combine: Combine = Field(
        "mean", description="How a site's repeat surveys in a season become one figure."
    )
    quiet_minutes: float = Field(
        10, ge=0, description="A survey whose files changed more recently is still being uploaded."
    )
    retrain: bool = Field(True, description="Train and go through the gate when labels are new.")
    shards: int = Field(4, ge=1, le=100, description="The most steps that count side by side.")
    include: list[str] = Field(
        [], description='Surveys of unusual coverage to keep in the trend, as "site, season".'
    )
    availability: tuple[float, float, float] | None = Field(
        None, description="The share of the population that can be seen, then its 95% limits."
    )

    @field_validator("availability")
    @classmethod
    def _is_a_share(cls, given: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if given and not 0 < given[1] <= given[0] <= given[2] <= 1:
            raise ValueError("give a share, then its low and high limit, as in [0.68, 0.47, 0.85]")
        return given


Fraction = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
DistanceText = Annotated[str, BeforeValidator(lambda text: str(Distance.parse(str(text))))]
ResolutionText = Annotated[
    str, BeforeValidator(lambda text: f"{parse_resolution_m(str(text)):.8f} m")
]
OverlapRule = Literal["find", "none"]
Pixels = Annotated[int, Field(ge=32, le=8192)]


class Splitting(Settings):
    bins: int = Field(8, ge=1, le=1000, description="Count bins of equal width.")
    test: Literal["equal", "proportional"] = Field(
        description="Draw as many test images from each bin, or in proportion to its size."
    )
    test_share: Share = Field(0.15, description="The share of all images to draw for test.")
    test_per_bin: PositiveInt | None = Field(None, description="Replaces test_share.")
    val_share: Share = Field(0.2, description="The share of the rest to draw for validation.")
    blocks: bool = Field(description="Split a few large scenes in blocks on the map.")


class Model(Settings):
    network: NetworkName
    encoder: str = Field(description="A timm name, such as resnet18.tv_in1k. auto: by the data.")
    pretrained: bool = True
    start_from: str | None = Field(
        None, min_length=1, description="A model to fine-tune: its folder, or a registered name."
    )
    input_size: tuple[Pixels, Pixels] | None = Field(
        None, description="Regression: the width and height that images are squeezed to."
    )
    input_factor: float = Field(
        1, gt=0, le=2, description="Regression: for each side, where input_size is not given."
    )
    scale: Annotated[float, Field(gt=0, le=8)] | None = Field(
        None, description="Detection: working pixels for each pixel of the imagery."
    )


class Augmentation(Settings):
    flips: Literal["none", "horizontal", "all"] = Field(description="all adds quarter turns.")
    lighting: Fraction = Field(0, description="The largest change of brightness and contrast.")
    warp: float = Field(
        0, ge=0, le=0.4, description="Regression: the strength of a perspective warp."
    )
    zoom: Fraction = Field(0, description="Regression: the largest zoom, as 0.05 for 5%.")
    scale: float = Field(
        0, ge=0, le=0.5, description="How much smaller animals may be shown, and as much larger."
    )
    haze: Fraction = Field(0, description="The share of examples that get simulated thin cloud.")


class TileDraw(Settings):
    size_px: Pixels
    land: PositiveInt
    sea: NonNegativeInt


class Training(Settings):
    epochs: PositiveInt | None = Field(None, description="Absent: from the amount of data.")
    batch_size: Annotated[int, Field(ge=2)] | Literal["auto"] = Field(
        description="Over all devices together. auto: more on a GPU, in as many steps."
    )
    least_steps: PositiveInt = Field(
        1, description="Of an epoch. With few examples, batches are made smaller to give as many."
    )
    devices: Annotated[int, Field(ge=1, le=64)] | Literal["auto"] = Field(
        "auto", description="GPUs, or else CPU processes, on each node. auto: every GPU, or one."
    )
    nodes: int = Field(1, ge=1, le=256, description="More than one run as a Kubeflow TrainJob.")
    learning_rate: PositiveFloat | Literal["find"] = Field(description="The head's highest rate.")
    fine_tuning_rate: PositiveFloat | None = Field(
        None, description="In its place, for a model that starts from another."
    )
    parent_share: Annotated[float, Field(ge=0, lt=1)] | None = Field(
        None, description="How far its weights are then taken back to that model's."
    )
    rate_spread: float = Field(1, ge=1, description="The head's rate over the first layers'.")
    optimizer: Literal["adamw", "muon"] = Field(
        "adamw", description="muon: Muon for 3×3 convolutions, and AdamW for the rest."
    )
    schedule: Literal["one_cycle", "step"] = Field(description="step: a tenth after five epochs.")
    weight_decay: NonNegativeFloat
    frozen_epochs: NonNegativeInt = Field(0, description="A first stage that trains the head.")
    frozen_learning_rate: PositiveFloat | Literal["find"] = "find"
    frozen_stem: bool | Literal["auto"] = Field(
        False,
        description="Keep the encoder's layers up to stride 4 as they are. auto: by the data.",
    )
    loss: LossName
    correct_total: bool = Field(
        False, description="Regression: scale counts by a bias that validation shows clearly."
    )
    occupied_share: Annotated[float, Field(ge=0, lt=1)] = Field(
        0, description="Regression: images with animals are drawn at least this often."
    )
    focal_gamma: NonNegativeFloat = 0.5
    focal_alpha: Share = 0.5
    augmentation: Augmentation
    labels: str | None = Field(
        None, description="Detection: as ground_truth (the default), or mixed, or soft."
    )
    target: Literal["gaussian", "square"] = Field("gaussian", description="What marks a point.")
    density: bool = Field(
        False, description="Detection: also learn a density, and count by it if that is better."
    )
    distil: bool = Field(
        False, description="Detection: also teach a faster network, and keep it if it is as good."
    )
    crop_px: Pixels | None = Field(None, description="Detection: the side of a training crop.")
    tiles_per_site: TileDraw | None = Field(None, description="Detection: train on a fixed draw.")


class Gate(Settings):
    min_gain: Fraction = Field(0.01, description="The least fall in error, as a share of it.")
    max_bias_increase: Fraction = Field(0.02, description="How much worse the total may get.")


class Crossval(Settings):
    repeats: int = Field(1, ge=1, le=100, description="Trainings of each fold, each with its seed.")
    labels: tuple[str, ...] = Field((), description="Sets of training labels to compare.")


class Study(Settings):
    name: str = Field(pattern=r"^\w[\w .-]*$", max_length=120)
    task: TaskName
    images: str = Field(description="A table, a folder or a glob.")
    columns: dict[str, str] = Field({}, description="The image table's own names for our columns.")
    bands: tuple[str, ...] | None = Field(None, description="The images' bands, in file order.")
    labels: tuple[LabelSource, ...] = ()
    missing_labels: Literal["unlabelled", "empty"] = "unlabelled"
    match_radius: DistanceText | None = None
    ground_truth: str = Field(
        "majority", description="majority, union, intersection, at_least_K or an observer."
    )
    snap: DistanceText | None = Field(None, description="How far to move clicks onto the object.")
    water_index: Annotated[float, Field(ge=-1, le=1)] | None = Field(
        None, description="Detection: leave out water, where NDWI is above this."
    )
    overlap: OverlapRule = Field("find", description="none: no two photos show the same ground.")
    resolution: ResolutionText | None = Field(
        None, description="Of a pixel on the ground, where neither files nor table say."
    )
    recipe: Literal["default", "fast", "paper"] = "default"
    seed: int = Field(0, ge=0, lt=2**31)
    split: Splitting
    model: Model
    training: Training
    search: Annotated[Search | None, BeforeValidator(on_or_off)] = None
    gate: Gate = Gate()
    crossval: Crossval = Crossval()
    refinement: Refinement = Refinement()
    surveys: str | None = Field(None, description="What `season` counts: a glob or a table.")
    season: Season = Season()

    @field_validator("labels", mode="before")
    @classmethod
    def _as_entries(cls, labels: Any) -> Any:
        entries = labels if isinstance(labels, list | tuple) else [labels] if labels else []
        return [{"path": entry} if isinstance(entry, str) else entry for entry in entries]

    @field_validator("name")
    @classmethod
    def _composed(cls, name: str) -> str:
        return unicodedata.normalize("NFC", name)

    @field_validator("bands")
    @classmethod
    def _in_lower_case(cls, bands: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return bands and tuple(band.lower() for band in bands)

    @model_validator(mode="after")
    def _suits_the_task(self) -> Self:
        self.rules.check(
            network=self.model.network,
            loss=self.training.loss,
            has_point_labels=bool(self.labels and self.match_radius),
            splits_blocks=self.split.blocks,
        )
        if self.search:
            self.search.check(self)
        return self

    @property
    def rules(self) -> TaskRules:
        return TASK_RULES[self.task]

    def radius_px(self, resolution_m: float | None) -> float:
        """The match radius in an image's pixels; 0 if the study has none."""
        return Distance.parse(self.match_radius).in_pixels(resolution_m) if self.match_radius else 0
