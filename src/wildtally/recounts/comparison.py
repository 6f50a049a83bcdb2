"""The part of a report that sets a fine-tuned model beside the one that it started from."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wildtally.datasets.dataset import Sample
from wildtally.datasets.recounts import HARD, Recount
from wildtally.imagery.geo import Window
from wildtally.imagery.preview import to_rgb
from wildtally.inference.counter import Tally
from wildtally.inference.loading import load_counter
from wildtally.models.bundle import Bundle
from wildtally.reports.figures import HeatMapPair, heat_map_comparison
from wildtally.reports.page import METRICS, Block, Section, Table, Text, counted, written
from wildtally.tasks.base import Task, target_of
from wildtally.tracking.gate import unseen_by

_SHOWN_EACH_WAY = 3
_PICTURE_PX = 480
_HEAT_CELLS = 40


def comparison_section(
    task: Task, before: Bundle, after: Bundle, recounts: Collection[Recount]
) -> Section:
    """It shows test images, and chooses nothing: the gate decides on validation images."""
    blocks: list[Block] = [Text(text=_about(recounts))]
    if samples := unseen_by(before, task.data, "test"):
        old, new = (task.outcomes(bundle, samples) for bundle in (before, after))
        rows = [
            [
                name,
                f"{frame['error'].sum() / max(frame['out_of'].sum(), 1):.3f}",
                written("total_predicted", frame["predicted"].sum()),
                written("total_bias", frame["predicted"].sum() / max(frame["truth"].sum(), 1) - 1),
            ]
            for name, frame in [("Before", old), ("Fine-tuned", new)]
        ]
        totals = [METRICS[name].label for name in ("total_predicted", "total_bias")]
        caption = f"On the test split, which holds {counted(int(old['truth'].sum()), 'animal')}"
        blocks.append(
            Table(caption=caption, columns=["Model", task.error_name, *totals], rows=rows)
        )
        gains = old["error"] - new["error"]
        for word, chosen in [("better", gains[gains > 0]), ("worse", -gains[gains < 0])]:
            shown = [samples[index] for index in chosen.nlargest(_SHOWN_EACH_WAY).index]
            if shown:
                caption = f"The test images that fine-tuning changed most for the {word}."
                pairs = [_pair(sample, before, after) for sample in shown]
                blocks.append(heat_map_comparison(f"fine-tuning-{word}", caption, pairs))
    return Section(title="Before and after fine-tuning", blocks=blocks)


def _about(recounts: Collection[Recount]) -> str:
    hard = [
        (abs(one.count - one.earlier_count), abs(one.count - one.predicted))
        for one in recounts
        if one.purpose in HARD and one.count is not None and one.predicted is not None
    ]
    by_label = sum(label > model for label, model in hard)
    return (
        f"So far, the model's disagreements with unverified counts have led to "
        f"{counted(len(hard), 'recount')}. In {by_label:,} of them the model was closer to the "
        "recount than the earlier count was. They are trained on, and never judged on."
    )


def _pair(sample: Sample, before: Bundle, after: Bundle) -> HeatMapPair:
    target = target_of(sample)
    old, new = (next(load_counter(bundle).count_all([target])) for bundle in (before, after))
    # A regressor's map covers the whole image, and a detector's sample may be one block of it.
    window = sample.window if old.heat is None else old.facts.extent
    scale = min(1, _PICTURE_PX / max(window.width, window.height))
    with after.card.imagery.open(sample.files) as image:
        view = image.resized(*image.facts.scaled_size(scale))
        width, height = (max(1, round(side * scale)) for side in (window.width, window.height))
        part = Window(round(window.col * scale), round(window.row * scale), width, height)
        rgb = to_rgb(view.read(part), image.facts.bands)
    titles = (
        f"Labelled {sample.count:g}\n{Path(sample.files.image).name}",
        f"Before: {round(old.count, 1):g}",
        f"Fine-tuned: {round(new.count, 1):g}",
    )
    return HeatMapPair(titles, rgb, (_heat(old, window), _heat(new, window)))


def _heat(tally: Tally, window: Window) -> NDArray[np.floating]:
    if tally.heat is not None:
        return tally.heat
    assert tally.detections is not None
    x, y = tally.detections.xy.T
    span = [(window.row, window.bottom), (window.col, window.right)]
    return np.histogram2d(y, x, _HEAT_CELLS, span)[0]
