"""The default detector against the paper's U-Net on synthetic albatrosses, given equal time.

python benchmarks/unets.py [PAPER_EPOCHS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.onboarding.synthetic.albatrosses import make_albatross_survey
from wildtally.study.loading import load_study
from wildtally.tasks.registry import task_for
from wildtally.training.train import train_bundle


def trial(study, recipe, epochs):
    """Train and test. Returns the CPU seconds at the end of each epoch."""
    settings = load_study(study, [f"recipe={recipe}", f"training.epochs={epochs}"])
    data, _ = split_dataset(validate_study(settings).dataset, Ledger())
    started, ends = time.process_time(), []
    bundle = train_bundle(data, on_epoch=lambda _: ends.append(time.process_time() - started))
    test = task_for(data).assess(bundle)[0].metrics["test"]
    print(
        f"{recipe}: {epochs} epochs in {ends[-1]:.0f} s of CPU, F1 {test['f1']:.3f}, "
        f"AP {test['ap']:.3f}, total {test['total_bias']:+.1%} of {test['total_truth']:.0f}"
    )
    return ends


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WILDTALLY_HOME"] = scratch
        study = make_albatross_survey(Path(scratch, "survey"), seed=1)
        first, second = trial(study, "default", 2)
        allowed_s = trial(study, "paper", int(sys.argv[1]) if sys.argv[1:] else 3)[-1]
        trial(study, "default", min(60, max(1, int((allowed_s - first) / (second - first)))))


if __name__ == "__main__":
    main()
