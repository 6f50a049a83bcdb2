"""The default recipes' test figures on the public data, and on hard surveys cut from it.

    python benchmarks/accuracy.py STUDIES [CASE ...] [--seeds 0 1 2] [--set KEY=VALUE]

STUDIES holds the folders `seals` and `trees`, as `studies/public.py` writes them. Each result is
kept in --out, so a rerun trains only what is missing, and goes on from its last epoch. Use a new
--out after a change to wildtally. With --report it trains nothing.

With --images, a case of the seals has only so many of the training tiles, drawn by the seed, and
seeds 0, 1 and 2 are each tested on their own third of the test tiles.
"""

import argparse
import json
import os
import random
import shutil
import time
from itertools import product
from pathlib import Path

import pandas as pd
from hard_surveys import MAKERS, write_survey

from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.storage.files import read_json, write_json
from wildtally.storage.tables import write_table
from wildtally.study.loading import load_study
from wildtally.tasks.registry import task_for
from wildtally.training.train import read_history, train_bundle

TARGETS = {
    "seals-counts": "MAE ≤ 0.90, total within 3%",
    "seals-points": "MAE ≤ 0.85",
    "trees": "F1 ≥ 0.78",
}
CASES = [*TARGETS, *map("-".join, product(MAKERS, ["counts", "points"]))]
FIGURES = ["mae", "f1", "total_bias"]


def study_of(case, studies, out):
    survey, _, name = case.partition("-")
    path = (out if survey in MAKERS else studies) / survey / f"{name or 'study'}.yaml"
    if survey in MAKERS and not path.exists():
        write_survey(survey, studies / "seals", path.parent)
    return path


def drawn(study, images, seed, folder):
    """A study of so many training tiles, of whose groups a fifth is for validation."""
    table = pd.read_csv(study.parent / "images.csv").sort_values("image")
    chosen = random.Random(seed).sample(list(table["image"][table["split"] == "train"]), images)
    learning = table.set_index("image").loc[chosen].reset_index()
    learning.loc[learning["group"].isin(learning["group"].unique()[::5]), "split"] = "val"
    table = pd.concat([learning, table[table["split"] == "test"][seed % 3 :: 3]])
    boxes = pd.read_csv(study.parent / "boxes.csv")
    write_table(folder / "images.csv", table)
    write_table(folder / "boxes.csv", boxes[boxes["image"].isin(table["image"])])
    return Path(shutil.copy(study, folder))


def measure(study, overrides):
    started = time.process_time()
    data, _ = split_dataset(validate_study(load_study(study, overrides)).dataset, Ledger())
    bundle = train_bundle(data, on_epoch=lambda _: None)
    training_minutes = (time.process_time() - started) / 60
    metrics = task_for(data).assess(bundle)[0].metrics
    test, new_ground = metrics["test"], metrics.get("new_ground", {})
    errors = read_history(bundle)["val_error"]
    median = pd.Series([sample.count for sample in data.samples("train")]).median()
    truth = pd.Series([sample.count for sample in data.samples("test")])
    return {
        **{name: test.get(name) for name in FIGURES},
        **{f"new_ground_{name}": new_ground.get(name) for name in ["n", *FIGURES]},
        "mae_of_guessing": (truth - median).abs().mean(),
        "val_error": errors.min(),
        "epochs": len(errors),
        "training_cpu_minutes": training_minutes,
        # Of an interrupted run, only the last part is counted.
        "cpu_minutes": (time.process_time() - started) / 60,
    }


def report(results):
    runs = pd.DataFrame(map(read_json, sorted(results.glob("*.json"))))
    if runs.empty:
        return f"There are no results in {results} yet"
    runs = runs.set_index(["case", "settings", "seed"]).astype(float).sort_index()
    cases = runs.groupby(["case", "settings"])
    means = cases[FIGURES].mean().assign(seeds=cases.size())
    means["target"] = [TARGETS.get(case, "") for case, _ in means.index]
    return "\n\nMean of the seeds\n".join(it.round(3).to_string(na_rep="") for it in (runs, means))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("studies", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--out", type=Path, default=Path(".wildtally/accuracy"))
    parser.add_argument("--images", type=int, help="how many training tiles of the seals to draw")
    parser.add_argument("--report", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(unknown)}: choose from {', '.join(CASES)}")
    os.environ["WILDTALLY_HOME"] = str(options.out.absolute() / "home")
    results = options.out / "results"
    for seed, case in product([] if options.report else options.seeds, options.cases):
        overrides = [*options.set, f"seed={seed}"]
        name = f"{case}-{options.images}" if options.images else case
        path = results / f"{','.join([name, *overrides])}.json"
        if not path.exists():
            study = study_of(case, options.studies, options.out)
            if options.images:
                study = drawn(study, options.images, seed, options.out / f"{name}-{seed}")
            figures = measure(study, overrides)
            run = {"case": name, "settings": " ".join(options.set), "seed": seed, **figures}
            write_json(path, run)
            print(json.dumps(run), flush=True)
    print(report(results))


if __name__ == "__main__":
    main()
