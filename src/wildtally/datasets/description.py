"""The part of a saved dataset that is no table. A step that needs only this imports no pandas."""

from pathlib import Path

from wildtally.storage.files import read_json
from wildtally.study.settings import Study

DESCRIPTION = "dataset.json"


def study_of(folder: Path) -> Study:
    return Study.model_validate(read_json(folder / DESCRIPTION)["study"])
