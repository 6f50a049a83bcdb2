"""Simulate audits of known populations: `python benchmarks/audits.py [COUNTS.csv]`.

COUNTS.csv is what `wildtally count` wrote for the test tiles of the reference seals.
"""

import argparse
import json
import os
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd

from wildtally.recounts.estimator import Estimator
from wildtally.recounts.sampling import Suspicion, draw

DATA = Path(os.environ.get("WILDTALLY_REFERENCE", Path(__file__).parents[2] / "shared")) / "data"
PAPER = DATA / "seal-otolith-counts"


def seal_tiles(predicted):
    """Predictions by file name, beside the labels of the same tiles."""
    boxes = pd.read_csv(DATA / "seals/test/annotations_final_no.csv", header=None)
    both = pd.DataFrame({"predicted": predicted, "truth": boxes.groupby(0).size()}).dropna()
    return both["predicted"], both["truth"]


def sparse(rng, group, recall, false_alarms):
    truth = np.zeros(2000, int)
    truth[:100] = rng.geometric(1 / group, 100)
    return rng.binomial(truth, recall) + rng.poisson(false_alarms, len(truth)), truth


def blinded(predicted, truth, share, left=0.0):
    """The first units keep only `left` of their predictions, as in fog."""
    return predicted * np.where(np.arange(len(truth)) < share * len(truth), left, 1), truth


def good_model(rng, truth, recall=0.95):
    return rng.binomial(truth, recall) + rng.poisson((1 - recall) * truth), truth


def designed_on():
    """Name, predictions and truth of the populations by which the method was chosen."""
    found = json.loads((DATA / "seals/model-output-test-detections-no-other.json").read_text())
    retinanet = pd.Series({Path(image).name: len(boxes) for image, boxes in found.items()})
    yield "seals, RetinaNet", *seal_tiles(retinanet)
    paper = pd.read_csv(PAPER / "Labels_and_predictions_Seal_test_set.csv")
    for step in (2, 1):
        yield f"paper, step {step}", paper[f"Predictions Step {step} Model"], paper["Label"]

    rng = np.random.default_rng(0)
    yield "sparse", *sparse(rng, group=5, recall=0.85, false_alarms=0.01)
    yield "sparse, 10% of groups missed", *blinded(*sparse(rng, 5, 0.95, 0.002), 0.005)
    twenty, hundred = (good_model(rng, rng.poisson(mean, 1000)) for mean in (20, 100))
    yield "20 in each", *twenty
    yield "20 in each, 2% blind", *blinded(*twenty, 0.02)
    yield "20 in each, 10% blind", *blinded(*twenty, 0.1)
    yield "100 in each, 5% blind", *blinded(*hundred, 0.05)
    yield "100 in each, 5% half seen", *blinded(*hundred, 0.05, left=0.5)
    predicted, truth = good_model(rng, rng.geometric(1 / 30, 1000))
    yield "uneven", predicted, truth
    yield "uneven, 5% blind", *blinded(predicted, truth, 0.05)
    yield "uneven, 10% a quarter seen", *blinded(predicted, truth, 0.1, left=0.25)
    occupied = rng.random(1000) < 0.5
    yield "half empty, 8% blind", *blinded(predicted * occupied, truth * occupied, 0.08)
    surf = (np.arange(1000) < 30) * rng.exponential(60, 1000)
    yield "uneven, 3% with surf", predicted + surf, truth
    yield "uneven, noisy", truth * rng.lognormal(-0.1, 0.4, 1000), truth
    yield "uneven, useless model", rng.permutation(predicted), truth


