"""A report as data, how its figures are written, and its rendering as one HTML file."""

import base64
import hashlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Annotated, Literal

import jinja2
from pydantic import BaseModel, ConfigDict, Field

from wildtally.evaluation.bootstrap import Estimates
from wildtally.storage.files import write_text
from wildtally.storage.ownership import Output
from wildtally.storage.paths import AnyPath

# A cell that starts with a number, or the dash that stands for an undefined one.
_NUMBER = re.compile(r"[-+−]?\d[\d.,]*%?( |$)|–?$")


class Part(BaseModel):
    """Survives a trip through JSON, pictures and undefined figures included."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        ser_json_bytes="base64",
        val_json_bytes="base64",
        ser_json_inf_nan="constants",
    )


class Text(Part):
    kind: Literal["text"] = "text"
    text: str


class Table(Part):
    kind: Literal["table"] = "table"
    caption: str
    columns: list[str]
    rows: list[list[str]]
    links: list[str] = Field([], description="A file for each row's first cell, or blank.")
    is_sortable: bool = False

    @property
    def numeric_columns(self) -> set[int]:
        """The first column names the rows, even where its names are numbers."""
        cells = enumerate(zip(*self.rows, strict=True))
        return {index for index, column in cells if index and all(map(_NUMBER.match, column))}


class Figure(Part):
    kind: Literal["figure"] = "figure"
    name: str
    caption: str
    image: bytes = Field(repr=False, description="A PNG or a JPEG file.")

    @property
    def image_format(self) -> str:
        return "png" if self.image.startswith(b"\x89PNG") else "jpeg"

    @property
    def data_uri(self) -> str:
        return _data_uri(self.image_format, self.image)


class Circles(Part):
    colour: str
    style: Literal["ring", "broken", "filled"] = "ring"
    circles: list[tuple[float, float, float]] = Field([], description="x, y and radius.")
    label: str = ""


class Line(Part):
    style: Literal["grid", "outline", "bar"]
    points: list[tuple[float, float]]


class Label(Part):
    x: float
    y: float
    text: str


class Picture(Part):
    """A photo or a map. What is drawn on it stays sharp when it is enlarged."""

    title: str
    detail: str
    size: tuple[int, int]
    image: bytes = Field(b"", repr=False, description="A JPEG file.")
    marks: list[Circles] = []
    lines: list[Line] = []
    labels: list[Label] = []

    @property
    def data_uri(self) -> str:
        return _data_uri("jpeg", self.image)


class Gallery(Part):
    kind: Literal["gallery"] = "gallery"
    caption: str
    pictures: list[Picture]
    legend: list[Circles] = []
    is_wide: bool = Field(False, description="Whether each picture has the page's width.")


def _data_uri(image_format: str, image: bytes) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(image).decode()}"


class Headline(Part):
    label: str
    value: str
    detail: str = ""


Block = Annotated[Text | Table | Figure | Gallery, Field(discriminator="kind")]


class Section(Part):
    title: str
    blocks: list[Block]


def report_file(name: str, file_name: str, *, title_ending: str) -> Output:
    """A report that is published by itself. With no manifest, it is known by its title."""

    def recognise(folder: AnyPath) -> list[str]:
        page = (folder / file_name).read_bytes()
        marks = f"{title_ending}</title>", "Made with wildtally.</footer>"
        return [file_name] if all(mark.encode() in page for mark in marks) else []

    return Output(name, [file_name], recognise=recognise)


class Report(Part):
    title: str
    subtitle: str = ""
    headlines: list[Headline] = []
    sections: list[Section] = []

    def figures(self) -> dict[str, Figure]:
        """Every figure, under a file name that is safe and unique whatever a site is called."""
        found: dict[str, Figure] = {}
        for block in (block for section in self.sections for block in section.blocks):
            if isinstance(block, Figure):
                stem = "-".join(re.findall(r"\w+", block.name.lower(), re.ASCII))[:80] or "figure"
                while (file_name := f"{stem}.{block.image_format}") in found:
                    stem += f"-{len(found)}"
                found[file_name] = block
        return found

    def write(self, path: AnyPath, *, links_from: str = "./") -> None:
        """Write one HTML file that loads nothing, and in which all text stays text."""
        source, script = (
            resources.files(__package__).joinpath(name).read_text("utf-8")
            for name in ("report.html.jinja", "sorting.js")
        )
        blocks = (block for section in self.sections for block in section.blocks)
        script *= any(isinstance(block, Table) and block.is_sortable for block in blocks)
        # The page lets no script run but the one with this digest.
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        page = template.render(report=self, links_from=links_from, script=script, digest=digest)
        write_text(path, page)


UNDEFINED = "–"

# With fewer groups than this, a percentile bootstrap is known to be too narrow.
_FEW_GROUPS = 20


@dataclass(frozen=True)
class Metric:
    label: str
    meaning: str
    write: Callable[[float], str]


def _amount(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


_whole, _score = "{:z,.0f}".format, "{:z.3f}".format
_percent, _signed_percent = "{:.1%}".format, "{:+z.1%}".format

METRICS = {
    "n": Metric("Images", "", _whole),
    "n_truth": Metric("Labelled animals", "", _whole),
    "total_truth": Metric("Labelled total", "", _whole),
    "total_predicted": Metric("Predicted total", "", _whole),
    "mae": Metric("Error per image (MAE)", "How far the count is off, on average.", _amount),
    "rmse": Metric("RMS error (RMSE)", "Like MAE, but big misses weigh more.", _amount),
    "r2": Metric("R²", "1 is perfect; 0 is no better than guessing the mean.", _score),
    "mean_relative_error": Metric(
        "Relative error", "Error as a share of the count, where that is not 0.", _percent
    ),
    "total_bias": Metric(
        "Bias of the total", "Below 0 is an undercount; above 0, an overcount.", _signed_percent
    ),
    "f1": Metric("F1 score", "Precision and recall in one figure; 1 is perfect.", _score),
    "precision": Metric("Precision", "The share of detections that match a label.", _score),
    "recall": Metric("Recall", "The share of labelled animals that were found.", _score),
    "ap": Metric("Average precision", "Precision averaged over every level of recall.", _score),
}


def written(name: str, value: float) -> str:
    """A metric's value as people read it.

    >>> written("total_bias", -0.1033), written("mae", 8.136), written("r2", math.nan)
    ('−10.3%', '8.14', '–')
    """
    return METRICS[name].write(value).replace("-", "−") if math.isfinite(value) else UNDEFINED


def written_range(name: str, estimates: Estimates) -> str:
    """A metric's interval, or "" where it has none."""
    low, high = estimates.get("intervals", {}).get(name, (math.nan, math.nan))
    return f"{written(name, low)} to {written(name, high)}" if math.isfinite(low) else ""


