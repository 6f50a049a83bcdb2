"""Sending a study to a cluster, where no step sees this machine's disk."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import pandas as pd
import yaml

from wildtally.datasets.catalog import COLUMNS, is_table, list_images, read_catalog
from wildtally.datasets.recounts import RECOUNTS
from wildtally.errors import StoreError, WildtallyError
from wildtally.imagery.files import with_companions
from wildtally.labels.points import with_images_named
from wildtally.labels.readers import companions
from wildtally.labels.sources import label_files, read_sources, without_dot_masks
from wildtally.models.bundle import Bundle
from wildtally.progress import note
from wildtally.storage.copies import Copies, copy_of_text
from wildtally.storage.paths import AnyPath, S3Path, in_s3
from wildtally.storage.tables import write_table
from wildtally.storage.workspace import STORE_VARIABLE, store
from wildtally.study.inputs import PATH_COLUMNS, StudyLike, study_file
from wildtally.study.loading import load_study, read_study
from wildtally.study.settings import LabelSource, Study

_BY_HAND = "copy the study's data to s3:// as they lie, and name them there"


def is_local(path: str) -> bool:
    return bool(path) and not in_s3(path)


def upload_data(study: Study, written: Mapping[str, Any], store: S3Path) -> dict[str, Any]:
    """Returns the settings that take the place of those `written`."""
    catalog = without_dot_masks(read_catalog(study.images, study.columns), study.labels)[
        list(COLUMNS)
    ]
    local = sorted(set(filter(is_local, catalog[list(PATH_COLUMNS)].stack())))
    images = Copies(store, [_with_sidecars(Path(name)) for name in local])
    moved = {name: str(root / name) for name, root in zip(local, images.roots, strict=True)}
    table = catalog.assign(**{c: [moved.get(n, n) for n in catalog[c]] for c in PATH_COLUMNS})

    # Under one root, so that a file which two patterns match is still one file.
    labels = Copies(store, [_label_files(study.labels)])
    sources = [
        one.model_copy(update={"path": f"{labels.roots[0]}{one.path}"})
        if is_local(one.path)
        else one
        for one in study.labels
    ]
    sent = labels.send("labels")
    if sources and (local or sources != list(study.labels)):
        _require_same_marks(study.labels, catalog, sources, table)
    if sent := sent + images.send("images"):
        note(f"Files uploaded to {store}: {sent:,}")

    settings = {
        "images": study.images,
        "labels": [one.model_dump(mode="json", exclude_defaults=True) for one in sources],
        "refinement": {**(written.get("refinement") or {}), "folder": _recounts(study, store)},
    }
    if parent := _local_parent(study):
        settings["model"] = {**written["model"], "start_from": _upload_model(Path(parent), store)}
    if local or is_local(study.images):
        settings |= {"images": str(copy_of_text(store, "images.csv", _text(table))), "columns": {}}
    return settings


def _local_parent(study: Study) -> str:
    """A registered name is left for the cluster's own MLflow."""
    reference = study.model.start_from or ""
    return reference if Path(reference).is_absolute() else ""


def _upload_model(folder: Path, store: S3Path) -> str:
    Bundle.load(folder)
    copies = Copies(store, [sorted(file for file in folder.iterdir() if file.is_file())])
    copies.send("the model to start from")
    return str(copies.roots[0] / folder)


def _with_sidecars(file: Path) -> list[Path]:
    if not file.is_file():
        raise WildtallyError(f"{file} does not exist, so it cannot be uploaded")
    if file.suffix.lower() == ".vrt":
        raise WildtallyError(f"{file} is a mosaic, which names other files: {_BY_HAND}")
    return sorted({Path(str(one)) for one in with_companions(file)})


def _label_files(sources: Sequence[LabelSource]) -> list[Path]:
    found = (path for one in sources if is_local(one.path) for path, _ in label_files(one))
    needed = {Path(str(file)) for path in found for file in (path, *companions(path))}
    return sorted({file for path in needed for file in _with_sidecars(path)})


def _require_same_marks(
    sources: Sequence[LabelSource],
    catalog: pd.DataFrame,
    their_sources: Sequence[LabelSource],
    their_catalog: pd.DataFrame,
) -> None:
    """Which image a label file means can depend on what else lies beside it on this disk."""

    def marks(sources: Sequence[LabelSource], catalog: pd.DataFrame) -> list[pd.DataFrame]:
        images = catalog.drop_duplicates("image").reset_index(drop=True)
        labels = with_images_named(read_sources(sources), images)
        files = labels.files.drop(columns="path")
        return [frame.drop(columns=["file", "image"]) for frame in (files, labels.marks)]

    here = marks(sources, catalog)
    try:
        same = all(map(pd.DataFrame.equals, here, marks(their_sources, their_catalog)))
    except WildtallyError as error:
        raise WildtallyError(
            f"once uploaded, the labels cannot be read ({error}): {_BY_HAND}"
        ) from None
    if not same:
        raise WildtallyError(
            "once uploaded, the labels would not fall on the same images. They may name images "
            "that the study leaves out, with the file names of others: take those labels out"
        )


def _recounts(study: Study, store: S3Path) -> str | None:
    if not is_local(folder := study.refinement.folder or ""):
        return folder
    if not (file := Path(folder, RECOUNTS)).exists():
        return None
    return str(copy_of_text(store, RECOUNTS, file.read_text("utf-8-sig")).parent)


def _text(table: pd.DataFrame) -> str:
    with TemporaryDirectory() as scratch:
        counts = table["count"].map(lambda count: "" if pd.isna(count) else int(count))
        write_table(file := Path(scratch, "images.csv"), table.assign(count=counts))
        return file.read_text("utf-8")


@dataclass(frozen=True)
class Packed:
    """A study that nothing keeps from a cluster. Nothing has been sent yet."""

    source: AnyPath
    overrides: Sequence[str]
    study: Study | None
    """None for one in a store that only the cluster can read."""
    pipeline: str

    @classmethod
    def check(
        cls,
        pipeline: str,
        given: StudyLike,
        overrides: Sequence[str],
        *,
        scheduled: bool = False,
    ) -> Self:
        # A store that only the cluster can read cannot be asked whether this is a folder.
        source = (isinstance(given, str | S3Path) and in_s3(given)) or study_file(given)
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
            if local := _first_local([*paths, study.refinement.folder or "", _local_parent(study)]):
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
