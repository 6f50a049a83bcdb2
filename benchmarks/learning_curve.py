"""Plot the seals' test error against the number of labelled tiles, from `accuracy.py`'s results.

python benchmarks/learning_curve.py .wildtally/accuracy docs/learning-curve.png
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from wildtally.reports.figures import BLUE, GREY, ORANGE, house_style
from wildtally.storage.files import read_json

ALL_TILES, AUTHORS_MAE = 2012, 1.27
METHODS = {"points": ("A click on each seal", BLUE), "counts": ("A count for each tile", ORANGE)}


@house_style()
def plot(runs, path):
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for method, (label, colour) in METHODS.items():
        own = runs[runs["method"] == method]
        axes.plot(own.groupby("tiles")["mae"].mean(), color=colour, marker="o", label=label)
        axes.scatter(own["tiles"], own["mae"], color=colour, s=10, alpha=0.5)
    axes.axhline(AUTHORS_MAE, color=GREY, linestyle="--", label="The authors, with all their boxes")
    axes.set(xscale="log", ylim=0, xlabel="Labelled tiles", ylabel="Error in seals a tile (MAE)")
    axes.set_xticks(sizes := sorted(set(runs["tiles"])), [f"{size:,}" for size in sizes])
    axes.minorticks_off()
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("out", type=Path, help="the --out of accuracy.py")
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    runs = pd.DataFrame(map(read_json, sorted(options.out.glob("results/seals-*.json"))))
    runs = runs[~runs["settings"].str.contains("recipe")]
    names = runs["case"].str.extract(r"seals-(?P<method>[a-z]+)-?(?P<tiles>\d+)?")
    tiles = names["tiles"].astype(float).fillna(ALL_TILES).astype(int)
    plot(runs.assign(method=names["method"], tiles=tiles), options.picture)


if __name__ == "__main__":
    main()
