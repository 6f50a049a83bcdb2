"""Times the inventory, linking, scale and trends through each interface that has them.

python -m benchmarks.breadth.features FOLDER [--times 1 10] [--only inventory linking scale trends]

Images are synthetic and small, and the networks are the tests' tiny ones, so the figures show what
the features themselves cost. Each command begins with a new workspace.
"""

import argparse
import os
import shutil
import sys
from itertools import product
from pathlib import Path

from benchmarks.counting.timing import timed

WILDTALLY = Path(sys.executable).with_name("wildtally")
CALL = (sys.executable, "-m", "benchmarks.breadth.calls")
WRITE = (sys.executable, "-m", "benchmarks.breadth.archives")
USUAL = {
    "inventory": (500, "photos, each with a raw twin, a sidecar and a thumbnail"),
    "linking": (50, "photos of one flight"),
    "scale": (4, "sites, each with 3 seasons of 12 photos, and a trend in `season`"),
    "trends": (55, "sites, over 20 seasons"),
}


def commands(feature, data, out):
    if feature == "trends":
        yield "command", WILDTALLY, "trend", data / "counts.csv"
        yield "Python", *CALL, "python_trend", data / "counts.csv"
        return
    photos = data / "photos/{season}/{site}/{survey}/*"
    yield "command", WILDTALLY, "count", data / "model", photos, "--out", out
    yield "Python", *CALL, "python_count", photos, out, data / "model"
    yield "pyfunc, which counts each photo alone", *CALL, "pyfunc", data / "images.csv"
    yield "pipeline", WILDTALLY, "season", data / "season.yaml", "--out", out


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.breadth.features", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", nargs="+", type=int, default=[1, 10], help="the usual size")
    parser.add_argument("--only", nargs="+", choices=USUAL, default=USUAL)
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ["WILDTALLY_HOME"] = str((work := folder / "work") / "home")
    sys.stdout.reconfigure(line_buffering=True)
    for times, feature in product(arguments.times, arguments.only):
        usual, what = USUAL[feature]
        print(f"{feature}: {usual * times:,} {what}")
        timed(*WRITE, feature, str(usual * times), data := folder / f"{feature}-{times}")
        for interface, *command in commands(feature, data, work / "out"):
            shutil.rmtree(work, ignore_errors=True)
            if interface.startswith(("pyfunc", "pipeline")):
                timed(*CALL, "make_champion", data / "model")
            print(f"  {interface}: {timed(*command)}")


main()
