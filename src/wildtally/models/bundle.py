"""A model on disk: weights, an exported graph and its card. Nothing in it is unpickled."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from wildtally.datasets.provenance import PROVENANCE, Provenance
from wildtally.errors import ImageError, WildtallyError
from wildtally.imagery.files import open_image
from wildtally.imagery.image import Image, ImageFacts, ImageFiles, Scales, Scaling
from wildtally.models.checksums import verified_digests, write_checksums
from wildtally.models.files import GRAPH, INT8_GRAPH, WEIGHTS
from wildtally.storage.cache import cached
from wildtally.storage.digests import DIGEST_LENGTH, digest_of, file_digest
from wildtally.storage.files import read_json, write_json
from wildtally.storage.workspace import WorkspaceError
from wildtally.study.tasks import NetworkName

FORMAT = 3
# A network does not notice so small a change of scale.
_SAME_RESOLUTION = 0.05
# Shrunk by more than this, an image looks alike whichever filter did it.
_SLIGHT_SHRINK = 0.8
_SAME_SHAPE = 1.1
_TILE_ASPECT, _SMALLEST_FRAME_PX, _LARGEST_TILE_PX = 1.2, 500_000, 2048**2

Device = Literal["cpu", "cuda"]
Precision = Literal["fp32", "fp16", "bf16", "int8"]


class ScaleResponse(BaseModel):
    """How a network answers its validation imagery at several zooms."""

    model_config = ConfigDict(frozen=True)

    peak: float = Field(description="The zoom at which its answer is strongest.")
    sureness: float = Field(description="Of the animals there, on average.")


class ScaleGauge(BaseModel):
    """A line from how a regressor's animals look to the logarithm of their size."""

    model_config = ConfigDict(frozen=True)

    least_heat: float = Field(description="Of a cell that is taken to show an animal.")
    slopes: tuple[float, ...] = Field(description="For each channel of the embedding.")
    offset: float


class Imagery(BaseModel):
    """The imagery that a model was trained on."""

    model_config = ConfigDict(frozen=True)

    bands: tuple[str, ...]
    declared_bands: tuple[str, ...] | None = Field(description="For files that name no bands.")
    dtype: str
    resolution_m: float | None = Field(description="The median, where it is georeferenced.")
    coarsest_m: float | None = Field(None, description="The coarsest that it is known to count.")
    square_pixels: bool = Field(False, description="Whether oblong pixels were made square for it.")
    aspect_range: tuple[float, float] | None = Field(None, description="Of width over height.")
    scale_response: ScaleResponse | None = Field(None, description="If it can tell their scale.")

    def open(self, files: ImageFiles) -> Image:
        """Open an image with this imagery's bands, or say why the model cannot read it."""
        image = open_image(
            files, bands=self.bands, declared=self.declared_bands, without_collar=True
        )
        if not files.value_scale and (image.facts.dtype == "uint8") != (self.dtype == "uint8"):
            image.close()
            raise ImageError(
                f"{files.image} holds {image.facts.dtype} values, and the model was trained on "
                f"{self.dtype}: export it as the training images were, or give the factor that "
                "converts its values with --value-scale or a `value_scale` column"
            )
        return image

    def rescaling(self, pixel_m: Scales | None) -> Scales:
        """The factors that bring an image to square pixels of this imagery's size."""
        if pixel_m is None or self.resolution_m is None:
            return 1.0, 1.0
        across, down = (side_m / self.resolution_m for side_m in pixel_m)
        if self._may_be_oblong and abs(math.sqrt(across * down) - 1) < _SAME_RESOLUTION:
            return 1.0, 1.0
        across, down = (1.0 if abs(f - 1) < _SAME_RESOLUTION else f for f in (across, down))
        return across, down

    def stated_zoom(self, facts: ImageFacts) -> Scales | None:
        """The factors that bring an image's animals to their size in training, if known."""
        if facts.animal_scale:
            return 1 / facts.animal_scale, 1 / facts.animal_scale
        return self.rescaling(facts.pixel_m) if facts.pixel_m and self.resolution_m else None

    def wants_sharp(self, facts: ImageFacts, size: tuple[int, int]) -> bool:
        """Whether an image needs the sharp filter to reach `size` as crisp as the training imagery.

        The bilinear one is right only where it blurred that imagery as much.
        """
        if (rescaling := self.stated_zoom(facts) or (1, 1)) == (1, 1):
            return False
        factor = math.sqrt(math.prod(size) / (facts.width * facts.height))
        in_training = factor / math.sqrt(math.prod(rescaling))
        return abs(in_training - 1) < _SAME_RESOLUTION or in_training < 1 < factor / _SLIGHT_SHRINK

    def resized(self, image: Image, size: tuple[int, int]) -> Image:
        return image.resized(*size, sharp=self.wants_sharp(image.facts, size))

    @property
    def _may_be_oblong(self) -> bool:
        """Models once learnt pixels in degrees as they were, and must go on seeing them so.

        Such a resolution was measured on the ellipsoid, where a projection's is a round number.
        """
        measured = self.resolution_m or 0
        is_round = math.isclose(measured, float(f"{measured:.10g}"), rel_tol=1e-14)
        return not (self.square_pixels or is_round)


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
    unproven: str = Field("", description="A warning, if validation has not shown it to be sound.")

    def zoom(self, facts: ImageFacts) -> Scales:
        """As the image states it, or else as this model assumes."""
        return self.imagery.stated_zoom(facts) or (1.0, 1.0)

    def model_settings(self) -> dict[str, object]:
        """The `model` section of a study that builds this network again, to go on training it."""
        return {"network": self.network, "encoder": self.encoder, "input_size": None, "scale": None}


