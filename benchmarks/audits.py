"""Simulate audits of known populations: `python benchmarks/audits.py [COUNTS.csv]`.

COUNTS.csv is what `wildtally count` wrote for the test tiles of the reference seals.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from wildtally.recounts.estimator import Estimator, draw, sizes_for

DATA = Path(os.environ.get("WILDTALLY_REFERENCE", Path(__file__).parents[2] / "shared")) / "data"
PAPER = DATA / "seal-otolith-counts"


def seal_tiles(predicted):
    """Predictions by file name, beside the labels of the same tiles."""
    boxes = pd.read_csv(DATA / "seals/test/annotations_final_no.csv", header=None)
    both = pd.DataFrame({"predicted": predicted, "truth": boxes.groupby(0).size()}).dropna()
    return both["predicted"], both["truth"]


def sparse(rng, *, group, recall, false_alarms):
    truth = np.zeros(2000, int)
    truth[:100] = rng.geometric(1 / group, 100)
    return rng.binomial(truth, recall) + rng.poisson(false_alarms, len(truth)), truth


def populations(counts):
    """Name, predictions, truth and sample sizes. The interval was designed on those marked *."""
    if counts:
        ours = pd.read_csv(counts)
        names = [Path(image).name for image in ours["image"]]
        yield "seals, wildtally", *seal_tiles(ours["count"].set_axis(names)), (10, 20, 30, 50)
    found = json.loads((DATA / "seals/model-output-test-detections-no-other.json").read_text())
    retinanet = pd.Series({Path(image).name: len(boxes) for image, boxes in found.items()})
    yield "seals, RetinaNet *", *seal_tiles(retinanet), (10, 20, 30, 50)
    paper = pd.read_csv(PAPER / "Labels_and_predictions_Seal_test_set.csv")
    for step in (2, 1):
        yield (
            f"paper, step {step} *",
            paper[f"Predictions Step {step} Model"],
            paper["Label"],
            (30,),
        )
    otoliths = pd.read_csv(PAPER / "Labels_and_predictions_Otolith_test_set.csv")
    yield "paper, otoliths", otoliths["Prediction"], otoliths["Label"], (30,)

    rng = np.random.default_rng(0)
    yield "sparse *", *sparse(rng, group=5, recall=0.85, false_alarms=0.01), (30, 50, 200)
    yield "sparse, lone animals *", *sparse(rng, group=1.5, recall=0.7, false_alarms=0.005), (50,)
    yield "sparse, false alarms", *sparse(rng, group=3, recall=0.9, false_alarms=0.1), (50,)
    predicted, truth = sparse(rng, group=5, recall=0.95, false_alarms=0.002)
    predicted[:10] = 0
    yield "sparse, 10% of groups missed *", predicted, truth, (50, 200)
    predicted, truth = sparse(np.random.default_rng(2), group=15, recall=0.9, false_alarms=0.02)
    predicted[:4] = 0
    yield "sparse, 4% of colonies missed", predicted, truth, (50, 200, 500)

    truth = pd.read_csv(PAPER / "Labels_Seal_Remaining_main_dataset.csv")["Label"].to_numpy()
    noisy = truth * rng.lognormal(-0.1, 0.4, len(truth))
    yield "haul-outs, noisy", noisy, truth, (30, 100)
    yield "haul-outs, 5% in fog", noisy * (rng.random(len(truth)) > 0.05), truth, (30, 100)
    surf = (rng.random(len(truth)) < 0.03) * rng.exponential(60, len(truth))
    yield "haul-outs, 3% with surf", noisy + surf, truth, (30, 100)
    yield "haul-outs, useless model", rng.permutation(noisy), truth, (30, 100)


def simulate(predicted, truth, n, audits):
    rng, sizes, total = np.random.default_rng(1), sizes_for(predicted), truth.sum()
    found = []
    for _ in range(audits):
        sample = draw(sizes, 1 - rng.random(len(truth)), n)
        interval = Estimator.fit(sample, predicted, truth[sample.drawn]).total()
        found.append((interval.total, interval.low, interval.high))
    estimate, low, high = np.transpose(found) / total
    error, margin = np.sqrt(np.mean((estimate - 1) ** 2)), np.mean(high - low) / 2

    # Simple random sampling without a model, by formula, with the finite-population correction.
    units, spread = np.arange(2, len(truth) + 1), truth.std(ddof=1) / truth.mean()
    plain_error = spread * np.sqrt(1 / units - 1 / len(truth))
    plain_margin = plain_error * stats.t.ppf(0.975, units - 1)
    return {
        "coverage": f"{np.mean((low <= 1) & (high >= 1)):.1%}",
        "bias": f"{estimate.mean() - 1:+.1%}",
        "RMSE": f"{error:.1%}",
        "below": f"{np.mean(estimate - low):.1%}",
        "above": f"{np.mean(high - estimate):.1%}",
        "plain RMSE": f"{plain_error[n - 2]:.1%}",
        "plain n, same RMSE": units[np.argmax(plain_error <= error)],
        "same ±": units[np.argmax(plain_margin <= margin)],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="?", type=Path)
    parser.add_argument("--audits", type=int, default=1000)
    arguments = parser.parse_args()
    rows = []
    for name, predicted, truth, samples in populations(arguments.counts):
        predicted, truth = np.asarray(predicted, float).clip(0), np.asarray(truth, float)
        for n in samples:
            figures = simulate(predicted, truth, n, arguments.audits)
            rows.append({"population": name, "units": len(truth), "n": n, **figures})
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
