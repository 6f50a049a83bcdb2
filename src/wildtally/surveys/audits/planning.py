"""Drawing an audit's sample, or extending it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from wildtally.datasets.inspection import inspect_images
from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.storage.places import Place, place
from wildtally.storage.results import AUDIT, results_lease
from wildtally.surveys.audits.cut_outs import Cut, write_cut_outs
from wildtally.surveys.audits.plan import PLAN, CutOut, Entry, Plan
from wildtally.surveys.audits.sampling import sizes_for
from wildtally.surveys.audits.sheet import SHEET, Sheet
from wildtally.surveys.audits.units import TILE_PX, list_units, predict_units
from wildtally.surveys.counts.counted import Counted, count_columns, require_count

CUT_OUTS = Path(AUDIT, "cut-outs")
_LEAST_TILE_PX = 64


def audit_plan(
    folder: str | Place, *, n: int, seed: int | None = None, tile_px: int | None = None
) -> dict[str, Any]:
    """Draw `n` images or tiles of a count folder, and write their recount.csv and cut-outs.

    With a larger `n`, an audit that is there is extended to `n` in all. It keeps its recounts.
    """
    folder = place(folder).absolute()
    if n < 1:
        raise WildtallyError(f"cannot recount {n} images: 30 is a good start")
    if tile_px is not None and tile_px < _LEAST_TILE_PX:
        raise WildtallyError(f"a tile must be at least {_LEAST_TILE_PX} px across")
    require_count(folder)
    with results_lease(folder) as confirm:
        counted, earlier = Counted.load(folder), Plan.load(folder)
        before = earlier.cut_outs if earlier else {}
        read_sheet = partial(
            Sheet.read, folder, [cut_out.name for cut_out in before.values()], counted.classes
        )
        sheet = read_sheet()
        plan = _draw(counted, _design(counted, earlier, sheet, n, seed, tile_px), n)

        drawn, written_in = plan.drawn_keys(), set(sheet.names[sheet.written_in])
        kept = {key: one for key, one in before.items() if key in drawn or one.name in written_in}
        plan.cut_outs = _cut_out(counted, plan, kept)
        names = [plan.cut_outs[key].name for key in drawn]
        confirm()
        plan.save(folder)
        # Cutting out takes a while, in which someone may have saved more recounts.
        (sheet := read_sheet()).write(names)
        for file in {one.file for one in before.values()} - {
            o.file for o in plan.cut_outs.values()
        }:
            (folder / CUT_OUTS / Path(file).name).unlink(missing_ok=True)
    filled = sheet.names[(sheet.table.rows[sheet.columns] != "").any(axis=1)]
    return {
        "sheet": str(folder / SHEET),
        "cut_outs": str(folder / CUT_OUTS),
        "n": plan.n,
        "to_recount": len(set(names) - set(filled)),
        "units": len(plan.entries),
        "seed": plan.seed,
        "failed": len(counted.failures),
    }


def _design(
    counted: Counted,
    earlier: Plan | None,
    sheet: Sheet,
    n: int,
    seed: int | None,
    tile_px: int | None,
) -> Plan:
    """The plan to go on with: the earlier one, unless it is unused and another is asked for."""
    if earlier:
        seed, tile_px = earlier.seed if seed is None else seed, tile_px or earlier.tile_px
        if (seed, tile_px) == (earlier.seed, earlier.tile_px):
            return earlier
    if not sheet.written_in.any():
        model = counted.model
        return Plan(
            seed=seed or 0,
            tile_px=tile_px or TILE_PX,
            model_uri=model.uri,
            model_digest=model.digest,
        )
    afresh = f"to start another audit, move {SHEET} and {AUDIT}/ out of {counted.folder}"
    if earlier is None:
        raise WildtallyError(f"{SHEET} holds recounts, but their {PLAN} is missing: {afresh}")
    if n <= earlier.n or tile_px != earlier.tile_px:
        raise WildtallyError(
            f"this folder has an audit of {earlier.n} with recounts in it. To extend it, give a "
            f"larger -n and no other option; {afresh}"
        )
    note(f"An audit that is extended keeps its seed, {earlier.seed}")
    return earlier


def _draw(counted: Counted, design: Plan, n: int) -> Plan:
    """Units that the plan has keep their chances, and those of new images join them."""
    rows = {key: row for row, key in enumerate(counted.image_keys)}
    entries = [entry for entry in design.entries if entry.unit.image_key in rows]
    known = {entry.unit.image_key for entry in entries}
    units = list(list_units(counted, design.tile_px, known=known))
    predicted = predict_units(counted, units, [rows[u.image_key] for u in units], design.tile_px)
    columns = count_columns(counted.classes)
    entries += [
        Entry(
            unit,
            dict(zip(columns, counts, strict=True)),
            size,
            unit.random_number(design.seed, design.model_digest),
        )
        for unit, counts, size in zip(
            units, predicted.tolist(), sizes_for(predicted[:, 0]).tolist(), strict=True
        )
    ]
    if not entries:
        raise WildtallyError(f"the images of {counted.folder} hold no pixels to recount")
    if n > len(entries):
        note(f"There are only {len(entries):,} images or tiles, so all are to be recounted")
    plan = design.model_copy(
        update={
            "n": min(n, len(entries)),
            "count_digest": counted.digest,
            "image_keys": counted.image_keys,
            "entries": entries,
        }
    )
    chances = zip(entries, plan.sample().probabilities.tolist(), strict=True)
    plan.entries = [replace(entry, probability=chance) for entry, chance in chances]
    return plan


def _cut_out(counted: Counted, plan: Plan, kept: dict[str, CutOut]) -> dict[str, CutOut]:
    rows = {key: row for row, key in enumerate(plan.image_keys)}
    units = [plan.entries[index].unit for index in plan.sample().drawn]
    cuts = [Cut(counted, rows[unit.image_key], unit) for unit in units]
    files = [kept[c.unit.key].file if c.unit.key in kept else c.file_name for c in cuts]
    paths = [counted.folder / CUT_OUTS / Path(file).name for file in files]
    written = set((counted.folder / CUT_OUTS).glob("*"))
    write_cut_outs([pair for pair in zip(cuts, paths, strict=True) if pair[1] not in written])

    catalog = pd.DataFrame({"image": map(str, paths), "pan": "", "mask": "", "labelled_area": ""})
    cut_outs, taken = dict(kept), {one.name for one in kept.values()}
    for cut, path, shown in zip(cuts, paths, inspect_images(catalog, None), strict=True):
        # A recount of a file that has since been replaced must not pass for one of the new file.
        name = str(cut.source if cut.is_whole_image and str(cut.source) not in taken else path)
        pictures = counted.inspections[cut.row].picture, shown.picture
        taken.add(cut_outs.setdefault(cut.unit.key, CutOut(name, path.name, pictures)).name)
    return cut_outs