class RegressionCard(_Card):
    task: Literal["regression"] = "regression"
    input_size: tuple[int, int]
    image_size: tuple[int, int] = Field(description="The training images' median.")
    side_range_px: tuple[float, float] = Field(
        description="The training images' least and greatest √area, at the imagery's resolution."
    )
    count_factor: float = Field(1, gt=0, description="Multiplies the network's counts.")
    scale_gauge: ScaleGauge | None = Field(None, description="If it can tell its animals' size.")

    def model_settings(self) -> dict[str, object]:
        return super().model_settings() | {"input_size": self.input_size}

    @property
    def working_scale(self) -> float:
        return math.sqrt(math.prod(self.input_size) / math.prod(self.image_size))

    @property
    def cell_px(self) -> int:
        """Of its heat map, in the network's input."""
        return 16 if self.network == "summed_map" else 32

    @property
    def learnt_whole_frames(self) -> bool:
        """A camera's frames, at whatever distance, as against tiles that were cut from them."""
        width, height = self.image_size
        is_oblong = max(width, height) > _TILE_ASPECT * min(width, height)
        least_px = _SMALLEST_FRAME_PX if is_oblong else _LARGEST_TILE_PX
        return self.network == "pooled" or width * height > least_px

    def zoom(self, facts: ImageFacts) -> Scales:
        """With nothing stated, a frame is taken to show as much ground as the training frames,
        and so is a tile of about their size and shape. Anything else has their pixels."""
        if stated := self.imagery.stated_zoom(facts):
            return stated
        is_a_tile = self.has_usual_shape(facts, (1, 1)) and self.is_of_usual_size(facts, (1, 1), 2)
        if not (is_a_tile or self.learnt_whole_frames):
            return 1.0, 1.0
        factor = math.sqrt(math.prod(self.image_size) / (facts.width * facts.height))
        return factor, factor

    def has_usual_shape(self, facts: ImageFacts, zoom: Scales) -> bool:
        """An earlier model that learnt from several sizes may have learnt from any shape."""
        usual, (least, greatest) = self.image_size[0] / self.image_size[1], self.side_range_px
        unrecorded = (usual, usual) if greatest <= _SAME_SHAPE * least else (0, math.inf)
        narrowest, widest = self.imagery.aspect_range or unrecorded
        aspect = zoom[0] * facts.width / (zoom[1] * facts.height)
        return narrowest / _SAME_SHAPE <= aspect <= widest * _SAME_SHAPE

    def is_of_usual_size(self, facts: ImageFacts, zoom: Scales, tolerance: float) -> bool:
        least, greatest = self.side_range_px
        side = math.sqrt(math.prod(facts.scaled_size(zoom)))
        return least / tolerance <= side <= greatest * tolerance


