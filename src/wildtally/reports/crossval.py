"""Leave-one-site-out results brought together: how the model does where it has never been."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from wildtally.evaluation.bootstrap import Estimates
from wildtally.evaluation.human_range import verdict
from wildtally.reports import figures
from wildtally.reports.assessment import Assessment
from wildtally.reports.observers import VERDICTS_TITLE, verdict_blocks, verdict_headline
from wildtally.reports.page import (
    METRICS,
    Block,
    Figure,
    Headline,
    Section,
    Text,
    breakdown,
    counted,
    named,
    written,
)

_COLOURS = (figures.BLUE, figures.ORANGE, figures.GREEN, figures.PINK, figures.INK)
_MARKERS = "osD^vP"


def fold_headlines(metrics: Mapping[str, Any]) -> list[Headline]:
    headlines = []
    for name in _present(metrics, "ap", "f1", "mae", "total_bias", "rmse", "r2")[:4]:
        sites = pd.Series([site[name] for site in metrics["by_site"].values()])
        detail = f"Mean of {counted(sites.count(), 'site')}."
        if sites.count() > 1:
            detail += f"\nRange: {written(name, sites.min())} to {written(name, sites.max())}"
        headlines.append(
            Headline(
                label="Average precision (mAP)" if name == "ap" else METRICS[name].label,
                value=written(name, metrics["test"][name]),
                detail=detail,
            )
        )
    return headlines


def fold_section(scores: pd.DataFrame, metrics: Mapping[str, Any]) -> Section:
    """`scores` has a row of metrics for each fold, indexed by training labels and site."""
    label_sets = list(metrics["by_labels"])
    repeats = scores.index.value_counts().max()
    text = (
        "Each site was left out in turn, and scored "
        "with a model trained only on the others. That is the best guide to how the model will "
        "do somewhere new. In a mean, every site weighs the same, and biases of opposite sign "
        "cancel."
    )
    if repeats > 1:
        text += f" Training was run {repeats} times for each site, and the results are averaged."
    if len(label_sets) > 1:
        text += f" Unless stated, figures are for training on the labels “{label_sets[0]}”."
    if "f1" in scores:
        names = _present(metrics, "ap", "f1", "precision", "recall", "total_bias")
    else:
        names = _present(metrics, "mae", "rmse", "r2", "total_bias")
    caption = (
        "Brackets give 95% intervals from resampling a site's groups of images, where it has "
        "several. The mean leaves out sites where a figure is not defined."
    )
    rows = {**metrics["by_site"], "Mean over sites": metrics["test"]}
    blocks: list[Block] = [
        Text(text=text),
        breakdown(caption, "Site left out", rows, names),
        _plot(scores[[names[0], names[-1]]], label_sets),
    ]
    if len(label_sets) > 1:
        caption = "Means over sites for each set of training labels, all scored on the same truth."
        blocks.append(breakdown(caption, "Trained on", metrics["by_labels"], names))
    return Section(title="How does the model do at a new site?", blocks=blocks)


def _present(metrics: Mapping[str, Any], *names: str) -> list[str]:
    return [name for name in names if name in metrics["test"]]


@figures.house_style()
def _plot(scores: pd.DataFrame, label_sets: list[str]) -> Figure:
    sites = pd.Index(sorted(scores.index.unique("site")))
    height_in = 1.2 + len(sites) * (0.22 + 0.08 * len(label_sets))
    canvas, grid = figures.panels(2, columns=2, row_height_in=height_in)
    shifts = np.linspace(-0.4, 0.4, len(label_sets) + 2)[1:-1]
    for axes, name in zip(grid, scores.columns, strict=True):
        for labels, shift, colour, marker in zip(
            label_sets, shifts, cycle(_COLOURS), cycle(_MARKERS)
        ):
            values = scores[name].xs(labels)
            rows = sites.get_indexer(values.index) + shift
            axes.plot(values, rows, marker, color=colour, alpha=0.8, mew=0, clip_on=False)
        figures.name_rows(axes, list(sites))
        axes.set_title(METRICS[name].label)
        if name == "total_bias":
            axes.axvline(0, color=figures.GREY, linewidth=1)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
        else:
            axes.set_xlim(0, None if name == "mae" else 1)
    grid[1].tick_params(labelleft=False)
    if len(label_sets) > 1:
        names = [f"Trained on {figures.shortened(named(labels), 16)}" for labels in label_sets]
        canvas.legend(grid[0].get_lines(), names, loc="outside lower center", ncols=4, fontsize=9)
    better = "lower" if scores.columns[0] == "mae" else "higher"
    caption = (
        f"Each mark is one trained model, scored on the site that it never saw. In the left panel "
        f"{better} is better. A site that stands apart differs from the rest, and may gain most "
        "from labels of its own."
    )
    return figures.to_figure(canvas, "Sites left out", caption)


_SIZES = ["n", "total_truth", "total_predicted"]


@dataclass(frozen=True)
class Fold:
    """One model, trained without `site` and scored on it."""

    site: str
    labels: str  # The set of labels that it was trained on.
    repeat: int
    metrics: dict[str, Any]  # An assessment's. Undefined figures may be None, as in JSON.


def assess_folds(folds: Sequence[Fold]) -> Assessment:
    """Average over repeats and then over sites, so that every site weighs the same.

    "test", "map", "by_site" and "human_range" are for the first fold's set of training labels:
    a mean over several sets would describe no model that anyone would train.
    """
    index = pd.MultiIndex.from_tuples([(f.labels, f.site) for f in folds], names=["labels", "site"])
    scores = pd.DataFrame([fold.metrics["test"] for fold in folds], index=index, dtype=float)
    site_means = scores.groupby(["labels", "site"], sort=False).mean()
    means = site_means.drop(columns=_SIZES, errors="ignore").groupby("labels", sort=False).mean()
    main = folds[0].labels
    repeats = {
        site: [fold for fold in folds if (fold.labels, fold.site) == (main, site)]
        for site in sorted(site_means.xs(main).index)
    }
    metrics = {
        "test": means.loc[main].to_dict(),
        **({"map": float(means.loc[main, "ap"])} if "ap" in means else {}),
        "by_site": {site: _site_estimates(runs) for site, runs in repeats.items()},
        "by_labels": means.to_dict("index"),
        "folds": [asdict(fold) for fold in folds],
    }
    headlines, sections = fold_headlines(metrics), [fold_section(scores, metrics)]
    ranges = {
        site: _mean_range([run.metrics["human_range"][site] for run in runs])
        for site, runs in repeats.items()
        if site in runs[0].metrics.get("human_range", {})
    }
    if ranges:
        metrics["human_range"] = ranges
        headlines = [*headlines[:3], verdict_headline(ranges)]
        sections.append(Section(title=VERDICTS_TITLE, blocks=verdict_blocks(ranges)))
    return Assessment(metrics=metrics, headlines=headlines, sections=sections)


def _site_estimates(runs: Sequence[Fold]) -> Estimates:
    """The mean of the repeats' figures, and of the ends of their intervals."""
    intervals = [run.metrics.get("intervals", {}) for run in runs]
    low, high = (
        _mean([{name: ends[side] for name, ends in one.items()} for one in intervals])
        for side in (0, 1)
    )
    return {
        **_mean([run.metrics["test"] for run in runs]),
        "intervals": {name: [low[name], high[name]] for name in low},
    }


def _mean_range(runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    standing = _mean([{key: run[key] for key in ("model_f1", "low", "high")} for run in runs])
    names = runs[0]["observers"]
    observers = {name: _mean([run["observers"][name] for run in runs]) for name in names}
    return {"verdict": verdict(**standing), **standing, "observers": observers}


def _mean(records: Sequence[Mapping[str, float | None]]) -> dict[str, float]:
    return dict(pd.DataFrame(records, dtype=float).mean().to_dict())
