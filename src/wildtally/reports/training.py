"""The report of a training run: the test figures first, then how the model came about."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from wildtally.datasets.dataset import SplitData
from wildtally.datasets.provenance import Provenance
from wildtally.datasets.splits import SPLITS
from wildtally.evaluation.gate import Verdict
from wildtally.models.bundle import Card
from wildtally.reports.assessment import Assessment
from wildtally.reports.figures import BLUE, GREY, house_style, panels, to_figure
from wildtally.reports.page import Block, Figure, Report, Section, Text
from wildtally.reports.validation import messages, tally_table

_CROSS_FITTED = (
    "Lower is better. Validation data was scarce, so the model learnt from the training and the "
    "validation images, and its last epoch was kept. Three more models were trained alike, each "
    "without a third of them. Their counts of what they had not seen calibrate the model, and "
    "stand for it at the gate. The test images were used for none of this."
)


@house_style()
def learning_curves(history: pd.DataFrame, *, error_name: str, best_epoch: int | None) -> Figure:
    """Plot `train_loss` and `val_error` by `epoch`. Either may be missing for some epochs.

    A cross-fitted model has no `best_epoch`, and no validation images to plot.
    """
    curves = [
        ("train_loss", "Training images", "Loss"),
        ("val_error", "Validation images", error_name),
    ][: 1 if best_epoch is None else 2]
    canvas, grid = panels(len(curves), columns=2, row_height_in=3.1)
    for axes, (column, title, label) in zip(grid, curves, strict=True):
        known = history[np.isfinite(history[column].astype(float))]
        marker = "o" if len(known) <= 40 else ""
        axes.plot(known["epoch"], known[column], color=BLUE, marker=marker, markersize=3.5)
        if best_epoch is not None:
            axes.axvline(best_epoch, color=GREY, linestyle="--", linewidth=1)
        axes.set(title=title, xlabel="Epoch (pass over the training images)", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        # A wild first epoch would otherwise flatten all that follows it.
        top = min(known[column].max(), 10 * known[column].median())
        axes.set_ylim(min(0, known[column].min()), 1.08 * top if top > 0 else None)
    caption = (
        f"Lower is better. The dashed line marks epoch {best_epoch}, the best on the validation "
        "images and the one that was kept. If their error is still falling at the right edge, "
        "more epochs may help. If it rises while the loss falls, the model has begun to learn "
        "its training images by heart."
    )
    return to_figure(canvas, "Learning curves", _CROSS_FITTED if best_epoch is None else caption)


def training_report(
    data: SplitData,
    assessment: Assessment,
    verdict: Verdict,
    *,
    version: int,
    card: Card,
    history: pd.DataFrame,
    error_name: str,
    provenance: Provenance,
) -> Report:
    study = data.dataset.study
    # Of equally good epochs, the last is the one that is kept.
    errors = history["val_error"].dropna()[::-1]
    best_epoch = None if errors.empty else int(history["epoch"][errors.idxmin()])
    training: list[Block] = [
        Text(
            text=f"The {study.recipe} recipe for {study.task}: {card.network} on "
            f"{card.encoder}, {len(history)} epochs in "
            f"{history['seconds'].sum() / 60:.1f} minutes."
        ),
        learning_curves(history, error_name=error_name, best_epoch=best_epoch),
    ]
    if parent := study.model.start_from:
        kept = ", which fine-tuning did not improve, so it is that model unchanged"
        training.insert(0, Text(text=f"It started from {parent}{kept * provenance.is_its_parent}."))
    if teacher := provenance.teacher:
        taught = f"It learnt from the labels and from a slower model on {teacher}, trained first."
        training.insert(1, Text(text=taught))
    in_order = data.table.astype({"split": pd.CategoricalDtype(SPLITS)})
    unit = "Images" if data.table["image"].is_unique else "Blocks"
    splits = [
        tally_table("The three splits", in_order, "split", unit=unit),
        *messages("warning", data.dataset.warnings),
    ]
    standing = "Promoted to champion" if verdict.promoted else "Not promoted"
    return Report(
        title=f"{study.name}, version {version}",
        subtitle=f"{standing}. {verdict.reason}",
        headlines=assessment.headlines,
        sections=[
            *assessment.sections,
            Section(title="Training", blocks=training),
            Section(title="Data", blocks=splits),
        ],
    )
