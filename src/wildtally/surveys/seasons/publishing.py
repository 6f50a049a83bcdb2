"""Publishing a series. Runs may overlap and end in any order: the one that looked last stands."""

from pathlib import Path

import pandas as pd

from wildtally.storage.files import copy_file, write_json
from wildtally.storage.leases import shared_lease
from wildtally.storage.outputs import METRICS, REPORT
from wildtally.storage.places import Place
from wildtally.storage.tables import write_table
from wildtally.surveys.seasons.plan import Plan
from wildtally.surveys.seasons.report import trend_report
from wildtally.surveys.seasons.series import Series
from wildtally.surveys.seasons.shelf import PUBLISHED, SURVEY_TOTALS, TOTALS, Shelf


def publish(plan: Plan, root: Place, draft: Path, *, run_id: str) -> Series:
    """Write the series of the plan's model in `draft`, and from there among the results."""
    with shared_lease("season", str(root.resolve()), on=root) as confirm:
        shelf = Shelf(root)
        home = shelf.series(plan.model)
        later = [other for other in shelf.published_plans if other.made_at > plan.made_at]
        if same := [other for other in later if shelf.series(other.model) == home]:
            plan = same[0].filled_from(plan)
        series = Series.gather(plan, shelf)
        write_table(draft / TOTALS, pd.DataFrame(series.site_rows(), dtype=object))
        write_table(draft / SURVEY_TOTALS, pd.DataFrame(series.survey_rows(), dtype=object))
        trend_report(series).write(draft / REPORT)
        write_json(draft / METRICS, {**series.metrics(), "run_id": run_id})

        confirm()
        plan.save(home)
        is_latest = all(other.made_at <= plan.made_at for other in later)
        for folder in [home, root] if is_latest else [home]:
            for name in PUBLISHED:
                confirm()
                copy_file(draft / name, folder / name)
    return series
