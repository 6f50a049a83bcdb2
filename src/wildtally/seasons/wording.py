"""How a season's figures are written, in the report and in the terminal."""

from collections.abc import Mapping, Sequence

from wildtally.recounts.intervals import Interval
from wildtally.reports.page import UNDEFINED, counted, named, total_text
from wildtally.results import Change, Growth, Trend

_RETRAINING = {
    "off": "Retraining is switched off.",
    "no new labels": "The labels are not new, so nothing was trained.",
    "promoted": "The labels were new, and the model trained on them was promoted.",
    "refused": "The labels were new, and the model trained on them was not promoted.",
    "failed": "Retraining failed, and the next run tries again.",
}


Rows = tuple[list[str], list[list[str]]]
"""A table's headings and its rows."""


def audited_text(total: float | None, low: float | None, high: float | None) -> str:
    """
    >>> audited_text(1203.4, 1100.7, 1350.2)
    '1,203 (1,100 to 1,351)'
    """
    if total is None or low is None or high is None:
        return total_text(total)
    return f"{total_text(total)} ({Interval(total, low, high).limits_text})"


def change_text(factor: float | None, low: float | None = None, high: float | None = None) -> str:
    """
    >>> change_text(0.815, 0.7, None), change_text(1.0497)
    ('−18.5% (−30.0% or more)', '+5.0%')
    """
    if factor is None:
        return UNDEFINED
    text = f"{factor - 1:+z,.1%}".replace("-", "−")
    if low is None:
        return text
    upper = "or more" if high is None else f"to {change_text(high)}"
    return f"{text} ({change_text(low)} {upper})"


def growth_text(growth: Growth) -> str:
    return change_text(growth["growth"], growth["low"], growth["high"])


def power_text(trend: Trend) -> str:
    if (decline := trend["detectable_decline"]) is None:
        return ""
    text = f"Four times in five, such a series would detect a decline of {decline:.1%} a year."
    if more := trend["more_recounts"]:
        after = trend["detectable_after_recounts"]
        return f"{text} About {counted(more, 'more recount')} would bring that to {after:.1%}."
    if trend["unaudited"] == 0:
        return f"{text} More recounts would change that little; more seasons would help."
    return text


def season_rows(trend: Trend) -> Rows:
    rows = [
        [
            season["season"],
            audited_text(season["total"], season["low"], season["high"]),
            UNDEFINED if season["index"] is None else f"{season['index']:.2f}",
            f"{season['sites']:,} of {len(trend['by_site']):,}",
            *([audited_text(**season["population"])] if "population" in season else []),
        ]
        for season in trend["seasons"]
    ]
    return ["Season", "Total (95%)", "Index", "Sites counted", "Population"][: len(rows[0])], rows


def site_rows(trend: Trend) -> Rows:
    return ["Site", "Seasons", "Growth a year (95%)", "Verdict"], [
        [named(site["site"]), f"{site['seasons']}", growth_text(site), site["verdict"]]
        for site in trend["by_site"]
    ]


def change_rows(changes: Sequence[Change]) -> Rows:
    return ["Site", "From", "To", "Audited change (95%)", "The model alone"], [
        [
            *(named(one["site"]), one["from"], one["to"]),
            change_text(one["ratio"], one["low"], one["high"]) if one["audited"] else UNDEFINED,
            change_text(one["model_ratio"]),
        ]
        for one in changes
    ]


def retraining_text(retraining: Mapping[str, str]) -> str:
    reason = "" if retraining["status"] == "failed" else retraining["reason"]
    return f"{_RETRAINING[retraining['status']]} {reason}".strip()
