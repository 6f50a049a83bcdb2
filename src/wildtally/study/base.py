"""What the sections of a study file are made of: a strict base, and lengths with units."""

import re
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from wildtally.errors import WildtallyError


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


_LENGTH = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(m|cm|px)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Distance:
    """
    >>> Distance.parse("6 m").in_pixels(resolution_m=0.6)
    10.0
    """

    value: float
    unit: Literal["m", "px"]

    @classmethod
    def parse(cls, text: str) -> "Distance":
        found = _LENGTH.fullmatch(text)
        if not found or float(found[1]) == 0:
            raise WildtallyError(
                f"{text!r} is not a distance: give a positive number and its unit, "
                "such as '1.5 m' or '20 px'"
            )
        value, unit = float(found[1]), found[2].lower()
        if unit == "px":
            return cls(value, "px")
        return cls(value / 100 if unit == "cm" else value, "m")

    def in_pixels(self, resolution_m: float | None) -> float:
        if self.unit == "px":
            return self.value
        if resolution_m is None:
            raise WildtallyError(
                f"a distance of {self} needs georeferenced imagery: give it in pixels instead, "
                "such as '20 px'"
            )
        return self.value / resolution_m

    def __str__(self) -> str:
        return f"{self.value:g} {self.unit}"


def parse_resolution_m(text: str) -> float:
    """
    >>> parse_resolution_m("2 cm"), parse_resolution_m("7 mm/px")
    (0.02, 0.007)
    """
    found = re.fullmatch(r"(?i)\s*(\d+\.?\d*|\.\d+)\s*([cm]?m)(?:\s*/\s*(?:px|pixel))?\s*", text)
    if not found or float(found[1]) == 0:
        raise WildtallyError(
            f"{text!r} is not a resolution: give the size of a pixel on the ground with its unit, "
            "such as '2 cm'"
        )
    return float(found[1]) / {"m": 1, "cm": 100, "mm": 1000}[found[2].lower()]
