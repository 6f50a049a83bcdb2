"""Refinement's sheets: writing their folders, and taking back what people have filled in.

A folder holds the table to fill in, the pictures, and a page that shows them. Nothing that the
person sees holds the earlier count or the model's, which would sway the recount.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from wildtally.datasets.recounts import Point, Recount, read_recounts
from wildtally.datasets.validation import MAX_COUNT
from wildtally.errors import WildtallyError
from wildtally.imagery.files import open_image, read_facts
from wildtally.imagery.formats import BROWSER_SUFFIXES
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.labels.points import LabelledImage, read_labels
from wildtally.labels.readers import is_table, may_hold_labels
from wildtally.progress import note, track
from wildtally.recounts.pictures import copy_photo, draw_pictures, is_shown_as_it_is, page_template
from wildtally.recounts.selection import PICTURES, PLAN, Draw, Pool, SheetPlan
from wildtally.recounts.sheets import SHEET, RecountSheet
from wildtally.storage.files import write_text
from wildtally.storage.paths import AnyPath
from wildtally.storage.prefetch import fetched_ahead
from wildtally.storage.tables import BLANKS, Table, write_table
from wildtally.study.settings import LabelSource

PAGE = "page.html"
COLUMNS = ["image", "count", "unusable", "counted_by", "note"]


def write_sheet(
    draft: Path, sheet_name: str, draw: Draw, pool: Pool, *, round_number: int
) -> SheetPlan:
    pictures = [request.picture for request in draw.requests]
    rows = pool.images.drop_duplicates("picture").set_index("picture", drop=False).loc[pictures]
    images = rows.to_dict("records")
    plan = SheetPlan(**dict(draw), round=round_number, names=_names(images), classes=pool.classes)
    # In order of name, because the order of choosing would hint at the predictions.
    names = sorted(plan.names, key=str.casefold)
    (draft / PICTURES).mkdir()
    pairs = fetched_ahead(zip(images, plan.names, strict=True), lambda pair: [pair[0]["image"]])
    for row, name in track(pairs, "Copying pictures", total=len(images)):
        _write_picture(row, draft / PICTURES / name, pool.study.bands)
    write_table(draft / SHEET, pd.DataFrame({"image": names}).reindex(columns=COLUMNS))
    plan.save(draft)
    page = page_template("page.html.jinja").render(
        study=pool.study,
        sheet=sheet_name,
        names=names,
        classes=pool.classes,
        has_outlines=any(row["area"] for row in images),
    )
    write_text(draft / PAGE, page)
    return plan


def _files(row: dict[str, Any]) -> ImageFiles:
    return ImageFiles(row["image"], row["pan"] or None)


def _is_plain_photo(row: dict[str, Any]) -> bool:
    if not is_shown_as_it_is(_files(row), row["dtype"], row["area"]):
        return False
    # Labelling tools differ in whether they turn a photo, so it is drawn upright for them.
    return read_facts(ImageFiles(row["image"])).orientation == 1


def _names(images: Sequence[dict[str, Any]]) -> list[str]:
    """The images' own names, except where two cameras have used the same."""
    paths = [Path(row["image"]) for row in images]
    uses = Counter(path.stem.casefold() for path in paths)
    return [
        path.stem.strip()
        + (f"-{row['picture'][-6:]}" if uses[path.stem.casefold()] > 1 else "")
        + (path.suffix if _is_plain_photo(row) else ".png")
        for path, row in zip(paths, images, strict=True)
    ]


def _write_picture(row: dict[str, Any], path: Path, bands: Sequence[str] | None) -> None:
    """Pixel for pixel, so that a point on the picture is a point on the image."""
    if _is_plain_photo(row):
        copy_photo(row["image"], path)
        return
    with open_image(_files(row), declared=bands) as image:
        draw_pictures(image, row["area"], [(image.facts.extent, path)])


def read_points(folder: AnyPath, plan: SheetPlan, pool: Pool) -> dict[str, tuple[Point, ...]]:
    """By picture's name, from every label file in or under the sheet's folder."""
    paths = pool.images.drop_duplicates("picture").set_index("picture")["image"]
    pictures = [
        LabelledImage(
            str(folder / PICTURES / name),
            _as_drawn(name, pool.archive.facts[paths[request.picture]]),
        )
        for name, request in zip(plan.names, plan.requests, strict=True)
        if request.picture in paths
    ]
    by_stem = {Path(picture.image).stem: picture.image for picture in pictures}
    points: dict[str, tuple[Point, ...]] = {}
    sources: dict[str, str] = {}
    # Earlier sheets hold turned photos as they are stored.
    orientation = next(filter(None, (one.orientation for one in pool.study.labels)), None)
    for path in _label_files(folder) if pictures else ():
        said = LabelSource(path=str(path), image=by_stem.get(path.stem), orientation=orientation)
        labels = read_labels([said], pictures)
        for warning in labels.warnings:
            note(warning)
        marked = labels.points.assign(kind=_as_study_classes(labels.points["class"], pool, path))
        for (image, observer), marks in marked.groupby(["image", "observer"]):
            name, source = Path(image).name, f"{path} ({observer})" if observer else str(path)
            if name in sources:
                raise WildtallyError(
                    f"{name} is marked in both {sources[name]} and {source}, so its animals "
                    "would count twice: keep one"
                )
            sources[name] = source
            points[name] = tuple(marks[["x", "y", "kind"]].itertuples(index=False, name=None))
    return points


