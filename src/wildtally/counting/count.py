"""Counting a survey, from files to a folder of results."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TypeAlias, cast

import pandas as pd

from wildtally import __version__
from wildtally.arguments import public
from wildtally.counting.duplicates import (
    find_other_forms,
    find_spare_failures,
    with_copies,
)
from wildtally.counting.flights import (
    Mosaic,
    held,
    share_flight,
    with_doubts,
    with_flights,
    worth_holding,
    write_shared,
)
from wildtally.counting.folder import (
    COUNTS,
    FORMAT,
    GEOPACKAGE,
    HEAT_MAPS,
    OWN_AREAS,
    SUMMARY,
    ModelRecord,
    results_folder,
)
from wildtally.counting.highlights import Highlights
from wildtally.counting.mosaics import gap_figures, write_layers
from wildtally.counting.overlaps import Overlap
from wildtally.counting.plan import CountPlan
from wildtally.counting.previews import Previews
from wildtally.counting.report import Findings, count_report
from wildtally.counting.summary import summarise
from wildtally.counting.writers import (
    Drifted,
    detection_writer,
    drifted_regions,
    heat_map_paths,
    write_drifted,
    write_overlay,
)
from wildtally.datasets.catalog import (
    STATED_COLUMNS,
    Listed,
    is_table,
    list_files,
    list_source,
    with_stated,
)
from wildtally.errors import WildtallyError
from wildtally.imagery.inventory import TWIN
from wildtally.imagery.likeness import Picture
from wildtally.inference.counter import Counter, Tally, count_columns, count_row, fetched
from wildtally.inference.loading import load_counter
from wildtally.inference.runtimes import load_runtime
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.models.bundle import CARD, Bundle
from wildtally.progress import note, track
from wildtally.results import CountSummary, PassedOver
from wildtally.storage.files import write_json
from wildtally.storage.paths import AnyPath, as_path, in_s3
from wildtally.storage.tables import write_table
from wildtally.storage.transfers import on_disk
from wildtally.storage.workspace import REPORT
from wildtally.study.inputs import PATH_COLUMNS, as_file
from wildtally.study.settings import OverlapRule

Inputs: TypeAlias = str | AnyPath | pd.DataFrame | Sequence[str | AnyPath]


def gather_images(inputs: Inputs) -> Listed:
    """The image table of some files, folders, globs and tables. A file counts once."""
    if isinstance(inputs, str | AnyPath | pd.DataFrame):
        with as_file(inputs, path_columns=PATH_COLUMNS) as source:
            return gather_images([source])
    if not inputs:
        raise WildtallyError("give the images to count: files, folders, globs or an image table")
    parts: list[Listed] = []
    for are_tables, run in groupby(map(str, inputs), is_table):
        sources = list(run)
        parts += map(list_source, sources) if are_tables else [list_files(sources)]
    images = pd.concat([part.images for part in parts], ignore_index=True)
    # One scene under two masks is two areas.
    same = images[["mask"]].assign(file=list(map(_real_path, images["image"])))
    if (again := same.duplicated()).any():
        example = images["image"][again].iloc[0]
        note(f"{again.sum()} images are named more than once and count once, such as {example}")
    passed_over = {one["path"]: one for part in parts for one in part.passed_over}
    for image in images["image"][again]:
        passed_over[image] = PassedOver(path=image, reason="another path to an image")
    for image in images["image"][~again]:
        passed_over.pop(image, None)
    return Listed(images[~again].reset_index(drop=True), list(passed_over.values()))


def _real_path(image: str) -> str:
    """Path.resolve would raise for a link to itself, which is to fail alone."""
    return image if in_s3(image) else os.path.realpath(image)


@contextmanager
def open_model(model: str | AnyPath) -> Iterator[tuple[Bundle, str]]:
    """A bundle's folder, a registered name, ``name@alias`` or an MLflow URI; and what it meant."""
    folder = in_s3(model) or Path(str(model))
    # A study's folder often has the name of its registered model.
    if (folder / CARD).is_file() or (folder.is_dir() and "/" in str(model) and not in_s3(folder)):
        with on_disk(folder) as copy:
            yield Bundle.load(copy), str(folder.absolute())
    elif in_s3(folder) and not folder.is_dir():
        raise WildtallyError(f"there is no model folder at {folder}")
    else:
        from wildtally.tracking.registry import fetch

        with fetch(str(model)) as fetched:
            yield fetched


