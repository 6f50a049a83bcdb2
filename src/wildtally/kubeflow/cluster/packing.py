"""Whether a study can go to a cluster, where no step sees this machine's disk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml

from wildtally.datasets.catalog import PATH_COLUMNS, is_table, list_images
from wildtally.datasets.recounts import RECOUNTS
from wildtally.errors import StoreError, WildtallyError
from wildtally.kubeflow.cluster.uploading import is_local, upload_data
from wildtally.progress import note
from wildtally.storage.copies import copy_of_text
from wildtally.storage.places import Place, S3Path, place
from wildtally.storage.workspace import STORE_VARIABLE, store
from wildtally.study.loading import load_study, read_study
from wildtally.study.settings import Study


@dataclass(frozen=True)
class Packed:
    """A study that nothing keeps from a cluster. Nothing has been sent yet."""

    source: Place
    overrides: Sequence[str]
    study: Study | None
    """None for one in a store that only the cluster can read."""
    pipeline: str

    @classmethod
    def check(
        cls, pipeline: str, given: str | Place, overrides: Sequence[str], *, scheduled: bool = False
    ) -> Self:
        source = place(given)
        try:
            study = load_study(source, overrides)
        except StoreError as error:
            if isinstance(source, Path):
                raise
            note(f"The study cannot be read from here, so the cluster will check it: {error}")
            return cls(source, overrides, None, pipeline)
        _refuse_what_changes(pipeline, study, scheduled=scheduled)
        if isinstance(source, S3Path) and _trains(pipeline, study):
            paths = [*_named_by(study.images, study), *(one.path for one in study.labels)]
            if local := _first_local([*paths, study.refinement.folder or ""]):
                raise WildtallyError(
                    f"{source} names {local}, which a cluster cannot see: put it on s3://, or "
                    "submit a study file from this disk, whose data are then uploaded"
                )
        return cls(source, overrides, study, pipeline)

    @property
    def name(self) -> str:
        return self.study.name if self.study else self.source.stem

    def send(self) -> tuple[str, Sequence[str]]:
        """The study's URI, and the overrides that are not written into it."""
        if isinstance(self.source, S3Path) or not self.study:
            return str(self.source), self.overrides
        written = read_study(self.source, self.overrides)
        if _trains(self.pipeline, self.study):
            written |= upload_data(self.study, written, _store())
        written["surveys"] = self.study.surveys if self.pipeline == "season" else None
        text = yaml.safe_dump(written, allow_unicode=True)
        return str(copy_of_text(_store(), "study.yaml", text)), ()


def _refuse_what_changes(pipeline: str, study: Study, *, scheduled: bool) -> None:
    """A copy would not do for these: surveys arrive, and people fill in sheets."""
    if pipeline == "season":
        if not study.surveys:
            raise WildtallyError("the study does not say what to count: give `surveys` on s3://")
        if local := _first_local(_named_by(study.surveys, study)):
            raise WildtallyError(
                f"a cluster cannot follow the surveys at {local} on this disk: put the archive on "
                "s3://, and name it in `surveys`"
            )
    sheets = study.refinement.folder or ""
    in_use = pipeline == "refine" or (scheduled and Path(sheets, RECOUNTS).exists())
    if in_use and is_local(sheets):
        raise WildtallyError(
            f"a cluster cannot follow the recount sheets in {sheets} on this disk: give "
            "`refinement.folder` on s3://, and copy any sheets there"
        )


def _named_by(source: str, study: Study) -> Iterable[str]:
    yield source
    if is_table(source):
        table = list_images(source, study.columns if source == study.images else {})
        yield from table[list(PATH_COLUMNS)].stack()


def _first_local(paths: Iterable[str]) -> str:
    return next(filter(is_local, paths), "")


def _trains(pipeline: str, study: Study) -> bool:
    return pipeline != "season" or study.season.retrain


def _store() -> S3Path:
    if not (found := store()):
        raise WildtallyError(
            f"a cluster cannot read this disk, so the study must be uploaded: set {STORE_VARIABLE} "
            "as in the cluster's ConfigMap `wildtally`, and the AWS_* variables that reach it. "
            "Or give a study that is on s3://"
        )
    return found
