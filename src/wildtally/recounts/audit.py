"""An audit: drawing its sample, and then totals with intervals from the filled sheet."""

import shlex
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildtally.counting.folder import AUDIT, Counted, count_columns, require_count
from wildtally.datasets.inspection import inspect_images
from wildtally.errors import WildtallyError
from wildtally.labels.marks import places_in
from wildtally.progress import note
from wildtally.recounts.estimator import Availability, Estimator, Interval, Values, sizes_for
from wildtally.recounts.pictures import Cut, write_cut_outs
from wildtally.recounts.sheets import SHEET, RecountSheet
from wildtally.recounts.units import (
    PLAN,
    TILE_PX,
    AuditPlan,
    CutOut,
    Entry,
    list_units,
    predict_units,
)
from wildtally.storage.leases import folder_lease
from wildtally.storage.listing import snapshot
from wildtally.storage.ownership import Output, record
from wildtally.storage.paths import AnyPath, as_path

CUT_OUTS = Path(AUDIT, "cut-outs")
_CUT_OUT_FILES = Output("audit")
_LEAST_TILE_PX = 64


@snapshot()
def audit_plan(
    folder: str | AnyPath, *, n: int, seed: int | None = None, tile_px: int | None = None
) -> dict[str, Any]:
    """Draw `n` images or tiles of a count folder, and write their recount.csv and cut-outs.

    With a larger `n`, an audit that is there is extended to `n` in all. It keeps its recounts.
    """
    folder = as_path(folder).absolute()
    if n < 1:
        raise WildtallyError(f"cannot recount {n} images: 30 is a good start")
    if tile_px is not None and tile_px < _LEAST_TILE_PX:
        raise WildtallyError(f"a tile must be at least {_LEAST_TILE_PX} px across")
    require_count(folder)
    with folder_lease(folder) as confirm:
        counted, earlier = Counted.load(folder), AuditPlan.load(folder)
        before = earlier.cut_outs if earlier else {}
        read_sheet = partial(
            RecountSheet.read,
            folder,
            [cut_out.name for cut_out in before.values()],
            counted.classes,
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
        unused = {one.file for one in before.values()} - {o.file for o in plan.cut_outs.values()}
        record(folder, _CUT_OUT_FILES, dropped=[str(CUT_OUTS / Path(it).name) for it in unused])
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
    earlier: AuditPlan | None,
    sheet: RecountSheet,
    n: int,
    seed: int | None,
    tile_px: int | None,
) -> AuditPlan:
    """The plan to go on with: the earlier one, unless it is unused and another is asked for."""
    if earlier:
        seed, tile_px = earlier.seed if seed is None else seed, tile_px or earlier.tile_px
        if (seed, tile_px) == (earlier.seed, earlier.tile_px):
            return earlier
    if not sheet.written_in.any():
        model = counted.model
        return AuditPlan(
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


def _draw(counted: Counted, design: AuditPlan, n: int) -> AuditPlan:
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


def _cut_out(counted: Counted, plan: AuditPlan, kept: dict[str, CutOut]) -> dict[str, CutOut]:
    rows = {key: row for row, key in enumerate(plan.image_keys)}
    units = [plan.entries[index].unit for index in plan.sample().drawn]
    cuts = [Cut(counted, rows[unit.image_key], unit) for unit in units]
    files = [kept[c.unit.key].file if c.unit.key in kept else c.file_name for c in cuts]
    paths = [counted.folder / CUT_OUTS / Path(file).name for file in files]
    written = set((counted.folder / CUT_OUTS).glob("*"))
    write_cut_outs([pair for pair in zip(cuts, paths, strict=True) if pair[1] not in written])
    added = [str(CUT_OUTS / path.name) for path in paths if path not in written]
    record(counted.folder, _CUT_OUT_FILES, added=added)

    catalog = pd.DataFrame({"image": map(str, paths), "pan": "", "mask": "", "labelled_area": ""})
    cut_outs, taken = dict(kept), {one.name for one in kept.values()}
    for cut, path, shown in zip(cuts, paths, inspect_images(catalog, None), strict=True):
        # A recount of a file that has since been replaced must not pass for one of the new file.
        name = str(cut.source if cut.is_whole_image and str(cut.source) not in taken else path)
        pictures = counted.inspections[cut.row].picture, shown.picture
        taken.add(cut_outs.setdefault(cut.unit.key, CutOut(name, path.name, pictures)).name)
    return cut_outs


PRECISION = 0.1


class UnfinishedAuditError(WildtallyError):
    """These images have no audit yet, or it lacks recounts."""


@snapshot()
def audit_estimate(
    folder: str | AnyPath,
    *,
    precision: float = PRECISION,
    availability: tuple[float, float, float] | None = None,
    audit: str | AnyPath | None = None,
) -> dict[str, Any]:
    """The true total of a count folder with its 95% interval: overall, by site and by class.

    `precision` is the wanted half-width as a share of the total. `availability` is the share of
    the population that can be seen, with its low and high limits. `audit` is the folder in which
    the audit was planned, if that is another count of the same images.
    """
    if not 0 < precision < 1:
        raise WildtallyError(f"the precision is a share, such as 0.1 for ±10%, not {precision:g}")
    factor = Availability(*availability) if availability else None
    home = as_path(audit or folder)
    counted, plan = Counted.load(as_path(folder)), AuditPlan.load(home)
    if plan is None:
        raise UnfinishedAuditError(f"{home} has no audit: start one with {_planning(home, 30)}")
    notes: list[str] = []
    recounts = _recounts(home, plan, counted.classes, notes)
    rows = _rows_of_units(counted, plan)
    predicted, model_uri = _predictions(counted, plan, rows, notes)
    sample = plan.sample()
    overall = Estimator.fit(sample, predicted[:, 0], recounts[:, 0])

    def figures(interval: Interval) -> dict[str, Any]:
        population = {"population": _rounded(factor.population(interval))} if factor else {}
        return {**_rounded(interval), **population}

    total = overall.total()
    estimate = {
        **figures(total),
        "complete": counted.is_complete(),
        "failed": len(counted.failures),
        "model_total": round(float(counted.predicted[:, 0].sum()), 2),
        "model_uri": model_uri,
        "recounts": plan.n,
        "units": len(plan.entries),
        "precision": round(total.margin / total.total, 4) if total.total else None,
        "wanted_precision": precision,
        "more_recounts": overall.recounts_for(precision) - plan.n,
    }
    if places := places_in(counted.images):
        estimate["by_site"] = [
            {
                **dict(zip(places, names, strict=True)),
                **figures(overall.total(part)),
                "complete": counted.is_complete(names),
                "model_total": round(float(counted.predicted[images.index, 0].sum()), 2),
                "recounts": int(part[sample.drawn].sum()),
            }
            for names, images in counted.images.groupby(places)
            if (part := np.isin(rows, images.index)).any()
        ]
    if counted.classes and np.isfinite(recounts).all():
        estimate["by_class"] = {
            name: figures(Estimator.fit(sample, predicted[:, k], recounts[:, k]).total())
            for k, name in enumerate(counted.classes, start=1)
        }
    elif counted.classes:
        notes.append("There are no totals by class, because not every recount gives its classes")
    return {**estimate, "notes": notes}


def finished_estimate(folder: AnyPath, *, audit: AnyPath) -> dict[str, Any] | None:
    """`audit_estimate`, or None where `audit` holds no finished audit of just these images."""
    try:
        return audit_estimate(folder, audit=audit) if AuditPlan.load(audit) else None
    except UnfinishedAuditError:
        return None


def _planning(home: AnyPath, n: int) -> str:
    """
    >>> print(_planning(as_path("North beach"), 30))
    `wildtally audit plan 'North beach' -n 30`
    """
    return f"`wildtally audit plan {shlex.quote(str(home))} -n {n}`"


def _recounts(home: AnyPath, plan: AuditPlan, classes: tuple[str, ...], notes: list[str]) -> Values:
    sheet = RecountSheet.read(home, [cut_out.name for cut_out in plan.cut_outs.values()], classes)
    wanted = [plan.cut_outs[key].name for key in plan.drawn_keys()]
    recounts, path = sheet.recounts(), sheet.table.path
    if blank := sorted(set(wanted) - set(recounts.index)):
        lost = sorted(set(blank) - set(sheet.names))
        cure = (
            f"It has no row for {lost[0]}: {_planning(home, plan.n)} puts rows back"
            if lost
            else f"Fill in every row, with 0 where there is no animal, starting with {blank[0]}"
        )
        raise UnfinishedAuditError(f"{path} lacks {len(blank)} of its {plan.n} recounts. {cure}")
    if spare := int((sheet.written_in & ~sheet.names.isin(wanted)).sum()):
        notes.append(f"{path.name} has rows that are not in the sample and are left out: {spare}")
    values: Values = recounts.loc[wanted].to_numpy(float)
    return values


def _rows_of_units(counted: Counted, plan: AuditPlan) -> list[int]:
    """The count that the plan was drawn from is known without reading its images again."""
    keys = plan.image_keys if counted.digest == plan.count_digest else counted.image_keys
    if set(keys) != set(plan.image_keys):
        new, gone = set(keys) - set(plan.image_keys), set(plan.image_keys) - set(keys)
        raise UnfinishedAuditError(
            f"the audit was planned for other images or masks than {counted.folder} now counts "
            f"({len(new)} new, {len(gone)} gone). Run `wildtally audit plan` with -n {plan.n} "
            "again: it keeps the recounts that it can use"
        )
    rows = {key: row for row, key in enumerate(keys)}
    return [rows[entry.unit.image_key] for entry in plan.entries]


def _predictions(
    counted: Counted, plan: AuditPlan, rows: list[int], notes: list[str]
) -> tuple[Values, str]:
    """A model that learnt from the recounts gets them right, which would hide its errors."""
    model = counted.model
    recounted = {picture for key in plan.drawn_keys() for picture in plan.cut_outs[key].pictures}
    if model.digest == plan.model_digest or recounted.isdisjoint(model.training_pictures):
        units = [entry.unit for entry in plan.entries]
        return predict_units(counted, units, rows, plan.tile_px), model.uri
    notes.append(
        f"{model.uri} trained on recounted images, so the estimate still rests on the "
        f"predictions of {plan.model_uri}"
    )
    planned = pd.DataFrame(entry.predicted for entry in plan.entries)
    return planned.reindex(columns=count_columns(counted.classes)).fillna(
        0
    ).to_numpy(), plan.model_uri


def _rounded(interval: Interval) -> dict[str, float]:
    return {name: round(value, 2) for name, value in asdict(interval).items()}
