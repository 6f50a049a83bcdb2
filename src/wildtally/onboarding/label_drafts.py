"""The labels of a drafted study: which files, whose they are, and a radius to start from.

Every file that may hold labels is either listed in the study or named with the reason. What cannot
be settled here is listed as it is, so that `validate` asks about it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS
from scipy.spatial import KDTree

from wildtally.errors import StoreError, WildtallyError
from wildtally.imagery.image import ImageFacts
from wildtally.labels.marks import (
    PLACE_COLUMNS,
    TEXT_COLUMNS,
    AmbiguousError,
    Marks,
    NotLabelsError,
)
from wildtally.labels.placement import UNKNOWN, ImageNames
from wildtally.labels.points import LabelledImage, on_images, require_one_spelling
from wildtally.labels.readers import dot_masks, may_hold_labels, read_marks, tables
from wildtally.labels.sources import LabelSet, label_files
from wildtally.onboarding.kinship import Kinship, find_kinship
from wildtally.progress import track
from wildtally.reports.page import counted
from wildtally.storage.paths import AnyPath, as_path, path_in
from wildtally.storage.prefetch import fetched_ahead
from wildtally.study.settings import LabelSource

SOURCE_PHOTO = re.compile(
    r"(source|src|base|parent|orig|original|full)_?(photo|image|img|frame|picture|file)s?(_?(name|id))?"
)
_AREA_WORDS = re.compile(r"mask|aoi|area|boundar|outline", re.IGNORECASE)
_RADIUS_RANGE_PX = (3, 50)
# Files that cannot be placed together are halved this many times, to find those at fault.
_MAX_HALVINGS = 6
_MAX_LISTED = 50
_LENIENT = {"repeats": "add", "outside": "drop", "orientation": "upright"}
_PLACED = ["file", "image", "observer", "class", "x", "y", "size_px"]

Entry = dict[str, Any]


@dataclass(frozen=True)
class DraftedLabels:
    entries: list[Entry]
    radius: str
    assumed: list[str]
    tables: list[LabelSource] = field(default_factory=list)


@dataclass(eq=False)
class _File:
    entry: Entry
    marks: Marks | None = None
    """None if it cannot be read."""
    fault: str = ""

    @property
    def path(self) -> AnyPath:
        return as_path(self.entry["path"])

    def source(self, **more: str) -> LabelSource:
        return LabelSource.model_validate({**self.entry, **more})


def dot_masks_among(pictures: Sequence[AnyPath]) -> set[AnyPath]:
    """Those that are named as dot masks are, look like one, and have an image to go with."""
    named_so = [(index, path) for index, path in enumerate(pictures) if may_hold_labels(path)]
    names, masks = ImageNames([str(picture) for picture in pictures]), set()
    for index, path in track(named_so, "Looking for dot masks", total=len(named_so)):
        with suppress(NotLabelsError):
            if _is_known(dot_masks.image_name(path), path, names, but=index) and _read(path):
                masks.add(path)
    return masks


def draft_labels(
    folder: AnyPath, paths: Sequence[AnyPath], rows: pd.DataFrame, facts: Mapping[str, ImageFacts]
) -> DraftedLabels:
    """`rows` is the image table."""
    listed = rows.drop_duplicates("image")[["image", *PLACE_COLUMNS]].to_numpy()
    images = [LabelledImage(name, facts[name], *place) for name, *place in listed if name in facts]
    files, unused = _read_all(folder, paths, images)
    placed = pd.concat([pd.DataFrame(columns=_PLACED), *_placed(files, images)])
    placed = placed.astype({"x": float, "y": float, "size_px": float})
    points, on_some = placed.dropna(subset="x"), set(placed["file"])
    # An empty file on the map may be an observer's, who found nothing.
    astray = [f for f in files if not f.fault and f.marks and len(f.marks.rows)]
    astray = [f for f in astray if str(f.path) not in on_some]
    unused["mark none of the images"] += [file.path for file in astray]
    strays = set(astray)
    by_path = {str(file.path): file for file in files if file not in strays}

    if points.empty and (rows["count"].any() or not any(f.fault for f in by_path.values())):
        for file in by_path.values():
            unused[f"are not used ({file.fault or 'they mark nothing'})"].append(file.path)
        return DraftedLabels([], "", _about_unused(folder, unused))

    radius_px, basis = _radius_px(points)
    kinship = find_kinship(placed, radius_px)
    for path, by in kinship.superseded.items():
        reason = "only repeat labels of another format"
        if (own := by_path.pop(path).path).suffix.lower() == as_path(by).suffix.lower():
            reason = f"are taken for earlier versions, as of {path_in(folder, as_path(by))}"
            reason = next((known for known in unused if "earlier versions" in known), reason)
        unused[reason].append(own)
    files = _related(list(by_path.values()), kinship)

    radius = _as_distance(radius_px, images)
    said_empty = rows["image"][rows["count"] == "0"]
    unlabelled = len(set(facts) - {*placed["image"], *said_empty})
    assumed = [
        *_about_files(folder, files, kinship),
        *_about_unused(folder, unused),
        *[
            f"Images without points ({unlabelled:,}) are unlabelled, unless a file says that they "
            "are empty. If they were all searched, add `missing_labels: empty`."
        ][:unlabelled],
        f"A detection within {radius} of a label is the same animal: {basis}.",
        *(f"This is still to be settled: {fault}." for fault in _faults(files, images)),
    ]
    with_rows = [f.source() for f in files if f.marks and f.marks.space == "unstated"]
    return DraftedLabels(_as_patterns(folder, files), radius, assumed, with_rows)


def source_photos(sources: Sequence[LabelSource], images: Sequence[str]) -> dict[str, str]:
    """For each image that is a tile, its photo, where a table of labels has a column of them."""
    photos, names = dict[str, str](), ImageNames(images)
    for source in (one for one in sources if not one.image):
        rows = tables.label_table(path := as_path(source.path), source).rows
        if not (image := next((name for name in TEXT_COLUMNS["image"] if name in rows), None)):
            continue
        for column in rows.columns.difference([image, *tables.POSITIONS], sort=False):
            pairs = rows[[image, column]].drop_duplicates()
            if pairs[image].is_unique and _holds_photos(column, pairs[column], pairs[image]):
                with suppress(WildtallyError):  # `validate` names an image that could be two.
                    found = zip(names.find(pairs[image], path), pairs[column], strict=True)
                    photos |= {images[index]: photo for index, photo in found if index != UNKNOWN}
                break
    return photos


def _holds_photos(column: str, values: pd.Series, images: pd.Series) -> bool:
    """By its name, or else because each tile is named after its value."""
    stems = values.str.replace(r"\.[A-Za-z]\w{1,3}$", "", regex=True)
    is_named_after = all(
        len(stem) > 2 and stem in image.rpartition("/")[2]
        for stem, image in zip(stems, images, strict=True)
    )
    is_other = column in {name for names in TEXT_COLUMNS.values() for name in names}
    could_be = is_named_after and not is_other and values.duplicated().any()
    return bool(SOURCE_PHOTO.fullmatch(column) or (could_be and stems.str.contains(r"\d").all()))


def _read_all(
    folder: AnyPath, paths: Sequence[AnyPath], images: Sequence[LabelledImage]
) -> tuple[list[_File], dict[str, list[AnyPath]]]:
    """The label files, and by reason the others."""
    files, unused = [], defaultdict[str, list[AnyPath]](list)
    names = ImageNames([image.image for image in images])
    grid = next(filter(None, (image.facts.georeference for image in images)), None)
    paths = list(filter(may_hold_labels, paths))
    for path in track(fetched_ahead(paths, lambda one: [one]), "Reading labels", total=len(paths)):
        try:
            file = _read(path)
        except NotLabelsError:
            unused["hold no labels"].append(path)
            continue
        if not (marks := file.marks):
            # Of a table that cannot even be opened, nothing suggests that it holds labels.
            if path.suffix.lower() in tables.READER.suffixes and not _opens(path):
                unused["cannot be opened as UTF-8 text or as .xlsx"].append(path)
                continue
        elif marks.space == "map" and not grid:
            unused["are on the map, where the images are not"].append(path)
            continue
        elif _is_area(marks, str(path_in(folder, path))):
            unused["seem to outline areas, not animals"].append(path)
            continue
        elif marks.space == "map" and grid and not marks.crs:
            file.entry["crs"] = CRS(grid.crs).to_string()
        elif marks.space != "map" and not marks.rows["image"].any() and len(images) > 1:
            file.entry |= _named_after(path, names)
        files.append(file)
    return files, unused


def _read(path: AnyPath) -> _File:
    file = _File({"path": str(path)})
    try:
        try:
            file.marks = read_marks(path)
        except AmbiguousError as error:
            if error.likeliest[0] != "columns.image":
                raise
            file.entry["columns"] = {"image": error.likeliest[1]}
            file.marks = read_marks(path, file.source())
    except (StoreError, NotLabelsError):
        raise
    except WildtallyError as error:
        file.fault = str(error)
    return file


def _opens(table: AnyPath) -> bool:
    try:
        tables.retinanet_header(table)
    except StoreError:
        raise
    except WildtallyError:
        return False
    return True


def _is_area(marks: Marks, name: str) -> bool:
    is_polygons = marks.space == "map" and len(marks.rows) and marks.rows["width"].notna().all()
    # Drones' flight plans are drawn in Google Earth.
    is_plan = marks.path.suffix.lower() in (".kml", ".kmz") and len(marks.rows) <= 3
    return bool(is_polygons and (is_plan or _AREA_WORDS.search(name)))


def _named_after(path: AnyPath, names: ImageNames) -> Entry:
    """a.csv, a_points.csv and Results of a.csv are all of a.jpg."""
    gaps = [gap.start() for gap in re.finditer(r"[\W_]", path.stem)]
    parts = [path.stem, *(path.stem[:gap] for gap in gaps), *(path.stem[gap + 1 :] for gap in gaps)]
    known = (part for part in sorted(parts, key=len, reverse=True) if _is_known(part, path, names))
    return {"image": image} if (image := next(known, None)) else {}


def _is_known(name: str, file: AnyPath, names: ImageNames, *, but: int = UNKNOWN) -> bool:
    try:
        return names.find([name], file, fits=lambda index: index != but) != [UNKNOWN]
    except WildtallyError:  # It fits several.
        return True


def _placed(
    files: Sequence[_File], images: Sequence[LabelledImage], halvings: int = 0
) -> Iterator[pd.DataFrame]:
    """Where the marks lie, near enough to compare files. The rest are given a fault."""
    if not (files := [file for file in files if file.marks]):
        return
    try:
        placed = on_images(_label_set(files, **_LENIENT), images)
    except StoreError:
        raise
    except WildtallyError as error:
        key, value = error.likeliest if isinstance(error, AmbiguousError) else ("", "")
        lacking = [file for file in files if "crs" not in file.entry]
        if key == "crs" and lacking and any(image.facts.georeference for image in images):
            for file in lacking:
                file.entry["crs"] = value
            yield from _placed(files, images, halvings)
        elif len(files) > 1 and halvings < _MAX_HALVINGS:
            for half in (files[: len(files) // 2], files[len(files) // 2 :]):
                yield from _placed(half, images, halvings + 1)
        else:
            for file in files:
                file.fault = str(error)
        return
    for file, space in zip(files, placed.files["space"], strict=True):
        if space != "map" or (file.marks and file.marks.crs):
            file.entry.pop("crs", None)
    yield placed.rows[_PLACED]


def _label_set(files: Sequence[_File], **settings: str) -> LabelSet:
    read = []
    for file in files:
        if marks := file.marks:
            source = file.source(**settings)
            lacks_crs = marks.space == "map" and not marks.crs
            read.append((replace(marks, crs=source.crs) if lacks_crs else marks, source))
    return LabelSet.of(read)


def _related(files: list[_File], kinship: Kinship) -> list[_File]:
    """In an order in which each follows those that it corrects."""
    for file in files:
        path = str(file.path)
        if kinship.observers and not (file.marks and file.marks.rows["observer"].any()):
            file.entry["observer"] = kinship.observers.get(path, "sole")
        if kinship.generations.get(path):
            file.entry["repeats"] = "replace"
    return sorted(files, key=lambda file: kinship.generations.get(str(file.path), 0))


def _faults(files: Sequence[_File], images: Sequence[LabelledImage]) -> list[str]:
    """What `validate` is going to ask."""
    if faults := list(dict.fromkeys(file.fault for file in files if file.fault)):
        return faults[:3]
    try:
        require_one_spelling((labels := _label_set(files)).marks)
        on_images(labels, images)
    except StoreError:
        raise
    except WildtallyError as error:
        return [str(error)]
    return []


def _about_files(folder: AnyPath, files: Sequence[_File], kinship: Kinship) -> Iterator[str]:
    suffixes = pd.Series([file.path.suffix.lower() for file in files]).value_counts()
    kinds = (counted(n, f"{suffix} file") for suffix, n in suffixes.items())
    yield f"The labels are in {' and '.join(kinds)}."
    if columns := {file.entry["columns"]["image"] for file in files if "columns" in file.entry}:
        yield f"In the labels, `{'` or `'.join(sorted(columns))}` is the image."
    if systems := {file.entry["crs"] for file in files if "crs" in file.entry}:
        yield f"Labels on the map that state no CRS are in {_some(sorted(systems))[:200]}."
    if kinship.observers:
        names = _some(sorted(set(kinship.observers.values())))
        yield f"Files that mark the same image are by different observers: {names}."
    if later := [str(path_in(folder, file.path)) for file in files if "repeats" in file.entry]:
        yield f"These replace an earlier version on the images that they mark: {_some(later)}."


def _about_unused(folder: AnyPath, unused: Mapping[str, Sequence[AnyPath]]) -> list[str]:
    return [
        f"Left out are files that {reason}: {_some([str(path_in(folder, one)) for one in paths])}."
        for reason, paths in unused.items()
        if paths
    ]


def _radius_px(points: pd.DataFrame) -> tuple[float, str]:
    if points.empty:
        return 10, "a guess, which should be about an animal's length"
    if (radius_px := points["size_px"].median() / 2) >= 1:
        return radius_px, "half the median size of the labels"
    groups = points.groupby(["image", "file", "observer"])[["x", "y"]]
    gaps = np.concatenate([KDTree(xy).query(xy, k=2)[0][:, 1] for _, xy in groups])
    radius_px = np.clip(np.quantile(gaps, 0.25, method="lower") / 2, *_RADIUS_RANGE_PX)
    return radius_px, "a guess from their spacing, which should be about an animal's length"


def _as_distance(length_px: float, images: Sequence[LabelledImage]) -> str:
    grids = [image.facts.georeference for image in images]
    if len(metres := [grid.resolution_m for grid in grids if grid]) < len(grids):
        return f"{length_px:.0f} px"
    return f"{float(f'{length_px * np.median(metres):.2g}'):g} m"


def _as_patterns(folder: AnyPath, files: Sequence[_File]) -> list[Entry]:
    """A glob for files that are alike, wherever one stands for just those."""
    alike = defaultdict(list)
    for file in files:
        own = {**file.entry, "path": file.path.suffix.lower()}
        if own.get("image") == file.path.stem:
            own["image"] = True
        # The order of corrections matters, and a few observers read best one by one.
        is_listed = "repeats" in own or ("observer" in own and len(files) <= _MAX_LISTED)
        alike[str(file.path) if is_listed else repr(own)].append(file)
    entries = []
    for group in alike.values():
        by_folder = defaultdict(list)
        for file in group:
            by_folder[file.path.parent].append(file)
        if whole := _as_pattern(folder, group):
            entries += whole
        else:
            for part in by_folder.values():
                entries += _as_pattern(folder, part) or [file.entry for file in part]
    return entries


def _as_pattern(folder: AnyPath, files: Sequence[_File]) -> list[Entry]:
    if len(paths := {file.path for file in files}) < 2:
        return []
    first, settings = files[0].path, dict(files[0].entry)
    stem = "*"
    if settings.get("image") == first.stem:
        stem, _ = "{image}", settings.pop("image")
    parents = (first.parent, folder / "**" / first.parent.name, folder / "**")
    for parent, name in product(parents, (first.stem, stem)[stem != "*" :]):
        # Tables and JSON of our own will come to lie in the folder, and would match too.
        is_wide = name == stem and parent in (folder, folder / "**")
        if is_wide and first.suffix.lower() in (".csv", ".json"):
            continue
        pattern = str(parent / (name + first.suffix))
        with suppress(WildtallyError):
            if {path for path, _ in label_files(LabelSource(path=pattern))} == paths:
                return [{**settings, "path": pattern}]
    return []


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6:,} more" if len(names) > 6 else "")
