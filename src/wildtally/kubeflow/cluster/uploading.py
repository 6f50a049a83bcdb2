"""A study's local images, labels and recounts, copied to the store."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from wildtally.datasets.catalog import COLUMNS, PATH_COLUMNS, read_catalog
from wildtally.datasets.recounts import RECOUNTS
from wildtally.errors import WildtallyError
from wildtally.imagery.companions import with_companions
from wildtally.labels.reading import label_files, read_named
from wildtally.labels.vectors import SHAPEFILE_PARTS
from wildtally.progress import note
from wildtally.storage.copies import Copies, copy_of_text
from wildtally.storage.places import S3Path, in_s3
from wildtally.storage.tables import write_table
from wildtally.study.label_source import LabelSource
from wildtally.study.settings import Study

_BY_HAND = "copy the study's data to s3:// as they lie, and name them there"


def is_local(path: str) -> bool:
    return bool(path) and not in_s3(path)


def upload_data(study: Study, written: Mapping[str, Any], store: S3Path) -> dict[str, Any]:
    """Returns the settings that take the place of those `written`."""
    catalog = read_catalog(study.images, study.columns)[list(COLUMNS)]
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
    if local or is_local(study.images):
        settings |= {"images": str(copy_of_text(store, "images.csv", _text(table))), "columns": {}}
    return settings


def _with_sidecars(file: Path) -> list[Path]:
    if not file.is_file():
        raise WildtallyError(f"{file} does not exist, so it cannot be uploaded")
    if file.suffix.lower() == ".vrt":
        raise WildtallyError(f"{file} is a mosaic, which names other files: {_BY_HAND}")
    parts = SHAPEFILE_PARTS if file.suffix.lower() == ".shp" else ()
    beside = (file.with_suffix(spelt) for part in parts for spelt in (part, part.upper()))
    return sorted({*map(Path, map(str, with_companions(file))), *filter(Path.is_file, beside)})


def _label_files(sources: Sequence[LabelSource]) -> list[Path]:
    found = (path for one in sources if is_local(one.path) for path, _ in label_files(one))
    return sorted({file for path in found for file in _with_sidecars(Path(str(path)))})


def _require_same_marks(
    sources: Sequence[LabelSource],
    catalog: pd.DataFrame,
    their_sources: Sequence[LabelSource],
    their_catalog: pd.DataFrame,
) -> None:
    """Which image a label file means can depend on what else lies beside it on this disk."""

    def marks(sources: Sequence[LabelSource], catalog: pd.DataFrame) -> list[pd.DataFrame]:
        frames = read_named(sources, catalog.drop_duplicates("image").reset_index(drop=True))
        return [frame.drop(columns=["file", "image"]) for frame in frames]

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
