"""The part of a report that sets the model among its observers, after Bowler et al. 2020."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from wildtally.evaluation.bootstrap import Estimates
from wildtally.evaluation.human_range import CONSENSUS_RULES, ObservedSite
from wildtally.evaluation.metrics import point_metrics
from wildtally.evaluation.scores import pooled
from wildtally.reports.accuracy import (
    POINT_METRICS,
    draw_curve,
    draw_precision_recall_frame,
    draw_threshold,
    equal_f1_line,
)
from wildtally.reports.figures import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PINK,
    SITES_IN_A_FIGURE,
    house_style,
    name_rows,
    panels,
    shortened,
    to_figure,
)
from wildtally.reports.page import (
    UNDEFINED,
    Block,
    Figure,
    Headline,
    Section,
    Table,
    Text,
    breakdown,
    counted,
    named,
    written,
)

HumanRanges = Mapping[str, Mapping[str, Any]]

VERDICTS_TITLE = "Is the model as good as a person?"

_SENTENCES = {
    "above": "Above the human range",
    "within": "Within the human range",
    "below": "Below the human range",
    "unknown": "Nothing to compare",
}


def site_name(site: str) -> str:
    return site or "Images with no site"


def verdict_headline(sites: HumanRanges) -> Headline:
    reached = [
        site["verdict"] != "below" for site in sites.values() if site["verdict"] != "unknown"
    ]
    return Headline(
        label="In the human range",
        value=f"{sum(reached)} of {counted(len(reached), 'site')}" if reached else UNDEFINED,
        detail="Where the model's F1 is at least that of the weakest observer.",
    )


def verdict_blocks(sites: HumanRanges) -> list[Block]:
    method = (
        "Observers disagree, so no one's labels are the truth. Each observer is therefore scored "
        "against the majority of the other observers, and the model against those same "
        "majorities. The human range runs from the lowest observer's F1 to the highest."
    )
    if any(len(site["observers"]) == 2 for site in sites.values()):
        method += " Two observers can only be scored against each other, so their range is a point."
    rows = [
        [
            site_name(name),
            _SENTENCES[site["verdict"]],
            str(len(site["observers"])),
            *(written("f1", site[key]) for key in ("model_f1", "low", "high")),
        ]
        for name, site in sites.items()
    ]
    table = Table(
        caption="The model's F1 is its mean against the majorities that leave one observer out.",
        columns=["Site", "Verdict", "Observers", "Model F1", "Lowest observer", "Highest observer"],
        rows=rows,
    )
    return [Text(text=method), table, _plot_verdicts(sites)]


@house_style()
def _plot_verdicts(sites: HumanRanges) -> Figure:
    canvas, (axes,) = panels(1, columns=1, row_height_in=1.1 + 0.32 * len(sites))
    for row, site in enumerate(sites.values()):
        scores = [observer["f1"] for observer in site["observers"].values()]
        ends = [site["low"], site["high"]]
        axes.plot(ends, [row, row], color=PALE, linewidth=13, solid_capstyle="round")
        people = axes.plot(scores, [row] * len(scores), "o", color=GREY, markersize=5)
        model = axes.plot(site["model_f1"], row, "D", color=BLUE, markersize=9, mec="white")
    name_rows(axes, [site_name(site) for site in sites])
    axes.set_xlim(max(min(axes.get_xlim()[0], 0.5), -0.02), 1.02)
    axes.set_xlabel("F1 against the majority of the other observers")
    axes.grid(visible=False, axis="y")
    canvas.legend([*people, *model], ["An observer", "Model"], loc="outside upper right", ncols=2)
    caption = (
        "Further right is better. A diamond inside or beyond the grey band means that the model "
        "could stand in for one of these observers. Near the band's edge the verdict could go "
        "either way on other images."
    )
    return to_figure(canvas, "Human range", caption)


_CURVES = {
    "majority": {"color": BLUE, "linewidth": 2.2, "zorder": 4, "label": "Against the majority"},
    "union": {"color": ORANGE, "linewidth": 1.3, "label": "Against the union"},
    "intersection": {"color": GREEN, "linewidth": 1.3, "label": "Against the intersection"},
}
_OBSERVER_CURVE = {"color": PINK, "linewidth": 0.7, "zorder": 1, "label": "Against one observer"}


def observer_section(
    sites: Mapping[str, ObservedSite], by_ground_truth: Mapping[str, Estimates], *, threshold: float
) -> Section:
    blocks = verdict_blocks({name: site.human_range for name, site in sites.items()})
    entries = list(sites.items())
    for start in range(0, len(entries), SITES_IN_A_FIGURE):
        blocks.append(_plot(dict(entries[start : start + SITES_IN_A_FIGURE]), threshold))
    truths = {
        rule.capitalize() if rule in CONSENSUS_RULES else f"Observer {named(rule)}": estimates
        for rule, estimates in by_ground_truth.items()
    }
    caption = (
        "The same detections against different ground truths, on the images that several "
        "observers looked at. The majority holds the animals that at least half of them marked, "
        "the union those that anyone marked, and the intersection those that all marked."
    )
    blocks.append(breakdown(caption, "Ground truth", truths, ("n_truth", *POINT_METRICS)))
    return Section(title=VERDICTS_TITLE, blocks=blocks)


@house_style()
def _plot(sites: Mapping[str, ObservedSite], threshold: float) -> Figure:
    columns, height_in = (2, 4.2) if len(sites) <= 4 else (3, 3)
    canvas, grid = panels(len(sites), columns=columns, row_height_in=height_in)
    for axes, (name, site) in zip(grid, sites.items(), strict=True):
        _draw_site(axes, site, threshold)
        axes.set_title(shortened(site_name(name), 26))
    keys = {line.get_label(): line for axes in grid for line in axes.get_lines()}
    handles = [line for label, line in keys.items() if not str(label).startswith("_")]
    if len(sites) == 1:
        canvas.legend(handles=handles, loc="center left", bbox_to_anchor=(0.55, 0.55))
    else:
        canvas.legend(handles=handles, loc="outside lower center", ncols=4, fontsize=9)
    caption = (
        "Each curve is the model scored against one ground truth, at every threshold. Each grey "
        "dot is one observer scored against another. The model agrees with a person as well as "
        "people do with each other where its pink curves pass through the dots or above them. "
        "The top right corner is perfect agreement."
    )
    return to_figure(canvas, "Model among observers", caption)


def _draw_site(axes: Axes, site: ObservedSite, threshold: float) -> None:
    draw_precision_recall_frame(axes)
    for rule, matches in site.matches.items():
        draw_curve(axes, matches, **_CURVES.get(rule, _OBSERVER_CURVE))
    draw_threshold(axes, point_metrics(*pooled(site.matches["majority"]), threshold))
    pairs = pd.DataFrame(site.pairs)
    label = "Observer against observer"
    axes.plot(pairs["recall"], pairs["precision"], "o", color=GREY, ms=4, alpha=0.7, label=label)
    if (mean_f1 := pairs["f1"].mean()) > 0:
        recall, precision = equal_f1_line(mean_f1)
        axes.plot(recall, precision, ":", color=INK, linewidth=1, label="Observers' mean F1")
