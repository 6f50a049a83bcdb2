"""How a series' figures were made, as a paragraph for a paper."""

from wildtally import __version__
from wildtally.reports.page import counted
from wildtally.seasons.series import Series
from wildtally.seasons.totals import PHOTOS
from wildtally.seasons.wording import change_text


def methods_text(series: Series) -> str:
    plan, trend = series.plan, series.trend[0]
    surveys = [survey for survey in series.surveys if survey.status == "complete"]
    if not surveys:
        return ""
    seasons = [*dict.fromkeys(s.place.season for s in series.sites if s.status == "complete")]
    seasons.sort(key=[site.place.season for site in series.sites].index)
    sites = counted(len({survey.place.site for survey in surveys}), "site")
    span = f" ({' to '.join(dict.fromkeys([seasons[0], seasons[-1]]))})" if seasons else ""
    areas = [survey.surveyed_m2 or 0 for survey in surveys]
    area = f", {sum(areas) / 1e6:,.3g} km² in all" if all(areas) else ""
    sentences = [
        f"We counted {counted(sum(survey.images for survey in surveys), 'image')} from "
        f"{counted(len(surveys), 'survey')} of {sites} in {counted(len(seasons), 'season')}{span}"
        f"{area}, with one model ({plan.model.uri}, digest {plan.model.digest[:12]}) in wildtally "
        f"{__version__}."
    ]
    if left_out := len(series.surveys) - len(surveys):
        sentences.append(
            f"We left out {counted(left_out, 'survey')} as incomplete or of unusual coverage."
        )
    if any(site.surveys > 1 for site in series.sites):
        how = {"mean": "mean", "max": "largest"}[plan.combine]
        sentences.append(f"A site's total is the {how} of its surveys in a season.")
    if any(survey.compared != survey.total for survey in surveys):
        sentences.append("Each site's seasons were compared on the ground that all of them cover.")
    if any(survey.basis == PHOTOS for survey in surveys):
        sentences.append("Totals of photos that could not be placed are sums over the photos.")
    if audits := [survey.audit for survey in surveys if survey.audit]:
        sentences.append(
            f"In {counted(len(audits), 'survey')}, {sum(one.recounts for one in audits):,} of "
            f"{sum(one.units for one in audits):,} images or tiles were drawn by priority sampling "
            "(Duffield et al. 2007) and recounted without sight of the model's counts. Those "
            "totals were corrected by a leave-one-out regression, with 95% gamma intervals "
            "(after Fay and Feuer 1997) that allow for errors which the sample missed."
        )
    if unaudited := len(surveys) - len(audits):
        sentences.append(f"The counts of {counted(unaudited, 'survey')} were not audited.")
    if available := plan.available:
        sentences.append(
            f"Populations are totals divided by an availability of {available.share:g} (95% "
            f"interval {available.low:g} to {available.high:g}), with MOVER-R limits."
        )
    if trend and trend["overdispersion"]:
        sentences.append(
            "We fitted a Poisson model with site and season effects, as in TRIM, with an "
            f"overdispersion of {trend['overdispersion']:.2f}, and imputed {trend['imputed']:,} of "
            f"{trend['imputed'] + trend['counts']:,} site totals. The slope of the log totals "
            f"gave a growth of {change_text(trend['growth'])} a year (95% interval "
            f"{change_text(trend['low'])} to {change_text(trend['high'])}"
            f"{', with audit error' if audits else ''}), classed as “{trend['verdict']}”."
        )
    return " ".join(sentences)
