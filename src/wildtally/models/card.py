"""What a model needs to know beside its weights: the ``model.json`` of a bundle."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from wildtally.errors import ImageError
from wildtally.imagery.image import Image, ImageFiles
from wildtally.imagery.opening import open_image
from wildtally.imagery.scaling import Scaling
from wildtally.study.settings import NetworkName

FORMAT = 2
# Resampling blurs, and a network does not notice so small a change of scale.
_SAME_RESOLUTION = 0.03

Device = Literal["cpu", "cuda"]
Precision = Literal["fp32", "fp16", "bf16", "int8"]


class Imagery(BaseModel):
    """The imagery that a model was trained on."""

    model_config = ConfigDict(frozen=True)

    bands: tuple[str, ...]
    declared_bands: tuple[str, ...] | None = Field(description="For files that name no bands.")
    dtype: str
    resolution_m: float | None = Field(description="The median, where it is georeferenced.")

    def open(self, files: ImageFiles) -> Image:
        """Open an image with this imagery's bands, or say why the model cannot read it."""
        image = open_image(files, bands=self.bands, declared=self.declared_bands)
        if (image.facts.dtype == "uint8") != (self.dtype == "uint8"):
            image.close()
            raise ImageError(
                f"{files.image} holds {image.facts.dtype} values, and the model was trained on "
                f"{self.dtype}: export it as the training images were"
            )
        return image

    def rescaling(self, resolution_m: float | None) -> float:
        """The factor that brings an image to this imagery's ground resolution."""
        if resolution_m is None or self.resolution_m is None:
            return 1.0
        factor = resolution_m / self.resolution_m
        return 1.0 if abs(factor - 1) < _SAME_RESOLUTION else factor


class Change(BaseModel):
    """How a figure differs from fp32's."""

    model_config = ConfigDict(frozen=True)

    seen: float
    margin: float = Field(description="Half the width of its 95% interval, over groups.")


class PrecisionCheck(BaseModel):
    """What a reduced precision did to the counts of the validation data."""

    model_config = ConfigDict(frozen=True)

    device: Device
    precision: Precision
    passed: bool
    counted: float = Field(description="The total in fp32.")
    groups: int
    views: int = Field(description="In how many mirrorings each image was counted.")
    total: Change = Field(description="As a share of that total.")
    error: Change = Field(description="Of 1 − F1, or of the mean absolute error.")
    drift: float = Field(description="The greatest change in the mean score of a sign of drift.")


class _Card(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = FORMAT
    network: NetworkName
    encoder: str
    classes: tuple[str, ...]
    imagery: Imagery
    scaling: Scaling
    data_digest: str
    precision_checks: tuple[PrecisionCheck, ...] = ()


class RegressionCard(_Card):
    task: Literal["regression"] = "regression"
    input_size: tuple[int, int]
    image_size: tuple[int, int] = Field(description="The training images' median.")
    side_range_px: tuple[float, float] = Field(
        description="The training images' least and greatest √area, at the imagery's resolution."
    )
    count_factor: float = Field(1, gt=0, description="Multiplies the network's counts.")


class DetectionCard(_Card):
    task: Literal["detection"] = "detection"
    scale: float = Field(description="Working pixels for each pixel at the imagery's resolution.")
    margin_px: int = Field(description="How far the network sees, in working pixels.")
    alignment_px: int
    output_stride: int
    peak_radius: int = Field(description="In cells of the output.")
    water_index: float | None
    threshold: float = 0.5


Card = Annotated[RegressionCard | DetectionCard, Field(discriminator="task")]
