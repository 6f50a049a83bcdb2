"""Recounting by clicks, for an audit or a refinement. The clicks fill in the sheet.

These jobs have no proposals, and hold nothing of the model's for any image, so none can be sent.
"""

import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from wildtally.counting.folder import AUDIT, Counted, count_columns
from wildtally.errors import WildtallyError, explain
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.recounts.audit import rows_of_units
from wildtally.recounts.planning import planning_command
from wildtally.recounts.refine_sheets import COLUMNS, unusable_rows
from wildtally.recounts.selection import PICTURES, SheetPlan
from wildtally.recounts.sheets import SHEET, RecountSheet
from wildtally.recounts.units import AuditPlan
from wildtally.reports.page import total_text
from wildtally.review.clicks import ClickStore, Item, Verdict
from wildtally.review.corrections import CLICKS
from wildtally.review.counts import classes_of, files_of, ground_of, short_names
from wildtally.review.jobs import Figure, Job, Status
from wildtally.review.labels import write_labels
from wildtally.seasons.audit import audit_estimate
from wildtally.seasons.wording import audited_text, change_text
from wildtally.storage.leases import folder_lease
from wildtally.storage.ownership import Output, publishing
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import Table

CLICKED_POINTS = "clicked-points.csv"


class Recounting(Job):
    """`names` gives each item's row on the sheet. A row that was typed in is done too."""

    def __init__(
        self, sheet: AnyPath, home: AnyPath, names: Mapping[Item, str], observer: str | None
    ) -> None:
        self._sheet, self._home, self._names = sheet, home, dict(names)
        # In order of name, because the order of drawing would hint at the predictions.
        self._items = sorted(names, key=lambda item: item.name.casefold())
        self.clicks = ClickStore(home / CLICKS, observer)
        self._lock, self._conclusion = threading.Lock(), list[Status]()
        self._filled = self._filled_rows(self._read_sheet())
        self._written = {item: self._cells(item)["count"] for item in self._items}

    @abstractmethod
    def _conclude(self) -> Status:
        """What is shown once every row is filled in."""

    def items(self, order: str = "") -> Sequence[Item]:
        return self._items

    def verdict(self, item: Item) -> Verdict:
        verdict = self.clicks.verdict(item)
        is_typed = self._names[item] in self._filled and not self._written[item]
        return "checked" if verdict == "open" and is_typed else verdict

    def caption(self, item: Item, order: str = "") -> str:
        if self.clicks.verdict(item) == "checked":
            return f"{len(self.clicks.points(item)):,}"
        return "typed" if self.verdict(item) == "checked" else ""

    @property
    def is_finished(self) -> bool:
        return all(self.verdict(item) != "open" for item in self._items)

    def status(self) -> Status:
        if self.is_finished:
            return next(iter(self._conclusion), Status(is_busy=True))
        return Status(notes=["The model's counts are hidden, so that they cannot sway yours."])

    def on_checked(self, item: Item) -> None:
        self._save([item])

    def catch_up(self) -> None:
        """Write what a server that was killed between a click and the sheet has left out."""
        written_s = self._sheet.stat().st_mtime if self._sheet.is_file() else 0

        def is_behind(item: Item) -> bool:
            times = [datetime.fromisoformat(one.saved_at) for one in self.clicks.squares(item)]
            is_newer = any(time.timestamp() > written_s for time in times)
            is_blank = self._names[item] not in self._filled
            return self.clicks.verdict(item) != "open" and (is_newer or is_blank)

        self._save(list(filter(is_behind, self._items)))

    def _read_sheet(self) -> RecountSheet:
        return RecountSheet.read(self._sheet, list(self._names.values()), self._class_columns)

    def _filled_rows(self, sheet: RecountSheet) -> set[str]:
        return sheet.filled

    @property
    def _class_columns(self) -> tuple[str, ...]:
        return ()

    def _cells(self, item: Item) -> dict[str, str]:
        kinds = Counter(kind for *_, kind in self.clicks.points(item))
        counts = [kinds.total(), *(kinds[kind] for kind in self._class_columns)]
        is_checked = self.clicks.verdict(item) == "checked"
        columns = count_columns(self._class_columns)
        return {name: str(count) * is_checked for name, count in zip(columns, counts, strict=True)}

    def _save(self, changed: Sequence[Item]) -> None:
        with self._lock:
            self._conclusion = []
            if changed:
                self._fill(changed)
            if self.is_finished:
                try:
                    self._conclusion = [self._conclude()]
                except WildtallyError as error:
                    self._conclusion = [Status(notes=[explain(error)], is_finished=True)]
            if any(map(self.clicks.squares, self._items)):
                with publishing(self._home, Output("recount", [CLICKED_POINTS])) as draft:
                    write_labels(
                        draft / CLICKED_POINTS, self.clicks, self._items, folder=self._home
                    )

    def _fill(self, items: Sequence[Item]) -> None:
        cells = {self._names[item]: self._cells(item) for item in items}
        with folder_lease(self._sheet.parent):
            sheet = self._read_sheet()
            typed = dict(zip(sheet.names, sheet.table.rows["count"], strict=True))
            is_ours = [typed.get(self._names[it], "") in ("", self._written[it]) for it in items]
            sheet.fill(cells, keep_copy=not all(is_ours))
        self._filled = self._filled_rows(self._read_sheet())
        self._written |= {item: cells[self._names[item]]["count"] for item in items}