class Density(BaseModel):
    """How a detector counts by the sum of its density, where peaks would merge."""

    model_config = ConfigDict(frozen=True)

    reach: int = Field(ge=1, description="How far a peak gathers the density, in cells.")
    factor: float = Field(1, gt=0, description="Multiplies the density.")


class DetectionCard(_Card):
    task: Literal["detection"] = "detection"
    scale: float = Field(description="Working pixels for each pixel at the imagery's resolution.")
    margin_px: int = Field(description="How far the network sees, in working pixels.")
    alignment_px: int
    output_stride: int
    peak_radius: int = Field(description="In cells of the output.")
    water_index: float | None
    threshold: float = 0.5
    density: Density | None = Field(None, description="Without it, each peak is an animal.")

    def model_settings(self) -> dict[str, object]:
        return super().model_settings() | {"scale": self.scale}

    @property
    def working_scale(self) -> float:
        return self.scale


Card = Annotated[RegressionCard | DetectionCard, Field(discriminator="task")]


CARD = "model.json"
_CHECKED_SUFFIXES = (".json", ".onnx", ".safetensors")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    card: Card
    _digests: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Of the files that have been read for their digests already."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Refuses a bundle that is damaged, since it might count all the same."""
        if missing := [name for name in (CARD, WEIGHTS, GRAPH) if not (folder / name).is_file()]:
            raise WildtallyError(f"{folder} is not a wildtally model: it has no {missing[0]}")
        bundle = cls(folder, _read_card(folder))
        verified = verified_digests(folder)
        bundle._digests.update({name: it[:DIGEST_LENGTH] for name, it in verified.items()})
        if not verified:
            bundle._require_agreement()
        return bundle

    def describe(self, provenance: Provenance) -> None:
        """Write the card and the provenance, and vouch for the files as they now are."""
        write_json(self.folder / CARD, self.card.model_dump(mode="json"))
        write_json(self.folder / PROVENANCE, provenance.model_dump())
        # No count depends on the history, and a spreadsheet may have saved it anew.
        files = (file for file in self.folder.iterdir() if file.suffix in _CHECKED_SUFFIXES)
        write_checksums(self.folder, sorted(files))
        self._digests.clear()

    def provenance(self) -> Provenance:
        return Provenance.in_folder(self.folder)

    def digest(self) -> str:
        return self._digest_of(CARD, WEIGHTS)

    def _digest_of(self, *names: str) -> str:
        unread = set(names) - self._digests.keys()
        self._digests.update({name: file_digest(self.folder / name) for name in unread})
        return digest_of([self._digests[name] for name in names])

    def _require_agreement(self) -> None:
        """With no checksums, the graphs are compared with the weights, once in a workspace."""
        files = [self.folder / name for name in (WEIGHTS, GRAPH, INT8_GRAPH)]

        def compare(_: object = None) -> None:
            from wildtally.models.graph_check import disagreement

            if why := disagreement(*files):
                raise WildtallyError(f"{self.folder} is damaged ({why}): fetch the model again")

        try:
            cached("checks", self._digest_of(*(it.name for it in files if it.is_file())), compare)
        except WorkspaceError:
            compare()


def _read_card(folder: Path) -> Card:
    try:
        stored = read_json(folder / CARD)
        if stored["format"] > FORMAT:
            raise WildtallyError(
                f"{folder} is a model of format {stored['format']}: upgrade wildtally to use it"
            )
        return TypeAdapter[Card](Card).validate_python(stored)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise WildtallyError(f"{folder / CARD} is damaged: {error}") from None
