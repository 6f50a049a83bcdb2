"""Drafting a study from what a folder holds."""

import os
import re
import textwrap
from pathlib import Path
from typing import Any

import yaml

from wildtally.datasets.catalog import PATH_COLUMNS
from wildtally.errors import WildtallyError
from wildtally.imagery.bands import NIR, RGB, is_placeholder
from wildtally.imagery.discovery import files_under, find_images
from wildtally.labels.reading import is_sidecar
from wildtally.storage.files import write_text
from wildtally.storage.listings import forget
from wildtally.storage.places import Place, place
from wildtally.storage.results import is_our_file
from wildtally.storage.tables import write_table
from wildtally.surveys.drafts.images import DraftedImages, draft_images
from wildtally.surveys.drafts.labels import draft_labels


def init(folder: str | Place, *, out: str | Place | None = None) -> dict[str, Any]:
    """Write study.yaml in `folder`, or in `out`, and say what was assumed. No file is replaced."""
    folder, home = _absolute(folder), _absolute(out or folder)
    forget()
    path = home / "study.yaml"
    if not folder.is_dir():
        raise WildtallyError(f"{folder} is not a folder")
    if path.exists():
        raise WildtallyError(f"{path} exists already: remove it, or choose another folder for it")
    pictures = [image for image, _ in find_images(str(folder)) if not is_our_file(image)]
    if not pictures:
        raise WildtallyError(f"there are no images in {folder}")
    taken = set(pictures)
    others = [
        file
        for file in files_under(folder)
        if file not in taken
        and not (file.name.startswith(".") or is_sidecar(file) or is_our_file(file))
    ]

    images = draft_images(folder, pictures, others)
    labels = draft_labels(folder, images, others)
    assumed = [*images.assumed, *labels.assumed]
    own_table = images.file if images.is_usable else None
    table = own_table or _write_image_table(images, home, assumed)
    study: dict[str, Any] = {
        "name": re.sub(r"[^\w.-]+", "-", folder.name).strip("-.")[:100] or "survey",
        "task": "detection" if labels.entries else "regression",
        "images": _seen_from(table, home),
        "columns": images.columns,
    }
    bands = next(iter(images.facts.values())).bands
    own = [band for band in bands if not (band == "pan" and images.rows["pan"].any())]
    if len(own) == 4 and is_placeholder(own[3]):
        study["bands"] = [*RGB, NIR]
        assumed.append("The four bands are red, green, blue and near infrared, in that order.")
    if labels.entries:
        entries = [{**e, "path": _seen_from(e["path"], home)} for e in labels.entries]
        short = [entry if len(entry) > 1 else entry["path"] for entry in entries]
        study |= {"labels": short if len(short) > 1 else short[0], "match_radius": labels.radius}
        assumed.append("Positions are wanted. For counts alone, set `task: regression`.")
    elif not images.rows["count"].any():
        assumed.append(f"There are no labels yet: fill in the `count` column of {table.name}.")
    if len(images.rows) > 1 and not images.rows["group"].any():
        assumed.append(
            "The images are independent. If some overlap or are cut from one photo, give them "
            f"the same `group` in {table.name}, or the test figures will flatter the model."
        )
    write_text(path, _as_yaml(study, assumed))
    return {
        "study": str(path),
        "task": study["task"],
        "images": len(images.rows),
        "assumed": assumed,
    }


def _absolute(path: str | Place) -> Place:
    found = place(path)
    return Path(os.path.abspath(found)) if isinstance(found, Path) else found  # noqa: PTH100


def _seen_from(path: str | Place, home: Place) -> str:
    """Relative if they could be moved together."""
    is_near = home.parent in place(path).parents
    return os.path.relpath(str(path), str(home)) if is_near else str(path)


def _write_image_table(images: DraftedImages, home: Place, assumed: list[str]) -> Place:
    path = home / "images.csv"
    while path.exists():
        path = path.with_name(f"study-{path.name}")
    rows = images.rows.copy()
    for column in PATH_COLUMNS:
        rows[column] = [name and _seen_from(name, home) for name in rows[column]]
    to_fill = ("count", "site", "group")
    write_table(path, rows[[name for name in rows if rows[name].any() or name in to_fill]])
    assumed.insert(0, f"Every image is to be used. {path.name} lists them; add later ones.")
    return path


def _as_yaml(study: dict[str, Any], assumed: list[str]) -> str:
    comments = [
        textwrap.fill(
            line if line.isprintable() else ascii(line),
            100,
            initial_indent="# - ",
            subsequent_indent="#   ",
        )
        for line in assumed
    ]
    settings = yaml.safe_dump(
        {key: value for key, value in study.items() if value}, sort_keys=False, allow_unicode=True
    )
    return "\n".join(["# Drafted by `wildtally init`. Check what it assumed:", *comments, settings])