class Auditing(Recounting):
    title = "Recount for the audit"
    sequel_title = "See the model's detections"

    def __init__(
        self,
        folder: AnyPath,
        plans: Sequence[tuple[Counted, AuditPlan]],
        observer: str | None,
        sequel: Callable[[], Job],
    ) -> None:
        self._folder, self._sequel, self._several = folder, sequel, plans[0][0].classes
        self.classes = classes_of(plans[0][0])
        self.instructions = "Click every animal whose middle is on the bright ground" + (
            ", in its class." if self._several else "."
        )
        drawn = {}
        planning = planning_command(folder, sum(plan.n for _, plan in plans))
        for counted, plan in plans:
            files = files_of(counted)
            keys = (entry.unit.key for entry in plan.entries)
            rows = dict(zip(keys, rows_of_units(counted, plan, planning), strict=True))
            for unit in (entry.unit for entry in plan.drawn()):
                name, row = plan.cut_outs[unit.key].name, rows[unit.key]
                drawn[name] = counted, row, files[row], unit.tile
        names, self._rows = {}, {}
        for name, short in zip(drawn, short_names(list(drawn)), strict=True):
            counted, row, own, tile = drawn[name]
            item = Item(own, short, tile, counted.model.declared_bands)
            names[item], self._rows[item] = name, (counted, row)
        super().__init__(folder / SHEET, folder / AUDIT, names, observer)

    def area(self, item: Item, facts: ImageFacts) -> Any:
        counted, row = self._rows[item]
        return ground_of(counted, [row], facts)

    def sequel(self) -> Job:
        return self._sequel()

    @property
    def _class_columns(self) -> tuple[str, ...]:
        return self._several

    def _conclude(self) -> Status:
        return _estimate_status(dict(audit_estimate(self._folder)))


def _estimate_status(found: dict[str, Any]) -> Status:
    def text(figures: Mapping[str, Any]) -> str:
        return audited_text(figures["total"], figures["low"], figures["high"])

    figures = []
    if "total" in found:
        limits = text(found).partition("(")[2].removesuffix(")")
        figures += [
            Figure("Audited total", total_text(found["total"]), f"95% interval: {limits}"),
            Figure("The model's", total_text(found["model_total"])),
        ]
    for change in found.get("changes", ()):
        label = ", ".join(filter(None, [change["site"], f"{change['from']} to {change['to']}"]))
        ratio, _, limits = change_text(change["ratio"], change["low"], change["high"]).partition(
            " "
        )
        figures.append(Figure(label, ratio, limits and f"95% interval: {limits[1:-1]}"))
    notes = [f"{found['recounts']:,} of {found['units']:,} images or tiles were recounted."]
    if not found["complete"]:
        notes.append("The total is incomplete, since some images failed to count or are in doubt.")
    if more := found["more_recounts"]:
        notes.append(
            f"For ±{found['wanted_precision']:.0%}, recount about {more:,} more: run "
            f"`wildtally audit plan` with -n {found['recounts'] + more}, and open this page again."
        )
    notes += [f"Look again at {one['image']}, in case of a slip." for one in found["to_check"]]
    parts = [
        (", ".join(filter(None, map(one.get, ("site", "season", "survey")))), one)
        for one in found.get("by_site", ())
    ]
    rows = [[name, text(one)] for name, one in [*parts, *found.get("by_class", {}).items()]]
    table = [["", "Total (95% interval)"], *rows] * (len(rows) > 1)
    return Status(figures, [*notes, *found["notes"]], table, is_finished=True)


class Refining(Recounting):
    """On the sheet's own pictures, which `refine` matches the points with."""

    allows_unusable = True
    instructions = "Click every animal, also those that another image shows too."

    def __init__(
        self, folder: AnyPath, plan: SheetPlan, observer: str | None, sequel: "Refining | None"
    ) -> None:
        self.title, self._sequel = f"Recount of sheet {folder.name}", sequel
        self.classes = tuple(filter(None, plan.classes)) or ("",)
        self.sequel_title = "Go to the next sheet" if sequel else ""
        names = {Item(ImageFiles(str(folder / PICTURES / n)), n): n for n in plan.names}
        super().__init__(folder / SHEET, folder, names, observer)

    def sequel(self) -> Job:
        assert self._sequel
        return self._sequel

    def _filled_rows(self, sheet: RecountSheet) -> set[str]:
        table = Table(self._sheet, sheet.table.rows.reindex(columns=COLUMNS, fill_value=""))
        return sheet.filled | set(sheet.names[unusable_rows(table)])

    def _cells(self, item: Item) -> dict[str, str]:
        verdict, squares = self.clicks.verdict(item), self.clicks.squares(item)
        return super()._cells(item) | {
            "unusable": "x" * (verdict == "unusable"),
            "counted_by": squares[0].observer if verdict != "open" else "",
        }

    def _conclude(self) -> Status:
        animals = sum(len(self.clicks.points(item)) for item in self._items)
        figures = [Figure("Images", f"{len(self._items):,}"), Figure("Clicked", f"{animals:,}")]
        notes = ["The sheet is filled in. Run `wildtally refine` again, and it takes the recounts."]
        return Status(figures, notes, is_finished=True)
