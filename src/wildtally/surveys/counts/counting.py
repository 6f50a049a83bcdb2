"""Counting a survey, from files to a folder of results."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from wildtally import __version__
from wildtally.imagery.image import ImageFiles
from wildtally.inference.counter import Tally, Target, fetched
from wildtally.inference.loading import load_counter
from wildtally.inference.rows import count_columns, count_row
from wildtally.inference.runtimes import load_runtime
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.models.bundle import Bundle
from wildtally.progress import note, track
from wildtally.storage.files import write_json
from wildtally.storage.outputs import REPORT
from wildtally.storage.places import Place, place
from wildtally.storage.results import COUNTS, FORMAT, HEAT_MAPS, OWN_AREAS, SUMMARY, results_folder
from wildtally.storage.tables import write_table
from wildtally.surveys.counts.copies import find_copies, with_copies
from wildtally.surveys.counts.detections import detection_writer
from wildtally.surveys.counts.drifted import drifted_regions, write_drifted
from wildtally.surveys.counts.heat_maps import heat_map_paths, write_overlay
from wildtally.surveys.counts.inputs import gather_images
from wildtally.surveys.counts.model_choice import open_model
from wildtally.surveys.counts.model_record import ModelRecord
from wildtally.surveys.counts.overlaps import Overlap, find_overlaps
from wildtally.surveys.counts.report import count_report
from wildtally.surveys.counts.summary import summarise

# With these, counts.csv is an image table itself, and can be counted again.
_CARRIED = (*PLACE_COLUMNS, "pan", "mask")


def count(
    model: str | Place,
    inputs: str | Place | Sequence[str | Place],
    *,
    out: str | Place,
    heat_maps: bool = False,
    fp32: bool = False,
) -> dict[str, Any]:
    """Count files, folders, globs or image tables into `out`, and return its summary.json.

    An image that cannot be read fails alone: look at the summary's "complete". With `fp32`, the
    model does not count in a faster precision that it was checked in.
    """
    images = gather_images([inputs] if isinstance(inputs, str | Place) else inputs)
    with open_model(model) as (bundle, uri):
        return count_images(
            bundle, images, place(out), model_uri=uri, heat_maps=heat_maps, fp32=fp32
        )


def count_images(
    bundle: Bundle,
    images: pd.DataFrame,
    out: Place,
    *,
    model_uri: str,
    heat_maps: bool = False,
    fp32: bool = False,
) -> dict[str, Any]:
    card, runtime = bundle.card, load_runtime(bundle, fp32=fp32)
    counter = load_counter(bundle, runtime=runtime)
    copies = find_copies(images)
    overlaps = find_overlaps(images.drop(copies.index), card.imagery.open)
    with results_folder(out) as draft:
        maps: Sequence[Path | None] = [None] * len(images)
        if heat_maps:
            suffix = ".tif" if counter.finds_points else ".jpg"
            maps = heat_map_paths(images["image"].tolist(), draft / HEAT_MAPS, suffix)
        targets = (
            target_of(row, overlaps.get(row.Index), map_path)
            for row, map_path in zip(images.itertuples(), maps, strict=True)
        )
        rows, drifted = [], []
        points = detection_writer(draft, card.classes) if counter.finds_points else nullcontext()
        with points as write_points:
            results = track(counter.count(fetched(targets)), "Counting", total=len(images))
            for result, is_copy in zip(results, images.index.isin(copies.index), strict=True):
                rows.append(count_row(result, card.classes))
                if isinstance(result, Tally):
                    drifted += [] if is_copy else drifted_regions(result)
                    write_overlay(result, card.imagery)
                    if write_points:
                        write_points(result, is_copy)

        carried = images[[column for column in _CARRIED if (images[column] != "").any()]]
        counts = pd.DataFrame(rows, images.index, count_columns(card.classes), object).join(carried)
        counts = with_copies(_with_overlaps(counts, overlaps, draft), copies)
        write_table(draft / COUNTS, counts)
        summary = {
            **summarise(counts, card.classes),
            "model_uri": model_uri,
            "model_digest": bundle.digest(),
            "task": card.task,
            "runtime": runtime.name,
            "wildtally": __version__,
            "format": FORMAT,
        }
        summary["drift"] |= {
            "regions": len(drifted),
            "count": round(sum(region.count for region in drifted), 4),
        }
        write_drifted(draft, drifted)
        count_report(summary, drifted, card.imagery).write(draft / REPORT)
        ModelRecord.of(bundle, model_uri).save(draft)
        write_json(draft / SUMMARY, summary)
    return summary


def target_of(row: Any, overlap: Overlap | None = None, map_path: Path | None = None) -> Target:
    files = ImageFiles(row.image, row.pan or None, row.mask or None)
    return Target(files, area=overlap.own_area if overlap else None, map_path=map_path)


def _with_overlaps(counts: pd.DataFrame, overlaps: dict[int, Overlap], out: Path) -> pd.DataFrame:
    """Say where each scene was counted, so that a recount looks at the same ground."""
    if not overlaps:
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
