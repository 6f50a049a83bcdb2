"""A study's ``search``: its budget, and the settings that it varies."""

import difflib
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from wildtally.study.base import Settings

# The first trial is the study as it was written.
OWN_TRIAL = 1
MOST_TRIALS = 1000
_USUAL_TRIALS = 20
_MOST_CHOICES = 100
# Any other setting would change what the trials are judged on, or where they run.
_SEARCHABLE = ("model", "training")
_HARDWARE = ("training.devices", "training.nodes")
_PARENT, _INHERITED = "model.start_from", ("model.encoder", "model.network")

S = TypeVar("S", bound=BaseModel)


class Range(Settings):
    low: float
    high: float
    log: bool = Field(False, description="Draw evenly over orders of magnitude.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low >= self.high:
            raise ValueError("`low` must be less than `high`")
        if self.log and self.low <= 0:
            raise ValueError("with `log`, `low` must be above 0")
        return self


Dimension = Range | list[Any] | Literal["fixed"]


def _as_dimension(written: Any) -> Dimension:
    if isinstance(written, Range | dict):
        return Range.model_validate(written)
    if isinstance(written, list) and 0 < len(written) <= _MOST_CHOICES:
        return written
    if written == "fixed":
        return "fixed"
    raise ValueError(
        f"give a list of up to {_MOST_CHOICES} choices, a range such as {{low: 0.1, high: 0.9}}, "
        "or `fixed` to leave it out of the search"
    )


class Search(Settings):
    trials: int | None = Field(
        None, ge=1, le=MOST_TRIALS, description=f"{_USUAL_TRIALS}, unless `minutes` is given."
    )
    minutes: PositiveFloat | None = Field(None, description="No trial begins after this long.")
    workers: int = Field(1, ge=1, le=64, description="How many trials run at once.")
    epochs: PositiveInt | None = Field(None, description="Shorter trials. Absent: as in training.")
    prune: bool = Field(True, description="Stop trials that fall behind.")
    space: dict[str, Annotated[Dimension, BeforeValidator(_as_dimension)]] = Field(
        {}, description="Changes to the usual space: choices, a range or `fixed` for a setting."
    )

    @field_validator("space", mode="before")
    @classmethod
    def _with_dotted_names(cls, space: Any) -> Any:
        """An override arrives nested, where a file may say `training.loss`."""
        return dict(_flattened(space or {})) if isinstance(space, dict | None) else space

    @property
    def most_trials(self) -> int:
        return self.trials or (MOST_TRIALS if self.minutes else _USUAL_TRIALS)

    def check(self, study: BaseModel) -> None:
        """Refuse now whatever value a trial would refuse in an hour."""
        known = dict(_flattened(study.model_dump(include=set(_SEARCHABLE))))
        names = [name for name in known if name not in (*_HARDWARE, _PARENT)]
        for name, dimension in self.space.items():
            if known[_PARENT] and name in _INHERITED and dimension != "fixed":
                raise ValueError(f"`search.space` cannot vary `{name}`, which `{_PARENT}` sets")
            if name not in names:
                ending = [whole for whole in names if whole.endswith(f".{name}")]
                close = ending or difflib.get_close_matches(name, names, n=1, cutoff=0.7)
                hint = f"did you mean `{close[0]}`?" if close else "try `model.*` or `training.*`"
                raise ValueError(f"`search.space` cannot vary `{name}` ({hint})")
            # A name would take a number as text, and so pass the check below.
            if isinstance(dimension, Range) and name in ("model.encoder", "training.labels"):
                raise ValueError(f"`search.space`: {name} is not a number, so list its choices")
            ends = [dimension.low, dimension.high] if isinstance(dimension, Range) else dimension
            for value in [] if ends == "fixed" else ends:
                try:
                    changed(study, {name: value})
                except ValidationError as error:
                    why = error.errors()[0]["msg"].removeprefix("Value error, ")
                    raise ValueError(f"`search.space`: {name} cannot be {value}: {why}") from None
        if self.epochs and self.space.get("training.epochs", "fixed") != "fixed":
            raise ValueError("`search.epochs` cannot be given while `training.epochs` is searched")


def on_or_off(written: Any) -> Any:
    """`search: true` is the usual search, and `--set search=false` skips a study's own."""
    return {"true": {}, "false": None}.get(str(written).lower(), written)


def changed(study: S, changes: Mapping[str, Any]) -> S:
    """The study with some settings changed, by their dotted names, and with no search."""
    written = study.model_dump(mode="json", exclude={"search"})
    for name, value in changes.items():
        *sections, last = name.split(".")
        reduce(dict.__getitem__, sections, written)[last] = value
    return type(study).model_validate(written)


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """
    >>> nested({"training.loss": "mse", "training.epochs": 3})
    {'training': {'loss': 'mse', 'epochs': 3}}
    """
    tree: dict[str, Any] = {}
    for name, value in settings.items():
        *sections, last = name.split(".")
        reduce(lambda node, section: node.setdefault(section, {}), sections, tree)[last] = value
    return tree


def _flattened(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value and not Range.model_fields.keys() & value.keys():
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