def cell(name: str, estimates: Estimates) -> str:
    value, spread = written(name, estimates[name]), written_range(name, estimates)
    return f"{value} ({spread})" if spread else value


def headline(name: str, estimates: Estimates) -> Headline:
    spread = written_range(name, estimates)
    metric = METRICS[name]
    detail = f"95% interval: {spread}\n{metric.meaning}" if spread else metric.meaning
    return Headline(label=metric.label, value=written(name, estimates[name]), detail=detail)


def breakdown(
    caption: str, heading: str, parts: Mapping[str, Estimates], names: Sequence[str]
) -> Table:
    """A row for each part (a site, say) and a column for each named metric."""
    return Table(
        caption=caption,
        columns=[heading, *(METRICS[name].label for name in names)],
        rows=[[named(key), *(cell(name, part) for name in names)] for key, part in parts.items()],
    )


def named(name: str) -> str:
    return name or "(unnamed)"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def total_text(total: float | None) -> str:
    return UNDEFINED if total is None else f"{total:z,.0f}"


def basis(n_images: int, n_groups: int) -> str:
    """What the figures rest on, and how far their intervals can be trusted."""
    opening = f"The figures come from {counted(n_images, 'image')} kept out of training"
    if n_groups < 2:
        return (
            f"{opening}. There are no intervals, because those need at least two independent "
            "groups of images: treat the figures as rough."
        )
    caution = (
        " With so few groups they are likely to be too narrow." if n_groups < _FEW_GROUPS else ""
    )
    return (
        f"{opening}, in {n_groups:,} independent groups. In tables, brackets give 95% "
        f"intervals from resampling whole groups.{caution}"
    )


def short_name(setting: str) -> str:
    return setting.partition(".")[2]


def shown(value: object) -> str:
    """A setting's value."""
    return f"{value:.3g}" if isinstance(value, float) else str(value)
