"""Planning an audit: which units it has, which are drawn, and what the person who recounts gets."""

import shlex
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from wildtally.counting.folder import AUDIT, Counted, count_columns, require_count
from wildtally.datasets.inspection import inspect_images
from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFacts
from wildtally.progress import note
from wildtally.recounts.pictures import Cut, page_template, write_cut_outs
from wildtally.recounts.sampling import Suspicion
from wildtally.recounts.sheets import SHEET, RecountSheet
from wildtally.recounts.units import (
    PLAN,
    TILE_PX,
    AuditPlan,
    CutOut,
    Entry,
    TileGrid,
    drifted_units,
    list_units,
    predict_units,
)
from wildtally.results import AuditDraw
from wildtally.storage.files import write_text
from wildtally.storage.leases import Confirm, folder_lease
from wildtally.storage.ownership import Output, drafting, publish, record, require_replaceable
from wildtally.storage.paths import AnyPath

CUT_OUTS = Path(AUDIT, "cut-outs")
PAGE, PARCEL = Path(AUDIT, "instructions.html"), Path(AUDIT, "to-recount.zip")
HANDOUT_FILES = Output("audit", (PAGE.name, PARCEL.name))
_CUT_OUT_FILES = Output("audit")


def plan_count(folder: AnyPath, *, n: int, seed: int | None, tile_px: int | None) -> AuditDraw:
    require_count(folder)
    require_replaceable(folder / AUDIT, HANDOUT_FILES)
    with folder_lease(folder) as confirm:
        counted, earlier = Counted.load(folder), AuditPlan.load(folder)
        names = earlier.sheet_names() if earlier else []
        sheet = RecountSheet.read(folder / SHEET, names, counted.classes)
        before = Design(earlier.seed, earlier.tile_px, earlier.n) if earlier else None
        design = choose_design(before, sheet, n, seed, tile_px)
        plan = earlier if earlier and design is before else new_plan(counted, design)
        counted = plan.keyed(counted)
        kept, new = list_entries(counted, plan, lambda _: TileGrid(plan.tile_px))
        if n > len(kept + new):
            note(f"There are only {len(kept + new):,} images or tiles, so all are to be recounted")
        part = Part(counted, drawn_plan(counted, plan, kept + new, n), earlier)
        cut_out(folder, part, sheet)
        confirm()
        part.plan.save(folder)
        return hand_out(folder, [part], names, confirm)


def planning_command(home: AnyPath, n: int) -> str:
    """
    >>> print(planning_command(Path("North beach"), 30))
    `wildtally audit plan 'North beach' -n 30`
    """
    return f"`wildtally audit plan {shlex.quote(str(home))} -n {n}`"


@dataclass(frozen=True)
class Design:
    seed: int
    tile_px: int
    n: int = 0


def choose_design(
    earlier: Design | None, sheet: RecountSheet, n: int, seed: int | None, tile_px: int | None
) -> Design:
    """The one to go on with: the earlier one itself, unless it is unused and another is wanted."""
    if earlier:
        seed, tile_px = earlier.seed if seed is None else seed, tile_px or earlier.tile_px
        if (seed, tile_px) == (earlier.seed, earlier.tile_px):
            return earlier
    if not sheet.written_in.any():
        return Design(seed or 0, tile_px or TILE_PX)
    afresh = f"to start another audit, move {SHEET} and {AUDIT}/ out of {sheet.table.path.parent}"
    if earlier is None:
        raise WildtallyError(f"{SHEET} holds recounts, but their {PLAN} is missing: {afresh}")
    if n <= earlier.n or tile_px != earlier.tile_px:
        raise WildtallyError(
            f"this folder has an audit of {earlier.n} with recounts in it. To extend it, give a "
            f"larger -n and no other option; {afresh}"
        )
    note(f"An audit that is extended keeps its seed, {earlier.seed}")
    return earlier


def new_plan(counted: Counted, design: Design) -> AuditPlan:
    model = counted.model
    return AuditPlan(
        seed=design.seed,
        tile_px=design.tile_px,
        model_uri=model.uri,
        model_digest=model.digest,
        decodes=False,
    )


def list_entries(
    counted: Counted, plan: AuditPlan, grid_of: Callable[[ImageFacts], TileGrid]
) -> tuple[list[Entry], list[Entry]]:
    """Those of the plan whose images are still there, which keep their chances, and new ones."""
    row_of = {key: row for row, key in enumerate(counted.image_keys)}
    kept = [entry for entry in plan.entries if entry.unit.image_key in row_of]
    units = list(list_units(counted, grid_of, known={entry.unit.image_key for entry in kept}))
    if not (kept or units):
        raise WildtallyError(f"the images of {counted.folder} hold no pixels to recount")
    rows = [row_of[unit.image_key] for unit in units]
    predicted, columns = predict_units(counted, units, rows), count_columns(counted.classes)
    # What looks empty is judged beside the whole survey.
    suspicion = Suspicion.of(
        np.append(predicted[:, 0], [entry.predicted["count"] for entry in kept]),
        np.append(drifted_units(counted, units, rows), np.zeros(len(kept), bool)),
    )
    figures = predicted.tolist(), suspicion.sizes().tolist(), suspicion.strata.tolist()
    return kept, [
        Entry(
            unit,
            dict(zip(columns, counts, strict=True)),
            size,
            unit.random_number(plan.seed, plan.model_digest),
            stratum=stratum,
        )
        for unit, counts, size, stratum in zip(units, *figures, strict=False)
    ]


