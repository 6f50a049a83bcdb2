"""A model on disk: weights, an exported graph and JSON. Nothing in it is unpickled."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, TypeAdapter

from wildtally.errors import WildtallyError
from wildtally.models.card import FORMAT, Card
from wildtally.storage.digests import digest_of, file_digest
from wildtally.storage.files import read_json, write_json

CARD = "model.json"
WEIGHTS = "weights.safetensors"
GRAPH = "graph.onnx"
INT8_GRAPH = "graph-int8.onnx"
_PROVENANCE = "provenance.json"


class Provenance(BaseModel):
    """What a model learnt from, so that it is never judged on the same."""

    fit_digest: str
    """Of the data, settings and code."""
    samples: dict[str, str]
    """The picture digest of each training sample, by the sample's key."""
    groups: list[str]

    def after(self, earlier: "Provenance") -> Self:
        """A fine-tuned model has also seen all that the model before it saw."""
        groups = sorted({*earlier.groups, *self.groups})
        return self.model_copy(update={"samples": earlier.samples | self.samples, "groups": groups})


@dataclass(frozen=True)
class Bundle:
    folder: Path
    card: Card

    @classmethod
    def load(cls, folder: Path) -> Self:
        if missing := [name for name in (CARD, WEIGHTS, GRAPH) if not (folder / name).is_file()]:
            raise WildtallyError(f"{folder} is not a wildtally model: it has no {missing[0]}")
        try:
            stored = read_json(folder / CARD)
            if stored["format"] > FORMAT:
                raise WildtallyError(
                    f"{folder} is a model of format {stored['format']}: upgrade wildtally to use it"
                )
            return cls(folder, TypeAdapter(Card).validate_python(stored))
        except (ValueError, KeyError, TypeError) as error:
            raise WildtallyError(f"{folder / CARD} is damaged: {error}") from None

    def describe(self, provenance: Provenance) -> None:
        write_json(self.folder / CARD, self.card.model_dump(mode="json"))
        write_json(self.folder / _PROVENANCE, provenance.model_dump())

    def provenance(self) -> Provenance:
        return Provenance.model_validate(read_json(self.folder / _PROVENANCE))

    def digest(self) -> str:
        return digest_of([file_digest(self.folder / name) for name in (CARD, WEIGHTS)])