# With these, counts.csv is an image table itself, and can be counted again.
_CARRIED = (*PLACE_COLUMNS, "pan", "mask", *STATED_COLUMNS)


@public
def count(
    model: str | AnyPath,
    inputs: Inputs,
    *,
    out: str | AnyPath,
    heat_maps: bool = False,
    fp32: bool = False,
    band_order: str | Sequence[str] | None = None,
    value_scale: float | None = None,
    overlap: OverlapRule = "find",
    resolution: str | None = None,
    animal_scale: float | None = None,
) -> CountSummary:
    """Count images into a folder of results.

    Args:
        model: A bundle's folder, a registered name, `name@alias` or an MLflow URI.
        inputs: Files, folders, globs or image tables, or a DataFrame with an `image` column.
        out: The folder for counts.csv, summary.json and the report.
        heat_maps: Also write a map of where the animals are in each image.
        fp32: Count in fp32, although the model has passed in a faster precision.
        band_order: The bands of files that do not name them, such as "blue,green,red,nir".
        value_scale: A factor for the files' values, to bring them to the training imagery's.
        overlap: "find" looks for photos that show the same ground, and counts each animal once.
            "none" takes them to be apart.
        resolution: The ground size of a pixel, such as "2 cm", where the files do not say.
        animal_scale: How many times as large as in training the animals appear, such as 0.5.

    Returns:
        Its summary.json. An image that cannot be read fails alone, so look at "complete".

    Example:
        summary = wildtally.count("demo-seals", "new-survey", out="new-counts")
        print(summary["total"], summary["complete"])
    """
    images, passed_over = gather_images(inputs)
    images = with_stated(
        images,
        band_order=band_order,
        value_scale=value_scale,
        resolution=resolution,
        animal_scale=animal_scale,
    )
    with open_model(model) as (bundle, uri):
        return count_images(
            bundle,
            images,
            as_path(out),
            model_uri=uri,
            passed_over=passed_over,
            heat_maps=heat_maps,
            fp32=fp32,
            overlap=overlap,
        )


def count_images(
    bundle: Bundle,
    images: pd.DataFrame,
    out: AnyPath,
    *,
    model_uri: str,
    passed_over: Sequence[PassedOver] = (),
    heat_maps: bool = False,
    fp32: bool = False,
    overlap: OverlapRule = "find",
) -> CountSummary:
    card, runtime = bundle.card, load_runtime(bundle, fp32=fp32)
    counter = load_counter(bundle, runtime=runtime)
    plan = CountPlan.of(images, counter, overlap)
    highlights, previews = Highlights(card), Previews(card)
    with results_folder(out) as draft:
        counts, drifted, mosaics, twins = _count_into(
            draft, plan, counter, highlights, previews, heat_maps=heat_maps
        )
        write_table(draft / COUNTS, counts)
        summary = {
            **summarise(counts, card.classes),
            "passed_over": [*passed_over, *twins],
            "scales": plan.scales.findings,
            "model_uri": model_uri,
            "model_digest": bundle.digest(),
            "unproven": card.unproven,
            "task": card.task,
            "runtime": runtime.name,
            "wildtally": __version__,
            "format": FORMAT,
        }
        summary["drift"] |= {
            "regions": len(drifted),
            "count": round(sum(region.count for region in drifted), 4),
        }
        summary["overlap"] |= gap_figures(mosaics)
        write_layers(draft / GEOPACKAGE, mosaics)
        write_drifted(draft, drifted)
        found = Findings(counts, highlights, previews, drifted, plan.flights, mosaics)
        count_report(summary, found, card).write(draft / REPORT)
        ModelRecord.of(bundle, model_uri).save(draft)
        write_json(draft / SUMMARY, summary)
    return cast(CountSummary, summary)