def drawn_plan(counted: Counted, plan: AuditPlan, entries: list[Entry], n: int) -> AuditPlan:
    plan = plan.model_copy(
        update={
            "format": AuditPlan.model_fields["format"].default,
            "n": min(n, len(entries)),
            "count_digest": counted.digest,
            "image_keys": counted.image_keys,
            "entries": entries,
        }
    )
    chances = zip(entries, plan.sample().probabilities.tolist(), strict=True)
    plan.entries = [replace(entry, probability=chance) for entry, chance in chances]
    return plan


@dataclass(frozen=True)
class Part:
    """One count's share of a sheet."""

    counted: Counted
    plan: AuditPlan
    earlier: AuditPlan | None
    subfolder: str = ""

    def picture(self, file: str) -> str:
        """From the folder of the sheet."""
        return str(CUT_OUTS / Path(self.subfolder).name / Path(file).name)


def cut_out(home: AnyPath, part: Part, sheet: RecountSheet) -> None:
    """Write the pictures that the drawn units lack, and enter them in the plan."""
    counted, plan = part.counted, part.plan
    before = part.earlier.cut_outs if part.earlier else {}
    row_of = {key: row for row, key in enumerate(plan.image_keys)}
    cuts = [Cut(counted, row_of[entry.unit.image_key], entry.unit) for entry in plan.drawn()]
    written = set[AnyPath]((home / part.picture("any")).parent.glob("*"))
    # A recount of a file that has since been replaced must not pass for one of the new file.
    taken = {path.name.casefold() for path in written} | {
        o.file.casefold() for o in before.values()
    }
    files = []
    for cut in cuts:
        plain, unique = cut.file_names
        known = before.get(cut.unit.key)
        files.append(known.file if known else unique if plain.casefold() in taken else plain)
        taken.add(files[-1].casefold())
    paths = [home / part.picture(file) for file in files]
    write_cut_outs([pair for pair in zip(cuts, paths, strict=True) if pair[1] not in written])
    added = [part.picture(path.name) for path in paths if path not in written]
    record(home, _CUT_OUT_FILES, added=added)

    written_in = set(sheet.names[sheet.written_in])
    plan.cut_outs = {key: one for key, one in before.items() if one.name in written_in}
    catalog = pd.DataFrame({"image": map(str, paths), "pan": "", "mask": "", "labelled_area": ""})
    sources = counted.pixel_digests([cut.row for cut in cuts])
    shown = inspect_images(catalog, None)
    for cut, file, source, own in zip(cuts, files, sources, shown, strict=True):
        pictures = source, own.picture
        key = cut.unit.key
        plan.cut_outs[key] = before.get(key, CutOut(part.picture(file), file, pictures))


def hand_out(
    home: AnyPath, parts: Sequence[Part], earlier_names: Sequence[str], confirm: Confirm
) -> AuditDraw:
    """Write the sheet, its page and the parcel to send, once the plans are saved."""
    classes = parts[0].counted.classes
    pictures = {
        one.name: part.picture(one.file) for part in parts for one in part.plan.drawn_cut_outs()
    }
    # Cutting out takes a while, in which someone may have saved more recounts.
    sheet = RecountSheet.read(home / SHEET, [*{*earlier_names, *pictures}], classes)
    sheet.write(list(pictures))
    unused = [
        part.picture(one.file)
        for part in parts
        for key, one in (part.earlier.cut_outs if part.earlier else {}).items()
        if key not in part.plan.cut_outs
    ]
    record(home, _CUT_OUT_FILES, dropped=unused)

    sheet = RecountSheet.read(home / SHEET, [*{*earlier_names, *pictures}], classes)
    rows = [(line, name, pictures[name]) for line, name in sheet.names.items() if name in pictures]
    page = page_template("instructions.html.jinja")
    facts = {"rows": rows, "classes": classes, "filled": sheet.filled}
    with drafting(home / PARCEL) as draft:
        write_text(draft / PAGE.name, page.render(**facts, up="../"))
        with zipfile.ZipFile(draft / PARCEL.name, "w") as parcel:
            # A bare entry has no time, so the same audit gives the same bytes.
            parcel.writestr(zipfile.ZipInfo(PAGE.name), page.render(**facts, up=""))
            for name in [SHEET, *pictures.values()]:
                parcel.writestr(zipfile.ZipInfo(name), (home / name).read_bytes())
        publish(draft, home / AUDIT, HANDOUT_FILES, confirm)
    return {
        "sheet": str(home / SHEET),
        "cut_outs": str(home / CUT_OUTS),
        "instructions": str(home / PAGE),
        "parcel": str(home / PARCEL),
        "n": len(pictures),
        "to_recount": len(pictures.keys() - sheet.filled),
        "units": sum(len(part.plan.entries) for part in parts),
        "seed": parts[0].plan.seed,
        "failed": sum(len(part.counted.failures) for part in parts),
    }
