"""The parts of a report that say how good the counts are, and how well animals are found."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from wildtally.evaluation.bootstrap import Estimates, overall
from wildtally.evaluation.metrics import match_rates, tallies_by_score
from wildtally.evaluation.scores import Matched, pooled
from wildtally.reports.figures import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    house_style,
    name_rows,
    panels,
    to_figure,
)
from wildtally.reports.page import (
    METRICS,
    Block,
    Figure,
    Section,
    Table,
    Text,
    basis,
    breakdown,
    cell,
    counted,
    written,
)

_OVERALL = ("mae", "rmse", "mean_relative_error", "r2", "total_bias")
_BY_PART = ("n", "total_truth", "total_predicted", "mae", "rmse", "total_bias")


def count_section(samples: pd.DataFrame, metrics: Mapping[str, Any]) -> Section:
    test = overall(metrics)
    by_count = {name.replace("-", "–"): part for name, part in metrics["by_count"].items()}
    blocks: list[Block] = [
        Text(text=f"{_summary(test)} {basis(len(samples), samples['group'].nunique())}"),
        _overall(test, metrics["weighted"] if samples["weight"].nunique() > 1 else None),
        _plot_counts(samples, by_count),
    ]
    for heading, parts, caption in [
        ("Labelled count", by_count, "By labelled count, from sparse images to crowded ones."),
        ("Site", metrics["by_site"], "By site."),
        ("Class", metrics["by_class"], "By class, each counted on every image."),
    ]:
        if len(parts) > 1:
            blocks.append(breakdown(caption, heading, parts, _BY_PART))
    return Section(title="How good are the counts?", blocks=blocks)


def _summary(test: Estimates) -> str:
    bias = f" ({written('total_bias', test['total_bias'])})" if test["total_truth"] else ""
    return (
        f"The model counted {written('total_predicted', test['total_predicted'])} in all where "
        f"the labels have {written('total_truth', test['total_truth'])}{bias}. On average an "
        f"image's count was off by {written('mae', test['mae'])}."
    )


def _overall(test: Estimates, weighted: Estimates | None) -> Table:
    columns = {"Test images": test}
    caption = "Errors are in counts per image."
    if weighted:
        columns["Weighted to the archive"] = weighted
        caption += (
            " The test images do not have the archive's mix of low and high counts. The weighted "
            "column corrects for that, so it is the better guide to a whole survey."
        )
    rows = [
        [
            METRICS[name].label,
            METRICS[name].meaning,
            *(cell(name, column) for column in columns.values()),
        ]
        for name in _OVERALL
    ]
    return Table(caption=caption, columns=["Measure", "Meaning", *columns], rows=rows)


@house_style()
def _plot_counts(samples: pd.DataFrame, by_count: Mapping[str, Estimates]) -> Figure:
    canvas, (left, right) = panels(2, columns=2, row_height_in=4.3)
    # Where a few images hold most of the animals, plain axes would pile the rest in a corner.
    is_skewed = samples["truth"].max() > 20 * max(samples["truth"].median(), 2)
    _draw_images(left, samples, logarithmic=is_skewed)
    _draw_totals(right, by_count)
    scale = " (the axes are logarithmic above 1)" if is_skewed else ""
    caption = (
        "Left: each dot is an image. On the dashed line the model agrees with the label, and "
        f"below it the model counts too few{scale}. "
        "Right: the same images added up by their labelled count, which shows where the total "
        "is gained or lost."
    )
    return to_figure(canvas, "Label against prediction", caption)


def _draw_images(axes: Axes, samples: pd.DataFrame, *, logarithmic: bool) -> None:
    counts = samples[["truth", "predicted"]].to_numpy(np.float64)
    low, high = counts.min(initial=0), counts.max(initial=1)
    if logarithmic:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        ticks = [0, *(step * 10**power for power in range(len(f"{high:.0f}")) for step in (1, 3))]
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(ticks, [f"{tick:,}" for tick in ticks])
            axis.set_minor_locator(NullLocator())
        limits = (low - 0.3, high * 1.3)
    else:
        axes.locator_params(integer=True, nbins=6, steps=[1, 2, 5, 10])
        limits = (low - 0.03 * high, high * 1.05)
    axes.plot(limits, limits, color=GREY, linestyle="--", linewidth=1)
    opacity = np.clip(7 / math.sqrt(max(len(counts), 1)), 0.12, 0.8)
    axes.scatter(counts[:, 0], counts[:, 1], s=22, color=BLUE, alpha=opacity, linewidths=0)
    axes.set(xlim=limits, ylim=limits, xlabel="Labelled count", ylabel="Predicted count")
    axes.set_title("Each image")


def _draw_totals(axes: Axes, by_count: Mapping[str, Estimates]) -> None:
    rows = np.arange(len(by_count))
    for name, shift, colour in [("total_truth", -0.19, "#b4bfc6"), ("total_predicted", 0.19, BLUE)]:
        totals = [part[name] for part in by_count.values()]
        lengths = np.maximum(totals, 0)
        bars = axes.barh(rows + shift, lengths, 0.36, color=colour, label=METRICS[name].label)
        axes.bar_label(bars, [written(name, total) for total in totals], padding=3, fontsize=8)
    name_rows(axes, list(by_count))
    # Room for the legend, and no huge bars where there are only one or two.
    axes.set_ylim(max(len(rows), 4) - 0.5, -1.2)
    axes.set_xlim(0, max(axes.get_xlim()[1] * 1.08, 1))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(visible=False)
    axes.set(xlabel="Total over the images", ylabel="Labelled count of an image", title="Totals")
    axes.legend(loc="upper left", ncols=2, borderaxespad=0.2, borderpad=0)


POINT_METRICS = ("f1", "precision", "recall", "ap")


def point_section(
    matches: Sequence[Matched], metrics: Mapping[str, Any], *, threshold: float
) -> Section:
    hits, scores, n_truth = pooled(matches)
    found, kept = int(hits[scores >= threshold].sum()), int((scores >= threshold).sum())
    summary = (
        f"The model found {found:,} of {counted(n_truth, 'labelled animal')}, missed "
        f"{n_truth - found:,} and raised {counted(kept - found, 'false alarm')}. A detection "
        f"counts if its score is at least {threshold:.3g}, and is right if it can be paired with "
        "a label of its own within the match radius. "
    )
    n_groups = len({one.sample.group for one in matches})
    test = {**overall(metrics), "n_truth": n_truth}
    sites = metrics["by_site"] if len(metrics["by_site"]) > 1 else {}
    names = ("n_truth", *POINT_METRICS)
    blocks: list[Block] = [
        Text(text=summary + basis(len(matches), n_groups)),
        breakdown(
            "Low precision means false alarms, and low recall means missed animals. Average "
            "precision is the area under the precision-recall curve, so it needs no threshold.",
            "Site" if sites else "",
            {"All test images": test, **sites},
            names,
        ),
    ]
    if hits.any():
        blocks.append(_plot_points(matches, metrics["test"], threshold))
    if metrics["by_class"]:
        caption = "By class. Here a detection is right only if its class is right too."
        blocks.append(breakdown(caption, "Class", metrics["by_class"], names))
    return Section(title="How well are animals found?", blocks=blocks)


def draw_precision_recall_frame(axes: Axes) -> None:
    """Axes of recall and precision, with lines of equal F1 in place of a grid."""
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set(xlabel="Recall (share of labels found)", ylabel="Precision (share that are right)")
    axes.grid(visible=False)
    for f1 in (0.2, 0.4, 0.6, 0.8):
        recall, precision = equal_f1_line(f1)
        axes.plot(recall, precision, color="#d3dade", linewidth=0.7, zorder=0)
        axes.text(1.01, precision[-1], f"F1 {f1}", color=GREY, fontsize=7.5, va="center")


def equal_f1_line(f1: float) -> tuple[list[float], list[float]]:
    recall = np.linspace(f1 / (2 - f1), 1, 100)
    return recall.tolist(), (f1 * recall / (2 * recall - f1)).tolist()


def draw_curve(axes: Axes, matches: Sequence[Matched], **style: Any) -> None:
    hits, scores, n_truth = pooled(matches)
    rates = match_rates(*tallies_by_score(hits, scores)[1:], n_truth)
    axes.plot(rates["recall"], rates["precision"], **style)


def draw_threshold(axes: Axes, rates: Mapping[str, float]) -> None:
    style: dict[str, Any] = {"color": BLUE, "markeredgecolor": "white", "markersize": 8}
    label = "Model at its threshold"
    axes.plot(rates["recall"], rates["precision"], "D", zorder=5, label=label, **style)


@house_style()
def _plot_points(matches: Sequence[Matched], test: Mapping[str, float], threshold: float) -> Figure:
    canvas, (left, right) = panels(2, columns=2, row_height_in=4.1)
    draw_precision_recall_frame(left)
    draw_curve(left, matches, color=BLUE, linewidth=2)
    draw_threshold(left, test)
    left.set_title("Precision against recall")

    hits, scores, n_truth = pooled(matches)
    cuts, found, kept = tallies_by_score(hits, scores)
    rates = match_rates(found, kept, n_truth)
    for name, colour, width in [("f1", BLUE, 2), ("precision", ORANGE, 1), ("recall", GREEN, 1)]:
        label = METRICS[name].label
        right.step(cuts, rates[name], where="post", color=colour, linewidth=width, label=label)
    right.axvline(threshold, color=GREY, linestyle="--", linewidth=1)
    right.set(
        xlim=(0, 1), ylim=(0, 1.02), xlabel="Score threshold", title="Effect of the threshold"
    )
    right.legend(loc="lower left")
    caption = (
        "Left: lowering the threshold moves along the curve to the right, finding more animals "
        "at the price of more false alarms. The top right corner is perfect, and the diamond is "
        "the model as it counts. Right: the same trade by threshold. The dashed line is the one "
        "in use, which was fixed before these images were scored."
    )
    return to_figure(canvas, "Precision and recall", caption)