def _count_into(
    draft: Path,
    plan: CountPlan,
    counter: Counter,
    highlights: Highlights,
    previews: Previews,
    *,
    heat_maps: bool,
) -> tuple[pd.DataFrame, list[Drifted], list[Mosaic], list[PassedOver]]:
    """Write what is too large to keep. Gives the rows of counts.csv, and what the report needs."""
    images, card = plan.images, counter.suitability.card
    maps: Sequence[Path | None] = [None] * len(images)
    if heat_maps:
        suffix = ".tif" if counter.finds_points else ".jpg"
        maps = heat_map_paths(images["image"].tolist(), draft / HEAT_MAPS, suffix)
    targets = (
        replace(target, on_counted=previews.keep)
        for target in map(plan.target, images.itertuples(), maps)
    )
    rows, regions, pictures, tallies = [], {}, {}, {}
    waiting = worth_holding(plan.flights)
    points = detection_writer(draft, card.classes, photos_overlap=bool(waiting))
    with points if counter.finds_points else nullcontext() as write_points:
        results = track(counter.count(fetched(targets)), "Counting", total=len(images))
        for row, result in zip(images.index, results, strict=True):
            rows.append(count_row(result, card.classes))
            if isinstance(result, Tally):
                if not (is_copy := row in plan.copies.index):
                    regions[row] = drifted_regions(result)
                    pictures[row] = Picture(result.target.files, result.facts, result.sketch)
                    highlights.add(row, result)
                write_overlay(result, card.imagery)
                if row in waiting:
                    tallies[row] = held(result)
                elif write_points:
                    write_points(result, result.facts.georeference, not is_copy)

        carried = images[[column for column in _CARRIED if (images[column] != "").any()]]
        counts = pd.DataFrame(rows, images.index, count_columns(card.classes), object).join(carried)
        spare = find_spare_failures(counts[images["refusal"] == ""], pictures)
        copies = pd.concat([plan.copies, find_other_forms(counts, pictures)])
        originals = {row: one for row, one in tallies.items() if row not in copies.index}
        mosaics = [one for flight in plan.flights for one in share_flight(flight, originals)]
        if write_points:
            write_shared(write_points, tallies, mosaics)

    twins = [PassedOver(path=image, reason=TWIN) for image in counts["image"][spare]]
    drifted = [one for row in regions if row not in copies.index for one in regions[row]]
    of_scale = plan.scales.doubts(counts)
    counts = _with_overlaps(counts, plan.overlaps, draft)
    counts = with_flights(counts, plan.flights, mosaics, card.classes, draft)
    counts = with_doubts(counts, of_scale)
    return with_copies(counts, copies).drop(spare), drifted, mosaics, twins


def _with_overlaps(counts: pd.DataFrame, overlaps: dict[int, Overlap], out: Path) -> pd.DataFrame:
    """Say where each scene was counted, so that a recount looks at the same ground."""
    if not (overlaps := {row: one for row, one in overlaps.items() if one.ceded.area}):
        return counts
    if trimmed := sum(overlap.ceded.area >= 1 for overlap in overlaps.values()):
        note(f"{trimmed:,} scenes overlap others of their survey: shared ground counts once")
    counts = counts.assign(labelled_area="")
    for row, overlap in overlaps.items():
        counts.loc[row, "labelled_area"] = name = f"{OWN_AREAS}/{row}.gpkg"
        overlap.save(out / name)
        if overlap.warning and counts.loc[row, "status"] == "ok":
            counts.loc[row, "note"] = overlap.warning
    return counts
