"""The trend report, and publishing it with the totals."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from wildtally.reports.figures import (
    BLUE,
    GREY,
    ORANGE,
    PINK,
    SITES_IN_A_FIGURE,
    house_style,
    panels,
    shortened,
    to_figure,
)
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
    written,
)
from wildtally.results import Trend
from wildtally.seasons import wording
from wildtally.seasons.methods import methods_text
from wildtally.seasons.plan import SeasonPlan
from wildtally.seasons.series import Series
from wildtally.seasons.store import PUBLISHED, SURVEY_TOTALS, TOTALS, TOTALS_FILES, SeasonStore
from wildtally.seasons.totals import PHOTOS, Total
from wildtally.seasons.trend import years_of
from wildtally.seasons.wording import audited_text, retraining_text
from wildtally.storage import ownership
from wildtally.storage.files import copy_file, write_json
from wildtally.storage.leases import folder_lease
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import write_table
from wildtally.storage.workspace import METRICS, REPORT

_MOST_SITES = 120
_MOST_TICKS = 8
# An audit stands beside the total that it corrects, so that neither hides the other.
_AUDIT_SHIFT = 0.12


@house_style()
def trend_figures(series: Series) -> list[Figure]:
    sites = [list(rows) for _, rows in groupby(series.sites, key=lambda total: total.place.site)]
    columns, figures = min(len(sites), 2 if len(sites) <= 4 or len(sites[0]) > 5 else 3), []
    for first in range(0, min(len(sites), _MOST_SITES), SITES_IN_A_FIGURE):
        shown = sites[first : first + SITES_IN_A_FIGURE]
        canvas, all_axes = panels(len(shown), columns=columns, row_height_in=2.8)
        for axes, totals in zip(all_axes, shown, strict=True):
            site = totals[0].place.site
            _draw_site(axes, totals, [one for one in series.surveys if one.place.site == site])
        legend = {
            label: handle
            for axes in all_axes
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        canvas.legend(legend.values(), legend.keys(), loc="outside upper left", ncols=6)
        caption = "Each site has its own scale. A line joins complete totals of adjacent seasons."
        if len(shown) < len(sites):
            caption = f"Sites {first + 1} to {first + len(shown)} of {len(sites)}. {caption}"
        figures.append(to_figure(canvas, "trend", caption))
    return figures


@house_style()
def all_sites_figure(trend: Trend) -> Figure:
    canvas, (axes,) = panels(1, columns=1, row_height_in=3)
    seasons, years = trend["seasons"], np.array([*years_of(trend["totals"]).values()])
    totals = np.array([season["total"] for season in seasons])
    low, high = np.array([[one["low"], one["high"]] for one in seasons], float).T
    spread = np.abs([totals - low, high - totals])
    axes.errorbar(years, totals, spread, fmt="o", capsize=3, color=BLUE, label="All sites (95%)")
    if trend["imputed"]:
        seen = [season["counted"] for season in seasons]
        axes.plot(years, seen, "_", ms=11, color=GREY, label="Counted, before imputing")
    if trend["growth"] and totals.all():
        line = np.exp(np.log(totals).mean()) * trend["growth"] ** (years - years.mean())
        axes.plot(years, line, "--", color=ORANGE, label="Trend")
    step = math.ceil(len(years) / _MOST_TICKS)
    axes.set_xticks(years[::step], [shortened(one["season"], 14) for one in seasons[::step]])
    axes.set_ylim(0, max(1.08 * axes.dataLim.y1, 1))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="x", visible=False)
    canvas.legend(loc="outside upper left", ncols=3)
    return to_figure(canvas, "all sites", "A missing survey is imputed from the other sites.")


def _draw_site(axes: Axes, totals: Sequence[Total], surveys: Sequence[Total]) -> None:
    seasons = [total.place.season for total in totals]
    if any(total.status == "complete" for total in totals):
        line = [(one.total or 0) if one.status == "complete" else math.nan for one in totals]
        axes.plot(line, "o-", color=BLUE, label="Model total", clip_on=False, zorder=3)
    for x, total in enumerate(totals):
        if total.total is None:
            words = {"color": GREY, "rotation": 90, "ha": "center", "va": "bottom"}
            axes.text(x, 0.05, total.status, transform=axes.get_xaxis_transform(), **words)  # type: ignore[arg-type]
        elif total.status != "complete":
            label = "Not in the trend"
            axes.plot(x, total.total, "o", color=BLUE, mfc="white", label=label, zorder=3)
        if total.drifted and total.total is not None:
            axes.plot(x, total.total, "s", ms=12, color=PINK, mfc="none", label="Drift", zorder=4)
        repeats = [one for one in surveys if one.place.season == total.place.season]
        if total.surveys > 1:
            values = [one.total for one in repeats if one.total is not None]
            axes.plot([x] * len(values), values, "_", ms=11, color=GREY, label="One survey")
        _draw_audits(axes, x, total, repeats)
    step = math.ceil(len(seasons) / _MOST_TICKS)
    ticks = range((len(seasons) - 1) % step, len(seasons), step)
    names = [shortened(seasons[x], 14) for x in ticks]
    slant = sum(map(len, names)) > 32
    axes.set_xticks(ticks, names, rotation=30 * slant, ha="right" if slant else "center")
    axes.set(xlim=(-0.5, len(seasons) - 0.5), title=shortened(named(totals[0].place.site), 32))
    axes.set_ylim(0, max(1.08 * axes.dataLim.y1, 1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="x", visible=False)


def _draw_audits(axes: Axes, x: int, site: Total, repeats: Sequence[Total]) -> None:
    label = "Audited (95%)" if site.audited else "One survey, audited"
    intervals = [one.audited for one in ([site] if site.audited else repeats) if one.audited]
    for order, interval in enumerate(intervals, start=1):
        axes.errorbar(
            x + _AUDIT_SHIFT * order,
            interval.total,
            [[interval.total - interval.low], [interval.high - interval.total]],
            fmt="D",
            ms=4.5,
            capsize=3,
            color=ORANGE,
            mfc=ORANGE if site.audited else "white",
            label=label,
        )


_DIGEST_SHOWN = 12


def trend_report(series: Series) -> Report:
    plan = series.plan
    when = datetime.fromtimestamp(plan.made_at, UTC).strftime("%Y-%m-%d %H:%M UTC")
    attention = [Text(text=text) for text in (*series.problems, *series.remarks)]
    methods = methods_text(series)
    sections = [
        Section(title="Needs attention", blocks=list(attention)),
        Section(title="Trend", blocks=_trend(series)),
        Section(title="Sites", blocks=_sites(series)),
        Section(title="Surveys", blocks=_surveys(series)),
        Section(title="Model and data", blocks=_model(series)),
        Section(title="Methods", blocks=[Text(text=methods)] if methods else []),
    ]
    return Report(
        title=f"{plan.study}: season by season",
        subtitle=f"Every figure is from one model, {plan.model.uri}. The archive as of {when}.",
        headlines=_headlines(series),
        sections=[section for section in sections if section.blocks],
    )


def _headlines(series: Series) -> list[Headline]:
    surveys = series.surveys
    seasons = list(dict.fromkeys(site.place.season for site in series.sites))
    sites = counted(len(series.sites) // len(seasons), "site")
    span = " to ".join(dict.fromkeys([seasons[0], seasons[-1]]))

    def share(label: str, number: int, detail: str) -> Headline:
        return Headline(label=label, value=f"{number:,} of {len(surveys):,}", detail=detail)

    opening = Headline(label="Seasons", value=f"{len(seasons):,}", detail=f"{span}, at {sites}.")
    if trend := series.trend[0]:
        opening = Headline(
            label="Trend (unaudited)" if trend["unaudited"] else "Trend",
            value=trend["verdict"].capitalize(),
            detail=f"A year: {wording.growth_text(trend)}.\n{opening.detail}",
        )
    return [
        opening,
        share(
            "Surveys counted in full",
            sum(survey.status in ("complete", "unusual coverage") for survey in surveys),
            "With no image failed or still to come.",
        ),
        share(
            "Surveys audited",
            sum(survey.audited is not None for survey in surveys),
            "Only an audit says how wrong a total may be.",
        ),
        share(
            "Surveys with drift",
            sum(survey.drifted for survey in surveys),
            "Unlike the training imagery, so audit these first."
            if any(survey.flagged is not None for survey in surveys)
            else "No survey has been checked.",
        ),
    ]


def _trend(series: Series) -> list[Block]:
    def table(caption: str, rows: wording.Rows) -> Table:
        return Table(caption=caption, columns=rows[0], rows=rows[1])

    trend, why_none = series.trend
    caption = "Each site's change, from its first complete season to its last."
    changes = [table(caption, wording.change_rows(series.changes))] if series.changes else []
    if trend is None:
        return [Text(text=f"{why_none}."), *changes]
    verdict = f"Over all sites, the verdict is “{trend['verdict']}”."
    growth = f"Growth is {wording.growth_text(trend)} a year."
    by_site = table(
        "Each site's trend. It allows for good and bad years too, so it is less sure than a change "
        "between two seasons. Stable means surely within 5% a year.",
        wording.site_rows(trend),
    )
    return [
        Text(text=f"{verdict} {growth} {wording.power_text(trend)}"),
        *(Text(text=f"{note}.") for note in trend["notes"]),
        all_sites_figure(trend),
        table("All sites. The index is 1 in the first season.", wording.season_rows(trend)),
        *changes,
        *[by_site] * (len(trend["by_site"]) > 1),
    ]


def _sites(series: Series) -> list[Block]:
    how = {"mean": "mean", "max": "largest"}[series.plan.combine]
    text = (
        f"A site's total is the {how} of its surveys in that season. A missing season has no "
        "survey, and is not a count of zero. An interval allows for the model's errors, and not "
        "for animals that were away or hidden."
    )
    if any(site.basis == PHOTOS for site in series.sites):
        text += (
            " Photos without a position may overlap, so a sum over photos can hold one animal "
            "several times: compare only surveys that were flown alike."
        )
    rows = [
        [named(site.place.site), site.place.season, *_figures(site), site.basis, f"{site.surveys}"]
        for site in series.sites
    ]
    columns = ["Site", "Season", "Model total", "Audited (95%)", "Status", "Basis", "Surveys"]
    if any(site.surveyed_m2 for site in series.sites):
        columns += ["Area (ha)", "Per km²"]
        for row, site in zip(rows, series.sites, strict=True):
            area = f"{site.surveyed_m2 / 1e4:,.2f}" if site.surveyed_m2 else UNDEFINED
            row += [
                area,
                UNDEFINED if site.density_per_km2 is None else f"{site.density_per_km2:,.1f}",
            ]
    if any(site.common_total not in (None, site.total) for site in series.sites):
        columns.append("On common ground")
        rows = [
            [*row, total_text(s.common_total)] for row, s in zip(rows, series.sites, strict=True)
        ]
    table = Table(caption="As in totals.csv.", columns=columns, rows=rows)
    return [Text(text=text), *trend_figures(series), table]


def _surveys(series: Series) -> list[Block]:
    surveys = series.surveys
    totals = Table(
        caption="As in survey-totals.csv. A survey's name leads to the report of its count.",
        links=[f"{survey.counts}/{REPORT}" if survey.counts else "" for survey in surveys],
        columns=[
            *("Survey", "Model total", "Audited (95%)", "Status"),
            *("Images", "Flagged", "Imagery digest"),
        ],
        rows=[
            [
                str(survey.place),
                *_figures(survey),
                f"{survey.images:,}" + (f" ({survey.failed:,} failed)" if survey.failed else ""),
                total_text(survey.flagged),
                survey.imagery_digest[:_DIGEST_SHOWN],
            ]
            for survey in surveys
        ],
    )
    notes = [[str(survey.place), note] for survey in surveys for note in survey.notes]
    return [totals, *[Table(caption="Notes.", columns=["Survey", "Note"], rows=notes)] * any(notes)]


def _model(series: Series) -> list[Block]:
    model = series.plan.model
    blocks: list[Block] = [
        Text(
            text=f"{model.uri} has the digest {model.digest}, and was trained on data with the "
            f"digest {model.data_digest}. {retraining_text(series.plan.retraining.model_dump())}"
        )
    ]
    rows = [
        [
            one.other_uri,
            f"{one.surveys:,}",
            total_text(one.other_total if one.surveys else None),
            total_text(one.total if one.surveys else None),
            written("total_bias", one.total / one.other_total - 1)
            if one.other_total
            else UNDEFINED,
            one.folder,
        ]
        for one in series.comparisons
    ]
    caption = (
        "Other champions, on the very same images. The difference is a change of model, not of "
        "population: never set a total of one beside a total of another."
    )
    columns = ["Model", "Surveys in common", "It counted", "This model", "Difference", "Its series"]
    return [*blocks, Table(caption=caption, columns=columns, rows=rows)] if rows else blocks


def _figures(total: Total) -> list[str]:
    audited = total.audited
    interval = audited_text(audited.total, audited.low, audited.high) if audited else UNDEFINED
    return [total_text(total.total), interval, total.status + ", drifted" * total.drifted]


def publish(plan: SeasonPlan, root: AnyPath, draft: Path, *, run_id: str) -> Series:
    """Write the series of the plan's model in `draft`, and from there among the results."""
    with folder_lease(root) as confirm:
        store = SeasonStore(root)
        home = store.series(plan.model)
        later = [other for other in store.published_plans if other.made_at > plan.made_at]
        if same := [other for other in later if store.series(other.model) == home]:
            plan = same[0].filled_from(plan)
        series = Series.gather(plan, store)
        write_table(draft / TOTALS, pd.DataFrame(series.site_rows(), dtype=object))
        write_table(draft / SURVEY_TOTALS, pd.DataFrame(series.survey_rows(), dtype=object))
        (report := trend_report(series)).write(draft / REPORT)
        write_json(draft / METRICS, {**series.metrics(), "run_id": run_id})

        confirm()
        plan.save(home)
        is_latest = all(other.made_at <= plan.made_at for other in later)
        for folder in [home, root] if is_latest else [home]:
            with ownership.drafting(folder / "totals") as copy:
                for name in PUBLISHED:
                    copy_file(draft / name, copy / name)
                if folder == home:
                    report.write(copy / REPORT, links_from="../../")
                ownership.publish(copy, folder, TOTALS_FILES, confirm)
    return series
