"""A report as data, which steps can pass on as JSON, and its rendering as one HTML file."""

import base64
import re
from importlib import resources
from typing import Annotated, Literal

import jinja2
from pydantic import BaseModel, ConfigDict, Field

from wildtally.storage.files import write_text
from wildtally.storage.places import Place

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
        return f"data:image/{self.image_format};base64,{base64.b64encode(self.image).decode()}"


class Headline(Part):
    label: str
    value: str
    detail: str = ""


Block = Annotated[Text | Table | Figure, Field(discriminator="kind")]


class Section(Part):
    title: str
    blocks: list[Block]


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

    def write(self, path: Place) -> None:
        """Write one HTML file that loads nothing, and in which all text stays text."""
        source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        write_text(path, template.render(report=self))
