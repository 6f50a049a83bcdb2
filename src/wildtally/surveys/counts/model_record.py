"""What a count folder remembers of its model, so that an audit needs no registry."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from wildtally.models.bundle import Bundle
from wildtally.storage.files import read_json, write_json
from wildtally.storage.places import Place
from wildtally.storage.results import MODEL_RECORD


class ModelRecord(BaseModel):
    """The defaults are for counts that came from elsewhere."""

    uri: str = ""
    digest: str = ""
    classes: tuple[str, ...] = ()
    declared_bands: tuple[str, ...] | None = None
    training_pictures: list[str] = []

    @classmethod
    def of(cls, bundle: Bundle, uri: str) -> Self:
        return cls(
            uri=uri,
            digest=bundle.digest(),
            classes=bundle.card.classes,
            declared_bands=bundle.card.imagery.declared_bands,
            training_pictures=sorted(set(bundle.provenance().samples.values())),
        )

    @classmethod
    def load(cls, folder: Place) -> Self:
        path = folder / MODEL_RECORD
        return cls.model_validate(read_json(path)) if path.is_file() else cls()

    def save(self, folder: Path) -> None:
        write_json(folder / MODEL_RECORD, self.model_dump())