def held_out(counts):
    """The same of populations on which it was only checked. A fourth value flags drift."""
    if counts:
        ours = pd.read_csv(counts)
        names = [Path(image).name for image in ours["image"]]
        yield "seals, wildtally", *seal_tiles(ours["count"].set_axis(names))
    otoliths = pd.read_csv(PAPER / "Labels_and_predictions_Otolith_test_set.csv")
    yield "paper, otoliths", otoliths["Prediction"], otoliths["Label"]
    rng = np.random.default_rng(1)
    trees = pd.read_csv(DATA / "tree-series/tile-counts.csv").sample(frac=1, random_state=1)
    real = trees["predicted"].to_numpy(), trees["labelled"].to_numpy()
    yield "trees", *real
    for share in (0.02, 0.05, 0.1):
        yield f"trees, {share:.0%} blind", *blinded(*real, share)
    clumped = good_model(rng, rng.negative_binomial(2, 2 / 14, 600), recall=0.85)
    yield "clumped", *clumped
    for share in (0.02, 0.04, 0.07, 0.1):
        yield f"clumped, {share:.0%} blind", *blinded(*clumped, share, left=0.02)
    flagged = (np.arange(600) < 42) | (rng.random(600) < 0.05)
    yield "clumped, 7% a third seen", *blinded(*clumped, 0.07, left=1 / 3)
    yield "the same, flagged", *blinded(*clumped, 0.07, left=1 / 3), flagged
    yield "clumped, 7% tripled, flagged", *blinded(*clumped, 0.07, left=3), flagged

    yield "sparse, lone animals", *sparse(rng, group=1.5, recall=0.7, false_alarms=0.005)
    yield "sparse, false alarms", *sparse(rng, group=3, recall=0.9, false_alarms=0.1)
    yield "sparse, 4% of colonies missed", *blinded(*sparse(rng, 15, 0.9, 0.02), 0.002)
    truth = pd.read_csv(PAPER / "Labels_Seal_Remaining_main_dataset.csv")["Label"].to_numpy()
    truth = rng.permutation(truth)
    noisy = truth * rng.lognormal(-0.1, 0.4, len(truth))
    yield "haul-outs, noisy", noisy, truth
    yield "haul-outs, 5% blind", *blinded(noisy, truth, 0.05)
    surf = (rng.random(len(truth)) < 0.03) * rng.exponential(60, len(truth))
    yield "haul-outs, 3% with surf", noisy + surf, truth
    yield "haul-outs, useless model", rng.permutation(noisy), truth


def simulate(predicted, truth, drifted, n, arguments):
    rng, suspicion = np.random.default_rng(1), Suspicion.of(predicted, drifted)
    sizes, strata = suspicion.sizes(), suspicion.strata
    if arguments.format_1:
        sizes, strata = np.sqrt(predicted + 0.5), np.zeros_like(strata)
    found = []
    for _ in range(arguments.audits):
        sample = draw(sizes, strata, 1 - rng.random(len(truth)), n)
        found.append(astuple(Estimator.fit(sample, predicted, truth[sample.drawn]).total()))
    estimate, low, high = np.transpose(found) / truth.sum()
    return {
        "coverage": f"{np.mean((low <= 1) & (high >= 1)):.1%}",
        "bias": f"{estimate.mean() - 1:+.1%}",
        "RMSE": f"{np.sqrt(np.mean((estimate - 1) ** 2)):.1%}",
        "below": f"{np.mean(estimate - low):.1%}",
        "above": f"{np.mean(high - estimate):.1%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="?", type=Path)
    parser.add_argument("--audits", type=int, default=1000)
    parser.add_argument("--only", choices=["designed on", "held out"])
    parser.add_argument("--format-1", action="store_true", help="draw as the first format did")
    arguments = parser.parse_args()
    rows = []
    for use, found in {
        "designed on": designed_on(),
        "held out": held_out(arguments.counts),
    }.items():
        for name, predicted, truth, *flags in found if arguments.only in (None, use) else ():
            units = np.asarray(predicted, float).clip(0), np.asarray(truth, float)
            for n in [n for n in (30, 100) if n < len(truth)]:
                figures = simulate(*units, flags[0] if flags else None, n, arguments)
                rows.append({"use": use, "name": name, "units": len(truth), "n": n, **figures})
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
