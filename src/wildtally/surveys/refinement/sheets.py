"""A sheet's folder: the table to fill in, the pictures, and a page that shows them.

Nothing that the person sees holds the earlier count or the model's, which would sway the recount.
"""

import shutil
from collections import Counter
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import shapely
from PIL import Image

from wildtally.imagery.image import ImageFiles
from wildtally.imagery.opening import PHOTO_SUFFIXES, open_image
from wildtally.imagery.preview import to_rgb
from wildtally.progress import track
from wildtally.storage.fetching import at_hand, fetched_ahead
from wildtally.storage.files import write_text
from wildtally.storage.tables import write_table
from wildtally.surveys.audits.cut_outs import outlined
from wildtally.surveys.audits.sheet import SHEET
from wildtally.surveys.refinement.plans import PICTURES, Draw, Plan
from wildtally.surveys.refinement.pool import Pool

PAGE = "page.html"
COLUMNS = ["image", "count", "unusable", "counted_by", "note"]


def write_sheet(draft: Path, sheet_name: str, draw: Draw, pool: Pool, *, round_number: int) -> Plan:
    pictures = [request.picture for request in draw.requests]
    rows = pool.images.drop_duplicates("picture").set_index("picture", drop=False).loc[pictures]
    images = rows.to_dict("records")
    plan = Plan(**dict(draw), round=round_number, names=_names(images))
    # In order of name, because the order of choosing would hint at the predictions.
    names = sorted(plan.names, key=str.casefold)
    (draft / PICTURES).mkdir()
    pairs = fetched_ahead(zip(images, plan.names, strict=True), lambda pair: [pair[0]["image"]])
    for row, name in track(pairs, "Copying pictures", total=len(images)):
        _write_picture(row, draft / PICTURES / name, pool.study.bands)
    write_table(draft / SHEET, pd.DataFrame({"image": names}).reindex(columns=COLUMNS))
    plan.save(draft)
    source = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        study=pool.study,
        sheet=sheet_name,
        names=names,
        classes=pool.classes,
        has_outlines=any(row["area"] for row in images),
    )
    write_text(draft / PAGE, page)
    return plan


def _is_plain_photo(row: dict[str, Any]) -> bool:
    is_photo = row["image"].lower().endswith(PHOTO_SUFFIXES)
    return is_photo and row["dtype"] == "uint8" and not (row["area"] or row["pan"])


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
        with at_hand(row["image"]) as photo:
            shutil.copyfile(photo, path)
        return
    with open_image(ImageFiles(row["image"], row["pan"] or None), declared=bands) as image:
        extent = image.facts.extent
        rgb = to_rgb(image.read(extent), image.facts.bands)
    if row["area"]:
        rgb = outlined(rgb.copy(), extent, extent, shapely.from_wkt(row["area"]))
    Image.fromarray(rgb).save(path)