def _as_drawn(name: str, facts: ImageFacts) -> ImageFacts:
    return replace(facts, orientation=1) if name.endswith(".png") else facts


def _label_files(folder: AnyPath) -> list[AnyPath]:
    found: list[AnyPath] = [*folder.rglob("[!.]*")]
    return [
        path
        for path in sorted(found, key=str)
        if may_hold_labels(path) and path.suffix.lower() not in BROWSER_SUFFIXES
        # A text file is someone's notes, unless it is YOLO's.
        if not (path.suffix.lower() == ".txt" and is_table(path))
        if path.name != PLAN and path.stem.lower() != Path(SHEET).stem
    ]


def _as_study_classes(kinds: pd.Series, pool: Pool, path: AnyPath) -> pd.Series:
    """Tools insist on a name for the class, even where the study has none."""
    known = pool.classes
    if not known:
        return kinds
    if len(known) == 1 and kinds.nunique() == 1 and "" in (*known, kinds.iloc[0]):
        return pd.Series(known[0], kinds.index)
    spelt = kinds.str.casefold().map({"": "", **{name.casefold(): name for name in known}})
    if spelt.isna().any():
        have = f"the classes {', '.join(filter(None, known))}" if any(known) else "one class"
        raise WildtallyError(
            f"{path} has the class {kinds[spelt.isna()].iloc[0]!r}, and the study has {have}"
        )
    return spelt


_YES = ("x", "yes", "y", "true", "1", "1.0", "unusable", "✓")
_NO = (*BLANKS, "no", "n", "false", "0", "0.0", "-")


def new_recounts(plans: Mapping[AnyPath, SheetPlan], pool: Pool) -> list[Recount]:
    """Those in the sheets that have not been recorded, or have been corrected since."""
    found = {
        recount.picture: recount
        for folder, plan in plans.items()
        for recount in read_sheet(folder, plan, pool)
    }
    known = read_recounts(pool.study)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return [
        recount.model_copy(update={"taken": now})
        for picture, recount in found.items()
        if picture not in known or known[picture].model_copy(update={"taken": ""}) != recount
    ]


def read_sheet(folder: AnyPath, plan: SheetPlan, pool: Pool) -> Iterator[Recount]:
    sheet = RecountSheet.read(folder / SHEET, plan.names, ())
    table = Table(sheet.table.path, sheet.table.rows.reindex(columns=COLUMNS, fill_value=""))
    unusable = unusable_rows(table)
    sheet = replace(sheet, table=Table(table.path, table.rows[~unusable]))
    stray = (sheet.names == "") & (table.rows["image"] != "")
    stray &= unusable | table.rows["count"].str.contains(r"\d")
    # A row of totals is the one row that may stand beside ours.
    stray &= ~table.rows["image"].str.lower().str.match(r"(grand )?(total|sum)\b")
    table.refuse("image", stray, "is not one of this sheet's pictures: correct its name")
    counts = replace(sheet, names=sheet.names[~unusable]).recounts["count"]
    typed = sheet.names.map(counts).astype(float)
    table.refuse("count", typed > MAX_COUNT, "is too high")
    table.refuse("count", typed % 1 > 0, "is not a whole number")

    refused = set(sheet.names[unusable])
    remarks = table.rows.groupby(sheet.names)[["counted_by", "note"]].max().to_dict("index")
    points = read_points(folder, plan, pool) if pool.study.rules.finds_points else None
    for name, request in zip(plan.names, plan.requests, strict=True):
        facts = {**dict(request), **remarks.get(name, {}), "model_uri": plan.model_uri}
        blank = Recount(**facts, sheet=folder.name, outcome="unusable")
        count, marks = counts.get(name), (points or {}).get(name, ())
        if name in refused:
            yield blank
        elif marks and count not in (None, len(marks)):
            raise WildtallyError(
                f"{table.path}: {name} has a count of {count:g} and {len(marks)} points. "
                "Correct one of them, or leave the count blank"
            )
        elif marks or count == 0 or (count is not None and points is None):
            counted = {"outcome": "counted", "count": len(marks) or int(count), "points": marks}
            yield blank.model_copy(update=counted)


def unusable_rows(table: Table) -> pd.Series:
    marks = table.rows["unusable"].str.lower()
    table.refuse("unusable", ~marks.isin([*_YES, *_NO]), "should be x or blank: say why under note")
    return marks.isin(_YES) | (table.rows["count"].str.lower() == "unusable")
