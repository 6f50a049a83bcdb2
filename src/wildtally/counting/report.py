"""A count as a page: its totals, its imagery, what failed, and what the model may not know."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image, ImageDraw, ImageFont, ImageOps

from wildtally.counting.duplicates import copies_text, without_copies
from wildtally.counting.flights import Mosaic
from wildtally.counting.folder import COUNTS, DISTINCT, DRIFT, SUMMARY
from wildtally.counting.gallery import part_text, picture_blocks
from wildtally.counting.highlights import Highlights
from wildtally.counting.maps import map_blocks, photo_grounds
from wildtally.counting.mosaics import flight_blocks
from wildtally.counting.previews import DRIFTED_PX, DRIFTED_SHOWN, Preview, Previews, worst_first
from wildtally.counting.scales import scale_text
from wildtally.counting.writers import Drifted
from wildtally.flights.survey import Flight
from wildtally.inference.drift import FLAGGED_BY_CHANCE
from wildtally.labels.marks import places_in
from wildtally.models.bundle import Card
from wildtally.reports.page import (
    UNDEFINED,
    Block,
    Figure,
    Headline,
    Report,
    Section,
    Table,
    Text,
    counted,
    named,
    total_text,
)
from wildtally.reports.passed_over import passed_over_blocks

_MOST_LISTED, _MOST_IMAGES = 100, 1000
_COLUMNS, _GAP_PX = 4, 8


@dataclass(frozen=True)
class Findings:
    """What the report shows, beyond the summary."""

    counts: pd.DataFrame
    """The rows of counts.csv."""
    highlights: Highlights
    previews: Previews
    drifted: Sequence[Drifted]
    flights: Sequence[Flight]
    mosaics: Sequence[Mosaic]


def count_report(summary: Mapping[str, Any], found: Findings, card: Card) -> Report:
    """Its size has a bound that no survey passes."""
    counts, name = without_copies(found.counts), _namer(found.counts["image"])
    is_ok = counts["status"] == "ok"
    pictured = {row for mosaic in found.mosaics if mosaic.crs for row in mosaic.shares}
    grounds = found.highlights.grounds | photo_grounds(found.flights, counts[is_ok], pictured)
    images, failed = summary["images"], summary["failed"]
    checked = summary["drift"]["checked"]
    return Report(
        title="Count",
        subtitle=f"{counted(images, 'image')}, counted by {summary['model_uri']}"
        + f". {card.unproven}" * bool(card.unproven),
        headlines=[
            Headline(
                label=("Total" if summary["complete"] else "Total (incomplete)")
                + ", by an unproven model" * bool(card.unproven),
                value=total_text(summary["total"]),
                detail="The model's own count. An audit gives it an interval."
                + f" It leaves out {copies_text(summary['copies'])}." * bool(summary["copies"]),
            ),
            Headline(
                label="Failed images",
                value=f"{failed:,}",
                detail="They are left out of the total." if failed else "Every image was counted.",
            ),
            Headline(
                label="Unlike the training imagery",
                value=counted(summary["flagged"], "image") if checked else UNDEFINED,
                detail=f"Of {checked:,} checked. Chance flags up to {FLAGGED_BY_CHANCE:.0%}.",
            ),
        ],
        sections=[
            Section(title=title, blocks=blocks)
            for title, blocks in {
                "Totals": _totals(summary),
                "Failures": _notes("Images that could not be counted", summary["failures"]),
                "In doubt": _notes("Images that leave the total incomplete", summary["doubts"]),
                "Overlapping photos": flight_blocks(summary, found.mosaics, card.imagery),
                **picture_blocks(found.highlights, found.previews, counts.index[is_ok], card, name),
                "Map": map_blocks(grounds, counts[is_ok]),
                "Images": [_images(counts, found.highlights.uncertainty, name)],
                "Scale": [
                    Text(text=f"{scale_text(one)}.") for one in summary["scales"][:_MOST_LISTED]
                ],
                "Warnings": _notes("Images that were counted with a warning", summary["warnings"]),
                "Passed over": passed_over_blocks(summary["passed_over"], SUMMARY),
                "Drift": _drift(summary, found.drifted, found.previews),
            }.items()
            if blocks
        ],
    )


def _totals(summary: Mapping[str, Any]) -> list[Block]:
    classes = list(summary.get("by_class", {}))
    surveys = summary.get("by_survey", [summary] if classes else [])
    if not surveys:
        return []
    places = places_in(surveys[0])
    rows = [
        [
            *([named(survey[place]) for place in places] or ["All"]),
            *(f"{survey[key]:,}" for key in ("images", "failed", "flagged")),
            *(total_text(survey["by_class"][name]) for name in classes),
            total_text(survey["total"]) + ("" if survey["complete"] else " (incomplete)"),
        ]
        for survey in surveys
    ]
    columns = [*map(str.capitalize, places or ["survey"]), "Images", "Failed", "Flagged"]
    caption = "Within a survey, ground that several images show counts once"
    return [_listing(caption, [*columns, *classes, "Total"], rows, SUMMARY)]


def _namer(paths: pd.Series) -> Callable[[str], str]:
    """Leaves out the folders that all paths share."""
    first, last = paths.min(), paths.max()
    ends = (end for end in range(1, len(first)) if first[end - 1] == "/")
    shared = max((end for end in ends if last.startswith(first[:end])), default=0)
    return lambda path: path[shared:]


def _images(
    counts: pd.DataFrame, uncertainty: Mapping[int, float], name: Callable[[str], str]
) -> Table:
    columns = {
        "Count": counts["count"],
        **({"Distinct": counts[DISTINCT]} if DISTINCT in counts else {}),
        "Uncertainty": pd.Series(uncertainty, counts.index, float),
        "Drift": counts["drift_share"],
    }
    figures = pd.DataFrame(columns).astype(float)
    # The top of each column, so that to sort by any of them shows the survey's true extremes.
    places = figures[figures > 0].rank(method="first", ascending=False).min(axis=1)
    figures = figures.loc[places.sort_values(kind="stable").index[:_MOST_IMAGES]]
    figures = figures.sort_values("Count", ascending=False, kind="stable")
    formats = {"Uncertainty": "{:,.1f}", "Drift": "{:.0%}"}
    is_whole = (figures["Count"].dropna() % 1 == 0).all()
    texts = [
        values.map(formats.get(str(column), "{:,.0f}" if is_whole else "{:z,.1f}").format).where(
            values.notna(), UNDEFINED
        )
        for column, values in figures.items()
    ]
    shown = counts.loc[figures.index]
    names = [shown["image"].map(name), *(shown[place].map(named) for place in places_in(counts))]
    signs = shown["drift"].where(shown["status"] == "ok", "failed")
    notes = {"Note": signs} if signs.any() else {}
    caption = (
        "Click a heading to sort. Uncertainty ranks the images for checking, and is no interval. "
        "Drift is the share of an image that is unlike the training imagery."
    )
    if len(shown) < len(counts):
        caption += f" These are the {len(shown):,} of the {len(counts):,} in {COUNTS} that come"
        caption += " highest in some column."
    return Table(
        caption=caption,
        columns=["Image", *map(str.capitalize, places_in(counts)), *columns, *notes],
        rows=list(map(list, zip(*names, *texts, *notes.values(), strict=True))),
        is_sortable=True,
    )


def _notes(caption: str, noted: Sequence[Mapping[str, str]]) -> list[Block]:
    rows = [[one["image"], one["note"]] for one in noted]
    return [_listing(caption, ["Image", "Why"], rows, COUNTS)] if rows else []


def _listing(caption: str, columns: list[str], rows: list[list[str]], file: str) -> Table:
    more = f": the first {_MOST_LISTED} of the {len(rows):,} in {file}" * (len(rows) > _MOST_LISTED)
    return Table(caption=f"{caption}{more}.", columns=columns, rows=rows[:_MOST_LISTED])


def drifted_share_text(summary: Mapping[str, Any]) -> str:
    """A region's count is its photo's own, so in a flight it is no part of the total.

    >>> drifted_share_text({"drift": {"count": 38}, "total": 48, "sum_over_images": 190})
    "38 of the 190 in the images' own counts"
    >>> drifted_share_text({"drift": {"count": 38}, "total": 48, "sum_over_images": 48})
    '38 of the total of 48'
    """
    part, whole = total_text(summary["drift"]["count"]), total_text(summary["sum_over_images"])
    if whole == total_text(summary["total"]):
        return f"{part} of the total of {whole}"
    return f"{part} of the {whole} in the images' own counts"


def _drift(
    summary: Mapping[str, Any], drifted: Sequence[Drifted], previews: Previews
) -> list[Block]:
    if not summary["drift"]["checked"]:
        return [Text(text="No image could be compared with the training imagery.")]
    if not drifted:
        failed = " That says nothing of the images that failed." * bool(summary["failed"])
        return [Text(text=f"The images that were checked show no sign of drift.{failed}")]
    worst = worst_first(drifted)
    rows = [
        [
            str(number),
            str(Path(*Path(region.files.image).parts[-2:])),
            part_text(region.window),
            region.signs,
            f"{region.score:.1f}",
            total_text(region.count),
        ]
        for number, region in enumerate(worst, start=1)
    ]
    return [
        Text(
            text=f"{drifted_share_text(summary)} were counted in images or regions that are unlike "
            "the training imagery. The model may miss animals there, or see false ones. Look at "
            "them, audit the count, and label some for the next training."
        ),
        Figure(
            name="drift",
            caption="The most unusual, numbered as in the table.",
            image=_contact_sheet(worst[:DRIFTED_SHOWN], previews),
        ),
        _listing(
            "A score of 0 is usual, and one above 1 is flagged",
            ["Number", "Image", "Part", "Signs", "Score", "Count"],
            rows,
            DRIFT,
        ),
    ]


def _contact_sheet(regions: Sequence[Drifted], previews: Previews) -> bytes:
    """Drawn with Pillow, because importing Matplotlib takes longer than counting a photo."""
    step, wanted = DRIFTED_PX + _GAP_PX, list(map(Preview.drifted, regions))
    pixels = previews.read(wanted)
    sheet = Image.new("RGB", (_COLUMNS * step, -(-len(regions) // _COLUMNS) * step), "white")
    label: dict[str, Any] = {
        "font": ImageFont.load_default(18),
        "stroke_width": 2,
        "stroke_fill": "black",
    }
    for index, one in enumerate(wanted):
        left, top = index % _COLUMNS * step, index // _COLUMNS * step
        if one in pixels:
            picture = ImageOps.contain(Image.fromarray(pixels[one]), (DRIFTED_PX,) * 2)
            sheet.paste(picture, (left, top))
        ImageDraw.Draw(sheet).text((left + 6, top + 4), str(index + 1), "white", **label)
    sheet.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()
