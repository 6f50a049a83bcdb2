"""The judgement of a model on a test set: figures for `metrics.json` and parts for a report."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field

from wildtally.evaluation.bootstrap import overall
from wildtally.evaluation.human_range import observed_sites
from wildtally.evaluation.scores import (
    Matched,
    ScoredSample,
    estimate_points,
    match_sample,
    score_counts,
    score_points,
)
from wildtally.reports.accuracy import count_section, point_section
from wildtally.reports.observers import observer_section, verdict_headline
from wildtally.reports.page import Headline, Part, Section, Text, headline


class Assessment(Part):
    metrics: dict[str, Any]
    headlines: list[Headline] = Field(default_factory=list)
    sections: list[Section] = Field(default_factory=list)

    def merged(self, other: "Assessment") -> "Assessment":
        """Both as one. A detector's points come before its counts, whichever is `self`."""
        first, second = sorted((self, other), key=lambda it: "f1" not in it.metrics.get("test", {}))
        return Assessment(
            metrics=_deep_union(first.metrics, second.metrics),
            headlines=first.headlines + second.headlines,
            sections=first.sections + second.sections,
        )


def assess_counts(
    samples: pd.DataFrame, *, by_class: Mapping[str, tuple[ArrayLike, ArrayLike]], seed: int
) -> Assessment:
    """Judge counts, given a row of group, site, weight, truth and predicted for each image.

    `weight` is how many of the archive's images a test image stands for. `by_class` holds each
    class's true and predicted counts, in the order of the rows.
    """
    metrics = score_counts(samples, by_class=by_class, seed=seed)
    test = overall(metrics)
    return Assessment(
        metrics=metrics,
        headlines=[headline(name, test) for name in ("mae", "total_bias", "rmse", "r2")],
        sections=[count_section(samples, metrics)],
    )


def assess_new_ground(
    samples: pd.DataFrame, is_new: Sequence[bool], has_points: bool, *, seed: int
) -> Assessment:
    """The figures without the test photos that overlap training photos."""
    new = samples[list(is_new)].assign(weight=1.0)
    text = (
        f"{len(samples) - len(new):,} of the {len(samples):,} test images show ground that a "
        "training image shows too, so the model may have seen their animals. Their split was "
        "given, or drawn before overlap was looked for, and has been kept."
    )
    figures: dict[str, Any] = {"n": 0}
    if len(new):
        figures = dict(overall(score_counts(new, by_class={}, seed=seed)))
        if has_points and new["out_of"].sum():
            figures["f1"] = float(1 - new["error"].sum() / new["out_of"].sum())
        shown = [headline(name, figures) for name in ("mae", "total_bias")]
        said = [f"{one.label} {one.value}" for one in shown]
        said += [f"F1 {figures['f1']:.3f}"] if "f1" in figures else []
        text += f" On the other {len(new):,} alone: {'; '.join(said)}."
    section = Section(title="On new ground alone", blocks=[Text(text=text)])
    return Assessment(metrics={"new_ground": figures}, sections=[section])


def assess_points(
    scenes: Sequence[ScoredSample], *, threshold: float, classes: Sequence[str], seed: int
) -> Assessment:
    """Judge detections against the truth, and against the observers where several looked."""
    matches = [match_sample(scene, scene.truth) for scene in scenes]
    metrics = score_points(matches, threshold=threshold, classes=classes, seed=seed)
    test = overall(metrics)
    headlines = [headline(name, test) for name in ("f1", "precision", "recall")]
    sections = [point_section(matches, metrics, threshold=threshold)]
    if sites := observed_sites(scenes, threshold=threshold):
        by_rule: dict[str, list[Matched]] = defaultdict(list)
        for site in sites.values():
            for rule, matched in site.matches.items():
                by_rule[rule] += matched
        metrics["by_ground_truth"] = {
            rule: estimate_points(matched, threshold=threshold, seed=seed)
            for rule, matched in by_rule.items()
        }
        metrics["human_range"] = {name: site.human_range for name, site in sites.items()}
        headlines.append(verdict_headline(metrics["human_range"]))
        sections.append(observer_section(sites, metrics["by_ground_truth"], threshold=threshold))
    else:
        headlines.append(headline("ap", test))
    return Assessment(metrics=metrics, headlines=headlines, sections=sections)


def _deep_union(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    union = {**first, **second}
    for key in first.keys() & second.keys():
        if isinstance(first[key], dict) and isinstance(second[key], dict):
            union[key] = _deep_union(first[key], second[key])
    return union
